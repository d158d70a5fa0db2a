// cuda/convolve_kernel.cuh on the warpgroup products of compute capability 9. Four warps multiply
// 64 rows, which they hold in registers, by 64 columns that tensor cores read from shared memory.

#include "cuda/convolve_kernel.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kFragmentsPerProduct = 8;

// Tells tensor cores where a slice of 64 columns lies, laid out as chunk_at() does.
__device__ uint64_t describe_columns(const std::byte* first, int slice) {
  constexpr uint64_t kSwizzleLines = uint64_t{1} << 62;
  constexpr uint64_t kEightLinesApart = uint64_t{8 * kLineBytes / kChunkBytes} << 32;
  return kSwizzleLines | kEightLinesApart | (ptx::shared_address(first) / kChunkBytes + 2 * slice);
}

#define ONNXC_SUMS(kind, j) \
  kind(sums[j].totals[0]), kind(sums[j].totals[1]), kind(sums[j].totals[2]), kind(sums[j].totals[3])
#define ONNXC_WGMMA(kind, depth_and_types, options)                                         \
  asm volatile(                                                                             \
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;"                                        \
      " wgmma.mma_async.sync.aligned.m64n64" depth_and_types                                \
      " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17,"   \
      " %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31},"             \
      " {%32, %33, %34, %35}, %36, adds" options "; }"                                      \
      : ONNXC_SUMS(kind, 0), ONNXC_SUMS(kind, 1), ONNXC_SUMS(kind, 2), ONNXC_SUMS(kind, 3), \
        ONNXC_SUMS(kind, 4), ONNXC_SUMS(kind, 5), ONNXC_SUMS(kind, 6), ONNXC_SUMS(kind, 7)  \
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(columns),               \
        "r"(static_cast<int>(adds)))

template <class T, class Sum>
__device__ void start_product(Sum* sums, const uint32_t* left, uint64_t columns, bool adds) {
  if constexpr (std::is_same_v<T, Float16>) {
    ONNXC_WGMMA("+f", "k16.f32.f16.f16", ", 1, 1, 0");
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    ONNXC_WGMMA("+f", "k16.f32.bf16.bf16", ", 1, 1, 0");
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    ONNXC_WGMMA("+r", "k32.s32.u8.s8", "");
  } else {
    ONNXC_WGMMA("+f", "k8.f32.tf32.tf32", ", 1, 1");
  }
}

// Stops the compiler from moving arithmetic on registers that tensor cores use past this point.
template <class T, int kCount>
__device__ void pin(PlainSum<T> (&sums)[kCount]) {
#pragma unroll
  for (int j = 0; j < kCount; ++j) {
    if constexpr (std::is_same_v<T, float>) {
      asm volatile("" : ONNXC_SUMS("+f", j));
    } else {
      asm volatile("" : ONNXC_SUMS("+r", j));
    }
  }
}

__device__ void pin(uint32_t (&left)[4]) { ptx::keep(left[0], left[1], left[2], left[3]); }
#undef ONNXC_WGMMA
#undef ONNXC_SUMS

__device__ void publish_to_tensor_cores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
__device__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
__device__ void await_products() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

template <class Arithmetic>
struct ByWarpgroups;

}  // namespace

template <class Arithmetic, class Tile>
struct WarpSums<ByWarpgroups<Arithmetic>, Tile> {
  typename Arithmetic::Sum sums[Tile::kColumnFragments];

  __device__ static void prepare(Stage /*stage*/) { publish_to_tensor_cores(); }

  template <class Load>
  __device__ void add_line(Stage stage, const Load& load_part) {
    typename Arithmetic::Left left[kSlicesPerLine];
#pragma unroll
    for (int slice = 0; slice < kSlicesPerLine; ++slice) {
      left[slice] = Arithmetic::left(load_left<Tile>(stage, slice).items);
      pin(left[slice].items);
    }
    pin(sums);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kSlicesPerLine; ++slice) {
#pragma unroll
      for (int j = 0; j < Tile::kColumnFragments; j += kFragmentsPerProduct) {
        start_product<typename Arithmetic::Number>(
            sums + j, left[slice].items,
            describe_columns(stage.columns + 8 * j * kLineBytes, slice), true);
      }
      load_part(slice);
    }
    end_products();
    await_products();
    pin(sums);
  }

  __device__ auto total(int /*row_fragment*/, int j, int i) const { return sums[j][i]; }
};

// As MirroredSplitTf32 does it. Tensor cores truncate the weights to their high parts, and the low
// parts go in a second copy of the columns.
template <class Tile>
struct WarpSums<ByWarpgroups<SplitTf32>, Tile> {
  static_assert(Tile::kColumnFragments == kFragmentsPerProduct);
  static constexpr int kLowParts = Tile::kColumns * kLineBytes;

