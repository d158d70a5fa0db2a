"""Published models, unmodified: from installed packages and from the Hugging Face hub."""

import json
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx

from tests.models.inputs import tokens
from tests.models.reference import ModelWithRuns, Registry, evaluator, with_reference

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
VOICE_RATE = 22050
PHRASES = ["ðə kəmpˈaɪlɚ tˈɜːnz ɐ mˈɑːdəl ˌɪntʊ kˈoʊd.", "ɡˈʊd mˈɔːɹnɪŋ."]


def from_package(package: str, path: str) -> onnx.ModelProto:
    return onnx.load(str(metadata.distribution(package).locate_file(path)))


def from_hub(repository: str, path: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, path))


def piper_inputs(phrase: str) -> list[np.ndarray]:
    config = json.loads(from_hub("rhasspy/piper-voices", VOICE + ".json").read_bytes())
    ids = [config["phoneme_id_map"][phoneme][0] for phoneme in "_".join(f"^{phrase}$")]
    no_noise = np.array([0, 1, 0], np.float32)
    return [np.array([ids]), np.array([len(ids)]), no_noise]


@cache
def piper() -> ModelWithRuns:
    model = onnx.load(from_hub("rhasspy/piper-voices", VOICE))
    return with_reference(model, map(piper_inputs, PHRASES))


def speech(rate: int) -> np.ndarray:
    """A sentence in the Piper voice, between two short silences."""
    from scipy.signal import resample_poly

    _, [(_, [audio]), _] = piper()
    return np.pad(resample_poly(audio.ravel(), rate, VOICE_RATE), rate // 4).astype(np.float32)


def speech_windows(rate: int, batch: int) -> list[np.ndarray]:
    """Silero VAD's inputs: 32 ms at a time, each after the 4 ms before it."""
    step, context = rate * 32 // 1000, rate * 4 // 1000
    audio = np.stack([np.roll(speech(rate), 1000 * row) for row in range(batch)])
    starts = range(0, audio.shape[1] - context - step, step)
    return [audio[:, start : start + context + step] for start in starts]


def silero_vad() -> ModelWithRuns:
    model = from_package("silero-vad", "silero_vad/data/silero_vad.onnx")
    evaluate = evaluator(model)
    runs = []
    for rate, batch in (16000, 1), (8000, 1), (16000, 3):
        state = np.zeros((2, batch, 128), np.float32)
        for window in speech_windows(rate, batch):
            inputs = [window, state, np.array(rate)]
            probability, state = evaluate(inputs)
            runs.append((inputs, [probability, state]))
    first_speech = next(run for run in runs if run[1][0].max() > 0.9)
    return model, [first_speech, *runs]


def magika() -> ModelWithRuns:
    model = from_package("magika", "magika/models/standard_v3_3/model.onnx")
    files = [np.fromfile(module.__file__, np.uint8) for module in (json, np, onnx)]
    ends = np.stack([np.r_[data[:1024], data[-1024:]] for data in files]).astype(np.int32)
    return with_reference(model, [[ends[:1]], [ends]])


def all_minilm(file: str) -> ModelWithRuns:
    model = onnx.load(from_hub("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))
    return with_reference(model, [tokens(1, 128), tokens(3, 11)])


MODELS: Registry = {
    "silero_vad": silero_vad,
    "magika": magika,
    "all_minilm": partial(all_minilm, "model"),
    "all_minilm_quantized": partial(all_minilm, "model_quantized"),
    "piper": piper,
}
