#include "compiler/driver/toolchain.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/BLAKE3.h>
#include <llvm/Support/FileSystem.h>
#include <sys/utsname.h>

#include "compiler/driver/files.h"
#include "compiler/support/strings.h"

namespace onnxc::driver {
namespace {

namespace fs = llvm::sys::fs;

std::string installation_folder() {
  return folder_of(folder_of(fs::getMainExecutable(nullptr, nullptr)));
}

std::string hash_of_tree(const std::string& path) {
  if (!fs::is_directory(path)) return hash_of(read_file(path));
  return hash_of(join(list_folder(path), "", hash_of_tree));
}

}  // namespace

std::string hash_of(const std::string& bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)), true);
}

Toolchain::Toolchain(const Options& options)
    : is_cuda_(options.target == Target::kCuda),
      compiler_(is_cuda_ ? words_from_environment("CUDACXX", "nvcc")
                         : words_from_environment("CXX", "c++")),
      include_folder_(installation_folder() + "/include") {
  flags_ = Words{"-std=c++20", "-O2"} +
           for_host_compiler({"-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-pthread"});
  // As the runtime is built. nvcc's own default leaves newer GPUs to translate each kernel at its
  // first launch, and without dependent launches.
  const Words portable = {"-gencode=arch=compute_75,code=sm_75",
                          "-gencode=arch=compute_80,code=sm_80", "-arch=sm_90"};
  if (is_cuda_)
    flags_ = flags_ + (options.cuda_arch.empty() ? portable : Words{"-arch=" + options.cuda_arch});
  flags_ = flags_ + words_from_environment(is_cuda_ ? "ONNXC_CUDAFLAGS" : "ONNXC_CXXFLAGS");

  if (is_cuda_) archives_.push_back(installation_folder() + "/lib/libonnxc_cuda.a");
  archives_.push_back(installation_folder() + "/lib/libonnxc_runtime.a");
  for (const std::string& archive : archives_) {
    if (!fs::exists(archive)) refuse("this onnxc was built or installed without '{}'", archive);
  }
}

Words Toolchain::for_host_compiler(const Words& flags) const {
  return is_cuda_ ? Words{"-Xcompiler=" + join(flags, ",")} : flags;
}

// From the source's folder, because its path ends up in the assembler's text for embedded weights.
void Toolchain::compile(const std::string& source, const std::string& object) const {
  run_program(
      compiler_ + flags_ +
          Words{"-w", "-I", include_folder_, "-c", "./" + name_of_file(source), "-o", object},
      folder_of(source));
}

void Toolchain::build_shared_library(const std::string& source, const std::string& library) const {
  const ScratchFolder scratch;
  compile(source, scratch / "model.o");
  // Else the standard library's templates would be exported, as C++ symbols start with _Z.
  write_file(scratch / "exports", "{ local: _Z*; };");
  const Words linker_flags = {"--gc-sections", "--no-undefined", "--as-needed",
                              "--exclude-libs=ALL", "--version-script=" + scratch / "exports"};
  Words command = compiler_ + flags_ + Words{"-shared", "-o", library, scratch / "model.o"};
  for (const std::string& flag : linker_flags) command = command + Words{"-Xlinker", flag};
  run_program(command + archives_ + (is_cuda_ ? Words{"-lcublasLt"} : Words{}));
}

void Toolchain::build_static_library(const std::string& source, const std::string& library) const {
  const Words archiver = words_from_environment("AR", "ar");
  const ScratchFolder members;
  if (is_cuda_) run_program(archiver + Words{"x", archives_.front()}, members.path());
  compile(source, members / "generated.o");
  copy_file(archives_.back(), library);
  run_program(archiver + Words{"qs", library} + list_folder(members.path()));
}

std::string Toolchain::fingerprint() const {
  utsname machine;  // stands for its GPU, which -arch=native depends on
  uname(&machine);
  const Words runtime =
      archives_ + Words{include_folder_ + "/onnxc", include_folder_ + "/hwy/base.h"};
  return hash_of(join(compiler_ + flags_, "\n") + run_program(compiler_ + Words{"--version"}) +
                 join(runtime, "", hash_of_tree) + (is_cuda_ ? machine.nodename : machine.machine));
}

}  // namespace onnxc::driver
