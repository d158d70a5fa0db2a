cmake_minimum_required(VERSION 3.25)
project(voice_detection LANGUAGES CXX)

find_file(SILERO_VAD silero_vad.onnx REQUIRED DOC "From the PyPI package silero-vad")
find_package(onnxc REQUIRED)
onnxc_add_model(vad MODEL "${SILERO_VAD}")

add_executable(voice_detection main.cpp wav.cpp)
target_link_libraries(voice_detection PRIVATE vad)
