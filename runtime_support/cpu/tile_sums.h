// What the kinds of tile do alike with their sums. Include it inside a section of each_isa.h.

// The sums of a tile's earlier chains, in memory; see kChainLength.
template <class Vector, int kCount>
class Totals {
 public:
  HWY_INLINE void set_aside(Vector* sums) {
    add_to(sums);
    Word* to = opaque(words_);
    HWY_UNROLL(24)
    for (int i = 0; i < kCount; ++i) {
      simd::hn::Store(sums[i], Tag(), to + i * simd::kLanes);
      sums[i] = simd::hn::Zero(Tag());
    }
    stored_ = to;
  }

  HWY_INLINE void add_to(Vector* sums) const {
    if (stored_ == nullptr) return;
    HWY_UNROLL(24)
    for (int i = 0; i < kCount; ++i) {
      sums[i] = simd::hn::Add(sums[i], simd::hn::Load(Tag(), stored_ + i * simd::kLanes));
    }
  }

 private:
  using Tag = simd::hn::DFromV<Vector>;
  using Word = simd::hn::TFromD<Tag>;

  alignas(64) Word words_[kCount * simd::kLanes];
  const Word* stored_ = nullptr;
};

// Stores a tile as the Result asks. The bias is added here only with scales; else the sums started
// from it.
template <int kRows, int kVectors, class Word, class Vector>
HWY_INLINE void finish_tile(const Result<Word>& result, int64_t row, int64_t column, Vector* sums,
                            int64_t last_lanes = simd::kLanes) {
  namespace hn = simd::hn;
  constexpr int kSums = kRows * kVectors;
  const hn::ScalableTag<Word> tag;
  const int64_t stride = result.stride;
  const auto lanes = [&](int i) {
    return i % kVectors == kVectors - 1 ? last_lanes : simd::kLanes;
  };
  if (hwy::IsFloat<Word>() && result.scales != nullptr) {
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = column + v * simd::kLanes;
      const Vector scale = simd::load_lanes(tag, result.scales + at, lanes(v));
      const Vector bias =
          result.bias ? simd::load_lanes(tag, result.bias + at, lanes(v)) : hn::Zero(tag);
      HWY_UNROLL(8)
      for (int i = v; i < kSums; i += kVectors) sums[i] = hn::MulAdd(sums[i], scale, bias);
    }
  }
  if (result.addend != nullptr) {
    const Word* addend = result.addend + row * stride + column;
    HWY_UNROLL(24)
    for (int i = 0; i < kSums; ++i) {
      if (i > 0 && i % kVectors == 0) addend = opaque(addend + stride);
      sums[i] =
          hn::Add(sums[i], simd::load_lanes(tag, addend + i % kVectors * simd::kLanes, lanes(i)));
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
    simd::store_lanes(tag, y + i % kVectors * simd::kLanes, sums[i], lanes(i));
  }
}
