#include "compiler/frontend/kernel_table.h"

namespace onnxc::frontend {
namespace {

const Family kUnsupported([](KernelTable& table) {
  table.add_unsupported("ImageDecoder", {20}, "the runtime has no image codecs");
});

}  // namespace
}  // namespace onnxc::frontend
