#include <new>

#include "core/session.h"
#include "onnxc/definition.h"

namespace onnxc::abi::inline ONNXC_RELEASE_NAME {

int create(const Definition& definition, const onnxc_options* options, onnxc_model** model) {
  if (model == nullptr) return ONNXC_INVALID_ARGUMENT;
  try {
    *model = new Session(definition, options != nullptr ? *options : onnxc_options{});
    return (*model)->status();
  } catch (const std::bad_alloc&) {
    *model = nullptr;
    return ONNXC_OUT_OF_MEMORY;
  }
}

void destroy(onnxc_model* model) { delete model; }

int run(onnxc_model* model, const onnxc_value* inputs, size_t input_count, onnxc_value* outputs,
        size_t output_count) {
  if (model == nullptr) return ONNXC_INVALID_ARGUMENT;
  return static_cast<Session*>(model)->run(inputs, input_count, outputs, output_count);
}

const char* error(const onnxc_model* model) {
  return model != nullptr ? model->error() : "there is no model, as when memory runs out";
}

void cancel(onnxc_model* model) {
  if (model != nullptr) model->cancel();
}

size_t profile(const onnxc_model* model, const onnxc_profile_entry** entries) {
  return model != nullptr ? model->profile_entries(entries) : 0;
}

}  // namespace onnxc::abi::inline ONNXC_RELEASE_NAME
