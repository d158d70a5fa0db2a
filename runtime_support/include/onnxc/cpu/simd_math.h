// Part of onnxc/cpu/simd.h: elementary functions, within 4 ulp over the whole float range. The
// coefficients are minimax fits, weighted for the relative error of the final result.

namespace detail {

inline constexpr float kLog2e = 1.44269504f;
// ln 2 in two parts; the first has few enough bits for its products with exponents to be exact.
inline constexpr float kLn2High = 0.693359375f;
inline constexpr float kLn2Low = -2.12194440e-4f;
// Adding it rounds to an integer, which then stands in the sum's low bits with a float's bias.
inline constexpr float kRounder = 0x1.8p23f + 127;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Int bits_of(Float x) { return hn::BitCast(IntTag(), x); }
HWY_INLINE Float from_bits(Int x) { return hn::BitCast(FloatTag(), x); }

// Highest power first.
template <class... Rest>
HWY_INLINE Float polynomial(Float x, float leading, Rest... rest) {
  Float sum = splat(leading);
  ((sum = fma(sum, x, splat(rest))), ...);
  return sum;
}

// 2^n from n + kRounder, for n in [-126, 127].
HWY_INLINE Float power_of_two(Float rounded) {
  return from_bits(hn::ShiftLeft<23>(bits_of(rounded)));
}

// e^x = 2^n * (1 + excess)
struct Exponential {
  Float rounded;  // n + kRounder
  Float n;
  Float excess;
};

HWY_INLINE Exponential split_exponential(Float x) {
  const Float rounded = fma(x, splat(kLog2e), splat(kRounder));
  const Float n = sub(rounded, splat(kRounder));
  const Float r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), x));
  // In two halves, which shortens the chain that a softmax waits for.
  const Float square = mul(r, r);
  const Float high = polynomial(r, 0.00138825155f, 0.00836653821f, 0.0416672006f);
  const Float series = fma(high, square, polynomial(r, 0.166665435f, 0.49999997f));
  return {rounded, n, fma(square, series, r)};
}

// 2^y - kSubtrahend for |y| <= 127, where 2^-127 counts as 0.
template <int kSubtrahend>
HWY_INLINE Float exp2_minus(Float y) {
  const Float rounded = add(y, splat(kRounder));
  const Float r = sub(y, sub(rounded, splat(kRounder)));
  const Float scale = power_of_two(rounded);
  const Float series = polynomial(r, 0.000154035079f, 0.00133907353f, 0.00961823761f, 0.0555035733f,
                                  0.240226492f, 0.693147182f);
  return fma(mul(scale, r), series, kSubtrahend == 0 ? scale : sub(scale, splat(kSubtrahend)));
}

// x - n * pi. Doubles keep the relative accuracy near the zeros of sin and cos.
HWY_INLINE Float subtract_half_turns(Float x, Float n) {
  const hn::Repartition<double, FloatTag> wide;
  const hn::Half<FloatTag> half;
  const auto reduce = [&](auto angle, auto turns) HWY_ATTR {
    const auto high = hn::NegMulAdd(turns, hn::Set(wide, 0x1.921fb544p1), angle);
    return hn::DemoteTo(half, hn::NegMulAdd(turns, hn::Set(wide, 1.2154201013012385e-10), high));
  };
  return hn::Combine(FloatTag(), reduce(hn::PromoteUpperTo(wide, x), hn::PromoteUpperTo(wide, n)),
                     reduce(hn::PromoteLowerTo(wide, x), hn::PromoteLowerTo(wide, n)));
}

template <bool kCosine>
HWY_INLINE Float sinusoid(Float x) {
  if (any(less(splat(32768), abs(x)))) [[unlikely]] {
    float lanes[kLanes];
    store(lanes, x);
    for (float& lane : lanes) lane = kCosine ? std::cos(lane) : std::sin(lane);
    return load(lanes);
  }
  // The result is (-1)^n sin(x - (n - phase) pi).
  const Float phase = splat(kCosine ? 0.5f : 0.0f);
  const Float rounded = add(fma(x, splat(0.318309886f), phase), splat(0x1.8p23f));
  const Float r = subtract_half_turns(x, sub(sub(rounded, splat(0x1.8p23f)), phase));
  const Float square = mul(r, r);
  const Float series =
      polynomial(square, 2.60402339e-06f, -0.00019808847f, 0.00833305623f, -0.166666597f);
  return hn::Xor(fma(mul(square, series), r, r), from_bits(hn::ShiftLeft<31>(bits_of(rounded))));
}

}  // namespace detail

