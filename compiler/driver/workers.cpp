#include "compiler/driver/workers.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/support/error.h"

namespace onnxc::driver {
namespace {

using Task = FunctionRef<std::string(size_t)>;

struct ReplyHeader {
  size_t ok;
  size_t size;
};

void send_bytes(int channel, const void* data, size_t size) {
  send(channel, data, size, MSG_NOSIGNAL);  // the other side's death shows in the next receive
}

bool receive_bytes(int channel, void* data, size_t size) {
  return size == 0 || recv(channel, data, size, MSG_WAITALL) == static_cast<ssize_t>(size);
}

Outcome attempt(Task task, size_t index) {
  try {
    return {true, task(index)};
  } catch (const std::exception& error) {
    return {false, error.what()};
  }
}

// Ends without running destructors: the objects it inherited belong to the parent.
[[noreturn]] void serve(int channel, Task task, unsigned seconds_per_task) {
  for (size_t index; receive_bytes(channel, &index, sizeof index);) {
    alarm(seconds_per_task);
    const Outcome outcome = attempt(task, index);
    alarm(0);
    const ReplyHeader header{outcome.ok, outcome.text.size()};
    send_bytes(channel, &header, sizeof header);
    send_bytes(channel, outcome.text.data(), outcome.text.size());
  }
  _exit(0);
}

class Worker {
 public:
  Worker(Task task, unsigned seconds_per_task) : task_(task), seconds_(seconds_per_task) {}

  bool busy() const { return index_.has_value(); }
  int channel() const { return channel_; }

  void assign(size_t index) {
    if (channel_ < 0) start();
    index_ = index;
    send_bytes(channel_, &index, sizeof index);
  }

  std::pair<size_t, Outcome> collect() {
    const size_t index = *std::exchange(index_, std::nullopt);
    const std::optional<Outcome> outcome = receive();
    if (!outcome) return {index, {false, describe_death(stop())}};
    // A failure may leave the process unfit, as a fault on the GPU does.
    if (!outcome->ok) stop();
    return {index, *outcome};
  }

  // Returns the wait status.
  int stop() {
    if (channel_ < 0) return 0;
    shutdown(channel_, SHUT_RDWR);  // close() is not enough: later workers inherit the descriptor
    close(std::exchange(channel_, -1));
    int status = 0;
    waitpid(process_, &status, 0);
    return status;
  }

 private:
  void start() {
    int ends[2];
    std::fflush(nullptr);
    process_ = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (process_ < 0) refuse("cannot start a worker process: {}", std::strerror(errno));
    if (process_ == 0) {
      close(ends[0]);
      serve(ends[1], task_, seconds_);
    }
    close(ends[1]);
    channel_ = ends[0];
  }

  std::optional<Outcome> receive() const {
    ReplyHeader header;
    if (!receive_bytes(channel_, &header, sizeof header)) return std::nullopt;
    std::string text(header.size, '\0');
    if (!receive_bytes(channel_, text.data(), text.size())) return std::nullopt;
    return Outcome{header.ok != 0, std::move(text)};
  }

  std::string describe_death(int status) const {
    if (!WIFSIGNALED(status)) return text("ended with exit status {}", WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGALRM) return text("did not finish within {} s", seconds_);
    return text("crashed: {}", strsignal(WTERMSIG(status)));
  }

  Task task_;
  unsigned seconds_;
  pid_t process_ = -1;
  int channel_ = -1;
  std::optional<size_t> index_;
};

Worker& wait_for_reply(std::vector<Worker>& workers) {
  std::vector<pollfd> channels;
  for (const Worker& worker : workers) {
    channels.push_back({.fd = worker.busy() ? worker.channel() : -1, .events = POLLIN});
  }
  while (poll(channels.data(), channels.size(), -1) < 0) {
    if (errno != EINTR) refuse("cannot wait for a worker process: {}", std::strerror(errno));
  }
  return workers[std::ranges::find_if(channels, &pollfd::revents) - channels.begin()];
}

}  // namespace

void run_in_workers(size_t count, WorkerLimits limits, Task task,
                    FunctionRef<void(size_t, const Outcome&)> finished) {
  std::vector<Worker> workers(std::min<size_t>(count, limits.jobs),
                              Worker(task, limits.seconds_per_task));
  size_t next = 0;
  for (Worker& worker : workers) worker.assign(next++);
  for (size_t done = 0; done < count; ++done) {
    Worker& worker = wait_for_reply(workers);
    const auto [index, outcome] = worker.collect();
    if (next < count) worker.assign(next++);
    finished(index, outcome);
  }
  for (Worker& worker : workers) worker.stop();
}

}  // namespace onnxc::driver
