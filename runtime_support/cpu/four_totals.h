// Sums across lanes. Include it inside a section of each_isa.h.

namespace hn = simd::hn;
using simd::Float;

template <class Tag>
HWY_INLINE auto add_blocks(Tag tag, hn::Vec<Tag> v) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return v;
  } else {
    const hn::Half<Tag> half;
    return add_blocks(half, hn::Add(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

HWY_INLINE Float merge(Float a, Float b) {
  const simd::FloatTag tag;
  return simd::add(hn::InterleaveLower(tag, a, b), hn::InterleaveUpper(tag, a, b));
}

// Adds up the lanes of four vectors together, in a third of the steps that each alone would take.
HWY_INLINE void store_four_totals(const Float* v, float* totals) {
  hn::StoreU(add_blocks(simd::FloatTag(), merge(merge(v[0], v[2]), merge(v[1], v[3]))),
             hn::Full128<float>(), totals);
}
