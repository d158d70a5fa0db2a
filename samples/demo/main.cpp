// Dials a number on a noisy line, and lets a small LSTM say what it heard.
//   demo [NUMBER]

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "dial.h"

namespace {

constexpr std::string_view kKeys = "123456789*0#";  // the model's next class is silence
constexpr int kRate = 8000;
constexpr int kFrame = 80;

// Each key is two tones for 100 ms, then a pause. The noise has twice the power of the tones.
std::vector<float> dial_through_noise(std::string_view number) {
  constexpr double kRowTones[] = {697, 770, 852, 941};
  constexpr double kColumnTones[] = {1209, 1336, 1477};
  std::mt19937 generator(1);
  std::normal_distribution<double> noise(0, std::numbers::sqrt2);
  std::vector<float> audio;
  for (const char key : number) {
    const size_t index = kKeys.find(key);
    for (int sample = 0; sample < 20 * kFrame; ++sample) {
      const double angle = 2 * std::numbers::pi * sample / kRate;
      const double tones =
          std::sin(kRowTones[index / 3] * angle) + std::sin(kColumnTones[index % 3] * angle);
      audio.push_back(static_cast<float>((sample < 10 * kFrame ? tones : 0) + noise(generator)));
    }
  }
  return audio;
}

// A key counts once it has been the likeliest class for four frames in a row.
std::string keys_heard(const onnxc::Tensor<float>& probabilities) {
  std::string heard;
  size_t previous = kKeys.size();
  int streak = 0;
  for (const float* frame = probabilities.begin(); frame != probabilities.end();
       frame += probabilities.dim(1)) {
    const size_t best = std::max_element(frame, frame + probabilities.dim(1)) - frame;
    streak = best == previous ? streak + 1 : 1;
    previous = best;
    if (streak == 4 && best < kKeys.size()) heard += kKeys[best];
  }
  return heard;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string number = argc > 1 ? argv[1] : "0123456789*#";
  if (number.find_first_not_of(kKeys) != std::string::npos) {
    std::fprintf(stderr, "usage: demo [NUMBER], of the keys %s\n", kKeys.data());
    return 2;
  }
  const std::vector<float> audio = dial_through_noise(number);
  const int64_t frames = std::ssize(audio) / kFrame;

  dial::Model model;
  dial::Outputs out;
  std::vector<double> microseconds(101);
  for (double& time : microseconds) {
    const auto start = std::chrono::steady_clock::now();
    const onnxc::Status status = model.run({.audio = {audio, {frames, kFrame}}}, out);
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    if (!status.ok()) {
      std::fprintf(stderr, "%s\n", status.message());
      return 1;
    }
  }
  std::ranges::sort(microseconds);

  const std::string heard = keys_heard(out.keys);
  std::printf("dialled: %s (under noise of twice its power)\n", number.c_str());
  std::printf("heard:   %s\n", heard.c_str());
  std::printf("latency: %.0f us for %.1f s of audio (median of %zu runs)\n",
              microseconds[microseconds.size() / 2], static_cast<double>(audio.size()) / kRate,
              microseconds.size());
  return heard == number ? 0 : 1;
}
