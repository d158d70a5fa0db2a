#pragma once

#include <cstddef>
#include <cstdint>

#include "onnxc/memory.h"

namespace onnxc {

// The memory of one context's sequences: chunks that are reused once no tensor lies in them.
class SequencePool {
 public:
  struct Chunk {
    SequencePool* pool;
    int64_t references;
    int size_class;  // it holds 1 << size_class bytes
    size_t used;
    Buffer memory;
    Chunk* next_free;
    Chunk* next_owned;
  };

  explicit SequencePool(const MemorySpace& space = kHostMemory) : space_(space) {}
  SequencePool(const SequencePool&) = delete;
  SequencePool& operator=(const SequencePool&) = delete;
  ~SequencePool();

  const MemorySpace& space() const { return space_; }

  // Between runs, when every sequence of the pool has been cleared: forgets their shapes.
  void reset() {
    shapes_.reset();
    shape_count_ = 0;
  }

 private:
  friend class Sequence;

  struct KeptShape {
    const int64_t* sizes;
    int rank;
  };
  // A loop that makes and drops a sequence on each trip finds its shapes among these.
  static constexpr size_t kRecentShapes = 16;

  const int64_t* keep_shape(const int64_t* shape, int rank);
  Chunk* acquire(size_t bytes);
  static void release(Chunk* chunk, int64_t references = 1);

  const MemorySpace& space_;
  Arena shapes_;
  KeptShape recent_[kRecentShapes] = {};
  size_t shape_count_ = 0;
  Chunk* free_[64] = {};
  Chunk* owned_ = nullptr;
};

// A list of immutable tensors, which copies of it share. Their element type is fixed at compile
// time, so it is a parameter of the calls that need it. Positions are not checked here.
// Tensors that are appended one after the other lie next to each other, except where a chunk ends.
// Inserting and erasing at either end take amortised constant time.
class Sequence {
 public:
  struct Element {
    const void* data;      // in the pool's memory space; never null
    const int64_t* shape;  // on the host; neighbours of equal shape usually share this pointer
    int64_t bytes;
    int rank;
    SequencePool::Chunk* chunk;  // null when the data is borrowed

    template <class T>
    const T* as() const {
      return static_cast<const T*>(data);
    }
  };

  explicit Sequence(SequencePool& pool) : pool_(&pool) {}
  Sequence(const Sequence&) = delete;
  ~Sequence() { clear(); }

  // Shares the tensors of `other`.
  Sequence& operator=(const Sequence& other);
  // Moves them in constant time, once this one's own are dropped, and leaves `other` empty.
  void take(Sequence& other);
  void clear();

  int64_t size() const { return size_; }
  const Element& operator[](int64_t position) const { return begin()[position]; }
  const Element* begin() const { return static_cast<const Element*>(elements_.data()) + first_; }
  const Element* end() const { return begin() + size_; }
  const MemorySpace& space() const { return pool_->space(); }

  // Adds a tensor and returns where to write it, aligned to one element. Other tensors stay put.
  void* append(size_t element_bytes, const int64_t* shape, int rank);
  void* insert(int64_t position, size_t element_bytes, const int64_t* shape, int rank);
  template <class T>
  T* append(Extents shape) {
    return static_cast<T*>(append(sizeof(T), shape.begin(), static_cast<int>(shape.size())));
  }
  // Adds `count` tensors of one shape that lie next to each other, and returns the first.
  void* append_many(int64_t count, size_t element_bytes, const int64_t* shape, int rank);
  // Adds a tensor of any sequence of this run, without copying its data.
  void append_shared(const Element& element);
  // Adds a tensor whose data, unlike its shape, stays unchanged until the run ends.
  void append_borrowed(const void* data, size_t element_bytes, const int64_t* shape, int rank);
  void erase(int64_t position);

  // Makes the next appends lie next to each other, up to this many bytes.
  void reserve(size_t bytes);

 private:
  Element* slots() const { return static_cast<Element*>(elements_.data()); }
  Element* make_room(int64_t count);
  void move_to(int64_t first);
  const int64_t* keep_shape(const int64_t* shape, int rank);
  void open_chunk(size_t bytes);

  SequencePool* pool_;
  Buffer elements_;
  int64_t first_ = 0;  // free slots before the elements
  int64_t size_ = 0;
  SequencePool::Chunk* open_ = nullptr;  // where appends go; copies share it
};

}  // namespace onnxc