HWY_INLINE Float exp(Float x) {
  // Underflow is slow on some CPUs, and masked attention scores are full of it.
  const Mask vanishes = less(x, splat(-104));
#if HWY_TARGET == HWY_AVX3
  const detail::Exponential e = detail::split_exponential(at_most(x, splat(89)));
  return {_mm512_maskz_scalef_ps(hn::Not(vanishes).raw, add(e.excess, splat(1)).raw, e.n.raw)};
#else
  const detail::Exponential e =
      detail::split_exponential(hn::IfThenZeroElse(vanishes, at_most(x, splat(89))));
  // 2^n in two factors, since alone it may be out of range.
  const Int twice_biased = hn::Add(detail::bits_of(e.rounded), hn::Set(IntTag(), 127));
  const Int half = hn::ShiftRight<1>(twice_biased);
  const Float a = detail::power_of_two(detail::from_bits(half));
  const Float b = detail::power_of_two(detail::from_bits(hn::Sub(twice_biased, half)));
  return hn::IfThenZeroElse(vanishes, mul(fma(e.excess, a, a), b));
#endif
}

// A quicker exp for softmax, where x is at most 0. Its error is a few ulp of 1, not of the result.
HWY_INLINE Float exp_of_nonpositive(Float x) {
  return detail::exp2_minus<0>(at_least(mul(x, splat(detail::kLog2e)), splat(-127)));
}

HWY_INLINE Float expm1(Float x) {
  const detail::Exponential e =
      detail::split_exponential(at_least(at_most(x, splat(89)), splat(-20)));
  // Halved, since 2^n may overflow where the result does not.
  const Float scale = detail::power_of_two(sub(e.rounded, splat(1)));
  const Float half = fma(scale, e.excess, sub(scale, splat(0.5f)));
  return select(less(abs(x), splat(0x1p-25f)), x, add(half, half));
}

HWY_INLINE Float log(Float x) {
  // x = 2^n (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const Mask subnormal = less(x, splat(std::numeric_limits<float>::min()));
  const Int bits = detail::bits_of(select(subnormal, mul(x, splat(0x1p23f)), x));
  const Int exponent = hn::ShiftRight<23>(hn::Sub(bits, detail::bits_of(splat(0.707106781f))));
  const Float f = sub(detail::from_bits(hn::Sub(bits, hn::ShiftLeft<23>(exponent))), splat(1));
  const Float n =
      sub(hn::ConvertTo(FloatTag(), exponent), hn::IfThenElseZero(subnormal, splat(23)));
  const Float series =
      detail::polynomial(f, -0.0762478858f, 0.129076883f, -0.132433936f, 0.141813442f,
                         -0.166089758f, 0.200019956f, -0.250015885f, 0.333333254f, -0.499999881f);
  const Float small = add(fma(mul(f, f), series, mul(n, splat(detail::kLn2Low))), f);
  const Float finite = fma(n, splat(detail::kLn2High), small);
  const Float outside = select(equal(x, splat(0)), splat(-detail::kInfinity), splat(NAN));
  return select(less(splat(0), x), select(less(x, splat(detail::kInfinity)), finite, x), outside);
}

HWY_INLINE Float log1p(Float x) {
  const Float sum = add(x, splat(1));
  // What rounding the sum lost, to first order. It is NaN where the logarithm is infinite.
  const Float correction = div(sub(x, sub(sum, splat(1))), sum);
  return add(log(sum), hn::IfThenZeroElse(hn::IsNaN(correction), correction));
}

HWY_INLINE Float sigmoid(Float x) {
  const Float e = exp(hn::Or(x, splat(-0.0f)));
  return div(select(less(x, splat(0)), e, splat(1)), add(e, splat(1)));
}

HWY_INLINE Float tanh(Float x) {
  const Float e = detail::exp2_minus<1>(mul(at_most(abs(x), splat(10)), splat(2 * detail::kLog2e)));
  return hn::CopySignToAbs(div(e, add(e, splat(2))), x);
}

HWY_INLINE Float erf(Float x) {
  const Float t = at_most(abs(x), splat(4));
  // log2(erfc(t)) / t
  const Float series =
      detail::polynomial(t, -5.87293653e-05f, 0.000549669203f, -0.0018058921f, -0.0002967818f,
                         0.0278753415f, -0.148329839f, -0.918443441f, -1.62790704f);
  return hn::CopySign(detail::exp2_minus<1>(mul(t, series)), x);
}

HWY_INLINE Float atan(Float x) {
  const Mask steep = less(splat(1), abs(x));
  const Float t = select(steep, div(splat(1), abs(x)), abs(x));
  const Float square = mul(t, t);
  const Float series =
      detail::polynomial(square, 0.00292068604f, -0.016367905f, 0.0432118265f, -0.0755221164f,
                         0.106660035f, -0.142110551f, 0.199937728f, -0.333331527f);
  const Float angle = fma(mul(square, series), t, t);
  return hn::CopySign(select(steep, sub(splat(1.57079637f), angle), angle), x);
}

HWY_INLINE Float asin(Float x) {
  return atan(div(x, sqrt(mul(sub(splat(1), x), add(splat(1), x)))));
}
HWY_INLINE Float acos(Float x) {
  return mul(splat(2), atan(sqrt(div(sub(splat(1), x), add(splat(1), x)))));
}

HWY_INLINE Float sin(Float x) { return detail::sinusoid<false>(x); }
HWY_INLINE Float cos(Float x) { return detail::sinusoid<true>(x); }
