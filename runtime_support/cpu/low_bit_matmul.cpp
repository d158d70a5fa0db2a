#include <array>

#include "cpu/blocking.h"
#include "onnxc/cpu/each_isa.h"
#include "onnxc/cpu/matmul.h"

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

namespace hn = simd::hn;
using simd::Float;
using simd::kLanes;

// One vector of columns of the weights.
template <int kBits>
class Columns {
 public:
  static constexpr int kPerWord = 32 / kBits;

  Columns(const LowBitMatMul& p, int64_t column)
      : words_(p.steps + 4 * (column / kPanel * (p.depth / kPerWord) * kPanel + column % kPanel)),
        parameters_(column / kPanel * ceil_div(p.depth, p.block) * kPanel + column % kPanel),
        p_(p) {}

  // Calls body(begin, end, scale, centered) for each block of the depth. centered(k, field) is row
  // k + field, less its zero, where k is a multiple of kPerWord.
  template <class Body>
  HWY_INLINE void for_each_block(const Body& body) const {
    // A whole number put in the last places of this float is added to it.
    const Float host = simd::splat(0x1p23f);
    const simd::IntTag tag;
    const auto as_float = [&](simd::Int bits, int mask) {
      return hn::OrAnd(host, hn::BitCast(simd::FloatTag(), bits),
                       hn::BitCast(simd::FloatTag(), hn::Set(tag, mask)));
    };
    for (int64_t k = 0, at = parameters_; k < p_.depth; k += p_.block, at += kPanel) {
      const Float zero = as_float(
          hn::PromoteTo(tag, hn::LoadU(hn::Rebind<uint8_t, simd::IntTag>(), p_.zeros + at)), 255);
      const auto centered = [&](int64_t row, int field) {
        const uint8_t* from = words_ + row * (4 * kPanel / kPerWord);
        const auto word = hn::BitCast(tag, hn::LoadU(hn::ScalableTag<uint8_t>(), from));
        return simd::sub(as_float(hn::ShiftRightSame(word, field * kBits), (1 << kBits) - 1), zero);
      };
      body(k, std::min(k + p_.block, p_.depth), simd::load(p_.scales + at), centered);
    }
  }

 private:
  const uint8_t* words_;
  int64_t parameters_;
  const LowBitMatMul& p_;
};

// Writes whole panels of floats.
template <int kBits>
void expand(const LowBitMatMul& p, int64_t column, int64_t count, float* panels) {
  constexpr int kPerWord = Columns<kBits>::kPerWord;
  for (int64_t n = 0; n < round_up(count, kPanel); n += kLanes) {
    float* const to = panels + n / kPanel * kPanel * p.depth + n % kPanel;
    Columns<kBits>(p, column + n)
        .for_each_block([&](int64_t k, int64_t end, Float scale, const auto& centered) {
          for (; k < end; k += kPerWord) {
            Float rows[kPerWord];
            HWY_UNROLL(8)
            for (int i = 0; i < kPerWord; ++i) rows[i] = simd::mul(centered(k, i), scale);
            HWY_UNROLL(8)
            for (int i = 0; i < kPerWord; ++i) simd::store(to + (k + i) * kPanel, rows[i]);
          }
        });
  }
}

// A few rows multiply the weights as they are unpacked.
template <int kBits, int kRows>
void multiply_rows(const LowBitMatMul& p, const float* a, int64_t column, int64_t count,
                   const Result<float>& result) {
  constexpr int kPerWord = Columns<kBits>::kPerWord;
  constexpr int kChains = kRows == 1 ? 4 : 2;
  const int64_t stride = p.a.strides[0];
  for (int64_t n = 0; n < count; n += kLanes) {
    Float totals[kRows];
    std::ranges::fill(totals, simd::splat(0));
    Columns<kBits>(p, column + n)
        .for_each_block([&](int64_t k, int64_t end, Float scale, const auto& centered) {
          Float sums[kRows * kChains];
          HWY_UNROLL(8)
          for (Float& sum : sums) sum = simd::splat(0);
          for (; k < end; k += kPerWord) {
            HWY_UNROLL(32)
            for (int i = 0; i < kPerWord * kRows; ++i) {
              Float& sum = sums[i % (kRows * kChains)];
              sum = simd::fma(simd::splat(a[i % kRows * stride + k + i / kRows]),
                              centered(k, i / kRows), sum);
            }
          }
          HWY_UNROLL(8)
          for (int i = kRows * kChains - 1; i >= kRows; --i) {
            sums[i % kRows] = simd::add(sums[i % kRows], sums[i]);
          }
          HWY_UNROLL(4)
          for (int r = 0; r < kRows; ++r) totals[r] = simd::fma(sums[r], scale, totals[r]);
        });
    HWY_UNROLL(4)
    for (int r = 0; r < kRows; ++r) {
      const Result<float> row = result.at(r, n);
      Float y = totals[r];
      if (row.bias != nullptr) y = simd::add(y, simd::load(row.bias, count - n));
      if (row.addend != nullptr) y = simd::add(y, simd::load(row.addend, count - n));
      simd::store(row.y, simd::clamp(y, row.low, row.high), count - n);
    }
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {
namespace {

constexpr int64_t kFewRows = 8;

template <int kBits>
void multiply_part(const LowBitMatMul& p, const Part& part, float* scratch) {
  const std::array kernels = {
      ONNXC_DISPATCH(multiply_rows<kBits, 1>), ONNXC_DISPATCH(multiply_rows<kBits, 2>),
      ONNXC_DISPATCH(multiply_rows<kBits, 3>), ONNXC_DISPATCH(multiply_rows<kBits, 4>)};
  const int64_t stride = p.a.strides[0];
  const float* const a = p.a.data + part.row * stride;
  const int64_t end = part.column + part.columns;
  for (int64_t column = part.column; column < end; column += kStrip) {
    const int64_t count = std::min(kStrip, end - column);
    const Result<float> result = result_of(p, p.columns).at(part.row, column);
    if (part.rows > kFewRows) {
      ONNXC_DISPATCH(expand<kBits>)(p, column, count, scratch);
      multiply_block({part.rows, count, p.depth, {a, stride}, {scratch, p.depth * kPanel}, result});
    } else {
      for (int64_t row = 0; row < part.rows; row += std::ssize(kernels)) {
        kernels[std::min(part.rows - row, std::ssize(kernels)) - 1](p, a + row * stride, column,
                                                                    count, result.at(row, 0));
      }
    }
    p.epilogue(part.row, part.row + part.rows, column, column + count);
  }
}

}  // namespace

void low_bit_matmul(Context& host, const LowBitMatMul& p) {
  const ThreadScratch scratch(host, p.rows > kFewRows ? p.depth * kStrip : 0);
  // Each block expands b anew, so blocks are as tall as they can be.
  for_each_part(host, {1, p.rows, p.columns, p.depth, even_rows(p.rows, kMaxBlockRows)},
                [&](const Part& part) {
                  (p.bits == 4 ? multiply_part<4> : multiply_part<8>)(p, part, scratch.mine());
                });
}

}  // namespace onnxc::cpu
#endif
