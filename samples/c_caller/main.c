// Calls the demo's model from plain C: prints its signature, then lets it hear the key 5.

#include <math.h>
#include <stdio.h>

#include "dial.h"

enum { FRAMES = 10, FRAME = 80, RATE = 8000 };

static void print_port(const char* role, const onnxc_port* port) {
  printf("%s %s:", role, port->name);
  for (int axis = 0; axis < port->rank; ++axis) {
    const onnxc_dim* dim = &port->dims[axis];
    if (dim->size >= 0) {
      printf(" %lld", (long long)dim->size);
    } else {
      printf(" %s", dim->name);
    }
  }
  printf("\n");
}

static char likeliest_key(const onnxc_value* keys) {
  const int64_t classes = keys->shape[1];
  const float* last_frame = (const float*)keys->data + (keys->shape[0] - 1) * classes;
  int best = 0;
  for (int i = 1; i < classes; ++i) {
    if (last_frame[i] > last_frame[best]) best = i;
  }
  return "123456789*0#-"[best];
}

int main(void) {
  print_port("input", &dial_signature()->inputs[0]);
  print_port("output", &dial_signature()->outputs[0]);

  float audio[FRAMES * FRAME];
  for (int i = 0; i < FRAMES * FRAME; ++i) {
    const double angle = 2 * acos(-1) * i / RATE;
    audio[i] = (float)(sin(770 * angle) + sin(1336 * angle));
  }
  const int64_t shape[] = {FRAMES, FRAME};
  const onnxc_value input = {
      .kind = ONNXC_TENSOR, .type = ONNXC_FLOAT32, .rank = 2, .shape = shape, .data = audio};

  onnxc_model* model;
  onnxc_value keys;
  int status = dial_create(NULL, &model);
  if (status == ONNXC_OK) status = dial_run(model, &input, 1, &keys, 1);
  if (status == ONNXC_OK) {
    printf("heard %c\n", likeliest_key(&keys));
  } else {
    fprintf(stderr, "%s\n", dial_error(model));
  }
  dial_destroy(model);
  return status;
}
