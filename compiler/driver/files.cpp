#include "compiler/driver/files.h"

#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "compiler/support/error.h"

namespace onnxc::driver {
namespace {

namespace fs = llvm::sys::fs;

void check(std::error_code error, const char* action, const std::string& path) {
  if (error) refuse("cannot {} '{}': {}", action, path, error.message());
}

std::string temporary_folder() {
  llvm::SmallString<128> path;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, path);
  return std::string(path);
}

}  // namespace

std::string read_file(const std::string& path) {
  const auto buffer = llvm::MemoryBuffer::getFile(path);
  check(buffer.getError(), "read", path);
  return (*buffer)->getBuffer().str();
}

void write_file(const std::string& path, std::string_view contents) {
  write_file(path, [&](Sink sink) { sink(contents); });
}

void write_file(const std::string& path, FunctionRef<void(Sink)> produce) {
  std::error_code error;
  llvm::raw_fd_ostream stream(path, error);
  check(error, "write", path);
  produce([&](std::string_view bytes) { stream << bytes; });
  stream.close();
  error = stream.error();
  stream.clear_error();  // or the destructor aborts
  check(error, "write", path);
}

void copy_file(const std::string& from, const std::string& to) { write_file(to, read_file(from)); }

void make_folder(const std::string& path) {
  check(fs::create_directories(path, /*IgnoreExisting=*/true, fs::all_all), "create", path);
}

std::string folder_of(const std::string& path) {
  const llvm::StringRef folder = llvm::sys::path::parent_path(path);
  return folder.empty() ? "." : folder.str();
}

std::string name_of_file(const std::string& path) { return llvm::sys::path::filename(path).str(); }

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> entries;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  check(error, "list", path);
  std::ranges::sort(entries);
  return entries;
}

ScratchFolder::ScratchFolder() : ScratchFolder(temporary_folder()) {}

ScratchFolder::ScratchFolder(const std::string& parent) : owner_(getpid()) {
  make_folder(parent);
  llvm::SmallString<128> pattern(parent + "/.onnxc-XXXXXX");
  check(fs::make_absolute(pattern), "find", parent);
  path_ = std::string(pattern);
  if (!mkdtemp(path_.data())) check(llvm::errnoAsErrorCode(), "write in", parent);
  newest_ = this;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    if (std::signal(signal, remove_all_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

ScratchFolder::~ScratchFolder() {
  static_cast<void>(fs::remove_directories(path_));
  newest_ = older_;
}

// Through rm, because a signal handler cannot safely walk a folder.
void ScratchFolder::remove_all_and_die(int signal) {
  for (const ScratchFolder* each = newest_; each && each->owner_ == getpid(); each = each->older_) {
    const char* const command[] = {"/bin/rm", "-rf", each->path_.c_str(), nullptr};
    pid_t child;
    if (!posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char**>(command), environ)) {
      waitpid(child, nullptr, 0);
    }
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

OutputFiles::OutputFiles(const std::string& folder, std::vector<std::string> inputs)
    : folder_(folder), inputs_(std::move(inputs)), staging_(folder) {}

std::string OutputFiles::stage(const std::string& name) {
  const std::string target = folder_ + "/" + name;
  if (fs::exists(target) && !fs::is_regular_file(target)) {
    refuse("cannot write '{}': it is not a regular file", target);
  }
  for (const std::string& input : inputs_) {
    if (fs::equivalent(input, target)) refuse("this would replace '{}', which is an input", input);
  }
  names_.push_back(name);
  return staging_ / name;
}

bool OutputFiles::will_write(const std::string& path) const {
  return fs::equivalent(folder_of(path), folder_) &&
         std::ranges::count(names_, name_of_file(path)) > 0;
}

void OutputFiles::publish() {
  for (const std::string& name : names_) {
    check(fs::rename(staging_ / name, folder_ + "/" + name), "write", folder_ + "/" + name);
  }
}

}  // namespace onnxc::driver
