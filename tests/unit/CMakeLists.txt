find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# One program per folder.
function(add_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE GTest::gtest_main ${ARGN})
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()

add_unit_tests(compiler onnxc_compiler)
add_unit_tests(runtime onnxc::runtime)
target_include_directories(runtime_tests PRIVATE "${PROJECT_SOURCE_DIR}/runtime_support")
if(TARGET onnxc::cuda)
  enable_language(CUDA)
  add_unit_tests(cuda onnxc::cuda)
  target_include_directories(cuda_tests PRIVATE "${PROJECT_SOURCE_DIR}/runtime_support")
endif()
