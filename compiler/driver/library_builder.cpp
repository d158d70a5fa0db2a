#include "compiler/driver/library_builder.h"

#include <fcntl.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/Path.h>
#include <sys/stat.h>

#include <cstdlib>

#include "compiler/driver/translation.h"
#include "compiler/planner/placement.h"
#include "onnxc/cpu/isa.h"

namespace onnxc::driver {
namespace {

constexpr uint64_t kCacheBytes = uint64_t{2} << 30;

Options for_this_machine(Options options) {
  if (options.cpu.empty()) options.cpu = cpu::name_of(cpu::permitted_isa());
  if (options.cuda_arch.empty() && options.target == Target::kCuda) options.cuda_arch = "native";
  return options;
}

std::string find_cache_folder() {
  if (const char* chosen = std::getenv("ONNXC_CACHE"); chosen && *chosen) return chosen;
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder)) refuse("set ONNXC_CACHE to a folder for builds");
  return std::string(folder) + "/onnxc";
}

// False when there is no such file.
bool mark_as_used(const std::string& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

}  // namespace

LibraryBuilder::LibraryBuilder(Options options)
    : options_(for_this_machine(std::move(options))),
      toolchain_(options_),
      fingerprint_(toolchain_.fingerprint()),
      cache_folder_(find_cache_folder()) {}

LibraryBuilder::~LibraryBuilder() {
  llvm::pruneCache(cache_folder_, {.Interval = std::chrono::seconds(0),
                                   .MaxSizePercentageOfAvailableSpace = 0,
                                   .MaxSizeBytes = kCacheBytes});
}

int LibraryBuilder::translate(const std::string& model_path, const std::string& name) const {
  Options options = options_;
  options.name = name;
  Translation translation(model_path, options);
  const std::string source_name = source_name_for(name, options.target);
  const auto model = codegen::write_model(translation.program, translation.plan, source_name);
  save(model, source_name, [&](const std::string& file) {
    const bool is_external =
        model.weights && model.weights->is_external && file == model.weights->name;
    return is_external ? external_weights_path(name) : sources_ / file;
  });
  write_file(sources_ / (name + ".hash"), hash_of(model.header + model.source));
  return planner::count_placement(translation.program).host_fallbacks;
}

std::string LibraryBuilder::build(const std::vector<std::string>& names) const {
  std::string inputs = fingerprint_, includes;
  for (const std::string& name : names) {
    inputs += read_file(sources_ / (name + ".hash"));
    includes += text("#include \"{}\"\n", source_name_for(name, options_.target));
  }
  const std::string key = hash_of(inputs);
  const std::string file = "llvmcache-" + key;  // pruneCache() deletes no other names
  const std::string library = cache_folder_ + "/" + file;
  if (mark_as_used(library)) return library;

  write_file(source_path(key), includes);
  OutputFiles output(cache_folder_);
  toolchain_.build_shared_library(source_path(key), output.stage(file));
  output.publish();
  return library;
}

std::string LibraryBuilder::source_path(const std::string& name) const {
  return sources_ / source_name_for(name, options_.target);
}

std::string LibraryBuilder::external_weights_path(const std::string& name) const {
  return sources_ / (name + ".external");
}

}  // namespace onnxc::driver
