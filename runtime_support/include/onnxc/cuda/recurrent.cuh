#pragma once

#include "onnxc/cuda/context.h"
#include "onnxc/recurrence.h"

namespace onnxc::cuda {

// Runs an LSTM, GRU or RNN over its projected inputs. T is float or double.
template <class T>
void recur(Context& device, const Recurrence<T>& layer);

}  // namespace onnxc::cuda
