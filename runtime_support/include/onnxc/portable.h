#pragma once

// Marks a function that CUDA kernels call too.
#ifdef __CUDACC__
#define ONNXC_HOST_DEVICE __host__ __device__
#else
#define ONNXC_HOST_DEVICE
#endif

// A function of the C library, without the cost of compiling <cmath> or <cstring>.
#ifdef __CUDACC__
#define ONNXC_LIBC(name) ::name
#else
#define ONNXC_LIBC(name) __builtin_##name
#endif
