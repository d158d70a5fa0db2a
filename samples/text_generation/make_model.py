"""Writes distilgpt2 with a key-value cache as FOLDER/gpt2.onnx, and FOLDER/vocabulary.txt.

The weights come from distilbert/distilgpt2 on Hugging Face (Apache-2.0).
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

REPOSITORY = "distilbert/distilgpt2"
LAYERS, HEADS, WIDTH = 6, 12, 768
HEAD_WIDTH = WIDTH // HEADS

# The cache holds each layer's keys, then its values.
START = f"""
<ir_version: 10, opset_import: ["" : 21]>
gpt2 (int64[new] tokens, float[{2 * LAYERS}, {HEADS}, old, {HEAD_WIDTH}] past)
  => (float[1, 50257] logits, float[{2 * LAYERS}, {HEADS}, all, {HEAD_WIDTH}] present)
  <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64[1] last = {{-1}},
   int64[3] by_head = {{-1, {3 * HEADS}, {HEAD_WIDTH}}}, int64[2] by_token = {{-1, {WIDTH}}},
   int64[4] by_layer = {{{2 * LAYERS}, {HEADS}, -1, {HEAD_WIDTH}}},
   float scale = {{{HEAD_WIDTH**-0.5}}}, float hidden = {{-1e30}}> {{
  past_shape = Shape(past)
  old = Gather(past_shape, two)
  new = Size(tokens)
  all = Add(old, new)
  positions = Range(old, all, one)
  query_positions = Unsqueeze(positions, last)
  key_positions = Range(zero, all, one)
  visible = LessOrEqual(key_positions, query_positions)
  words = Gather(wte_weight, tokens)
  places = Gather(wpe_weight, positions)
  x0 = Add(words, places)
"""

LAYER = """
  L_normed = LayerNormalization(x{this}, L_ln_1_weight, L_ln_1_bias)
  L_qkv = Gemm(L_normed, L_attn_c_attn_weight, L_attn_c_attn_bias)
  L_split = Reshape(L_qkv, by_head)
  L_heads = Transpose<perm = [1, 0, 2]>(L_split)
  L_queries, L_new_keys, L_new_values = Split<num_outputs = 3>(L_heads)
  L_key_slot = Constant<value_int = {key_slot}>()
  L_value_slot = Add(L_key_slot, one)
  L_old_keys = Gather(past, L_key_slot)
  L_old_values = Gather(past, L_value_slot)
  L_keys = Concat<axis = 1>(L_old_keys, L_new_keys)
  L_values = Concat<axis = 1>(L_old_values, L_new_values)
  L_keys_by_column = Transpose<perm = [0, 2, 1]>(L_keys)
  L_products = MatMul(L_queries, L_keys_by_column)
  L_scores = Mul(L_products, scale)
  L_causal = Where(visible, L_scores, hidden)
  L_attention = Softmax(L_causal)
  L_mixed = MatMul(L_attention, L_values)
  L_mixed_by_token = Transpose<perm = [1, 0, 2]>(L_mixed)
  L_joined = Reshape(L_mixed_by_token, by_token)
  L_attended = Gemm(L_joined, L_attn_c_proj_weight, L_attn_c_proj_bias)
  L_middle = Add(x{this}, L_attended)
  L_normed_again = LayerNormalization(L_middle, L_ln_2_weight, L_ln_2_bias)
  L_wide = Gemm(L_normed_again, L_mlp_c_fc_weight, L_mlp_c_fc_bias)
  L_active = Gelu<approximate = "tanh">(L_wide)
  L_narrow = Gemm(L_active, L_mlp_c_proj_weight, L_mlp_c_proj_bias)
  x{next} = Add(L_middle, L_narrow)
"""

END = f"""
  final = Gather(x{LAYERS}, last)
  normed = LayerNormalization(final, ln_f_weight, ln_f_bias)
  logits = Gemm<transB = 1>(normed, wte_weight)
  caches = Concat<axis = 0>({", ".join(f"h_{k}_keys, h_{k}_values" for k in range(LAYERS))})
  present = Reshape(caches, by_layer)
}}
"""


def read_safetensors(path: str) -> dict[str, np.ndarray]:
    """A file of float32 tensors: the length of a JSON index, the index, then the data."""
    file = np.memmap(path, mode="r")
    start = 8 + int(file[:8].view("<u8")[0])
    index = json.loads(file[8:start].tobytes())
    index.pop("__metadata__", None)
    return {
        name: file[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in index.items()
    }


def build_model() -> onnx.ModelProto:
    layers = "".join(
        LAYER.format(this=k, next=k + 1, key_slot=2 * k).replace("L_", f"h_{k}_")
        for k in range(LAYERS)
    )
    model = onnx.parser.parse_model(START + layers + END)
    used = {name for node in model.graph.node for name in node.input}
    for path, value in read_safetensors(hf_hub_download(REPOSITORY, "model.safetensors")).items():
        name = path.removeprefix("transformer.").replace(".", "_")
        if name in used:
            model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def vocabulary() -> list[bytes]:
    """Each token's bytes. vocab.json spells the unprintable ones as the characters from 256 on."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {
        chr(256 + k): byte for k, byte in enumerate(others)
    }
    ids = json.loads(Path(hf_hub_download(REPOSITORY, "vocab.json")).read_bytes())
    return [bytes(byte_of[c] for c in token) for token in sorted(ids, key=ids.get)]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(build_model(), folder / "gpt2.onnx")
    (folder / "vocabulary.txt").write_text("".join(f"{token.hex()}\n" for token in vocabulary()))
