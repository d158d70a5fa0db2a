#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/support/function_ref.h"

// Files for the commands. Every failure is a CompileError that names the path.
namespace onnxc::driver {

using Sink = FunctionRef<void(std::string_view)>;

std::string read_file(const std::string& path);
void write_file(const std::string& path, std::string_view contents);
void write_file(const std::string& path, FunctionRef<void(Sink)> produce);
void copy_file(const std::string& from, const std::string& to);
void make_folder(const std::string& path);  // with its parents

std::string folder_of(const std::string& path);
std::string name_of_file(const std::string& path);

// Paths of the entries, sorted.
std::vector<std::string> list_folder(const std::string& path);

// A new folder that is removed with its contents, also when the user interrupts the process.
// Lifetimes must nest, on one thread.
class ScratchFolder {
 public:
  ScratchFolder();  // in the system's temporary folder
  explicit ScratchFolder(const std::string& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

 private:
  static void remove_all_and_die(int signal);

  static inline const ScratchFolder* volatile newest_ = nullptr;
  const ScratchFolder* older_ = newest_;
  int owner_;  // a process, since forked workers inherit the list
  std::string path_;
};

// Files that appear together and complete, or not at all.
class OutputFiles {
 public:
  // It refuses to replace any of the `inputs`.
  explicit OutputFiles(const std::string& folder, std::vector<std::string> inputs = {});

  // Where to write the file that publish() will move to `name` in the folder.
  std::string stage(const std::string& name);
  bool will_write(const std::string& path) const;
  void publish();

 private:
  std::string folder_;
  std::vector<std::string> inputs_;
  ScratchFolder staging_;
  std::vector<std::string> names_;
};

}  // namespace onnxc::driver
