cmake_minimum_required(VERSION 3.25)
file(STRINGS runtime_support/include/onnxc/version.h version REGEX "^#define ONNXC_VERSION_")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(onnxc VERSION ${version} LANGUAGES CXX)

if(NOT PROJECT_IS_TOP_LEVEL)
  include(cmake/subproject.cmake)
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runtime_support/include/onnxc/version.h)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the shape of an installation, so onnxc finds its runtime the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(ONNXC_STAGE_DIR "${PROJECT_BINARY_DIR}")

option(ONNXC_BUILD_TESTS "Build the unit tests" ON)
option(ONNXC_UNITY "Compile each folder of the compiler as one translation unit" OFF)

add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
# conda's libraries run with conda's libstdc++, which is newer than the one that the linker sees.
add_link_options("$<HOST_LINK:LINKER:--allow-shlib-undefined>")

# Most of the time that a file takes to compile goes into its headers. The price of sharing them is
# that file-local names must differ within a folder.
function(onnxc_batch_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ONNXC_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

add_subdirectory(runtime_support)
add_subdirectory(compiler)
add_custom_target(onnxc)
add_dependencies(onnxc onnxc_driver)
if(TARGET onnxc_cuda)
  add_dependencies(onnxc onnxc_cuda)
endif()
include(cmake/package.cmake)
if(ONNXC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
option(ONNXC_FUZZ "Instrument the compiler, and build its libFuzzer target; needs Clang" OFF)
if(ONNXC_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
