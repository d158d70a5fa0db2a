// Matrix products through cuBLASLt. It is column-major, so it is asked for y' = b' a'.

#include <cublasLt.h>

#include <algorithm>
#include <optional>

#include "cuda/dense_copy.cuh"
#include "onnxc/cuda/products.cuh"

namespace onnxc::cuda {
namespace {

constexpr size_t kLibraryWorkspace = size_t{32} << 20;  // what NVIDIA advises for Hopper
constexpr size_t kBestAlignment = 256;

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) fail_call("cuBLASLt", cublasLtGetStatusString(status));
}

struct CloseLibrary {
  void operator()(cublasLtHandle_t handle) const { cublasLtDestroy(handle); }
};
using Library = std::unique_ptr<cublasLtContext, CloseLibrary>;

cublasLtHandle_t library_of(Context& device) {
  const auto open = [] {
    cublasLtHandle_t handle = nullptr;
    check_blas(cublasLtCreate(&handle));
    return Library(handle);
  };
  return device.cached<Library>(Extents{}, open).get();
}

template <class T>
constexpr cudaDataType kDataType = std::is_same_v<T, float>     ? CUDA_R_32F
                                   : std::is_same_v<T, double>  ? CUDA_R_64F
                                   : std::is_same_v<T, Float16> ? CUDA_R_16F
                                                                : CUDA_R_16BF;

// A batch of matrices that the library can read: `lines` runs of `length` adjacent elements each.
template <class T>
struct Matrices {
  const T* data;
  int64_t length;
  int64_t lines;
  int64_t line_stride;
  int64_t batch_stride;
  bool transposed;  // the lines are columns

  cublasLtMatrixLayoutOpaque_t layout(int32_t batch) const {
    cublasLtMatrixLayoutOpaque_t result;
    check_blas(cublasLtMatrixLayoutInit(&result, kDataType<T>, length, lines, line_stride));
    check_blas(cublasLtMatrixLayoutSetAttribute(&result, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                sizeof batch));
    check_blas(cublasLtMatrixLayoutSetAttribute(
        &result, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &batch_stride, sizeof batch_stride));
    return result;
  }
};

template <class T>
Matrices<T> dense_matrices(const T* data, int64_t rows, int64_t columns) {
  return {data, columns, rows, columns, rows * columns, false};
}

template <class T>
std::optional<Matrices<T>> in_place(const Strided<T, 4>& operand, const int64_t* sizes) {
  const int64_t* strides = operand.strides;
  if (sizes[0] > 1 && sizes[1] > 1 && strides[0] != sizes[1] * strides[1]) return std::nullopt;
  const int64_t batch_stride = sizes[1] > 1 ? strides[1] : sizes[0] > 1 ? strides[0] : 0;
  for (const int along : {3, 2}) {
    const int across = 5 - along;
    const int64_t line_stride = sizes[across] == 1 ? sizes[along] : strides[across];
    if ((sizes[along] == 1 || strides[along] == 1) && line_stride >= sizes[along] &&
        batch_stride >= 0) {
      return {{operand.data, sizes[along], sizes[across], line_stride, batch_stride, along == 2}};
    }
  }
  return std::nullopt;
}

template <class T>
size_t copy_bytes(const DenseCopy<T>& operand) {
  return in_place(operand.from, operand.sizes) ? 0 : operand.bytes();
}

template <class T>
Matrices<T> prepare(Context& device, const DenseCopy<T>& operand, std::byte* room) {
  if (const auto matrices = in_place(operand.from, operand.sizes)) return *matrices;
  return dense_matrices(operand.make(device, room).data, operand.sizes[2], operand.sizes[3]);
}

template <class T>
using Scale = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
cublasLtMatmulDescOpaque_t describe(const MatMul<T>& p, const Matrices<T>& a,
                                    const Matrices<T>& b) {
  const cublasComputeType_t arithmetic = std::is_same_v<T, double> ? CUBLAS_COMPUTE_64F
                                         : std::is_same_v<T, float> && p.tf32
                                             ? CUBLAS_COMPUTE_32F_FAST_TF32
                                             : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDescOpaque_t operation;
  check_blas(cublasLtMatmulDescInit(&operation, arithmetic, kDataType<Scale<T>>));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (p.bias != nullptr) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias);
  }
  return operation;
}

struct Zero {
  explicit Zero(Context& device) { device.zero(memory.get(), sizeof(double)); }
  DeviceMemory memory = allocate(sizeof(double));
};

