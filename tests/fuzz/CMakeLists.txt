# docs/limits.md says how to run it.
set(checks address,signed-integer-overflow,integer-divide-by-zero,shift)
target_compile_options(onnxc_compiler PUBLIC
  -fsanitize=fuzzer-no-link,${checks} -fno-sanitize-recover=all)
target_compile_definitions(onnxc_compiler PUBLIC _GLIBCXX_ASSERTIONS)

add_executable(fuzz_compiler fuzz_compiler.cpp mutate_model.cpp)
target_link_libraries(fuzz_compiler PRIVATE onnxc_compiler)
target_link_options(fuzz_compiler PRIVATE -fsanitize=fuzzer,${checks})
