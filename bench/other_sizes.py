#!/usr/bin/env python3
"""Times training beside PyTorch at other sizes than the workloads', and prints a Markdown table.

The sequences of a batch are all as long, so packing gains nothing and PyTorch uses its fused recurrences and attention.
It needs numpy and torch, and a built Weft.
"""

# PyTorch is not installed for the type check, so its base class has no type.
# mypy: allow-subclassing-any

import argparse
import itertools
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.dont_write_bytecode = True

import peers  # noqa: E402
import scaling  # noqa: E402
import torch  # noqa: E402
from torch import Tensor, nn  # noqa: E402
from workloads import TAGS, VOCABULARY, adam, conv  # noqa: E402

CLASSES = 10


@dataclass
class Case:
    keys: str  # Of Weft's [model].
    peer: nn.Module
    shape: list[int]  # Of a batch.
    takes_words: bool = False


def dense_layers(widths: list[int]) -> nn.Module:
    hidden = [nn.Sequential(nn.Linear(*pair), nn.ReLU()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(widths[-1], CLASSES))


def mlp(batch: int, hidden: list[int]) -> Case:
    return Case(f'name = "mlp"\nhidden = {hidden}', dense_layers([784, *hidden]), [batch, 784])


def cnn(batch: int, side: int, channels: list[int]) -> Case:
    stages = [nn.Sequential(conv(i, o, 3), nn.MaxPool2d(2)) for i, o in itertools.pairwise([3, *channels])]
    peer = nn.Sequential(*stages, dense_layers([channels[-1] * (side >> len(channels)) ** 2, 128]))
    return Case(f'name = "cnn"\nchannels = {channels}', peer, [batch, 3, side, side])


def signal_net(batch: int, length: int, channels: list[int]) -> Case:
    layers = "".join(f'{{ type = "conv", channels = {o}, window = 7, padding = 3 }}, "relu", ' for o in channels)
    stages = [nn.Sequential(nn.Conv1d(i, o, 7, padding=3), nn.ReLU()) for i, o in itertools.pairwise([4, *channels])]
    return Case(
        f'layers = [{layers}"global_average_pool", "flatten", {{ type = "dense", width = {CLASSES} }}]',
        nn.Sequential(*stages, nn.AdaptiveAvgPool1d(1), dense_layers(channels[-1:])),
        [batch, 4, length],
    )


class Recurrence(nn.LSTM):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + self.weight


def word_model(keys: str, shape: list[int], embedding: int, layers: list[nn.Module], width: int) -> Case:
    peer = nn.Sequential(nn.Embedding(VOCABULARY, embedding), *layers, nn.Linear(width, TAGS), nn.Flatten(0, 1))
    return Case(f"{keys}\nclasses = {TAGS}", peer, shape, takes_words=True)


def tagger(batch: int, length: int, width: int, depth: int) -> Case:
    keys = f'name = "tagger"\nembedding = {width}\nwidth = {width}\ndepth = {depth}'
    layer = Recurrence(width, width, depth, batch_first=True, bidirectional=True)
    return word_model(keys, [batch, length], width, [layer], 2 * width)


def transformer(batch: int, length: int, width: int) -> Case:
    keys = f'name = "transformer_tagger"\nwidth = {width}\ndepth = 2\nheads = 4\nmax_length = {length}'
    layers = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, 0, "gelu", batch_first=True, norm_first=True) for _ in range(2)
    ]
    return word_model(keys, [batch, length], width, [Positions(length, width), *layers, nn.LayerNorm(width)], width)


def cases() -> dict[str, Case]:
    return {
        "mlp, batch 1": mlp(1, [512, 256]),
        "mlp, batch 1024": mlp(1024, [512, 256]),
        "mlp, 8 layers of 100": mlp(256, [100] * 8),
        "mlp, 2 layers of 2048": mlp(64, [2048] * 2),
        "cnn, batch 4": cnn(4, 28, [32, 64]),
        "cnn, 8 and 12 channels": cnn(64, 28, [8, 12]),
        "cnn, 64 to 512 channels": cnn(16, 64, [64, 128, 256, 512]),
        "1-D convolutions": signal_net(16, 1000, [64, 128, 256]),
        "tagger, 1 x 50 words": tagger(1, 50, 256, 1),
        "tagger, 2 layers of 64": tagger(8, 50, 64, 2),
        "tagger, width 512": tagger(32, 50, 512, 1),
        "transformer, 1 x 16 words": transformer(1, 16, 256),
        "transformer, 2 x 1024 words": transformer(2, 1024, 128),
        "transformer, width 512": transformer(8, 128, 512),
    }


def write_config(case: Case, folder: Path) -> Path:
    batch, *sample = case.shape
    data = f"train.synthetic = {{ samples = {batch}, shape = {sample}, classes = {CLASSES} }}"
    if case.takes_words:
        data = f"train = {json.dumps(str(scaling.write_sentences(folder, batch, sample[0])))}\nprefetch = 0"
        data += f"\nvocabulary = {VOCABULARY}"
    path = folder / "case.toml"
    path.write_text(
        f'[model]\n{case.keys}\n[data]\n{data}\n[train]\nbatch_size = {batch}\n[optimizer]\nname = "adam"\n'
    )
    return path


def row_of(name: str, case: Case, options: argparse.Namespace, folder: Path) -> list[str]:
    model, x = case.peer, torch.randint(VOCABULARY, case.shape) if case.takes_words else torch.randn(case.shape)
    if x.dim() == 4:
        model, x = model.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, model(x).shape[:1])
    optimizer = adam(model.parameters())
    config = write_config(case, folder)

    def step() -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()

    def pair() -> tuple[float, float]:
        ours = scaling.run(options.weft, "bench", config, "--device=cpu", "--json", f"--seconds={options.seconds}")
        count = sum(weight.numel() for weight in model.parameters())
        if abs(ours.least("parameters") - count) > 0.01 * count:
            sys.exit(f"{name}: Weft has {ours.least('parameters')} parameters and PyTorch {count}")
        return ours.least("ms"), peers.median_ms(step, options.seconds, warmup=2)

    return [name, *scaling.ratio_row(name, [pair() for _ in range(options.pairs)])[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--weft", type=Path, default=scaling.BENCH.parent / "build" / "bin" / "weft")
    options = parser.parse_args()
    peers.keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        rows = [row_of(name, case, options, Path(folder)) for name, case in cases().items()]
    scaling.print_table(["Training step", "Weft (ms)", "PyTorch (ms)", "Ratio", "Each pair"], rows)


if __name__ == "__main__":
    main()
