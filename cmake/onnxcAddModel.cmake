include_guard(GLOBAL)
cmake_policy(VERSION 3.25)

# onnxc_add_model(<target> MODEL <file> [SHARED] [NAME <namespace>] [TARGET cpu|cuda]
#                 [CPU <isa>] [CUDA_ARCH <arch>] [PRECISION <precision>] [WEIGHTS <storage>]
#                 [DIMS <name>=<size>...] [SHAPES <input>=<sizes>...]
#                 [CUSTOM_OPS <domain>::<operator>=<function>...] [SOURCES <file>...]
#                 [OPTIONS <argument of onnxc compile>...])
#
# A macro, because a function cannot enable a language.
macro(onnxc_add_model)
  if(NOT CMAKE_CXX_COMPILER_LOADED)  # in a C project
    enable_language(CXX)
  endif()
  if(";${ARGN};" MATCHES ";TARGET;cuda;")
    _onnxc_load_cuda()
  endif()
  _onnxc_add_model(${ARGV})
endmacro()

macro(_onnxc_load_cuda)
  if(NOT DEFINED ENV{CUDAARCHS})  # else nvcc's default leaves newer GPUs to translate each kernel
    set(CMAKE_CUDA_ARCHITECTURES "75;80;90" CACHE STRING "GPU architectures to build for")
  endif()
  enable_language(CUDA)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)  # Debian 12's, which does not know that nvcc has C++20
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    list(APPEND CMAKE_CUDA20_COMPILE_FEATURES cuda_std_20)
    list(APPEND CMAKE_CUDA_COMPILE_FEATURES cuda_std_20)
  endif()
  find_package(CUDAToolkit REQUIRED)
  _onnxc_add_cuda_runtime()
endmacro()

function(_onnxc_add_cuda_runtime)
  if(TARGET onnxc::cuda)
    return()
  endif()
  get_target_property(package_dir onnxc::onnxc ONNXC_PACKAGE_DIR)
  get_target_property(source_dir onnxc::onnxc ONNXC_RUNTIME_SOURCE_DIR)
  if(ONNXC_RUNTIME_FROM_SOURCE OR NOT EXISTS "${package_dir}/onnxcCudaTargets.cmake"
      OR NOT EXISTS "${package_dir}/../../libonnxc_cuda.a")
    add_subdirectory("${source_dir}/cuda" onnxc_cuda EXCLUDE_FROM_ALL)
  else()
    include("${package_dir}/onnxcCudaTargets.cmake")
  endif()
endfunction()

function(_onnxc_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED;STATIC"
    "MODEL;NAME;TARGET;CPU;CUDA_ARCH;PRECISION;WEIGHTS" "DIMS;SHAPES;CUSTOM_OPS;SOURCES;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "onnxc_add_model(${target}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "onnxc_add_model(${target}): MODEL <file> is required")
  endif()
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)
  if(NOT DEFINED arg_NAME)
    string(MAKE_C_IDENTIFIER "${target}" arg_NAME)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/onnxc/${target}")
  set(stem "${folder}/${arg_NAME}")
  set(source "${stem}.cpp")
  set(runtime onnxc::runtime)
  if(arg_TARGET STREQUAL "cuda")
    set(source "${stem}.cu")
    set(runtime onnxc::cuda)
  endif()
  _onnxc_compile_options(options)
  file(MAKE_DIRECTORY "${folder}")
  # The weights are no declared output, as not every model has them; the source names their hash.
  add_custom_command(OUTPUT "${source}" "${stem}.h"
    COMMAND onnxc::onnxc compile "${arg_MODEL}" -o "${source}" --depfile "${stem}.d" ${options}
    DEPENDS "${arg_MODEL}" "$<TARGET_FILE:onnxc::onnxc>"
    DEPFILE "${stem}.d"
    COMMENT "Compiling ONNX model ${target}"
    VERBATIM)

  if(arg_SHARED)
    add_library(${target} SHARED "${source}" "${stem}.h" ${arg_SOURCES})
    file(CONFIGURE OUTPUT "${stem}.map" CONTENT "{ global: ${arg_NAME}_*; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${stem}.map")
  else()
    add_library(${target} STATIC "${source}" "${stem}.h" ${arg_SOURCES})
  endif()
  target_link_libraries(${target} PUBLIC onnxc::headers PRIVATE ${runtime})
  target_include_directories(${target} PUBLIC
    "$<BUILD_INTERFACE:${folder}>" "$<INSTALL_INTERFACE:include>")
  # These options follow the build type's flags, and so win. The assembler embeds the weights, which
  # it cannot do at link time.
  set_source_files_properties("${source}" PROPERTIES
    COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-O2;$<$<COMPILE_LANGUAGE:CXX>:-fno-lto>"
    COMPILE_DEFINITIONS "ONNXC_SOURCE_PATH=\"${source}\""
    SKIP_LINTING ON)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    CXX_SCAN_FOR_MODULES OFF
    UNITY_BUILD OFF
    PUBLIC_HEADER "${stem}.h"
    ADDITIONAL_CLEAN_FILES "${source}.weights;${stem}.weights"
    ONNXC_WEIGHTS_FILE "${stem}.weights")
  if(DEFINED arg_CUDA_ARCH)
    string(REGEX REPLACE "^sm_" "" architecture "${arg_CUDA_ARCH}")
    set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architecture}")
  endif()
endfunction()

# The caller's arg_* variables as arguments of `onnxc compile`.
function(_onnxc_compile_options result)
  set(options "")
  set(keywords NAME TARGET CPU CUDA_ARCH PRECISION WEIGHTS DIMS SHAPES CUSTOM_OPS)
  set(flags name target cpu cuda-arch precision weights dim shape custom-op)
  foreach(keyword flag IN ZIP_LISTS keywords flags)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND options "--${flag}=${value}")
    endforeach()
  endforeach()
  set(${result} ${options} ${arg_OPTIONS} PARENT_SCOPE)
endfunction()
