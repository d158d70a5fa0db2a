// Prints when someone speaks in a WAV file of 8 or 16 kHz, by streaming it through Silero VAD.

#include <cstdio>
#include <stdexcept>
#include <vector>

#include "vad.h"
#include "wav.h"

namespace {

constexpr double kChunkSeconds = 0.032;

std::vector<float> speech_probabilities(Audio audio) {
  if (audio.rate != 8000 && audio.rate != 16000) {
    throw std::runtime_error("the sample rate must be 8000 or 16000");
  }
  // Each chunk also sees the last 4 ms of the one before.
  const int64_t chunk = audio.rate * 32 / 1000;
  const int64_t context = chunk / 8;
  audio.samples.insert(audio.samples.begin(), context, 0.0f);

  vad::Model model;
  vad::Outputs out;
  const float silence[2 * 128] = {};
  onnxc::TensorView<float> state(silence, {2, 1, 128});
  std::vector<float> probabilities;
  for (int64_t start = 0; start + context + chunk <= std::ssize(audio.samples); start += chunk) {
    const float* samples = &audio.samples[start];
    const onnxc::Status status = model.run(
        {.input = {samples, {1, context + chunk}}, .state = state, .sr = audio.rate}, out);
    if (!status.ok()) throw std::runtime_error(status.message());
    probabilities.push_back(out.output[0]);
    state = out.stateN;
  }
  return probabilities;
}

// Speech ends at a lower threshold than it starts at, so that it does not flicker.
void print_speech(const std::vector<float>& probabilities) {
  for (size_t end = 0; end < probabilities.size(); ++end) {
    if (probabilities[end] < 0.5f) continue;
    const size_t start = end;
    while (end < probabilities.size() && probabilities[end] >= 0.35f) ++end;
    std::printf("speech from %.2f to %.2f s\n", start * kChunkSeconds, end * kChunkSeconds);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: voice_detection FILE.wav\n", stderr);
    return 2;
  }
  try {
    print_speech(speech_probabilities(read_wav(argv[1])));
  } catch (const std::runtime_error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
