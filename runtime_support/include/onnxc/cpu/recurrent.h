#pragma once

#include "onnxc/context.h"
#include "onnxc/recurrence.h"

namespace onnxc::cpu {

// Runs an LSTM, GRU or RNN over its projected inputs. T is float or double.
template <class T>
void recur(Context& host, const Recurrence<T>& layer);

}  // namespace onnxc::cpu
