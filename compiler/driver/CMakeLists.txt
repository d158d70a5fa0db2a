find_package(CLI11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(onnxc_driver ${sources})
set_target_properties(onnxc_driver PROPERTIES OUTPUT_NAME onnxc EXPORT_NAME onnxc)
target_compile_definitions(onnxc_driver PRIVATE ONNXC_VERSION="${PROJECT_VERSION}")
target_include_directories(onnxc_driver SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(onnxc_driver PRIVATE onnxc_compiler CLI11::CLI11 LLVMSupport ${CMAKE_DL_LIBS})
# Leaves out the parts of LLVM's library that nothing calls, some of which have licences of their own.
target_link_options(onnxc_driver PRIVATE LINKER:--gc-sections)
onnxc_batch_by_folder(onnxc_driver)

# onnxc links the runtime into what it builds, not into itself.
add_dependencies(onnxc_driver onnxc_runtime)
