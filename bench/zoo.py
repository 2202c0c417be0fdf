#!/usr/bin/env python3
"""Times inference beside ONNX Runtime on models of many architectures, and prints a Markdown table.

Models named after a repository of huggingface.co are downloaded, and the others have random weights. FOLDER keeps their
files, about 5 GB. It needs the packages of onnx_models.py, and torchvision.
"""

import argparse
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

sys.dont_write_bytecode = True

import numpy as np  # noqa: E402
import onnxruntime  # noqa: E402
import scaling  # noqa: E402
import torch  # noqa: E402
import torchvision  # noqa: E402
from onnx_models import Arrays, Checker, FirstOutput, error_of, floats, pretrained, tokens, typed_tokens  # noqa: E402
from peers import median_ms  # noqa: E402

Exporter = Callable[[Path, Arrays], None]


@dataclass
class Entry:
    export: Exporter
    inputs: Arrays
    file: str = ""  # The entry whose file this one shares, if any.


def traced(make: Callable[[], torch.nn.Module], by_name: bool = True, dynamic: tuple[str, ...] = ()) -> Exporter:
    def export(path: Path, inputs: Arrays) -> None:
        torch.manual_seed(0)
        module = FirstOutput(make(), list(inputs)) if by_name else make()
        arguments = tuple(torch.from_numpy(array) for array in inputs.values())
        axes = {name: dict(enumerate(dynamic)) for name in inputs}
        torch.onnx.export(
            module.eval(), arguments, path, input_names=list(inputs), dynamic_axes=axes, opset_version=17, dynamo=False
        )

    return export


def published(repository: str, file: str) -> Exporter:
    def export(path: Path, _: Arrays) -> None:
        import huggingface_hub

        shutil.copy(huggingface_hub.hf_hub_download(repository, file), path)

    return export


def vision(name: str, *shape: int, **options: Any) -> Entry:  # noqa: ANN401
    shape = shape or (3, 224, 224)

    def make() -> torch.nn.Module:
        model = torchvision.models.get_model(name, **options)
        with torch.no_grad():
            for _ in range(20):  # Gives batch normalization realistic statistics.
                model(torch.randn(2, *shape))
        return model

    return Entry(traced(make, by_name=False, dynamic=("batch",)), floats("image", *shape)(1, 0))


def quantized(entry: Entry) -> Entry:
    def export(path: Path, inputs: Arrays) -> None:
        from onnxruntime import quantization

        class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
            get_next = staticmethod(partial(next, iter([inputs]), None))

        wide = path.with_suffix(".float32")
        entry.export(wide, inputs)
        quantization.quantize_static(wide, path, Calibration(), activation_type=quantization.QuantType.QUInt8)
        wide.unlink()

    return Entry(export, entry.inputs)


def lenet() -> torch.nn.Module:
    nn = torch.nn
    stages = [nn.Sequential(nn.Conv2d(i, o, 5), nn.Tanh(), nn.AvgPool2d(2)) for i, o in [(1, 6), (6, 16)]]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(256, 120), nn.Tanh(), nn.Linear(120, 10))


def transformer(kind: str, repository: str, inputs: Arrays, *dynamic: str, **options: object) -> Entry:
    return Entry(traced(lambda: pretrained(kind, repository, **options), dynamic=dynamic), inputs)


def encoder(kind: str, repository: str, inputs: Arrays) -> Entry:
    return Entry(traced(lambda: pretrained(kind, repository).encoder), inputs)


def recurrent(kind: type[torch.nn.Module], batch: int) -> Entry:
    export = traced(lambda: kind(128, 256, num_layers=2, bidirectional=True, batch_first=True))
    return Entry(export, floats("input", 100, 128)(batch, 0))


def phonemes(count: int) -> Arrays:
    """Without noise, so that two runtimes give the same speech."""
    ids = np.random.default_rng(0).integers(3, 100, (1, count))
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


