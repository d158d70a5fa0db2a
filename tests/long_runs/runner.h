#pragma once

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tasks.h"

// As model.py numbers them.
enum Task : int64_t { kSteady, kGrowing, kLayers };

inline constexpr int64_t kMostRows = 300;

struct Runner {
  explicit Runner(int threads = 1) : model({.threads = threads}), data(kMostRows * 16) {
    for (size_t k = 0; k < data.size(); ++k) data[k] = std::sin(static_cast<float>(k));
  }

  onnxc::Status attempt(int64_t task, int64_t trips, int64_t rows) {
    return model.run({.task = task, .trips = trips, .x = {data, {rows, 16}}}, out);
  }

  void run(int64_t task, int64_t trips, int64_t rows) {
    const onnxc::Status status = attempt(task, trips, rows);
    if (status.ok()) return;
    std::puts(status.message());
    std::exit(1);
  }

  tasks::Model model;
  tasks::Outputs out;
  std::vector<float> data;
};
