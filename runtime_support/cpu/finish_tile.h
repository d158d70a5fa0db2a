// Stores a tile of sums as a Result asks. Include it inside a section of each_isa.h.

// The bias is added here only with scales; else the sums started from it.
template <int kRows, int kVectors, class Word, class Vector>
HWY_INLINE void finish_tile(const Result<Word>& result, int64_t row, int64_t column, Vector* sums) {
  namespace hn = simd::hn;
  constexpr int kSums = kRows * kVectors;
  const hn::ScalableTag<Word> tag;
  const int64_t stride = result.stride;
  if (hwy::IsFloat<Word>() && result.scales != nullptr) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = column + v * simd::kLanes;
      const Vector scale = hn::LoadU(tag, result.scales + at);
      const Vector bias = result.bias ? hn::LoadU(tag, result.bias + at) : hn::Zero(tag);
      HWY_UNROLL(8)
      for (int i = v; i < kSums; i += kVectors) sums[i] = hn::MulAdd(sums[i], scale, bias);
    }
  }
  if (result.addend != nullptr) {
    const Word* addend = result.addend + row * stride + column;
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) {
      if (i > 0 && i % kVectors == 0) addend = opaque(addend + stride);
      sums[i] = hn::Add(sums[i], hn::LoadU(tag, addend + i % kVectors * simd::kLanes));
    }
  }
  if constexpr (hwy::IsFloat<Word>()) {
    if (result.low > -INFINITY) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) sums[i] = simd::at_least(sums[i], simd::splat(result.low));
    }
    if (result.high < INFINITY) {
      HWY_UNROLL(24)
      for (int i = 0; i < kSums; ++i) sums[i] = simd::at_most(sums[i], simd::splat(result.high));
    }
  }
  Word* y = result.y + row * stride + column;
  HWY_UNROLL(24)
  for (int i = 0; i < kSums; ++i) {
    if (i > 0 && i % kVectors == 0) y = opaque(y + stride);
    hn::StoreU(sums[i], tag, y + i % kVectors * simd::kLanes);
  }
}
