cmake_minimum_required(VERSION 3.25)
project(onnxc_runtime LANGUAGES CXX)

find_package(Threads REQUIRED)
find_path(ONNXC_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# One include path serves generated code: the runtime's headers beside Highway's.
if(NOT DEFINED ONNXC_STAGE_DIR)
  set(ONNXC_STAGE_DIR "${PROJECT_BINARY_DIR}")
endif()
set(include_dir "${ONNXC_STAGE_DIR}/include")
file(MAKE_DIRECTORY "${include_dir}")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include/onnxc" "${include_dir}/onnxc" SYMBOLIC)
file(CREATE_LINK "${ONNXC_HIGHWAY_INCLUDE_DIR}/hwy" "${include_dir}/hwy" SYMBOLIC)

add_library(onnxc_headers INTERFACE)
add_library(onnxc::headers ALIAS onnxc_headers)
target_compile_features(onnxc_headers INTERFACE cxx_std_20)
target_include_directories(onnxc_headers INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" "$<INSTALL_INTERFACE:include>")
set_target_properties(onnxc_headers PROPERTIES EXPORT_NAME headers)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp)
add_library(onnxc_runtime STATIC ${sources})
add_library(onnxc::runtime ALIAS onnxc_runtime)
target_compile_options(onnxc_runtime PRIVATE -O2 -ffunction-sections -fdata-sections)
target_include_directories(onnxc_runtime PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(onnxc_runtime SYSTEM PUBLIC "$<BUILD_INTERFACE:${include_dir}>")
target_link_libraries(onnxc_runtime PUBLIC onnxc_headers Threads::Threads)
target_link_options(onnxc_runtime INTERFACE "$<HOST_LINK:LINKER:--gc-sections>")

install(TARGETS onnxc_headers onnxc_runtime EXPORT onnxcRuntimeTargets ARCHIVE DESTINATION lib)
install(EXPORT onnxcRuntimeTargets NAMESPACE onnxc:: DESTINATION lib/cmake/onnxc)
install(DIRECTORY include/onnxc "${ONNXC_HIGHWAY_INCLUDE_DIR}/hwy" DESTINATION include)

set_target_properties(onnxc_runtime PROPERTIES
  EXPORT_NAME runtime
  UNITY_BUILD OFF  # a product links only the object files that its model calls
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")

if(NOT DEFINED ONNXC_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  string(COMPARE NOTEQUAL "${CMAKE_CUDA_COMPILER}" NOTFOUND cuda_found)
endif()
option(ONNXC_CUDA "Build the CUDA runtime; on by default when nvcc is found" ${cuda_found})
if(ONNXC_CUDA)
  add_subdirectory(cuda)
endif()
