// Part of onnxc/cpu/simd.h: loads and stores. Nothing needs alignment.

// The lanes [begin, end), with both in [0, kLanes].
struct Span {
  int64_t begin;
  int64_t end;
};

// The part of `outer`, or of the first `count` lanes, that lies in [begin, end).
HWY_INLINE Span span(int64_t begin, int64_t end, Span outer = {0, kLanes}) {
  return {HWY_MIN(HWY_MAX(begin, outer.begin), outer.end),
          HWY_MIN(HWY_MAX(end, outer.begin), outer.end)};
}
HWY_INLINE Span span(int64_t begin, int64_t end, int64_t count) {
  return span(begin, end, {0, count});
}

template <class Tag = FloatTag>
HWY_INLINE hn::Mask<Tag> within(Span lanes, Tag tag = {}) {
  return hn::AndNot(hn::FirstN(tag, static_cast<size_t>(lanes.begin)),
                    hn::FirstN(tag, static_cast<size_t>(lanes.end)));
}

// Whether a masked load leaves the other lanes' memory untouched, also as sanitizers see it.
template <size_t kBytes>
inline constexpr bool kLoadsByMask =
    (HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && kBytes == 4)) && !HWY_IS_ASAN &&
    !HWY_IS_MSAN;

HWY_INLINE Float load(const float* p) { return hn::LoadU(FloatTag(), p); }
HWY_INLINE void store(float* p, Float v) { hn::StoreU(v, FloatTag(), p); }

// The first `count` lanes of any Highway vector. The others load as zero, and their memory is not
// touched.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const hn::TFromD<Tag>* p, int64_t count) {
  if (__builtin_constant_p(count) && count >= kLanes) return hn::LoadU(tag, p);
  if constexpr (kLoadsByMask<sizeof(*p)>) {
    // On AVX2, LoadN would branch on each bit of the count.
    return hn::MaskedLoad(hn::FirstN(tag, lanes_in(count)), tag, p);
  } else {
    return hn::LoadN(tag, p, lanes_in(count));
  }
}

template <class Tag>
HWY_INLINE hn::Vec<Tag> load_lanes(Tag tag, const hn::TFromD<Tag>* p, Span lanes) {
  if constexpr (kLoadsByMask<sizeof(*p)>) {
    return hn::MaskedLoad(within(lanes, tag), tag, p);
  } else {
    if (lanes.end - lanes.begin == kLanes) return hn::LoadU(tag, p);
    hn::TFromD<Tag> copy[kLanes] = {};
    for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) copy[lane] = p[lane];
    return hn::LoadU(tag, copy);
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
HWY_INLINE Float load(const float* p, Span lanes) { return load_lanes(FloatTag(), p, lanes); }
HWY_INLINE void store(float* p, Float v, int64_t count) { store_lanes(FloatTag(), p, v, count); }

// Fetches the line at p[offset], which need not exist.
template <class T>
HWY_INLINE void prefetch(const T* p, int64_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(
      reinterpret_cast<const T*>(reinterpret_cast<uintptr_t>(p) + offset * sizeof(T)));
}

// p[0], p[stride], ... There is at least one of `lanes`; the others hold zero or a copy of it.
HWY_INLINE Float load_strided(const float* p, int64_t stride, Span lanes) {
  if (stride == 1) return load(p, lanes);
  if (stride == 0) return splat(*p);
  if (stride == 2) {
    const int64_t begin = 2 * lanes.begin;
    const int64_t end = 2 * lanes.end - 1;
    return hn::ConcatEven(FloatTag(), load(p + kLanes, span(begin - kLanes, end - kLanes)),
                          load(p, span(begin, end)));
  }
  const auto at = [&](int64_t lane) HWY_ATTR {
    return p[(lanes.begin <= lane && lane < lanes.end ? lane : lanes.begin) * stride];
  };
  // Built in registers: a wide load of narrow stores would stall.
  const auto four = [&](int64_t lane) HWY_ATTR {
    return hn::Dup128VecFromValues(FloatTag(), at(lane), at(lane + 1), at(lane + 2), at(lane + 3));
  };
  Float v = four(0);
  HWY_UNROLL(4)
  for (int lane = 4; lane < kLanes; lane += 4) v = select(first(lane), v, four(lane));
  return v;
}

HWY_INLINE Float load_strided(const float* p, int64_t stride, int64_t count = kLanes) {
  if (stride == 1) return count >= kLanes ? load(p) : load(p, count);
  return load_strided(p, stride, span(0, count));
}

// How Highway knows each type that converts to and from float lanes.
int8_t as_lane(int8_t);
uint8_t as_lane(uint8_t);
uint8_t as_lane(bool);
int32_t as_lane(int32_t);
uint16_t as_lane(Float16);
uint16_t as_lane(BFloat16);

template <class T>
using HalfTag =
    hn::Rebind<hwy::If<hwy::IsSame<T, Float16>(), hwy::float16_t, hwy::bfloat16_t>, FloatTag>;

template <class T>
concept Convertible = !hwy::IsSame<T, float>();

template <Convertible T, class Lanes = int64_t>
HWY_INLINE Float load(const T* p, Lanes lanes = kLanes) {
  using Lane = decltype(as_lane(*p));
  const auto narrow =
      load_lanes(hn::Rebind<Lane, FloatTag>(), reinterpret_cast<const Lane*>(p), lanes);
  if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(FloatTag(), narrow);
  } else if constexpr (sizeof(T) == 2) {
    const Float x = hn::PromoteTo(FloatTag(), hn::BitCast(HalfTag<T>(), narrow));
    if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || hwy::IsSame<T, BFloat16>()) return x;
    // Without an instruction for it, Highway reads float16's infinity and NaN as large numbers.
    return select(less(abs(x), splat(65536)), x, hn::Or(x, splat(INFINITY)));
  } else {
    return hn::ConvertTo(FloatTag(), hn::PromoteTo(IntTag(), narrow));
  }
}

