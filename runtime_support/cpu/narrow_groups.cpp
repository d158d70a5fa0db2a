#include "cpu/patches.h"
#include "onnxc/cpu/each_isa.h"

// Several groups share a vector. A shuffle gives each filter's lane a channel of its own group.

#ifdef ONNXC_ISA
namespace onnxc::cpu {
namespace {
ONNXC_BEGIN_ISA

#include "cpu/tile_sums.h"

namespace hn = simd::hn;
using simd::Float;
using simd::kLanes;

// Some neighbouring filters.
struct Lanes {
  int64_t filter;
  int64_t count;
  int64_t channel;   // the first of the first one's group
  int64_t span;      // from there to the end of the last one's group
  simd::Int groups;  // where each one's group starts in that span
};

// As many filters as fit a vector together with their channels, or else some of one group.
HWY_INLINE Lanes lanes_from(int64_t filter, const ConvShape& shape) {
  const int64_t channels = shape.channels / shape.groups;
  const int64_t filters = shape.filters / shape.groups;
  const int64_t first = filter / filters;
  const int64_t groups =
      std::clamp<int64_t>(kLanes / std::max(channels, filters), 1, shape.groups - first);
  int32_t starts[kLanes] = {};
  for (int64_t group = 1; group < groups; ++group) {
    std::fill_n(starts + group * filters, filters, static_cast<int32_t>(group * channels));
  }
  return {filter, std::min<int64_t>((first + groups) * filters - filter, kLanes), first * channels,
          groups * channels, hn::LoadU(simd::IntTag(), starts)};
}

template <int kRows, bool kShuffles>
HWY_INLINE void multiply_rows(const Block<float>& block, const Lanes& lanes, int64_t row) {
  const Result<float>& result = block.result;
  const float* w = block.b.data + lanes.filter;
  Float sums[kRows];
  HWY_UNROLL(8)
  for (Float& sum : sums) {
    sum = result.bias ? simd::load(result.bias + lanes.filter, lanes.count) : simd::splat(0);
  }
  for (const int64_t tap : std::span(block.a.tap_offsets, block.a.taps)) {
    const float* a = block.a.data + tap + lanes.channel;
    const int64_t* offsets = block.a.offsets + row;
    Float pixels[kRows];
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) {
      pixels[r] = kShuffles ? simd::load(a + offsets[r], lanes.span) : simd::splat(0);
    }
    simd::Int sources = lanes.groups;
    for (int64_t k = 0; k < block.depth; ++k, w += block.b.step) {
      const Float weights = simd::load(w, lanes.count);
      const auto indices = hn::IndicesFromVec(simd::FloatTag(), sources);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r) {
        const Float x =
            kShuffles ? hn::TableLookupLanes(pixels[r], indices) : simd::splat(a[offsets[r] + k]);
        sums[r] = simd::fma(x, weights, sums[r]);
      }
      if (kShuffles) sources = hn::Add(sources, hn::Set(simd::IntTag(), 1));
    }
  }
  finish_tile<kRows, 1>(result, row, lanes.filter, sums, lanes.count);
}

template <bool kShuffles>
HWY_NOINLINE void multiply_lanes(const Block<float>& block, const Lanes& lanes) {
  constexpr int kRows = simd::kRegisters == 32 || !kShuffles ? 8 : 6;
  int64_t row = 0;
  for (; row + kRows <= block.rows; row += kRows)
    multiply_rows<kRows, kShuffles>(block, lanes, row);
  for (; row < block.rows; ++row) multiply_rows<1, kShuffles>(block, lanes, row);
}

void multiply_groups(const Block<float>& block, const ConvShape& shape) {
  for (int64_t filter = 0; filter < shape.filters;) {
    const Lanes lanes = lanes_from(filter, shape);
    (lanes.span > block.depth ? multiply_lanes<true> : multiply_lanes<false>)(block, lanes);
    filter += lanes.count;
  }
}

ONNXC_END_ISA
}  // namespace
}  // namespace onnxc::cpu
#include __FILE_NAME__
#else

namespace onnxc::cpu {

void narrow_groups_conv(Context& host, const Conv& p) {
  constexpr int64_t kRows = 8 * kTileRows;
  if (has_no_output(p)) return;
  const Patches patches(host, p, float_encoding(p.shape));
  const int64_t filters = p.shape.filters;
  const int64_t pixels = p.shape.batch * p.height.output * p.width.output;
  const int64_t depth = p.height.kernel * p.width.kernel * p.shape.channels / p.shape.groups;
  for_each_part(host, {1, pixels, 1, depth * filters, kRows}, [&](const Part& part) {
    int64_t offsets[kRows];
    patches.locate(part.row, part.rows, offsets);
    Block<float> block = patches.block_of(0, 0, offsets, part.rows);
    block.b = {.data = p.w + patches.skipped_rows() * filters, .step = filters};
    block.result = result_of(p, filters).at(part.row, 0);
    ONNXC_DISPATCH(multiply_groups)(block, p.shape);
    p.epilogue(part.row, part.row + part.rows, 0, filters);
  });
}

}  // namespace onnxc::cpu
#endif
