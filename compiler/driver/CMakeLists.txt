find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(onnxc ${sources})
target_compile_definitions(onnxc PRIVATE ONNXC_VERSION="${PROJECT_VERSION}")
target_include_directories(onnxc SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(onnxc PRIVATE onnxc_compiler CLI11::CLI11 LLVMSupport ${CMAKE_DL_LIBS})

# onnxc links the runtime into what it builds, not into itself.
add_dependencies(onnxc onnxc_runtime)
if(TARGET onnxc_cuda)
  add_dependencies(onnxc onnxc_cuda)
endif()
