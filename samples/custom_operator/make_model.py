"""Writes smooth.onnx, which has a node of a domain of its own between standard ones."""

from pathlib import Path

import onnx
import onnx.parser

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
smooth (float[n] x) => (float[m] y) <float[m] medians> {
  magnitudes = Abs(x)
  medians = com.example.MovingMedian<window = 3>(magnitudes)
  y = Add(medians, medians)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("smooth.onnx"))
