#include "onnxc/fail.h"
