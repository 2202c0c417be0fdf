#!/usr/bin/env python3
"""Times Weft's training steps beside PyTorch's, in alternating pairs, and prints a Markdown table."""

import argparse
import json
import pathlib
import statistics
import subprocess
import sys

BENCH = pathlib.Path(__file__).resolve().parent
WORKLOADS = ["mlp", "cnn", "resnet20", "tagger", "custom_cell", "transformer"]

Report = dict[str, float]


def reports(command: list[str]) -> list[Report]:
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def time_pair(name: str, weft: str, peers: str) -> tuple[float, float]:
    """Milliseconds a step: Weft's, and those of PyTorch's fastest form."""
    ours = reports([weft, "bench", str(BENCH / f"{name}.toml"), "--device", "cpu", "--json"])[-1]
    theirs = min(reports([sys.executable, peers, "train", name]), key=lambda report: report["ms"])
    for key in ("parameters", "samples"):
        if abs(ours[key] - theirs[key]) > 0.01 * theirs[key]:
            sys.exit(f"{name}: Weft has {ours[key]} {key} and PyTorch {theirs[key]}, so their work differs")
    return ours["ms"], theirs["ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=WORKLOADS, help="the workloads; by default all")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--weft", default=str(BENCH.parent / "build" / "bin" / "weft"))
    parser.add_argument("--peers", default=str(BENCH / "peers.py"))
    arguments = parser.parse_args()

    print("| Workload | Weft (ms) | PyTorch (ms) | Ratio | Each pair |\n|---|---|---|---|---|")
    for name in arguments.names:
        pairs = [time_pair(name, arguments.weft, arguments.peers) for _ in range(arguments.pairs)]
        ours, theirs = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratios = [peer / weft for weft, peer in pairs]
        each = ", ".join(f"{ratio:.2f}" for ratio in ratios)
        print(f"| `{name}` | {ours:.3g} | {theirs:.3g} | {statistics.median(ratios):.2f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
