// How a generated source hands its model to the runtime.
#pragma once

#include "onnxc/backend.h"
#include "onnxc/c_api.h"
#include "onnxc/context.h"
#include "onnxc/version.h"

namespace onnxc {

struct Definition {
  onnxc_signature signature = {};
  int buffer_count = 0;
  int sequence_count = 0;

  const char* weights = nullptr;       // when they are in the program
  const char* weights_file = nullptr;  // else the default path of their file
  uint64_t weight_bytes = 0;
  uint64_t weights_hash = 0;

  const char* const* profile_labels = nullptr;
  int profile_label_count = 0;

  // One or the other.
  void (*execute)(Context& host) = nullptr;
  Backend* (*create_backend)(Context& host, const onnxc_options& options) = nullptr;
};

// The C ABI's functions; see onnxc/c_api.h.
namespace abi {
inline namespace ONNXC_RELEASE_NAME {

int create(const Definition& definition, const onnxc_options* options, onnxc_model** model);
void destroy(onnxc_model* model);
int run(onnxc_model* model, const onnxc_value* inputs, size_t input_count, onnxc_value* outputs,
        size_t output_count);
const char* error(const onnxc_model* model);
void cancel(onnxc_model* model);
size_t profile(const onnxc_model* model, const onnxc_profile_entry** entries);

}  // namespace ONNXC_RELEASE_NAME
}  // namespace abi
}  // namespace onnxc
