"""Lets the demo's model hear the key 9 from Python: main.py path/to/libdial.so"""

import sys

import numpy as np
from onnxc_numpy import Model

angles = 2 * np.pi * np.arange(800).reshape(10, 80) / 8000
audio = np.sin(852 * angles) + np.sin(1477 * angles)
keys = Model(sys.argv[1], "dial")(audio=audio.astype(np.float32))["keys"]
print("heard", "123456789*0#-"[keys[-1].argmax()])
