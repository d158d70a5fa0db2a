// Makes audio on the GPU, runs the demo's model on it and picks the key there, all on one stream.
// Only the answers come back to the host.

#include <cstdio>
#include <cstdlib>

#include "dial.h"

namespace {

constexpr int kFrames = 10;
constexpr int kFrame = 80;
constexpr int kKeys = 12;

__global__ void press(int key, float* audio) {
  const float row_tones[] = {697, 770, 852, 941};
  const float column_tones[] = {1209, 1336, 1477};
  const int sample = blockIdx.x * kFrame + threadIdx.x;
  const float half_turns = 2.0f * sample / 8000;
  audio[sample] =
      sinpif(row_tones[key / 3] * half_turns) + sinpif(column_tones[key % 3] * half_turns);
}

__global__ void name_likeliest(const float* probabilities, char* name) {
  int best = 0;
  for (int i = 1; i <= kKeys; ++i) {
    if (probabilities[i] > probabilities[best]) best = i;
  }
  *name = "123456789*0#-"[best];
}

[[noreturn]] void quit(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  std::exit(1);
}

void check(cudaError_t error) {
  if (error != cudaSuccess) quit(cudaGetErrorString(error));
}

void hear_each_key(cudaStream_t stream, float* audio, char* heard) {
  dial::Model model({.cuda_stream = stream, .device_outputs = true});
  dial::Outputs out;
  for (int key = 0; key < kKeys; ++key) {
    press<<<kFrames, kFrame, 0, stream>>>(key, audio);
    const onnxc::Status status =
        model.run({.audio = onnxc::on_device(audio, {kFrames, kFrame})}, out);
    if (!status.ok()) quit(status.message());
    const float* last_frame = out.keys.data() + (kFrames - 1) * out.keys.dim(1);
    name_likeliest<<<1, 1, 0, stream>>>(last_frame, heard + key);
  }
  check(cudaStreamSynchronize(stream));  // before `out` frees what the last kernel reads
}

}  // namespace

int main() {
  cudaStream_t stream;
  float* audio;
  char* heard;
  check(cudaStreamCreate(&stream));
  check(cudaMalloc(&audio, kFrames * kFrame * sizeof(float)));
  check(cudaMalloc(&heard, kKeys));

  hear_each_key(stream, audio, heard);
  char text[kKeys + 1] = {};
  check(cudaMemcpy(text, heard, kKeys, cudaMemcpyDeviceToHost));
  std::printf("heard %s\n", text);

  check(cudaFree(heard));
  check(cudaFree(audio));
  check(cudaStreamDestroy(stream));
}
