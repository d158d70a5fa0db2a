cmake_minimum_required(VERSION 3.25)
project(text_generation LANGUAGES CXX)

find_file(GPT2 gpt2.onnx REQUIRED DOC "Written by make_model.py")
set(GPT2_TARGET cpu CACHE STRING "cpu or cuda")
find_package(onnxc REQUIRED)
onnxc_add_model(gpt2 MODEL "${GPT2}" TARGET ${GPT2_TARGET} WEIGHTS external)

add_executable(text_generation main.cpp tokenizer.cpp)
target_compile_definitions(text_generation PRIVATE
  WEIGHTS_FILE="$<TARGET_PROPERTY:gpt2,ONNXC_WEIGHTS_FILE>")
target_link_libraries(text_generation PRIVATE gpt2)
