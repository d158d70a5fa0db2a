# Machine code and PTX for each, so that later GPUs run too.
set(CMAKE_CUDA_ARCHITECTURES "75;80;90" CACHE STRING "GPU architectures to build for")
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

# Each library's wrapper is its own object file, so a product needs only those that its model calls.
file(GLOB sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(onnxc_cuda STATIC ${sources})
add_library(onnxc::cuda ALIAS onnxc_cuda)

# Warpgroup products exist only in compute capability 9's own instruction set.
add_library(onnxc_cuda_hopper OBJECT hopper/convolve.cu)
target_compile_features(onnxc_cuda_hopper PRIVATE cuda_std_20)
target_include_directories(onnxc_cuda_hopper PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(onnxc_cuda_hopper PRIVATE onnxc::headers)
set_target_properties(onnxc_cuda_hopper PROPERTIES
  CUDA_ARCHITECTURES 90a-real
  POSITION_INDEPENDENT_CODE ON
  CUDA_VISIBILITY_PRESET hidden)
target_sources(onnxc_cuda PRIVATE $<TARGET_OBJECTS:onnxc_cuda_hopper>)

target_compile_features(onnxc_cuda PUBLIC cxx_std_20 cuda_std_20)
# nvcc warns of a second -O of its own, which concerns only host code.
target_compile_options(onnxc_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-O2")
target_include_directories(onnxc_cuda PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(onnxc_cuda PUBLIC onnxc::runtime CUDA::cudart_static CUDA::cublasLt)
target_link_options(onnxc_cuda INTERFACE "$<HOST_LINK:LINKER:--as-needed>")

install(TARGETS onnxc_cuda EXPORT onnxcCudaTargets ARCHIVE DESTINATION lib)
install(EXPORT onnxcCudaTargets NAMESPACE onnxc:: DESTINATION lib/cmake/onnxc)

set_target_properties(onnxc_cuda PROPERTIES
  EXPORT_NAME cuda
  UNITY_BUILD OFF
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  CUDA_VISIBILITY_PRESET hidden
  ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