// For an integer or bool, the lanes hold whole numbers that T can represent.
template <Convertible T>
HWY_INLINE void store(T* p, Float v, int64_t count = kLanes) {
  using Lane = decltype(as_lane(*p));
  const hn::Rebind<Lane, FloatTag> tag;
  auto* to = reinterpret_cast<Lane*>(p);
  if constexpr (sizeof(T) == 4) {
    store_lanes(tag, to, hn::ConvertInRangeTo(IntTag(), v), count);
  } else if constexpr (sizeof(T) == 2) {
    store_lanes(tag, to, hn::BitCast(tag, hn::DemoteTo(HalfTag<T>(), v)), count);
  } else if constexpr (HWY_TARGET == HWY_AVX3 && hwy::IsSame<T, uint8_t>()) {
    // From unsigned lanes it is one instruction.
    const auto integers =
        hn::BitCast(hn::RebindToUnsigned<IntTag>(), hn::ConvertInRangeTo(IntTag(), v));
    store_lanes(tag, to, hn::DemoteTo(tag, integers), count);
  } else {
    store_lanes(tag, to, hn::DemoteTo(tag, hn::ConvertInRangeTo(IntTag(), v)), count);
  }
}

// The lanes hold whole numbers that 32 bits can represent.
HWY_INLINE void store(int64_t* p, Float v, int64_t count = kLanes) {
  const hn::Repartition<int64_t, IntTag> wide;
  const Int integers = hn::ConvertInRangeTo(IntTag(), v);
  store_lanes(wide, p, hn::PromoteLowerTo(wide, integers), count);
  if (count <= kLanes / 2) return;
  store_lanes(wide, p + kLanes / 2, hn::PromoteUpperTo(wide, integers), count - kLanes / 2);
}

// quantize<T>() of four vectors, in fewer steps than one by one. The lanes are less than 2^31 in
// magnitude.
template <class T>
HWY_INLINE void store_quantized(T* p, const Float (&v)[4], float zero = 0) {
  const hn::Repartition<int16_t, IntTag> halves;
  const hn::Repartition<T, IntTag> bytes;
  hn::Vec<decltype(halves)> steps[2];
  HWY_UNROLL(2)
  for (int i = 0; i < 2; ++i) {
    steps[i] = hn::ReorderDemote2To(halves, nearest_int(v[2 * i]), nearest_int(v[2 * i + 1]));
    if (zero != 0)
      steps[i] = hn::SaturatedAdd(steps[i], hn::Set(halves, static_cast<int16_t>(zero)));
  }
  // x86 packs within each 16 bytes, so one shuffle at the end puts the words in order.
  const auto packed = hn::ReorderDemote2To(bytes, steps[0], steps[1]);
  int32_t order[kLanes];
  HWY_UNROLL(16)
  for (int i = 0; i < kLanes; ++i) order[i] = i % (kLanes / 4) * 4 + i / (kLanes / 4);
  const Int ordered =
      hn::TableLookupLanes(hn::BitCast(IntTag(), packed), hn::SetTableIndices(IntTag(), order));
  hn::StoreU(hn::BitCast(bytes, ordered), bytes, p);
}

template <class Half>
HWY_INLINE Float round_to(Float x) {
  Half rounded[kLanes];
  store(rounded, x);
  return load(rounded);
}
