// A libFuzzer target: any file must be compiled, or refused with a CompileError.

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>

#include <filesystem>
#include <fstream>

#include "codegen/source_writer.h"
#include "compiler/frontend/import.h"
#include "compiler/pipeline.h"
#include "compiler/support/error.h"

namespace {

// Alone in its folder, so that external data can name no other file.
struct ModelFile {
  ModelFile() {
    onnxc::ensure(!llvm::sys::fs::createUniqueDirectory("onnxc-fuzz", folder), "no scratch folder");
  }
  ~ModelFile() { std::filesystem::remove_all(folder.c_str()); }

  std::string path() const { return std::string(folder) + "/model.onnx"; }

  llvm::SmallString<128> folder;
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace onnxc;
  static const ModelFile file;
  std::ofstream(file.path(), std::ios::binary)
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    ir::Program program({.target = size % 4 == 0 ? Target::kCuda : Target::kCpu});
    frontend::import_model(file.path(), program);
    codegen::write_model(program, optimize_and_plan(program), "model.cpp");
  } catch (const CompileError&) {
    return 0;
  }
  return 0;
}