  PlainSum<float> sums[kFragmentsPerProduct];
  PlainSum<float> products[kFragmentsPerProduct];
  PlainSum<float> corrections[kFragmentsPerProduct];

  __device__ static void prepare(Stage stage) {
    const int thread = static_cast<int>(threadIdx.x);
    std::byte* const own =
        stage.columns + chunk_at(thread / kChunksPerLine, thread % kChunksPerLine);
#pragma unroll
    for (int at = 0; at < Tile::kColumns * kLineBytes; at += Tile::kThreads * kChunkBytes) {
      const auto weights = *reinterpret_cast<const Packet<float, 4>*>(own + at);
      const auto parts = SplitTf32::truncated<4>(weights.items);
      *reinterpret_cast<uint4*>(own + kLowParts + at) = {parts.low[0], parts.low[1], parts.low[2],
                                                         parts.low[3]};
    }
    publish_to_tensor_cores();
  }

  template <class Load>
  __device__ void add_line(Stage stage, const Load& load_part) {
    SplitTf32::Left left[kSlicesPerLine];
#pragma unroll
    for (int slice = 0; slice < kSlicesPerLine; ++slice) {
      left[slice] = SplitTf32::halved<4>(load_left<Tile>(stage, slice).items);
      pin(left[slice].high);
      pin(left[slice].low);
    }
    pin(products);
    pin(corrections);
    begin_products();
#pragma unroll
    for (int slice = 0; slice < kSlicesPerLine; ++slice) {
      const uint64_t high = describe_columns(stage.columns, slice);
      const uint64_t low = describe_columns(stage.columns + kLowParts, slice);
      start_product<float>(corrections, left[slice].low, high, true);
      start_product<float>(products, left[slice].high, high, slice > 0);
      start_product<float>(corrections, left[slice].high, low, true);
      load_part(slice);
    }
    end_products();
    await_products();
    pin(products);
    pin(corrections);
#pragma unroll
    for (int n = 0; n < 4 * kFragmentsPerProduct; ++n) {
      sums[n / 4].totals[n % 4] += products[n / 4][n % 4];
    }
  }

  __device__ float total(int /*row_fragment*/, int j, int i) const {
    return SplitTf32::total(sums[j][i], corrections[j][i]);
  }
};

namespace {

template <int kRows, int kColumns, int kStages, int kResident, int kWeightCopies = 1>
using GroupTile = Tiling<kRows, kColumns, 16, kColumns, 1, kStages, kResident, kWeightCopies>;

// Tensor cores read a stage's columns outside the order that barriers keep. So a cluster is no
// larger than lets its blocks send their sums to each other's rows, which plain loads read.
template <class T, class Arithmetic, class Tile>
constexpr Variant<T> group_variant(Cost cost) {
  const auto fits = [](int shares) {
    return (shares - 1) * ceil_div(Tile::kRows, shares) * Tile::kSumStride * sizeof(float) <=
           Tile::kStages * Tile::kRowBytes;
  };
  int shares = 1;
  while (shares < kMaxShares && fits(shares + 1)) ++shares;
  return variant<T, ByWarpgroups<Arithmetic>, Tile>(cost, shares);
}

template <class T, class Arithmetic>
Variants<T> variants_of() {
  static const Variant<T> variants[] = {
      group_variant<T, Arithmetic, GroupTile<64, 64, 4, 3>>({1643, 0, 974, 209, 136}),
      group_variant<T, Arithmetic, GroupTile<64, 128, 3, 3>>({1930, 110, 1583, 248, 219}),
      group_variant<T, Arithmetic, GroupTile<128, 64, 4, 2>>({1646, 74, 1661, 251, 272}),
      group_variant<T, Arithmetic, GroupTile<128, 128, 3, 2>>({1598, 559, 2972, 304, 408})};
  return variants;
}

const Variant<float> kSplitVariants[] = {
    group_variant<float, SplitTf32, GroupTile<64, 64, 3, 3, 2>>({816, 105, 723, 482, 317}),
    group_variant<float, SplitTf32, GroupTile<64, 64, 4, 2, 2>>({911, 57, 662, 452, 323}),
    group_variant<float, SplitTf32, GroupTile<128, 64, 4, 1, 2>>({1223, 3, 1439, 756, 125})};

}  // namespace

template <>
Variants<float> warpgroup_variants(bool tf32) {
  return tf32 ? variants_of<float, Tf32>() : kSplitVariants;
}

template <>
Variants<Float16> warpgroup_variants(bool /*tf32*/) {
  return variants_of<Float16, SixteenBit<Float16>>();
}

template <>
Variants<BFloat16> warpgroup_variants(bool /*tf32*/) {
  return variants_of<BFloat16, SixteenBit<BFloat16>>();
}

template <>
Variants<uint8_t> warpgroup_variants(bool /*tf32*/) {
  return variants_of<uint8_t, EightBit>();
}

}  // namespace onnxc::cuda
