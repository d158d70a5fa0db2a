#include "core/weights_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>

#include "onnxc/fail.h"
#include "onnxc/weights_format.h"

namespace onnxc {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

[[noreturn]] void fail_to_read(const char* path) {
  fail_with(errno == ENOMEM ? ONNXC_OUT_OF_MEMORY : ONNXC_UNAVAILABLE,
            "cannot read the weights file '%s': %s", path, std::strerror(errno));
}

void check_file(std::FILE* file, const char* path, const WeightsPreamble& expected) {
  WeightsPreamble actual;
  if (std::fread(&actual, sizeof actual, 1, file) != 1 ||
      std::memcmp(actual.magic, expected.magic, sizeof actual.magic) != 0) {
    fail_with(ONNXC_UNAVAILABLE, "'%s' is not an onnxc weights file", path);
  }
  if (actual.version != expected.version) {
    fail_with(ONNXC_UNAVAILABLE,
              "the weights file '%s' has format version %" PRIu64 ", expected %" PRIu64, path,
              actual.version, expected.version);
  }
  if (actual.hash != expected.hash || actual.bytes != expected.bytes) {
    fail_with(ONNXC_UNAVAILABLE,
              "the weights file '%s' belongs to another model: its hash is %016" PRIx64
              ", expected %016" PRIx64,
              path, actual.hash, expected.hash);
  }
  struct stat status;
  if (fstat(fileno(file), &status) != 0) fail_to_read(path);
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size != sizeof expected + expected.bytes) {
    fail_with(ONNXC_UNAVAILABLE, "the weights file '%s' has %" PRIu64 " bytes, expected %" PRIu64,
              path, size, sizeof expected + expected.bytes);
  }
}

std::shared_ptr<const char> map_file(std::FILE* file, const char* path, size_t size) {
  void* const mapping = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file), 0);
  if (mapping == MAP_FAILED) fail_to_read(path);
  return {static_cast<const char*>(mapping) + sizeof(WeightsPreamble),
          [mapping, size](const char*) { munmap(mapping, size); }};
}

}  // namespace

std::shared_ptr<const char> map_weights(const char* path, uint64_t hash, uint64_t bytes) {
  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path, "rbe"));
  if (!file) fail_to_read(path);
  check_file(file.get(), path, {.hash = hash, .bytes = bytes});

  static std::mutex mutex;
  static std::map<uint64_t, std::weak_ptr<const char>> mappings;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const char> weights = mappings[hash].lock();
  if (!weights) {
    weights = map_file(file.get(), path, sizeof(WeightsPreamble) + bytes);
    mappings[hash] = weights;
  }
  return weights;
}

}  // namespace onnxc
