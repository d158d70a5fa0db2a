// Winograd's transforms along one axis, on vectors of channels. Include it inside a section of
// each_isa.h. The points come in pairs +p and -p, whose even and odd parts are computed once.

using simd::Float;

// The coefficients, in x squared, of the product of (x^2 - p^2) over all pairs but `omitted`.
template <int kPoints>
constexpr std::array<float, kPoints / 2> pair_product(int omitted) {
  std::array<float, kPoints / 2> terms = {1};
  for (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
    if (pair == omitted) continue;
    const auto p = static_cast<float>(winograd_point(kPoints, pair));
    for (int i = kPoints / 2 - 1; i >= 0; --i)
      terms[i] = (i > 0 ? terms[i - 1] : 0) - p * p * terms[i];
  }
  return terms;
}

// pair_product(kOmitted) applied to every other value.
template <int kPoints, int kOmitted>
HWY_INLINE Float apply_product(const Float* values) {
  constexpr auto kTerms = pair_product<kPoints>(kOmitted);
  constexpr int kDegree = kPoints / 2 - (kOmitted < 0 ? 1 : 2);
  Float sum = values[2 * kDegree];
  HWY_UNROLL(4)
  for (int i = 0; i < kDegree; ++i) sum = simd::fma(simd::splat(kTerms[i]), values[2 * i], sum);
  return sum;
}

// Each point's value is the inputs weighted by the polynomial that vanishes at the other points.
template <int kPoints, int kPair = 0>
HWY_INLINE void transform_input(const Float* in, Float* out) {
  if constexpr (kPoints == 1) {
    out[0] = in[0];
  } else if constexpr (kPair == kPoints / 2 - 1) {
    out[0] = apply_product<kPoints, -1>(in);
    out[kPoints - 1] = apply_product<kPoints, -1>(in + 1);
  } else {
    constexpr auto kPoint = static_cast<float>(winograd_point(kPoints, kPair));
    const Float odd = apply_product<kPoints, kPair>(in + 1);
    const Float even = apply_product<kPoints, kPair>(in + 2);
    out[2 * kPair + 1] = simd::fma(simd::splat(kPoint), odd, even);
    out[2 * kPair + 2] = simd::fma(simd::splat(-kPoint), odd, even);
    transform_input<kPoints, kPair + 1>(in, out);
  }
}

// Output i is the sum of each point's value times the point to the power i.
template <int kPoints, int kOutputs>
HWY_INLINE void transform_output(const Float* in, Float* out) {
  HWY_UNROLL(6)
  for (int i = 0; i < kOutputs; ++i) out[i] = simd::splat(0);
  out[kOutputs - 1] = in[kPoints - 1];
  out[0] = in[0];
  HWY_UNROLL(4)
  for (int pair = 0; pair < kPoints / 2 - 1; ++pair) {
    const Float even = simd::add(in[2 * pair + 1], in[2 * pair + 2]);
    const Float odd = simd::sub(in[2 * pair + 1], in[2 * pair + 2]);
    out[0] = simd::add(out[0], even);
    float power = 1;
    HWY_UNROLL(6)
    for (int i = 1; i < kOutputs; ++i) {
      power *= static_cast<float>(winograd_point(kPoints, pair));
      out[i] = simd::fma(simd::splat(power), i % 2 == 0 ? even : odd, out[i]);
    }
  }
}