def entries() -> dict[str, Entry]:
    image = floats("pixel_values", 3, 224, 224)(1, 0)
    text = "batch", "length"
    minilm = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    classifiers = ["vgg11", "resnet18", "resnext50_32x4d", "densenet121", "squeezenet1_1", "shufflenet_v2_x1_0"]
    classifiers += ["mobilenet_v3_large", "efficientnet_b0", "regnet_y_800mf", "convnext_tiny", "swin_t"]
    zoo = {name: vision(name) for name in classifiers}
    return zoo | {
        "inception_v3": vision("inception_v3", 3, 299, 299, init_weights=False),
        "resnet18_b16": Entry(zoo["resnet18"].export, floats("image", 3, 224, 224)(16, 0), "resnet18"),
        "resnet18_int8": quantized(zoo["resnet18"]),
        "lenet_b256": Entry(traced(lenet, by_name=False), floats("image", 1, 28, 28)(256, 0)),
        "deeplab_v3": vision("deeplabv3_mobilenet_v3_large", 3, 384, 384, weights_backbone=None),
        "r3d_18": vision("r3d_18", 3, 8, 64, 64),
        "vit": transformer("ViTForImageClassification", "google/vit-base-patch16-224", image),
        "dinov2": transformer("AutoModel", "facebook/dinov2-small", image),
        "detr": transformer(
            "DetrForObjectDetection", "facebook/detr-resnet-50", floats("pixel_values", 3, 480, 640)(1, 0)
        ),
        "minilm": Entry(minilm, typed_tokens(1, 128)),
        "minilm_s12": Entry(minilm, typed_tokens(1, 12), "minilm"),
        "minilm_b16": Entry(minilm, typed_tokens(16, 96), "minilm"),
        "minilm_int8": Entry(published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), typed_tokens(1, 128)),
        "bert_s384": transformer("AutoModel", "google-bert/bert-base-uncased", typed_tokens(1, 384), *text),
        "mpnet": transformer("AutoModel", "sentence-transformers/all-mpnet-base-v2", tokens(1, 64), *text),
        "distilgpt2": transformer("GPT2LMHeadModel", "distilbert/distilgpt2", tokens(1, 128), *text, use_cache=False),
        "smollm2": transformer(
            "AutoModelForCausalLM",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            tokens(1, 128),
            *text,
            use_cache=False,
            dtype=torch.float32,
        ),
        "t5_encoder": encoder("AutoModel", "google/flan-t5-small", tokens(1, 128)),
        "whisper_encoder": encoder("WhisperModel", "openai/whisper-tiny", floats("input_features", 80, 3000)(1, 0)),
        "wav2vec2": transformer("AutoModelForCTC", "facebook/wav2vec2-base-960h", floats("input_values", 48000)(1, 0)),
        "piper": Entry(
            published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"), phonemes(80)
        ),
        "lstm": recurrent(torch.nn.LSTM, 1),
        "gru_b16": recurrent(torch.nn.GRU, 16),
    }


def row_of(name: str, entry: Entry, options: argparse.Namespace) -> list[str]:
    model = options.folder / f"{entry.file or name}.onnx"
    if not model.exists():
        entry.export(model, entry.inputs)
    checker = Checker(options.folder, options.programs)
    flags = [f"--seconds={options.seconds}"]
    for key, array in entry.inputs.items():
        np.save(path := options.folder / f"{name}.{key}.npy", array)
        flags.append(f"--input={key}={path}")

    # A session's threads spin, so none lives while Weft runs.
    def peer() -> Callable[[], Any]:
        return partial(onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run, None, entry.inputs)

    error = max(map(error_of, checker.run(model, entry.inputs).values(), peer()()))
    pairs = [
        (checker.weft("bench", model, *flags)["ms"], median_ms(peer(), options.seconds, warmup=1))
        for _ in range(options.pairs)
    ]
    return [*scaling.ratio_row(name, pairs), f"{error:.0e}"]


def main() -> None:
    zoo = entries()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(zoo), help=f"by default all: {', '.join(zoo)}")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--programs", type=Path, default=scaling.BENCH.parent / "build" / "bin")
    options = parser.parse_args()
    if unknown := set(options.names) - set(zoo):
        parser.error(f"unknown models {sorted(unknown)}; there are {list(zoo)}")
    options.folder.mkdir(parents=True, exist_ok=True)
    rows = [row_of(name, zoo[name], options) for name in options.names]
    scaling.print_table(["Model", "Weft (ms)", "ONNX Runtime (ms)", "Ratio", "Each pair", "Difference"], rows)


if __name__ == "__main__":
    main()
