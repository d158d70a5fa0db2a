"""The commands as a user meets them, with good input and bad."""

import ctypes
import os
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from tests.cases import harness
from tests.command import ROOT

X = np.arange(6, dtype=np.float32).reshape(2, 3)
BIAS = np.float32([1, 2, 3])


def biased() -> onnx.ModelProto:
    graph = "g (float[n,3] x) => (float[n,3] y) { [shift] y = Add (x, bias) }"
    return harness.parse(21, graph, bias=BIAS)


@pytest.fixture
def model(tmp_path, monkeypatch):
    """In an otherwise empty working folder."""
    monkeypatch.chdir(tmp_path)
    onnx.save(biased(), "model.onnx")
    return "model.onnx"


def fake_compiler(path, action: str) -> str:
    """Answers --version, and otherwise runs the shell command `action` before the real compiler."""
    path.write_text(f'#!/bin/sh\n[ "$1" = --version ] || {{ {action}; }}\nexec c++ "$@"\n')
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "transpile m.onnx",
        "compile m.onnx",
        "compile m.onnx -o m.txt",
        'compile m.onnx -o m".cpp',
        "compile m.onnx -o m.cpp --target cuda",
        "compile m.onnx -o m.cu --target cpu",
        "compile m.onnx -o m.cu --cuda-arch hopper",
        "compile m.onnx -o m.cu --cuda-arch sm_70",
        "compile m.onnx -o libm.so --cuda-arch sm_90",
        "compile m.onnx -o m.cpp --precision int3",
        "compile m.onnx -o m.cpp --dim n",
        "compile m.onnx -o m.cpp --dim n=-1",
        "compile m.onnx -o m.cpp --dim n=1 --dim n=2",
        "compile m.onnx -o m.cpp --shape x=1,,3",
        "run m.onnx --input x.npy",
        "verify",
        "verify d --rtol -1",
        "verify d -j 0",
        "bench m.onnx --threads 0",
        "inspect m.onnx --json --dot",
    ],
)
def test_bad_usage(onnxc, arguments):
    assert onnxc(*arguments.split(), status=2).stderr


def test_help_and_version(onnxc):
    assert onnxc("--version").stdout.startswith("onnxc 0.")
    manual = (ROOT / "docs/cli.md").read_text()
    for command in "compile", "run", "verify", "bench", "inspect":
        words = onnxc(command, "--help").stdout.split()
        assert "Examples:" in words
        options = {word.rstrip(",:") for word in words if word.startswith("--")} - {"--help"}
        assert {option for option in options if option not in manual} == set()


def test_operator_page_is_current(onnxc):
    page = (ROOT / "docs/operators.md").read_text()
    assert onnxc("ops").stdout == page, "run: build/bin/onnxc ops > docs/operators.md"


