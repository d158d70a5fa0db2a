"""Results as Markdown tables and a chart."""

import math
import re
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tests.benchmarks.programs import Product
from tests.benchmarks.timing import Measurement, Unfit

PEERS = ["onnxruntime", "openvino"]
RUNTIMES = ["onnxc", *PEERS]


@dataclass
class Row:
    name: str
    product: Product
    by_threads: dict[int, dict[str, Measurement | Unfit]]
    rotated: Measurement | Unfit | None = None  # onnxc's, over several copies of the tensors

    def measured(self, threads: int) -> dict[str, Measurement]:
        results = self.by_threads[threads]
        return {name: result for name, result in results.items() if isinstance(result, Measurement)}

    def speedup(self, threads: int) -> float | None:
        """The faster peer's time over onnxc's."""
        times = {name: result.microseconds for name, result in self.measured(threads).items()}
        ours = times.pop("onnxc", None)
        return min(times.values()) / ours if ours and times else None


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def each_runtime(row: Row, threads: int, runtimes: list[str], figure) -> list[str]:
    measured = row.measured(threads)
    return [number(figure(measured[name]) if name in measured else None) for name in runtimes]


def speed_table(rows: list[Row], threads: int) -> str:
    def cells(row: Row) -> list[str]:
        ours = row.measured(threads).get("onnxc")
        times = each_runtime(row, threads, RUNTIMES, lambda result: result.microseconds)
        return [
            row.name,
            *times,
            number(row.speedup(threads)),
            f"{ours.error:.0e}" if ours else "-",
        ]

    title = f"Microseconds on {threads} thread{'s' * (threads > 1)}"
    text = table([title, *RUNTIMES, "Speed-up", "Error"], map(cells, rows))
    ratios = [row.speedup(threads) for row in rows if not row.name.startswith("sequence_map")]
    if ratios and all(ratios):
        mean = statistics.geometric_mean(ratios)
        text += f"\n\nGeometric mean of the speed-ups, without any SequenceMap: {mean:.2f}."
    return text


def cost_table(rows: list[Row]) -> str:
    def cells(row: Row) -> list[str]:
        threads = min(row.by_threads)
        translation, compilation = row.product.translation, row.product.compilation
        build = [translation.seconds, translation.peak_megabytes, compilation.seconds]
        start = each_runtime(row, threads, RUNTIMES, lambda result: 1e3 * result.start_seconds)
        memory = each_runtime(row, threads, RUNTIMES, lambda result: result.peak_megabytes)
        return [row.name, *map(number, build), " / ".join(start), " / ".join(memory)]

    header = ["Cost", "onnxc compile, s", "Its peak, MB", "C++ compiler, s"]
    text = table([*header, "Start to first result, ms", "Peak memory, MB"], map(cells, rows))
    return f"{text}\n\nThe last two columns are {' / '.join(RUNTIMES)}."


def scaling_table(rows: list[Row]) -> str:
    lines = []
    previous: dict[tuple[str, int], float] = {}
    for row in rows:
        model, length = row.name.rsplit("_n", 1)
        lines.append([model, f"{int(length):,}"])
        for method, ours in enumerate([row.rotated, row.by_threads[min(row.by_threads)]["onnxc"]]):
            time = ours.microseconds if isinstance(ours, Measurement) else math.nan
            before = previous.get((model, method))
            lines[-1] += [number(time), number(before and time / before)]
            previous[model, method] = time
    header = ["Equal memory, µs", "Growth", "Same tensors, µs", "Growth"]
    return table(["Model", "Elements", *header], lines)


def setting(precision: str) -> str:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{peer} {metadata.version(peer)}" for peer in PEERS)
    return "; ".join([*processor[:1], versions, precision]) + "."


def draw_chart(rows: list[Row], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1.2 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    counts = list(rows[0].by_threads)
    height = 0.8 / len(counts)
    for k, threads in enumerate(counts):
        ratios = [row.speedup(threads) or 1 for row in rows]
        positions = [position - 0.4 + (k + 0.5) * height for position in range(len(rows))]
        lengths = [ratio - 1 for ratio in ratios]
        bars = axes.barh(positions, lengths, height, left=1, label=f"threads: {threads}")
        axes.bar_label(bars, [number(row.speedup(threads)) for row in rows], padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), [row.name for row in rows])
    axes.set(xscale="log", xlabel="the faster peer's time over onnxc's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "onnxc"}):
        figure.savefig(path, metadata={"Date": None})


def replace_section(page: Path, name: str, text: str) -> None:
    """Between the comments `<!-- NAME -->` and `<!-- end -->`, which it appends if need be."""
    opening, closing = f"<!-- {name} -->", "<!-- end -->"
    before, _, rest = page.read_text().partition(opening)
    after = rest.partition(closing)[2] or "\n"
    page.write_text(f"{before.rstrip()}\n\n{opening}\n{text}\n{closing}{after}")
