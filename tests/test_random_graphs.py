from tests.cases.harness import write
from tests.random_graphs.generate import random_case

SEEDS = range(40)


def test_random_graphs_agree_with_onnxruntime(onnxc, target, tmp_path):
    folders = [write(case, tmp_path) for case in map(random_case, SEEDS) if case.runs]
    assert len(folders) >= 0.8 * len(SEEDS)
    verdict = onnxc.verify("--target", target, "--atol", 1e-4, *folders)
    assert verdict.failures == {}
    assert verdict.passed == len(folders)