def test_progress_shows_only_on_a_terminal(onnxc, model):
    assert onnxc("compile", model, "-o", "net.cpp").stderr == ""
    screen, terminal = os.openpty()
    subprocess.run([onnxc.path, "compile", model, "-o", "net.cpp"], stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"compiling" in shown.read(1000)


class TestCompile:
    def test_source_is_the_same_from_any_folder(self, onnxc, model, tmp_path):
        assert onnxc("compile", model, "-o", "a/net.cpp").stdout == ""
        onnxc("compile", tmp_path / model, "-o", tmp_path / "b/net.cpp")
        assert sorted(os.listdir("a")) == ["net.cpp", "net.h"]
        for name in "net.cpp", "net.h":
            assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()

    def test_cu_file_implies_cuda(self, onnxc, model, tmp_path):
        onnxc("compile", model, "-o", "net.cu", "--name", "shifter")
        assert "onnxc::cuda" in (tmp_path / "net.cu").read_text()
        assert "namespace shifter" in (tmp_path / "net.h").read_text()

    def test_shared_library_exports_only_its_api(self, onnxc, model, tmp_path):
        onnxc("compile", model, "-o", "my folder/libnet.so", "--weights", "embed")
        library = tmp_path / "my folder/libnet.so"
        assert ctypes.CDLL(str(library)).net_signature()
        symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True)
        assert all(symbol.startswith("net_") for symbol in symbols.split())

    def test_static_library_holds_its_runtime(self, onnxc, model, tmp_path):
        onnxc("compile", model, "-o", "libnet.a")
        (tmp_path / "main.c").write_text(
            '#include "net.h"\nint main(void) { onnxc_model* m; return net_create(0, &m); }\n'
        )
        include = f"-I{onnxc.prefix}/include"
        subprocess.run(["cc", include, "main.c", "libnet.a", "-lstdc++", "-lm"], check=True)
        subprocess.run(["./a.out"], check=True)

    @pytest.mark.parametrize(("mine", "output"), [("net.cpp", "libnet.so"), ("net.h", "net.cpp")])
    def test_spares_the_users_own_files(self, onnxc, model, tmp_path, mine, output):
        (tmp_path / mine).write_text("mine")
        assert mine in onnxc("compile", model, "-o", output, status=1).stderr
        assert (tmp_path / mine).read_text() == "mine"

    @pytest.mark.parametrize(
        "options", ["--weights external", "--depfile m.onnx", "--depfile ./net.h"]
    )
    def test_no_output_replaces_an_input_or_another(self, onnxc, tmp_path, monkeypatch, options):
        monkeypatch.chdir(tmp_path)
        onnx.save(
            biased(), "m.onnx", save_as_external_data=True, location="net.weights", size_threshold=0
        )
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        onnxc("compile", "m.onnx", "-o", "net.cpp", *options.split(), status=1)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    def test_new_folders_follow_the_umask(self, onnxc, model):
        onnxc("compile", model, "-o", "new/net.cpp", umask=0o022)
        assert os.stat("new").st_mode & 0o777 == 0o755

    def test_make_reads_the_depfile(self, onnxc, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        name, data = "a b#$x:.onnx", "w eights"
        onnx.save(biased(), name, save_as_external_data=True, location=data, size_threshold=0)
        onnxc("compile", name, "-o", "net.cpp", "--depfile", "net.d")
        (tmp_path / "Makefile").write_text("net.cpp:\n\ttrue\ninclude net.d\n")
        for changed in name, data:
            assert subprocess.run(["make", "-q"]).returncode == 0
            os.utime(changed, (time.time() + 60,) * 2)
            assert subprocess.run(["make", "-q"], capture_output=True).returncode == 1
            os.utime(changed, (0, 0))

    @pytest.mark.parametrize(
        ("fault", "message"),
        [("model", "model.onnx"), ("compiler", "no-such-c++"), ("disk", "cannot write")],
    )
    def test_failure_leaves_the_outputs_alone(self, onnxc, model, tmp_path, fault, message):
        old = "Generated by onnxc, long ago"
        for name in "libnet.so", "net.h":
            (tmp_path / name).write_text(old)
        options = {}
        if fault == "model":
            (tmp_path / model).write_bytes(biased().SerializeToString()[:40])
        elif fault == "compiler":
            options["env"] = {"CXX": "no-such-c++"}
        else:
            options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        result = onnxc(
            "compile", model, "-o", "libnet.so", "--depfile", "net.d", status=1, **options
        )
        assert message in result.stderr
        assert sorted(os.listdir()) == ["libnet.so", "model.onnx", "net.h"]
        assert {(tmp_path / name).read_text() for name in ("libnet.so", "net.h")} == {old}

    def test_interruption_leaves_nothing_behind(self, onnxc, model, tmp_path):
        (tmp_path / "out").mkdir()
        compiler = fake_compiler(tmp_path / "cxx", "kill -TERM $PPID; exit 1")
        env = {"CXX": compiler, "TMPDIR": tmp_path / "out"}
        onnxc("compile", model, "-o", "out/libnet.so", env=env, status=-signal.SIGTERM)
        assert os.listdir("out") == []


class TestRun:
    @pytest.mark.parametrize("x", [X, np.asfortranarray(X), X.astype(">f4"), X[:0]])
    def test_reads_npy(self, onnxc, model, x):
        np.save("x.npy", x)
        result = onnxc("run", model, "--input", "x=x.npy", "-o", "out")
        assert f"'y': float32[{len(x)},3]" in result.stdout
        np.testing.assert_array_equal(np.load("out/output_0.npy"), x + BIAS)

    @pytest.mark.parametrize("weights", ["inline", "embed", "external"])
    def test_reads_pb_with_any_weight_storage(self, onnxc, model, weights):
        onnx.save_tensor(onnx.numpy_helper.from_array(X), "x.pb")
        assert (
            "{1, 3, 5, 4, 6, 8}"
            in onnxc("run", model, "--input", "x=x.pb", "--weights", weights).stdout
        )

    def test_writes_strings_sequences_and_narrow_floats(self, onnxc, model):
        graph = """g (string[2] s, float[2,3] x)
            => (string[2] t, seq(float[1,3]) rows, bfloat16[2,3] b) {
            t = Identity (s)
            rows = SplitToSequence (x)
            b = Cast <to = 16> (x)
        }"""
        onnx.save(harness.parse(21, graph), model)
        np.save("s.npy", np.array(["naïve", ""]))
        np.save("x.npy", X)
        onnxc("run", model, "--input", "s=s.npy", "x=x.npy", "-o", ".")
        assert np.load("output_0.npy").tolist() == ["naïve".encode(), b""]
        np.testing.assert_array_equal(np.load("output_1_1.npy"), X[1:])
        np.testing.assert_array_equal(np.load("output_2.npy"), X)

    @pytest.mark.parametrize(
        ("x", "words"),
        [
            (X.T, ["'x'", "3", "2"]),
            (X.astype(float), ["'x'", "float32", "float64"]),
            (X.ravel(), ["'x'"]),
            (X.astype(complex), ["x.npy", "c16"]),
        ],
    )
    def test_wrong_input_is_named(self, onnxc, model, x, words):
        np.save("x.npy", x)
        message = onnxc("run", model, "--input", "x=x.npy", "-o", "out", status=1).stderr
        assert all(word in message for word in words), message
        assert not os.path.exists("out")

    @pytest.mark.parametrize("length", [0, 8, 50, 140])
    def test_cut_npy_is_refused(self, onnxc, model, length):
        np.save("x.npy", X)
        os.truncate("x.npy", length)
        assert "x.npy" in onnxc("run", model, "--input", "x=x.npy", status=1).stderr

    def test_missing_and_unknown_inputs(self, onnxc, model):
        assert "'x'" in onnxc("run", model, status=1).stderr
        assert "its inputs are: x" in onnxc("run", model, "--input", "z=z.npy", status=1).stderr
        assert "gone.npy" in onnxc("run", model, "--input", "x=gone.npy", status=1).stderr

    def test_cache_follows_the_weights_and_flags(self, onnxc, model, tmp_path):
        log = tmp_path / "log"
        env = {"CXX": fake_compiler(tmp_path / "cxx", f"echo >> {log}"), "ONNXC_CACHE": "cache"}
        np.save("x.npy", X)

        def builds(**more):
            log.write_text("")
            onnxc("run", model, "--input", "x=x.npy", "--weights", "embed", env=env | more)
            return log.read_text() != ""

        assert builds()
        assert not builds()
        assert builds(ONNXC_CXXFLAGS="-O0")
        changed = biased()
        changed.graph.initializer[0].raw_data = (2 * BIAS).tobytes()
        onnx.save(changed, model)
        assert builds()


class TestVerify:
    def test_each_kind_of_mismatch_fails(self, onnxc, tmp_path):
        y = X + BIAS
        odd = np.float32([[np.nan, np.inf, -np.inf]])
        runs = {
            "right": [([X], [y]), ([odd], [odd])],
            "value": [([X], [y]), ([X], [y + np.eye(2, 3, 1, np.float32)])],
            "shape": [([X], [y.reshape(3, 2)])],
            "type": [([X], [y.astype(float)])],
            "nan": [([odd], [y[:1]])],
            "no_output": [([X], [])],
            "no_data": [],
        }
        for name, data in runs.items():
            harness.write(harness.Case(name, biased(), data), tmp_path / "nested")
        unknown = harness.parse(21, "g (float[2,3] x) => (float[2,3] y) { y = Unheard (x) }")
        harness.write(harness.Case("refused", unknown, runs["right"]), tmp_path)

        verdict = onnxc.verify(tmp_path)
        assert verdict.passed == 1
        for name, words in {
            "value": "test_data_set_1: output 0 'y': 2 of 6 values differ, "
            "first at [0,1]: expected 4, got 3",
            "shape": "expected float32[3,2], got float32[2,3]",
            "type": "expected float64[2,3], got float32[2,3]",
            "nan": "3 of 3 values differ",
            "no_output": "output_0.pb is missing",
            "no_data": "test_data_set_N",
            "refused": "Unheard",
        }.items():
            assert words in verdict.failures[name]

    def test_tolerances(self, onnxc, tmp_path):
        case = harness.write(harness.Case("c", biased(), [([X], [(X + BIAS) * 1.01])]), tmp_path)
        for option, loose, tight in (
            ("--rtol", 0.02, 0.005),
            ("--atol", 0.1, 0.05),
            ("--rel-l2", 0.02, 0.005),
        ):
            assert onnxc.verify(case, option, loose).passed == 1
            assert onnxc.verify(case, option, tight).passed == 0

    def test_folder_without_cases_is_an_error(self, onnxc, tmp_path):
        assert str(tmp_path) in onnxc("verify", tmp_path, status=1).stderr

    def test_faults_stay_with_their_cases(self, onnxc, tmp_path):
        """The wrapped compiler first spoils some of the sources, which are numbered in order."""
        for name in "a_broken", "b_crashes", "c_hangs", "d_unlinked", "e_sound":
            harness.write(harness.Case(name, biased(), [([X], [X + BIAS])]), tmp_path / "cases")
        faults = [
            "oops;",
            "__builtin_trap();",
            "for (volatile int k = 1; k;);",
            "void gone(); gone();",
        ]
        spoil = "; ".join(
            f"sed -i 's/^ *return onnxc::abi::run/{fault} &/' case_{k}.cpp 2>/dev/null"
            for k, fault in enumerate(faults)
        )
        env = {"CXX": fake_compiler(tmp_path / "cxx", spoil), "ONNXC_CACHE": tmp_path / "cache"}
        verdict = onnxc.verify(tmp_path / "cases", "-j1", "--timeout", 2, env=env)
        assert verdict.passed == 1
        assert "oops" in verdict.failures["a_broken"]
        assert "crashed" in verdict.failures["b_crashes"]
        assert "within 2 s" in verdict.failures["c_hangs"]
        assert "gone" in verdict.failures["d_unlinked"]


class TestBench:
    def test_makes_up_inputs(self, onnxc, model):
        report = onnxc.json("bench", model, "--seconds", 0.01, "--threads", 2)
        assert 0 < report["min_us"] <= report["median_us"] <= report["p90_us"]
        assert report["threads"] == 2

    def test_folder_supplies_inputs_and_profile_names_nodes(self, onnxc, tmp_path):
        case = harness.write(harness.Case("c", biased(), [([X], [])]), tmp_path)
        [kernel] = onnxc.json("bench", case, "--seconds", 0.01, "--profile")["profile"]
        assert "shift" in kernel["kernel"]
        assert kernel["calls"] == 1
        assert "'x'" in onnxc("bench", case, "--dim", "n=5", status=1).stderr


class TestInspect:
    def test_shows_signature_versions_and_placement(self, onnxc, model):
        assert "x: float32[n,3]" in onnxc("inspect", model).stdout
        assert "x: float32[4,3]" in onnxc("inspect", "--shape", "x=4,3", model).stdout
        assert "x: float32[n,3]" in onnxc("inspect", "--shape", "x=-1,3", model).stdout
        report = onnxc.json("inspect", model, "--target", "cuda")
        [node] = report["nodes"]
        assert (node["operator"], node["version"], node["placement"]) == ("Add", 14, "gpu")
        assert node["reason"]
        assert report["weight_bytes"] == BIAS.nbytes

    def test_counts_host_fallbacks_and_copies(self, onnxc, model):
        graph = """g (string[n] a, string[n] b) => (float[n] y) {
            same = Equal (a, b)
            number = Cast <to = 1> (same)
            y = Softmax (number)
        }"""
        onnx.save(harness.parse(21, graph), model)
        assert onnxc.json("inspect", model, "--target", "cuda")["host_fallbacks"] >= 1
        assert onnxc.json("inspect", model)["host_fallbacks"] == 0

    @pytest.mark.parametrize(("target", "colour"), [("cpu", "lightskyblue"), ("cuda", "palegreen")])
    def test_dot_colours_nodes_by_placement(self, onnxc, model, target, colour):
        assert f"fillcolor={colour}" in onnxc("inspect", model, "--dot", "--target", target).stdout

    def test_names_stay_text(self, onnxc, model):
        proto = biased()
        proto.graph.node[0].name = name = 'a"]; evil [label="\\\n é'
        onnx.save(proto, model)
        assert onnxc.json("inspect", model)["nodes"][0]["name"] == name
        dot = onnxc("inspect", model, "--dot").stdout
        assert r'a\"]; evil [label=\"\\\n é"' in dot
        assert dot.count(" -> ") == 2
