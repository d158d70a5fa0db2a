#include "compiler/ir/constant.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "compiler/support/error.h"

namespace onnxc::ir {

Constant Constant::allocate(Type type, std::vector<int64_t> shape, void** data) {
  Constant result{type, std::move(shape), nullptr};
  // calloc leaves fresh pages untouched, where a zero-filled vector would write them all.
  *data = std::calloc(std::max<int64_t>(result.count(), 1), size_of(type));
  if (*data == nullptr) throw std::bad_alloc();
  result.storage = std::shared_ptr<void>(*data, [](void* memory) { std::free(memory); });
  return result;
}

Constant Constant::copy_of(Type type, std::vector<int64_t> shape, const void* data) {
  if (type == kString) {
    const auto* elements = static_cast<const String*>(data);
    std::vector<std::string> strings(Constant{type, shape, nullptr}.count());
    for (size_t i = 0; i < strings.size(); ++i) {
      strings[i].assign(elements[i].data, elements[i].data + elements[i].size);
    }
    return of_strings(std::move(shape), std::move(strings));
  }
  void* copy = nullptr;
  Constant result = allocate(type, std::move(shape), &copy);
  if (result.bytes() > 0) std::memcpy(copy, data, result.bytes());
  return result;
}

Constant Constant::of_strings(std::vector<int64_t> shape, std::vector<std::string> strings) {
  struct Owner {
    std::vector<std::string> strings;
    std::vector<String> elements;
  };
  const auto owner = std::make_shared<Owner>();
  owner->strings = std::move(strings);
  for (const std::string& string : owner->strings) {
    owner->elements.push_back({string.data(), std::ssize(string)});
  }
  Constant result{kString, std::move(shape), {owner, owner->elements.data()}};
  ensure(result.count() == std::ssize(owner->elements), "a string tensor disagrees with its shape");
  return result;
}

void Constant::drop_pages() const {
  constexpr int64_t kLeastBytes = 1 << 20;
  if (!is_mapped || !storage || bytes() < kLeastBytes) return;
  char* const start = static_cast<char*>(const_cast<void*>(storage.get()));
  const size_t before = reinterpret_cast<uintptr_t>(start) % getpagesize();
  madvise(start - before, before + bytes(), MADV_DONTNEED);
}

int64_t Constant::count() const {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  int64_t total = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) refuse("a constant has the negative dimension {}", extent);
    if (extent > kMaxSize / total) refuse("a constant has more than {} elements", kMaxSize);
    total *= extent;
  }
  return total;
}

}  // namespace onnxc::ir
