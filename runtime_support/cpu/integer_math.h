// What the integer kernels share. Include it inside a section of each_isa.h.

namespace hn = simd::hn;
using simd::Int;

// Turns a signed byte into the unsigned one that is 128 more.
template <class T>
constexpr uint8_t kSignFlip = hwy::IsSigned<T>() ? 0x80 : 0;

// The Math of tiles.h for words that hold two 16-bit numbers.
struct HalvesMath {
  using Word = int32_t;
  using Halves = hn::ScalableTag<int16_t>;
  static constexpr int kSteps = 1;
  static constexpr bool kShortChains = false;

  static HWY_INLINE Int unpack(Int b, int) { return b; }

  static HWY_INLINE Int multiply_add(Int a, Int b, Int sums) {
    sums = hn::Add(sums, hn::WidenMulPairwiseAdd(simd::IntTag(), hn::BitCast(Halves(), a),
                                                 hn::BitCast(Halves(), b)));
#if HWY_ARCH_X86
    asm("" : "+v"(sums.raw));  // GCC would regroup the additions, and run out of registers
#endif
    return sums;
  }
};
