// The types that every model's C ABI shares. A model called NAME exports:
//
//   const onnxc_signature* NAME_signature(void);
//
//   int NAME_create(const onnxc_options* options, onnxc_model** model);
//     `options` may be null. Sets *model even on failure, so that NAME_error can say why.
//   void NAME_destroy(onnxc_model* model);
//
//   int NAME_run(onnxc_model* model, const onnxc_value* inputs, size_t input_count,
//                onnxc_value* outputs, size_t output_count);
//     Both arrays follow the signature's order. The outputs belong to the model and last until its
//     next run, which may take them as inputs. A model serves one thread at a time.
//
//   const char* NAME_error(const onnxc_model* model);
//     Why the last create or run failed; empty when it did not.
//   void NAME_cancel(onnxc_model* model);
//     From any thread: makes the run in progress, if there is one, return ONNXC_CANCELLED.
//   size_t NAME_profile(const onnxc_model* model, const onnxc_profile_entry** entries);
//     Totals over all runs, and their number: none unless the model was compiled for profiling.
//
// Each int result is an onnxc_status.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ONNXC_ABI_VERSION 1
#define ONNXC_EXPORT __attribute__((visibility("default")))

// Zero is every field's default. C++ callers get it without having to name the field.
#ifdef __cplusplus
#define ONNXC_ZERO = {}
#else
#define ONNXC_ZERO
#endif

typedef struct onnxc_model onnxc_model;

typedef enum onnxc_status {
  ONNXC_OK = 0,
  ONNXC_INVALID_ARGUMENT = 1,  // an input or option does not fit the model
  ONNXC_RUN_FAILED = 2,        // a node or the device failed
  ONNXC_OUT_OF_MEMORY = 3,
  ONNXC_CANCELLED = 4,
  ONNXC_UNAVAILABLE = 5,  // the weights file, GPU or instruction set is missing or wrong
} onnxc_status;

// An element type is its number in ONNX's TensorProto.DataType; these are the common ones.
// Types narrower than a byte take a whole byte each.
enum {
  ONNXC_FLOAT32 = 1,
  ONNXC_UINT8 = 2,
  ONNXC_INT8 = 3,
  ONNXC_UINT16 = 4,
  ONNXC_INT16 = 5,
  ONNXC_INT32 = 6,
  ONNXC_INT64 = 7,
  ONNXC_STRING = 8,
  ONNXC_BOOL = 9,
  ONNXC_FLOAT16 = 10,
  ONNXC_FLOAT64 = 11,
  ONNXC_UINT32 = 12,
  ONNXC_UINT64 = 13,
  ONNXC_BFLOAT16 = 16,
};

enum { ONNXC_ABSENT = 0, ONNXC_TENSOR = 1, ONNXC_SEQUENCE = 2 };
enum { ONNXC_HOST = 0, ONNXC_DEVICE = 1 };
enum { ONNXC_TARGET_CPU = 0, ONNXC_TARGET_CUDA = 1 };

// One element of a string tensor. The bytes need not end in a NUL.
typedef struct onnxc_string {
  const char* data;
  int64_t size;
} onnxc_string;

// A dense row-major tensor, a sequence of tensors, or nothing.
typedef struct onnxc_value {
  int32_t kind ONNXC_ZERO;    // ONNXC_ABSENT, ONNXC_TENSOR or ONNXC_SEQUENCE
  int32_t type ONNXC_ZERO;    // of the elements, for a sequence too
  int32_t memory ONNXC_ZERO;  // where `data` lies: ONNXC_HOST or ONNXC_DEVICE
  int32_t rank ONNXC_ZERO;
  const int64_t* shape ONNXC_ZERO;
  const void* data ONNXC_ZERO;
  const struct onnxc_value* tensors ONNXC_ZERO;  // of a sequence
  // Of a sequence. An input tensor may give the number of elements at `data`, to have it checked.
  int64_t length ONNXC_ZERO;
} onnxc_value;

typedef struct onnxc_dim {
  int64_t size;      // -1 when it is open
  int32_t symbol;    // input dimensions with the same symbol must agree; -1 for none
  const char* name;  // as the model declares it, or empty
} onnxc_dim;

enum {
  ONNXC_PORT_SEQUENCE = 1,
  ONNXC_PORT_OPTIONAL = 2,  // may be absent
  ONNXC_PORT_DEFAULT = 4,   // an input that takes the model's own value when it is absent
  ONNXC_PORT_MAP = 8,       // a map's part, or a sequence of maps; see onnxc_port
};

// An input or output. For a sequence, the type, rank and dimensions are those of its tensors.
// An input map takes two ports in a row, both vectors: NAME.keys and NAME.values. An output
// sequence of maps is one tensor, in which [n, k] belongs to keys[k] in map n.
typedef struct onnxc_port {
  const char* name ONNXC_ZERO;
  int32_t type ONNXC_ZERO;
  int32_t flags ONNXC_ZERO;
  int32_t rank ONNXC_ZERO;  // -1 for a sequence of tensors of any rank
  const onnxc_dim* dims ONNXC_ZERO;
  int32_t key_type ONNXC_ZERO;  // of a map: ONNXC_INT64 or ONNXC_STRING
  int64_t key_count ONNXC_ZERO;
  const void* keys ONNXC_ZERO;
} onnxc_port;

typedef struct onnxc_signature {
  int32_t abi_version;
  int32_t target;
  const char* name;
  size_t input_count;
  const onnxc_port* inputs;
  size_t output_count;
  const onnxc_port* outputs;
} onnxc_signature;

// The caller's own threads. `run` calls task(argument, i) once for each i in [0, count), on any
// threads and in any order, and returns when all have returned. Tasks never wait for each other.
typedef struct onnxc_thread_pool {
  void (*run)(void* pool, int count, void (*task)(void* argument, int index),
              void* argument) ONNXC_ZERO;
  void* pool ONNXC_ZERO;
} onnxc_thread_pool;

typedef struct onnxc_options {
  int32_t threads ONNXC_ZERO;                // the calling thread included; 0 means 1
  uint64_t seed ONNXC_ZERO;                  // for random operators
  const char* weights_path ONNXC_ZERO;       // of external weights; by default their file's name
  onnxc_thread_pool thread_pool ONNXC_ZERO;  // replaces the model's own threads
  void* cuda_stream ONNXC_ZERO;              // a cudaStream_t; by default the model makes one
  int32_t device_outputs ONNXC_ZERO;         // nonzero leaves a CUDA model's outputs on the device
} onnxc_options;

typedef struct onnxc_profile_entry {
  const char* label;
  int64_t calls;
  int64_t nanoseconds;
} onnxc_profile_entry;