uint32_t alignment_of(const void* address) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | kBestAlignment;
  return static_cast<uint32_t>(bits & -bits);
}

template <class T>
cublasLtMatmulPreferenceOpaque_t constraints(const MatMul<T>& p, const T* a, const T* b) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check_blas(cublasLtMatmulPreferenceInit(&preference));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  };
  const uint32_t outputs =
      std::min({alignment_of(p.y), alignment_of(p.addend), alignment_of(p.bias)});
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kLibraryWorkspace});
  // Partial sums are never kept in a 16-bit y.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(b));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(a));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, outputs);
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, outputs);
  return preference;
}

}  // namespace

template <class T>
void matmul(Context& device, const MatMul<T>& p) {
  const int batch = checked_int(p.batches[0] * p.batches[1]);
  if (batch == 0 || p.rows == 0 || p.columns == 0) return;
  if (p.depth == 0) {
    // The library refuses an empty sum, so it is given one term that is zero.
    const T* zero =
        static_cast<T*>(device.cached<Zero>(Extents{}, [&] { return Zero(device); }).memory.get());
    MatMul<T> padded = p;
    padded.depth = 1;
    padded.a = padded.b = {zero, {}};
    return matmul(device, padded);
  }
  const DenseCopy<T> left{p.a, {p.batches[0], p.batches[1], p.rows, p.depth}, p.depth};
  const DenseCopy<T> right{p.b, {p.batches[0], p.batches[1], p.depth, p.columns}, p.columns};
  auto* const workspace = static_cast<std::byte*>(
      device.workspace(kLibraryWorkspace + copy_bytes(left) + copy_bytes(right)));
  const Matrices<T> a = prepare(device, left, workspace + kLibraryWorkspace);
  const Matrices<T> b = prepare(device, right, workspace + kLibraryWorkspace + copy_bytes(left));

  auto operation = describe(p, a, b);
  auto preference = constraints(p, a.data, b.data);
  auto a_layout = a.layout(batch);
  auto b_layout = b.layout(batch);
  auto y_layout = dense_matrices(p.y, p.rows, p.columns).layout(batch);
  // The library keeps its own bounded cache of these choices.
  cublasLtMatmulHeuristicResult_t choice;
  int choices = 0;
  check_blas(cublasLtMatmulAlgoGetHeuristic(library_of(device), &operation, &b_layout, &a_layout,
                                            &y_layout, &y_layout, &preference, 1, &choice,
                                            &choices));
  if (choices == 0) fail_call("cuBLASLt", "it has no kernel for this product");
  const Scale<T> one = 1;
  const Scale<T> addend_weight = p.addend == nullptr ? 0 : 1;
  check_blas(cublasLtMatmul(library_of(device), &operation, &one, b.data, &b_layout, a.data,
                            &a_layout, &addend_weight, p.addend == nullptr ? p.y : p.addend,
                            &y_layout, p.y, &y_layout, &choice.algo, workspace, kLibraryWorkspace,
                            device.stream()));
}

template <class T>
void project(Context& device, const Convolution<T>& c) {
  // Below these, starting early and a short epilogue are worth more than the library's peak rate.
  constexpr double kLargeWork = 1e9;
  constexpr int64_t kDeep = 512;
  constexpr int64_t kWide = 256;
  const int64_t rows = c.batch * c.size[0] * c.size[1];
  if (c.inputs < kDeep || c.outputs < kWide ||
      static_cast<double>(rows) * c.inputs * c.outputs * sizeof(T) < kLargeWork) {
    return convolve(device, c);
  }
  matmul<T>(device, {.batches = {1, 1},
                     .rows = rows,
                     .columns = c.outputs,
                     .depth = c.inputs,
                     .tf32 = c.tf32,
                     .a = {c.x, {0, 0, c.inputs, 1}},
                     .b = {c.w, {0, 0, 1, c.inputs}},
                     .bias = c.bias,
                     .addend = c.addend,
                     .y = c.y});
}

template void matmul(Context&, const MatMul<float>&);
template void matmul(Context&, const MatMul<double>&);
template void matmul(Context&, const MatMul<Float16>&);
template void matmul(Context&, const MatMul<BFloat16>&);
template void project(Context&, const Convolution<float>&);
template void project(Context&, const Convolution<Float16>&);
template void project(Context&, const Convolution<BFloat16>&);

}  // namespace onnxc::cuda
