#pragma once

#include <algorithm>
#include <numeric>

#include "onnxc/algorithms/sort.h"
#include "onnxc/cpu/for_each.h"

namespace onnxc::cpu {

// False only where `value`, coming later in the row than `bar`, is not better than it.
template <bool kLargest, class T>
bool may_beat(T value, T bar) {
  return kLargest ? !(value <= bar) : !(value >= bar);
}

// For a small k, keeps the best so far sorted at the start of `pool`.
template <bool kLargest, class T>
void insert_best(const T* row, int64_t length, int64_t k, algorithms::Candidate<T>* pool, int64_t) {
  const algorithms::IsBetter is_better{kLargest};
  const auto insert = [&](int64_t index, int64_t place) {
    const algorithms::Candidate<T> entrant = {row[index], index};
    for (; place > 0 && is_better(entrant, pool[place - 1]); --place) pool[place] = pool[place - 1];
    pool[place] = entrant;
  };
  for (int64_t index = 0; index < k; ++index) insert(index, index);
  T bar = pool[k - 1].value;
  for (int64_t index = k; index < length; ++index) {
    if (may_beat<kLargest>(row[index], bar) &&
        is_better(algorithms::Candidate<T>{row[index], index}, pool[k - 1])) [[unlikely]] {
      insert(index, k - 1);
      bar = pool[k - 1].value;
    }
  }
}

// Leaves the k best of a row, sorted, at the start of `pool`. Whenever the pool fills, its worse
// part is dropped and the bar for entering rises, so most of a long row is skipped block by block.
template <bool kLargest, class T>
void select_best(const T* row, int64_t length, int64_t k, algorithms::Candidate<T>* pool,
                 int64_t capacity) {
  constexpr int64_t kBlock = 16;
  const algorithms::IsBetter is_better{kLargest};
  int64_t size = 0;
  int64_t next = 0;
  for (; next < capacity; ++next) pool[size++] = {row[next], next};
  while (next < length) {
    std::nth_element(pool, pool + k - 1, pool + size, is_better);
    size = k;
    const T bar = pool[k - 1].value;
    const auto may_enter = [bar](T value) { return may_beat<kLargest>(value, bar); };
    while (next < length && size < capacity) {
      if (next + kBlock <= length) {
        int entrants = 0;
        for (int64_t i = 0; i < kBlock; ++i) entrants += may_enter(row[next + i]);
        if (entrants == 0) {
          next += kBlock;
          continue;
        }
      }
      for (const int64_t end = std::min(next + kBlock, length); next < end && size < capacity;
           ++next) {
        pool[size] = {row[next], next};
        size += may_enter(row[next]);
      }
    }
  }
  std::nth_element(pool, pool + k - 1, pool + size, is_better);
  std::sort(pool, pool + k, is_better);
}

template <class T>
void top_k(Context& host, const algorithms::TopK<T>& top) {
  using Candidate = algorithms::Candidate<T>;
  if (top.k == 0 || top.rows == 0) return;
  const int64_t capacity = std::min(top.length, 2 * top.k + 4);
  auto* pools =
      static_cast<Candidate*>(host.workspace(host.threads() * capacity * sizeof(Candidate)));
  auto select = top.largest ? select_best<true, T> : select_best<false, T>;
  if (top.k <= 16 && top.length <= 256 * top.k) {
    select = top.largest ? insert_best<true, T> : insert_best<false, T>;
  }
  for_each_row(host, top.rows, top.length, pools, capacity, [&](int64_t row, Candidate* pool) {
    select(top.x + row * top.length, top.length, top.k, pool, capacity);
    for (int64_t i = 0; i < top.k; ++i) {
      top.values[row * top.k + i] = pool[i].value;
      top.indices[row * top.k + i] = pool[i].index;
    }
  });
}

template <class T>
void sort_rows(Context&, const algorithms::SortRows<T>& sort) {
  std::iota(sort.order, sort.order + sort.rows, int64_t{0});
  std::sort(sort.order, sort.order + sort.rows, algorithms::RowSortsBefore<T>{sort.x, sort.width});
}

}  // namespace onnxc::cpu
