# Builds each of MODELS as the library case<number>, and a program that runs any of them.
cmake_minimum_required(VERSION 3.25)
project(cross LANGUAGES CXX)

find_package(onnxc REQUIRED)
set(number 0)
foreach(model IN LISTS MODELS)
  onnxc_add_model(case${number} MODEL "${model}" NAME model SHARED OPTIONS ${MODEL_OPTIONS})
  math(EXPR number "${number} + 1")
endforeach()

add_executable(runner runner.cpp)
target_link_libraries(runner PRIVATE onnxc::headers ${CMAKE_DL_LIBS})
