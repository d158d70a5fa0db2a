"""Quantised models against onnxruntime.

A difference in a float's last place can round an activation to the next step, and each later layer
multiplies such steps. A model that is integers throughout must therefore agree exactly. One with
floats between its roundings must agree within each part, and as a whole about as well as
onnxruntime does with itself. `pytest -s` prints the table in docs/conformance.md.
"""

from pydoc_data.topics import topics

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from tokenizers import Tokenizer

from samples.numpy_binding.onnxc_numpy import Model
from tests.cases.harness import Case, write
from tests.models.published import from_hub
from tests.models.reference import evaluator, with_reference

MINILM = "all_minilm_quantized"
TEXTS = 40
SAME = 1e-5


def tensors(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def cut_at_roundings(model, inputs):
    """Makes each float that is rounded an output, and rounds onnxruntime's value in its place."""
    graph = model.graph
    roundings = [node for node in graph.node if node.op_type == "DynamicQuantizeLinear"]
    assert len(roundings) > 20
    graph.output.extend(helper.make_empty_tensor_value_info(node.input[0]) for node in roundings)
    values = evaluator(model)(inputs)[-len(roundings) :]
    for node, value in zip(roundings, values, strict=True):
        node.input[0] = node.output[0] + "_unrounded"
        graph.input.append(
            helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, value.shape)
        )
    return with_reference(model, [[*inputs, *values]])


def with_embeddings_one_ulp_larger(model):
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    [scale] = (t for t in changed.graph.initializer if "word_embeddings.weight_scale" in t.name)
    larger = np.nextafter(numpy_helper.to_array(scale), np.float32(1))
    scale.CopyFrom(numpy_helper.from_array(larger, scale.name))
    return changed


def token_groups():
    """Passages of Python's manual in several lengths, then random tokens."""
    tokenizer = Tokenizer.from_file(str(from_hub("Xenova/all-MiniLM-L6-v2", "tokenizer.json")))
    tokenizer.no_padding()
    words = " ".join(topics[name] for name in ("objects", "naming", "exceptions")).split()
    for length in 8, 32, 128:
        tokenizer.enable_truncation(length)
        texts = (" ".join(words[start:][:length]) for start in range(0, 40 * TEXTS, 40))
        yield f"{length} tokens", [tokenizer.encode(text).ids for text in texts]
    yield "128 random", np.random.default_rng(0).integers(1000, 30000, (TEXTS, 128))


def errors(actual, expected):
    """Relative L2, for each text."""
    return np.linalg.norm(actual - expected, axis=(1, 2)) / np.linalg.norm(expected, axis=(1, 2))


def least_pooled_cosine(actual, expected):
    a, b = actual.mean(1), expected.mean(1)
    return ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


def test_integer_networks_agree_exactly(onnxc, target, model_folder):
    folders = map(model_folder, ["resnet50_quantized", "mobilenet_v2_quantized"])
    verdict = onnxc.verify(*folders, "--rel-l2", "1e-7", "--target", target)
    assert (verdict.passed, verdict.failures) == (2, {})


def test_minilm_matches_between_roundings(onnxc, target, model_folder, tmp_path):
    folder = model_folder(MINILM)
    cut = cut_at_roundings(onnx.load(folder / "model.onnx"), tensors(folder, "input"))
    verdict = onnxc.verify(
        write(Case(MINILM, *cut), tmp_path), "--rel-l2", "2e-6", "--target", target
    )
    assert (verdict.passed, verdict.failures) == (1, {})


def test_minilm_agrees_as_onnxruntime_does_with_itself(onnxc, model_folder, tmp_path):
    path = model_folder(MINILM) / "model.onnx"
    onnxc("compile", path, "-o", tmp_path / "libminilm.so", "--name", "minilm")
    compiled, model = Model(str(tmp_path / "libminilm.so"), "minilm"), onnx.load(path)
    runners = {
        "onnxc": lambda x: list(compiled(**dict(zip(compiled.inputs, x, strict=True))).values()),
        "unoptimised": evaluator(model, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL),
        "one ulp": evaluator(with_embeddings_one_ulp_larger(model)),
        "float": evaluator(onnx.load(model_folder("all_minilm") / "model.onnx")),
        "onnxruntime": evaluator(model),
    }
    for group, texts in token_groups():
        feeds = [[ids, ids * 0 + 1, ids * 0] for ids in np.array(texts)[:, None]]
        y = {name: np.concatenate([run(x)[0] for x in feeds]) for name, run in runners.items()}
        expected = y.pop("onnxruntime")
        apart = {name: errors(y[name], expected) for name in y}
        for name, error in apart.items():
            print(
                f"{group}, {name}: {(error < SAME).sum()} of {TEXTS} the same, mean "
                f"{error.mean():.3f}, worst {error.max():.3f}, least cosine "
                f"{least_pooled_cosine(y[name], expected):.4f}"
            )
        ours, theirs = (errors(side, y["float"]).mean() for side in (y["onnxc"], expected))
        print(f"{group}, from the float model: onnxc {ours:.4f}, onnxruntime {theirs:.4f}")
        assert ours < 1.02 * theirs
        assert apart["onnxc"].mean() < 2 * apart["unoptimised"].mean() + 0.01
        if group == "8 tokens":
            assert np.median(apart["onnxc"]) < SAME
