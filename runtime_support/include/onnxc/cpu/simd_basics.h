// Part of onnxc/cpu/simd.h: types, memory access and arithmetic. A `count` is at least 0, and one
// past kLanes means kLanes. Nothing needs alignment.

namespace hn = ::hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<int32_t>;
using Float = hn::Vec<FloatTag>;
using Int = hn::Vec<IntTag>;
using Mask = hn::Mask<FloatTag>;

inline constexpr int kLanes = HWY_MAX_BYTES / 4;
inline constexpr int kRegisters = HWY_TARGET == HWY_SSE2 || HWY_TARGET == HWY_AVX2 ? 16 : 32;

HWY_INLINE size_t lanes_in(int64_t count) {
  return static_cast<size_t>(count < kLanes ? count : kLanes);
}

HWY_INLINE Float splat(float x) { return hn::Set(FloatTag(), x); }
HWY_INLINE Mask first(int64_t count) { return hn::FirstN(FloatTag(), lanes_in(count)); }
HWY_INLINE Mask splat_mask(bool x) { return first(x ? kLanes : 0); }
HWY_INLINE Float select(Mask mask, Float a, Float b) { return hn::IfThenElse(mask, a, b); }
// start, start + 1, ...
HWY_INLINE Float iota(float start) { return hn::Iota(FloatTag(), start); }

HWY_INLINE Float load(const float* p) { return hn::LoadU(FloatTag(), p); }
HWY_INLINE void store(float* p, Float v) { hn::StoreU(v, FloatTag(), p); }

// The first `count` lanes of any Highway vector. The others load as zero, and their memory is not
// touched.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const hn::TFromD<Tag>* p, int64_t count) {
  if (__builtin_constant_p(count) && count >= kLanes) return hn::LoadU(tag, p);
  if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(*p) == 4 && !HWY_IS_ASAN && !HWY_IS_MSAN) {
    // LoadN would branch on each bit of the count.
    return hn::MaskedLoad(hn::FirstN(tag, lanes_in(count)), tag, p);
  } else {
    return hn::LoadN(tag, p, lanes_in(count));
  }
}

template <class Tag>
HWY_INLINE void store_lanes(Tag tag, hn::TFromD<Tag>* p, hn::Vec<Tag> v, int64_t count) {
  constexpr int kHalf = hn::MaxLanes(Tag()) / 2;
  if (count >= static_cast<int64_t>(hn::MaxLanes(tag))) {
    hn::StoreU(v, tag, p);
  } else if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::StoreN(v, tag, p, static_cast<size_t>(count));
  } else if constexpr (kHalf > 0) {
    // By halves, since AVX2's masked store takes a dozen cycles on AMD cores.
    const hn::Half<Tag> half;
    auto rest = hn::LowerHalf(half, v);
    if (count >= kHalf) {
      hn::StoreU(rest, half, p);
      rest = hn::UpperHalf(half, v);
      p += kHalf;
      count -= kHalf;
    }
    store_lanes(half, p, rest, count % kHalf);
  }
}

HWY_INLINE Float load(const float* p, int64_t count) { return load_lanes(FloatTag(), p, count); }
HWY_INLINE void store(float* p, Float v, int64_t count) { store_lanes(FloatTag(), p, v, count); }

// p[0], p[stride], ... Lanes past `count`, which is at least 1, hold zero or p[0].
HWY_INLINE Float load_strided(const float* p, int64_t stride, int64_t count = kLanes) {
  if (stride == 1) return count >= kLanes ? load(p) : load(p, count);
  if (stride == 0) return splat(*p);
  const auto at = [&](int64_t lane) HWY_ATTR { return p[lane < count ? lane * stride : 0]; };
  // Built in registers: a wide load of narrow stores would stall.
  const auto four = [&](int64_t lane) HWY_ATTR {
    return hn::Dup128VecFromValues(FloatTag(), at(lane), at(lane + 1), at(lane + 2), at(lane + 3));
  };
  Float v = four(0);
  HWY_UNROLL(4)
  for (int lane = 4; lane < kLanes; lane += 4) v = select(first(lane), v, four(lane));
  return v;
}

