// Part of onnxc/cpu/simd.h: types and arithmetic. A `count` is at least 0, and one past kLanes
// means kLanes.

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

// Clamps to the range of the integer type T. NaN gives 0.
template <class T>
HWY_INLINE Float saturate(Float x) {
  if constexpr (HWY_ARCH_X86 && !hwy::IsSigned<T>()) {
    return hn::Min(hn::Max(x, splat(0)), splat(hwy::LimitsMax<T>()));  // Max drops a first NaN
  } else {
    return clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), hwy::LimitsMin<T>(), hwy::LimitsMax<T>());
  }
}

// Halves go to even. The lanes are less than 2^31 in magnitude.
HWY_INLINE Int nearest_int(Float x) {
#if HWY_ARCH_X86
  return hn::NearestIntInRange(IntTag(), x);
#else
  return hn::NearestInt(x);
#endif
}

// saturate<T>(round(x) + zero), for a whole `zero` in T's range.
template <class T>
HWY_INLINE Float quantize(Float x, float zero) {
  if constexpr (HWY_ARCH_X86 && !hwy::IsSigned<T>()) {
    constexpr float kNoFractions = 0x1.8p23f;  // adding it rounds, sooner than round() does
    const Float steps = hn::Min(hn::Max(x, splat(-zero)), splat(hwy::LimitsMax<T>() - zero));
    return sub(add(steps, splat(kNoFractions)), splat(kNoFractions - zero));
  } else {
    return saturate<T>(add(round(x), splat(zero)));
  }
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
  hn::StoreU(v, FloatTag(), lanes);
  float product = 1;
  for (const float lane : lanes) product *= lane;
  return product;
}
