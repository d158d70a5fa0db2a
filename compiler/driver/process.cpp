#include "compiler/driver/process.h"

#include <fcntl.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/StringSaver.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "compiler/driver/files.h"

namespace onnxc::driver {
namespace {

std::string absolute_path_of(const std::string& program) {
  const auto found = llvm::sys::findProgramByName(program);
  llvm::SmallString<128> path(found ? *found : "");
  if (!llvm::sys::fs::can_execute(path) || llvm::sys::fs::make_absolute(path)) {
    refuse("cannot find the program '{}'; CXX, CUDACXX and AR choose the build tools", program);
  }
  return std::string(path);
}

// LLVM's ExecuteAndWait cannot choose the working folder.
int spawn_and_wait(Words command, const std::string& folder, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t child;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error) refuse("cannot start '{}': {}", command[0], std::strerror(error));

  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

}  // namespace

std::string run_program(const Words& command, const std::string& folder) {
  Words located = command;
  located[0] = absolute_path_of(command[0]);
  const ScratchFolder scratch;
  const int status = spawn_and_wait(located, folder, scratch / "log");
  const std::string output = read_file(scratch / "log");
  if (status == 0) return output;
  const char* ending = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "failed";
  throw ProgramFailed(
      text("{}: {}\n{}", command[0], ending, llvm::StringRef(output).rtrim().str()));
}

Words words_from_environment(const char* variable, const char* fallback) {
  const llvm::StringRef value = llvm::StringRef(std::getenv(variable)).trim();
  llvm::BumpPtrAllocator allocator;
  llvm::StringSaver saver(allocator);
  llvm::SmallVector<const char*> words;
  llvm::cl::TokenizeGNUCommandLine(value.empty() ? fallback : value, saver, words);
  return {words.begin(), words.end()};
}

}  // namespace onnxc::driver
