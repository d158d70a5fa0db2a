find_package(GTest CONFIG REQUIRED)

# One program per folder.
function(add_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(${folder}_tests ${sources})
    target_link_libraries(${folder}_tests PRIVATE GTest::gtest_main ${ARGN})
    add_test(NAME ${folder} COMMAND ${folder}_tests)
  endif()
endfunction()

add_unit_tests(compiler onnxc_compiler)
add_unit_tests(runtime onnxc::runtime)
