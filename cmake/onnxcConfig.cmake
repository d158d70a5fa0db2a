# find_package(onnxc [COMPONENTS cuda]) gives onnxc_add_model() and these targets:
#   onnxc::onnxc    the compiler, which runs on the build machine
#   onnxc::headers  what callers of a model include
#   onnxc::runtime  what a model links
#   onnxc::cuda     what a CUDA model links too; loaded by the component or by the first such model

include(CMakeFindDependencyMacro)
include("${CMAKE_CURRENT_LIST_DIR}/onnxcAddModel.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/onnxcCompilerTargets.cmake")

cmake_path(SET _onnxc_prefix NORMALIZE "${CMAKE_CURRENT_LIST_DIR}/../../..")
set_target_properties(onnxc::onnxc PROPERTIES
  ONNXC_PACKAGE_DIR "${CMAKE_CURRENT_LIST_DIR}"
  ONNXC_RUNTIME_SOURCE_DIR "${_onnxc_prefix}share/onnxc/runtime_support")

option(ONNXC_RUNTIME_FROM_SOURCE "Compile onnxc's runtime with this project's toolchain"
  ${CMAKE_CROSSCOMPILING})
find_dependency(Threads)
if(TARGET onnxc::runtime)
  # An earlier find_package() has loaded it.
elseif(ONNXC_RUNTIME_FROM_SOURCE)
  block()
    set(ONNXC_CUDA OFF)
    set(ONNXC_HIGHWAY_INCLUDE_DIR "${_onnxc_prefix}include")
    add_subdirectory("${_onnxc_prefix}share/onnxc/runtime_support" onnxc_runtime EXCLUDE_FROM_ALL)
  endblock()
else()
  include("${CMAKE_CURRENT_LIST_DIR}/onnxcRuntimeTargets.cmake")
endif()
unset(_onnxc_prefix)

foreach(_onnxc_component IN LISTS onnxc_FIND_COMPONENTS)
  if(_onnxc_component STREQUAL "cuda")
    _onnxc_load_cuda()
    set(onnxc_cuda_FOUND TRUE)
  elseif(onnxc_FIND_REQUIRED_${_onnxc_component})
    set(onnxc_FOUND FALSE)
    set(onnxc_NOT_FOUND_MESSAGE "onnxc has no component '${_onnxc_component}'; it has: cuda")
  endif()
endforeach()
