#!/usr/bin/env python3
"""Times Weft beside PyTorch and ONNX Runtime, in alternating pairs, and prints Markdown tables.

It needs numpy, torch, onnx and onnxruntime, and a built Weft.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

sys.dont_write_bytecode = True

import scaling  # noqa: E402
from chart import bar_chart  # noqa: E402

BENCH = Path(__file__).resolve().parent
TRAINING = ["mlp", "cnn", "resnet20", "tagger", "custom_cell", "transformer"]
INFERENCE = ["mlp_b1", "resnet50_b1", "mobilenet_v2_b1", "encoder_s128"]
PARTS = ["speed", "precision", *scaling.MEASUREMENTS]

Report = dict[str, float]
Results = dict[str, list[tuple[Report, Report]]]  # For each workload, pairs of Weft's report and the other side's.


def reports(*command: str | Path) -> list[Report]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def write_stand_in_sentences(path: Path) -> None:
    """As many sentences as the treebank's sample, with about its mean length and its padding."""
    numbers = random.Random(0)
    lengths = [1 + int(numbers.gammavariate(1.6, 9.5)) for _ in range(512)]
    tokens = (sentence for sentence, length in enumerate(lengths) for _ in range(length))
    path.parent.mkdir(parents=True)
    path.write_text(
        "".join(f"{i} |word {numbers.randrange(10_000)}:1 |tag {numbers.randrange(17)}:1\n" for i in tokens)
    )


class Comparison:
    def __init__(self, options: argparse.Namespace, setup: scaling.Setup) -> None:
        self.options, self.setup = options, setup
        self.timing = f"--seconds={options.seconds}"

    def train(self, name: str, *flags: str) -> Report:
        report: Report = json.loads(scaling.bench(self.setup, name, *flags).lines[-1])
        return report

    def infer(self, name: str, *flags: str, suffix: str = "onnx") -> Report:
        folder, weft = self.options.models, self.options.weft
        model, example = folder / f"{name}.{suffix}", folder / f"{name}.input.npy"
        if not example.exists():
            reports(sys.executable, self.options.peers, "export", folder, name)
        if not model.exists():
            reports(weft, "convert", folder / f"{name}.onnx", model)
        return reports(weft, "bench", model, "--input", example, "--device=cpu", "--json", self.timing, *flags)[-1]

    def beside_pytorch(self, name: str) -> tuple[Report, Report]:
        ours = self.train(name)
        forms = reports(sys.executable, self.options.peers, "train", self.timing, name)
        theirs = min(forms, key=lambda report: report["ms"])
        for key in ("parameters", "samples"):
            if abs(ours[key] - theirs[key]) > 0.01 * theirs[key]:
                sys.exit(f"{name}: Weft has {ours[key]} {key} and PyTorch {theirs[key]}, so their work differs")
        return ours, theirs

    def beside_onnx_runtime(self, name: str) -> tuple[Report, Report]:
        ours = self.infer(name)
        theirs = reports(sys.executable, self.options.peers, "infer", self.timing, self.options.models, name)[-1]
        ours["from_weft_ms"] = self.infer(name, suffix="weft")["first_result_ms"]
        return ours, theirs

    def beside_float32(self, name: str) -> tuple[Report, Report]:
        time = self.train if name in TRAINING else self.infer
        return time(name, "--precision=bfloat16"), time(name)

    def timed(self, names: Iterable[str], pair: Callable[[str], tuple[Report, Report]]) -> Results:
        return {name: [pair(name) for _ in range(self.options.pairs)] for name in names if name in self.options.names}

    def speed(self) -> None:
        steps = self.timed(TRAINING, self.beside_pytorch)
        print_ratios(["Training step", "Weft (ms)", "PyTorch (ms)"], steps, "ms", {"first_step_ms": "First step (ms)"})
        runs = self.timed(INFERENCE, self.beside_onnx_runtime)
        sides = ["Weft (ms)", "ONNX Runtime (ms)"]
        print_ratios(["Inference", *sides], runs, "ms", {})
        print_ratios(["Load to first result", *sides], runs, "first_result_ms", {})
        # The cost of fresh pages varies more than the two formats differ.
        keys = ["first_result_ms", "from_weft_ms"]
        rows = [
            [f"`{name}`", *(f"{min(ours[key] for ours, _ in pairs):.3g}" for key in keys)]
            for name, pairs in runs.items()
        ]
        scaling.print_table(["Quickest load to first result", "From ONNX (ms)", "From `.weft` (ms)"], rows)
        if self.options.chart:
            groups = {"Training, against PyTorch's best form": steps, "Inference, against ONNX Runtime": runs}
            self.options.chart.write_text(bar_chart({title: median_ratios(each) for title, each in groups.items()}))

    def precision(self) -> None:
        results = self.timed(["resnet20", "transformer", "resnet50_b1", "encoder_s128"], self.beside_float32)
        print_ratios(["Mixed precision", "bfloat16 (ms)", "float32 (ms)"], results, "ms", {})


def median_ratios(results: Results) -> dict[str, float]:
    return {
        name: statistics.median(other["ms"] / ours["ms"] for ours, other in pairs) for name, pairs in results.items()
    }


def print_ratios(heading: list[str], results: Results, key: str, extras: dict[str, str]) -> None:
    """`extras` are further keys of Weft's reports, with their headings."""
    rows = [
        scaling.ratio_row(name, [(ours[key], other[key]) for ours, other in pairs])
        + [f"{statistics.median(ours[extra] for ours, _ in pairs):.3g}" for extra in extras]
        for name, pairs in results.items()
    ]
    scaling.print_table([*heading, "Ratio", "Each pair", *extras.values()], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TRAINING + INFERENCE, help="the workloads; by default all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="for each timing")
    parser.add_argument("--weft", type=Path, default=BENCH.parent / "build" / "bin" / "weft")
    parser.add_argument("--peers", type=Path, default=BENCH / "peers.py")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models between runs")
    parser.add_argument("--chart", type=Path, help="an SVG file for a chart of the ratios")
    options = parser.parse_args()
    if unknown := set(options.names) - {*TRAINING, *INFERENCE}:
        parser.error(f"unknown workloads {sorted(unknown)}; there are {TRAINING + INFERENCE}")
    with tempfile.TemporaryDirectory() as folder:
        options.models = options.models or Path(folder)
        if not scaling.sentences_file().is_file():
            print(f"There is no {scaling.sentences_file()}, so the sentences are random", file=sys.stderr)
            os.environ["WEFT_SHARED"] = folder
            write_stand_in_sentences(scaling.sentences_file())
        names = [name for name in TRAINING if name in options.names]
        setup = scaling.Setup(options.weft, names, options.pairs, options.seconds)
        comparison = Comparison(options, setup)
        for part in options.parts:
            if part in scaling.MEASUREMENTS:
                scaling.MEASUREMENTS[part](setup)
            else:
                {"speed": comparison.speed, "precision": comparison.precision}[part]()


if __name__ == "__main__":
    main()
