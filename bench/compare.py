#!/usr/bin/env python3
"""Times Weft beside PyTorch and ONNX Runtime, in alternating pairs, and prints Markdown tables.

It needs numpy, torch, onnx and onnxruntime, and a built Weft.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

BENCH = Path(__file__).resolve().parent
SENTENCES = BENCH.parents[1] / "shared" / "data" / "ewt" / "bench.ctf"
ON_SENTENCES = ["tagger", "custom_cell", "transformer"]
TRAINING = ["mlp", "cnn", "resnet20", *ON_SENTENCES]
INFERENCE = ["mlp_b1", "resnet50_b1", "mobilenet_v2_b1", "encoder_s128"]

Report = dict[str, float]
Pair = tuple[Report, Report]  # Weft's, then the peer's.


def reports(*command: str | Path) -> list[Report]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def time_training(name: str, options: argparse.Namespace) -> Pair:
    ours = reports(options.weft, "bench", BENCH / f"{name}.toml", "--device", "cpu", "--json")[-1]
    theirs = min(reports(sys.executable, options.peers, "train", name), key=lambda report: report["ms"])
    for key in ("parameters", "samples"):
        if abs(ours[key] - theirs[key]) > 0.01 * theirs[key]:
            sys.exit(f"{name}: Weft has {ours[key]} {key} and PyTorch {theirs[key]}, so their work differs")
    return ours, theirs


def time_inference(name: str, options: argparse.Namespace) -> Pair:
    model, example = options.models / f"{name}.onnx", options.models / f"{name}.input.npy"
    if not model.exists():
        reports(sys.executable, options.peers, "export", options.models, name)
    ours = reports(options.weft, "bench", model, "--input", example, "--device", "cpu", "--json")[-1]
    return ours, reports(sys.executable, options.peers, "infer", options.models, name)[-1]


def print_table(title: str, peer: str, key: str, results: dict[str, list[Pair]]) -> None:
    if results:
        print(f"| {title} | Weft (ms) | {peer} (ms) | Ratio | Each pair |\n|---|---|---|---|---|")
    for name, pairs in results.items():
        ours, theirs = (statistics.median(report[key] for report in side) for side in zip(*pairs, strict=True))
        ratios = [other[key] / weft[key] for weft, other in pairs]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| `{name}` | {ours:.3g} | {theirs:.3g} | {statistics.median(ratios):.2f} | {each} |")
    print(flush=True)


def compare(options: argparse.Namespace) -> None:
    def timed(names: list[str], time: Callable[[str, argparse.Namespace], Pair]) -> dict[str, list[Pair]]:
        return {name: [time(name, options) for _ in range(options.pairs)] for name in names if name in options.names}

    print_table("Training step", "PyTorch", "ms", timed(TRAINING, time_training))
    runs = timed(INFERENCE, time_inference)
    print_table("Inference", "ONNX Runtime", "ms", runs)
    print_table("Load to first result", "ONNX Runtime", "first_result_ms", runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=TRAINING + INFERENCE, help="the workloads; by default all")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--weft", type=Path, default=BENCH.parent / "build" / "bin" / "weft")
    parser.add_argument("--peers", type=Path, default=BENCH / "peers.py")
    parser.add_argument("--models", type=Path, help="a folder that keeps the exported models between runs")
    options = parser.parse_args()
    if unknown := set(options.names) - {*TRAINING, *INFERENCE}:
        parser.error(f"unknown workloads {sorted(unknown)}; there are {TRAINING + INFERENCE}")
    if not SENTENCES.is_file() and set(options.names) & set(ON_SENTENCES):
        print(f"Leaving out {', '.join(ON_SENTENCES)}: there is no {SENTENCES}", file=sys.stderr)
        options.names = set(options.names) - set(ON_SENTENCES)
    with tempfile.TemporaryDirectory() as folder:
        options.models = options.models or Path(folder)
        compare(options)


if __name__ == "__main__":
    main()
