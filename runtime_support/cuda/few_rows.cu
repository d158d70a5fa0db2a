// Products of a few rows, whose time is that of reading the weights. A team of threads takes each
// column. It has the weights in registers before the kernel that makes the rows has ended.

#include <bit>

#include "cuda/convolve_ending.cuh"

namespace onnxc::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kSmallestTeam = 8;
constexpr int kLoads = 6;  // that a thread has in flight

template <class T, int kRows>
class ColumnSums {
 public:
  __device__ ColumnSums(const Product<T>& product, int column, int team_size)
      : p_(product), column_(column), team_size_(team_size) {}

  __device__ void load_weights(int first) {
    const T* const weights = p_.w + int64_t{column_} * p_.depth;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int k = depth_of(first, i);
      weights_[i] = {ptx::load_once(weights + k, k < p_.depth && column_ < p_.columns)};
    }
  }

  __device__ void add_products(int first) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const T* const x = p_.x + int64_t{row} * p_.depth;
      Chunk<T> factors[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const int k = depth_of(first, i);
        factors[i] = {ptx::load(x + k, k < p_.depth && row < p_.rows)};
      }
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        float sum = 0;
#pragma unroll
        for (int n = 0; n < Chunk<T>::kCount; ++n) sum += factors[i][n] * weights_[i][n];
        sums_[row] += sum;
      }
    }
  }

  // Of `lanes` neighbouring threads.
  __device__ float total(int row, int lanes) const {
    float sum = sums_[row];
    for (int step = 1; step < lanes; step *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
    return sum;
  }

 private:
  __device__ int depth_of(int first, int load) const {
    const int member = static_cast<int>(threadIdx.x) & (team_size_ - 1);
    return first + (load * team_size_ + member) * Chunk<T>::kCount;
  }

  const Product<T>& p_;
  int column_;
  int team_size_;
  Chunk<T> weights_[kLoads];
  float sums_[kRows] = {};
};

template <class T, int kRows>
__global__ void __launch_bounds__(kThreads)
    multiply_rows(const __grid_constant__ Product<T> p, int team_shift, bool is_alongside) {
  __shared__ float partials[kRows][kThreads / kSmallestTeam];
  const Turn turn(is_alongside);
  const int thread = static_cast<int>(threadIdx.x);
  const int teams = kThreads >> team_shift;
  const int first_column = static_cast<int>(blockIdx.x) * teams;
  ColumnSums<T, kRows> sums(p, first_column + (thread >> team_shift), 1 << team_shift);
  if (!p.constant_weights) turn.await();
  sums.load_weights(0);
  turn.await();

  // The first threads each finish one result.
  const int row = thread / teams;
  const int column = first_column + thread % teams;
  const bool finishes = row < p.rows && column < p.columns;
  const int64_t offset = int64_t{row} * p.columns + column;
  const T bias = finishes && p.bias != nullptr ? p.bias[column] : T{};
  const T addend = finishes && p.addend != nullptr ? p.addend[offset] : T{};

  const int pass = kLoads * Chunk<T>::kCount << team_shift;
  sums.add_products(0);
#pragma unroll 1
  for (int first = pass; first < p.depth; first += pass) {
    sums.load_weights(first);
    sums.add_products(first);
  }
  const int lanes = min(1 << team_shift, kWarpSize);
#pragma unroll
  for (int each = 0; each < kRows; ++each) {
    const float total = sums.total(each, lanes);
    if (thread % lanes == 0) partials[each][thread / lanes] = total;
  }
  __syncthreads();
  if (!finishes) return;
  const int parts = (1 << team_shift) / lanes;
  float y = 0;
  for (int part = 0; part < parts; ++part) y += partials[row][thread % teams * parts + part];
  y = ptx::clamp(y + scalar::cast<float>(bias) + scalar::cast<float>(addend), p.low, p.high);
  if (p.curve != Curve::kNone) y = bend<sizeof(T) == 2>(p.curve, {y, y, y, y}).x;
  p.y[offset] = scalar::cast<T>(y);
}

}  // namespace

template <class T>
void multiply_few_rows(Context& device, const Product<T>& p) {
  const int chunks = p.depth / Chunk<T>::kCount;
  const auto blocks = [&](int team_size) { return ceil_div(p.columns, kThreads / team_size); };
  int team_size = kSmallestTeam;
  while (team_size < std::min(kThreads, chunks) &&
         (team_size * kLoads < chunks ||
          blocks(team_size) < device.properties().multiProcessorCount)) {
    team_size *= 2;
  }
  const auto kernel = p.rows == 1   ? multiply_rows<T, 1>
                      : p.rows == 2 ? multiply_rows<T, 2>
                                    : multiply_rows<T, kFewRows>;
  device.launch_in_turn(kernel, {.grid = dim3(checked_int(blocks(team_size))), .block = kThreads},
                        p, std::countr_zero<unsigned>(team_size));
}

template void multiply_few_rows(Context&, const Product<float>&);
template void multiply_few_rows(Context&, const Product<Float16>&);
template void multiply_few_rows(Context&, const Product<BFloat16>&);

}  // namespace onnxc::cuda