template <class T>
concept LaneInteger =
    hwy::IsSame<T, int8_t>() || hwy::IsSame<T, uint8_t>() || hwy::IsSame<T, int32_t>();

template <LaneInteger T>
HWY_INLINE Float load(const T* p, int64_t count = kLanes) {
  const auto integers = load_lanes(hn::Rebind<T, FloatTag>(), p, count);
  if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(FloatTag(), integers);
  } else {
    return hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), integers));
  }
}

// The lanes hold whole numbers that T can represent.
template <LaneInteger T>
HWY_INLINE void store(T* p, Float v, int64_t count = kLanes) {
  const hn::Rebind<T, FloatTag> tag;
  const Int integers = hn::ConvertInRangeTo(IntTag(), v);
  if constexpr (sizeof(T) == 4) {
    store_lanes(tag, p, integers, count);
  } else {
    store_lanes(tag, p, hn::DemoteTo(tag, integers), count);
  }
}

HWY_INLINE Float neg(Float x) { return hn::Neg(x); }
HWY_INLINE Float abs(Float x) { return hn::Abs(x); }
HWY_INLINE Float floor(Float x) { return hn::Floor(x); }
HWY_INLINE Float ceil(Float x) { return hn::Ceil(x); }
HWY_INLINE Float round(Float x) { return hn::Round(x); }  // halves go to even
HWY_INLINE Float sqrt(Float x) { return hn::Sqrt(x); }
HWY_INLINE Float add(Float a, Float b) { return hn::Add(a, b); }
HWY_INLINE Float sub(Float a, Float b) { return hn::Sub(a, b); }
HWY_INLINE Float mul(Float a, Float b) { return hn::Mul(a, b); }
HWY_INLINE Float div(Float a, Float b) { return hn::Div(a, b); }
// a * b + c, rounded twice on a CPU without the instruction.
HWY_INLINE Float fma(Float a, Float b, Float c) { return hn::MulAdd(a, b, c); }

HWY_INLINE Mask equal(Float a, Float b) { return hn::Eq(a, b); }
HWY_INLINE Mask not_equal(Float a, Float b) { return hn::Not(hn::Eq(a, b)); }  // true for NaN
HWY_INLINE Mask less(Float a, Float b) { return hn::Lt(a, b); }
HWY_INLINE Mask less_equal(Float a, Float b) { return hn::Le(a, b); }
HWY_INLINE Mask logical_and(Mask a, Mask b) { return hn::And(a, b); }
HWY_INLINE Mask logical_or(Mask a, Mask b) { return hn::Or(a, b); }
HWY_INLINE Mask logical_not(Mask a) { return hn::Not(a); }
HWY_INLINE bool any(Mask mask) { return !hn::AllFalse(FloatTag(), mask); }

// min and max, quicker for a bound that is not NaN. A NaN in x is kept.
#if HWY_ARCH_X86
HWY_INLINE Float at_most(Float x, Float bound) { return hn::Min(bound, x); }
HWY_INLINE Float at_least(Float x, Float bound) { return hn::Max(bound, x); }
#else
HWY_INLINE Float at_most(Float x, Float bound) { return select(less(bound, x), bound, x); }
HWY_INLINE Float at_least(Float x, Float bound) { return select(less(x, bound), bound, x); }
#endif

HWY_INLINE Float clamp(Float x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// NaN where either is.
HWY_INLINE Float min(Float a, Float b) { return select(hn::IsNaN(b), b, at_most(a, b)); }
HWY_INLINE Float max(Float a, Float b) { return select(hn::IsNaN(b), b, at_least(a, b)); }

HWY_INLINE float reduce_add(Float v) { return hn::ReduceSum(FloatTag(), v); }
HWY_INLINE float reduce_min(Float v) {
  return any(hn::IsNaN(v)) ? NAN : hn::ReduceMin(FloatTag(), v);
}
HWY_INLINE float reduce_max(Float v) {
  return any(hn::IsNaN(v)) ? NAN : hn::ReduceMax(FloatTag(), v);
}
HWY_INLINE float reduce_mul(Float v) {
  float lanes[kLanes];
  store(lanes, v);
  float product = 1;
  for (const float lane : lanes) product *= lane;
  return product;
}
