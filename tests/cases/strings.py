"""String operators, checked against Python's own."""

import re
import unicodedata
from collections import Counter

import numpy as np
from onnx import TensorProto

from tests.cases.builder import Builder
from tests.cases.harness import cases

# Each means the same to RE2 and to Python, or comes with Python's spelling.
PATTERNS = [
    "",
    "a*b+c?",
    "(a|ab)(c|bcd)?",
    "(a|)+",
    r"\d{2,3}(\.\d{1,})?",
    "[^a-c]*",
    "[]a-]+",
    r"[\w.]+@\S+",
    r".*\bab\b.*",
    r"a\B.",
    "(?i)École|AB",
    "(?i:a)b",
    "(?s).+",
    r"(?m)a$\n^b",
    "..?",
    r"(?P<x>\x61|\142)+?",
    ("(a*)*b", "a*b"),
    ("a{2}|b{,2}", r"a{2}|b\{,2}"),
    ("[[:upper:][:digit:]]+", "[A-Z0-9]+"),
    (r"\Q1.\E5+\z", r"1\.5+"),
    (r"\x{e9}.*", "é.*"),
]
TEXTS = ["", "a", "b", "aa", "ab", "Ab", "AB", "abc", "abcd", "aabbc", "12", "123.50", "1.55"]
TEXTS += ["1234", "]-a", "x.y@z", "c ab d", "cab", "école", "ÉCOLE", "a\nb", "語🙂", "b{,2}"]


def each(function, dtype=object):
    return np.vectorize(function, [dtype])


@cases
def regular_expressions(rng):
    g = Builder(rng, 20)
    x = g.input(TEXTS, ["a" * 40], dtype=object)
    for entry in PATTERNS:
        pattern, python = entry if isinstance(entry, tuple) else (entry, entry)
        compiled = re.compile(python, 0 if "É" in python else re.ASCII)
        matches = each(lambda text, compiled=compiled: bool(compiled.fullmatch(text)), bool)
        g.check("RegexFullMatch", [x], matches, pattern=pattern)
    yield g.case("regular_expressions")


def splitter(delimiter=None, maxsplit=-1):
    def split(x):
        rows = [(text if delimiter else text.strip()).split(delimiter, maxsplit) for text in x.flat]
        width = max(map(len, rows), default=0)
        padded = np.array([row + [""] * (width - len(row)) for row in rows], object)
        counts = np.array([len(row) for row in rows], np.int64)
        return padded.reshape(*x.shape, width), counts.reshape(x.shape)

    return split


@cases
def joins_and_splits(rng):
    g = Builder(rng, 20, runs=3)
    x = g.input(
        [["a--b---c", ""], [" x  y\tz ", "--"]], [["é--", " "]], np.empty((0, 2)), dtype=object
    )
    g.check("StringConcat", [x, np.array(["", '"\\\n'], object)], np.add)
    g.check("StringConcat", [np.array("語", object), x], np.add)
    g.check("StringSplit", [x], splitter())
    g.check("StringSplit", [x], splitter("--"), delimiter="--")
    g.check("StringSplit", [x], splitter("-", 2), delimiter="-", maxsplit=2)
    g.check("StringSplit", [x], splitter(None, 1), maxsplit=1)
    yield g.case("joins_and_splits")


@cases
def normalizers(rng):
    g = Builder(rng, 10)
    x = g.input([["The", "ÉTÉ", "Жук", "the", "été"]], [["the"]], dtype=object)

    def normalizer(change, is_dropped):
        return lambda x: np.array([[change(w) for w in x[0] if not is_dropped(w)] or [""]], object)

    upper = normalizer(str.upper, lambda word: word == "the")
    exact = {"stopwords": ["the"], "is_case_sensitive": 1}
    g.check("StringNormalizer", [x], upper, case_change_action="UPPER", **exact)
    same = normalizer(str, lambda word: word.lower() in ("the", "été"))
    g.check("StringNormalizer", [x], same, stopwords=["THE", "Été"], locale="en_US")
    lower = normalizer(str.lower, lambda _: False)
    g.check("StringNormalizer", [x], lower, case_change_action="LOWER")
    turkish = g.input([["Işık İzmir"]], [["iı"]], dtype=object)
    upper = normalizer(lambda word: word.replace("i", "İ").upper(), lambda _: False)
    g.check("StringNormalizer", [turkish], upper, case_change_action="UPPER", locale="tr_TR")
    yield g.case("normalizers")


