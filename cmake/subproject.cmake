# Under FetchContent or add_subdirectory(), the compiler is a tool of the build machine, which must
# not take the outer project's toolchain, flags or build type. So it is built apart, with the
# libraries that ./dev sets up, and then used as a package. The outer project compiles the CUDA
# runtime if one of its models needs it.

message(STATUS "Building onnxc in ${CMAKE_CURRENT_SOURCE_DIR}/build; the first time takes minutes")
block()
  # CMake passes the outer project's choices on through the environment.
  set(choices CC CXX CUDACXX CUDAHOSTCXX CFLAGS CXXFLAGS CUDAFLAGS LDFLAGS CMAKE_TOOLCHAIN_FILE)
  list(TRANSFORM choices PREPEND --unset=)
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND "${CMAKE_COMMAND}" -E env ${choices} ONNXC_CUDA=OFF "${CMAKE_CURRENT_SOURCE_DIR}/dev" build)
endblock()

# Not through find_package(), which FetchContent redirects to this project.
include("${CMAKE_CURRENT_SOURCE_DIR}/build/lib/cmake/onnxc/onnxcConfig.cmake")
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL ON)
endforeach()
