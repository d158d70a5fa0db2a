find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
enable_language(C)  # LLVM's package probes for its dependencies in C
find_package(LLVM CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ../codegen/*.cpp)
list(FILTER sources EXCLUDE REGEX "/compiler/driver/")

# An object library, so that each operator family is linked though nothing names it.
add_library(onnxc_compiler OBJECT ${sources})
target_include_directories(onnxc_compiler PUBLIC
  "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/runtime_support/include")
target_link_libraries(onnxc_compiler PUBLIC
  ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf fmt::fmt LLVMSupport)
onnxc_batch_by_folder(onnxc_compiler)
add_subdirectory(../templates templates)
set_source_files_properties(../codegen/templates.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/templates")
# Constant folding runs over every weight, so it is optimised in every build type.
file(GLOB evaluator_sources CONFIGURE_DEPENDS ir/evaluate*.cpp)
set_source_files_properties(${evaluator_sources} PROPERTIES COMPILE_OPTIONS -O2)
add_subdirectory(driver)