@cases
def conversions(rng):
    g = Builder(rng, 21, runs=1)

    def cast(values, dtype, to, expected, expected_type):
        x = g.input(values, dtype=dtype)
        g.check("Cast", [x], lambda _: np.array(expected, expected_type), to=to)

    texts = ["0.1", "-2.5", "100000", "NaN", "INF", "-INF"]
    numbers = [0.1, -2.5, 1e5, np.nan, np.inf, -np.inf]
    cast(numbers, np.float32, TensorProto.STRING, texts, object)
    cast([-(2**63), 7], np.int64, TensorProto.STRING, [str(-(2**63)), "7"], object)
    cast([True, False], bool, TensorProto.STRING, ["1", "0"], object)
    spelled = ["1e-1", "-2.5", "1E5", "nan", "+Inf", "-INF"]
    cast(spelled, object, TensorProto.FLOAT, numbers, np.float32)
    cast(["1e999", "-1e999", "1e-999"], object, TensorProto.FLOAT, [np.inf, -np.inf, 0], np.float32)
    cast(["100.5", str(2**62 + 1)], object, TensorProto.INT64, [100, 2**62 + 1], np.int64)
    cast(["0.5", "-3"], object, TensorProto.FLOAT16, [0.5, -3], np.float16)
    yield g.case("conversions")


@cases
def ngrams(rng):
    g = Builder(rng, 9)
    pool = [(1,), (3,), (1, 2), (2, 2), (4, 0), (1, 2, 2), (0, 0, 1)]
    columns = [7, 0, 2, 1, 3, 5, 4]
    weights = rng.uniform(0, 2, len(pool)).astype(np.float32)
    numbers = g.random((3, 0), (40, 2), dtype=np.int32)
    words = g.input(*(run.astype(str) for run in numbers.runs), dtype=object)

    def vectorizer(mode, shortest, longest, skips):
        def vectorize(x):
            result = np.zeros((len(x), 8), np.float32)
            for row, tokens in zip(result, x.astype(int).tolist(), strict=True):
                found = Counter(
                    tuple(tokens[start : start + length * step : step])
                    for length in range(shortest, longest + 1)
                    for step in range(1, 2 + (skips if length > 1 else 0))
                    for start in range(len(tokens) - (length - 1) * step)
                )
                counts = np.array([found[gram] for gram in pool])
                counts = counts.clip(0, 1) if mode == "IDF" else counts
                row[columns] = counts if mode == "TF" else counts * weights
            return result

        return vectorize

    flat = [token for gram in pool for token in gram]
    for x, mode, shortest, longest, skips in [
        (numbers, "TF", 1, 3, 2),
        (numbers, "IDF", 2, 2, 0),
        (words, "TFIDF", 1, 2, 5),
    ]:
        g.check(
            "TfIdfVectorizer",
            [x],
            vectorizer(mode, shortest, longest, skips),
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=longest,
            max_skip_count=skips,
            ngram_counts=[0, 2, 8],
            ngram_indexes=columns,
            weights=weights,
            **({"pool_int64s": flat} if x is numbers else {"pool_strings": list(map(str, flat))}),
        )
    yield g.case("ngrams")


@cases
def unicode_classes(rng):
    g = Builder(rng, 20, runs=1)
    points = np.r_[1:0x250, rng.integers(0x250, 0xD800, 300), rng.integers(0xE000, 0x1F000, 300)]
    letters = [letter for letter in map(chr, points) if unicodedata.category(letter) != "Cn"]
    x = g.input(letters, dtype=object)
    for pattern, names, is_negated in [
        (r"\pL", "L", False),
        (r"[\p{Lu}\p{Nd}]", ("Lu", "Nd"), False),
        (r"\P{P}", "P", True),
        (r"\p{^So}", "So", True),
    ]:
        found = np.array([unicodedata.category(letter).startswith(names) for letter in letters])
        g.check("RegexFullMatch", [x], lambda _, y=found != is_negated: y, pattern=pattern)
    yield g.case("unicode_classes")
