cmake_minimum_required(VERSION 3.25)
project(onnxc_runtime LANGUAGES CXX)

find_package(Threads REQUIRED)
find_path(ONNXC_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# One include path serves generated code: the runtime's headers beside Highway's.
set(include_dir "${CMAKE_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${include_dir}")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/include/onnxc" "${include_dir}/onnxc" SYMBOLIC)
file(CREATE_LINK "${ONNXC_HIGHWAY_INCLUDE_DIR}/hwy" "${include_dir}/hwy" SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS core/*.cpp cpu/*.cpp)
add_library(onnxc_runtime STATIC ${sources})
add_library(onnxc::runtime ALIAS onnxc_runtime)
target_compile_features(onnxc_runtime PUBLIC cxx_std_20)
target_compile_options(onnxc_runtime PRIVATE -O2 -ffunction-sections -fdata-sections)
target_include_directories(onnxc_runtime PUBLIC "${PROJECT_SOURCE_DIR}/include" PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(onnxc_runtime SYSTEM PUBLIC "${include_dir}")
target_link_libraries(onnxc_runtime PUBLIC Threads::Threads)
set_target_properties(onnxc_runtime PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  ARCHIVE_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
