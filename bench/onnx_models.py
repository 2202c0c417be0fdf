#!/usr/bin/env python3
"""Checks Weft's ONNX importer on real models: results against ONNX Runtime, and gradients against PyTorch.

Models are downloaded from huggingface.co, exported with both of PyTorch's exporters, and kept in FOLDER. It needs
numpy, torch, onnx, onnxscript, onnxruntime, transformers and timm, and prints a Markdown table. An error is the
greatest difference over the greatest expected magnitude, and one over 1e-3 fails the run.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

BENCH = Path(__file__).resolve().parent
WORKLOADS = ["mlp_b1", "resnet50_b1", "mobilenet_v2_b1", "encoder_s128"]
TOLERANCE = 1e-3
SHAPES = [(1, 7), (3, 40)]  # Batch sizes and lengths.

Arrays = dict[str, Any]


def floats(name: str, *shape: int) -> Callable[[int, int], Arrays]:
    return lambda batch, _: {name: np.random.default_rng(0).standard_normal((batch, *shape), np.float32)}


def tokens(batch: int, length: int) -> Arrays:
    """Sentences of unequal length. The padding token is not used, since PyTorch gives its embedding no gradient."""
    mask = np.arange(length) < (length - 5 * np.arange(batch))[:, None]
    ids = np.random.default_rng(0).integers(1000, 20000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def typed_tokens(batch: int, length: int) -> Arrays:
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def steps(batch: int, length: int) -> Arrays:
    return floats("input", length, 32)(batch, length)


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Takes its inputs in order, and gives one tensor."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def resnet18() -> torch.nn.Module:
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)


def pretrained(kind: str, name: str, **options: object) -> torch.nn.Module:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, **options)


@dataclass
class Model:
    make: Callable[[], torch.nn.Module]
    inputs: Callable[[int, int], Arrays]
    has_length: bool = False

    def module(self) -> torch.nn.Module:
        torch.manual_seed(0)
        module, names = self.make(), list(self.inputs(1, 1))
        return (module if names == ["image"] else FirstOutput(module, names)).eval()

    def export(self, path: Path, dynamo: bool, folds: bool = True) -> None:
        example = self.inputs(2, 11)
        arguments = tuple(torch.from_numpy(array) for array in example.values())
        axes = {0: "batch", 1: "length"} if self.has_length else {0: "batch"}
        module = self.module()
        options: dict[str, object]
        if dynamo:
            shapes = tuple(axes for _ in example)
            options = {"dynamic_shapes": (shapes,) if isinstance(module, FirstOutput) else shapes}
        else:
            options = {"dynamic_axes": dict.fromkeys(example, axes), "opset_version": 17, "do_constant_folding": folds}
        torch.onnx.export(
            module, arguments, path, input_names=list(example), output_names=["output"], dynamo=dynamo, **options
        )


MODELS = {
    "resnet18": Model(resnet18, floats("image", 3, 224, 224)),
    "minilm": Model(lambda: pretrained("AutoModel", "sentence-transformers/all-MiniLM-L6-v2"), typed_tokens, True),
    "gru": Model(lambda: torch.nn.GRU(32, 48, num_layers=2, batch_first=True), steps, True),
    "distilgpt2": Model(lambda: pretrained("GPT2LMHeadModel", "distilbert/distilgpt2", use_cache=False), tokens, True),
    "whisper_encoder": Model(
        lambda: pretrained("WhisperModel", "openai/whisper-tiny").encoder, floats("input_features", 80, 3000)
    ),
    "vit": Model(
        lambda: pretrained("ViTForImageClassification", "google/vit-base-patch16-224"),
        floats("pixel_values", 3, 224, 224),
    ),
}
# An unfolded export keeps batch normalization, and the weights as PyTorch has them.
DIFFERENTIATED = {"resnet18": "resnet18.unfolded", "minilm": "minilm.published", "gru": "gru.unfolded"}


def error_of(actual: Any, expected: Any, scale: float = 0) -> float:  # noqa: ANN401
    if actual.shape != expected.shape or not np.isfinite(actual).all():
        return float("inf")
    return float(np.abs(actual - expected).max() / max(np.abs(expected).max(), scale))


@dataclass
class Checker:
    folder: Path
    programs: Path

    def file(self, label: str) -> Path:
        """Makes the file of a label such as "vit.dynamo", unless it is there."""
        path = self.folder / f"{label}.onnx"
        name, _, form = label.partition(".")
        if path.exists():
            return path
        if name in WORKLOADS:
            subprocess.run([sys.executable, BENCH / "peers.py", "export", self.folder, name], check=True)
        elif form == "published":
            import huggingface_hub

            shutil.copy(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        else:
            MODELS[name].export(path, dynamo=form == "dynamo", folds=form != "unfolded")
        return path

    def weft(self, *words: str | Path) -> Any:  # noqa: ANN401
        return json.loads(subprocess.check_output([self.programs / "weft", *words, "--device", "cpu", "--json"]))

    def run(self, model: Path, inputs: Arrays) -> Arrays:
        # Inspecting gives no example of the inputs, so it also shows that the sizes can stay symbolic.
        names = [output["name"] for output in self.weft("inspect", model)["outputs"]]
        with tempfile.TemporaryDirectory() as scratch:
            words = []
            for name, array in inputs.items():
                np.save(f"{scratch}/{name}.npy", array)
                words += ["--input", f"{name}={scratch}/{name}.npy"]
            for index in range(len(names)):
                words += ["--output", f"{scratch}/{index}.npy"]
            self.weft("run", model, *words)
            return {name: np.load(f"{scratch}/{index}.npy") for index, name in enumerate(names)}

    def result_error(self, label: str) -> float:
        path = self.file(label)
        name = label.partition(".")[0]
        if name in WORKLOADS:
            batches = [{"input": np.load(path.with_suffix(".input.npy"))}]
        else:
            batches = [MODELS[name].inputs(*shape) for shape in SHAPES]
        peer = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        pairs = [pair for x in batches for pair in zip(self.run(path, x).values(), peer.run(None, x), strict=True)]
        return max(error_of(*pair) for pair in pairs)

    def gradient_error(self, name: str) -> float:
        path, module, inputs = self.file(DIFFERENTIATED[name]), MODELS[name].module(), MODELS[name].inputs(*SHAPES[-1])
        output = module(*(torch.from_numpy(array) for array in inputs.values()))
        seed = torch.randn(output.shape)
        output.backward(seed)
        # An exporter renames and transposes weights, so they are matched by their values.
        expected: dict[bytes, Any] = {}
        for weight in module.parameters():
            if weight.grad is not None:
                values, slope = weight.detach().numpy(), weight.grad.numpy()
                expected |= {values.T.tobytes(): slope.T, values.tobytes(): slope}
        stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer}
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([self.programs / "save_gradients", path, f"{scratch}/gradients.weft"], check=True)
            slopes = self.run(Path(scratch, "gradients.weft"), inputs | {"seed": seed.numpy()})
        if len(slopes) != sum(weight.grad is not None for weight in module.parameters()):
            return float("inf")
        # The gradient of the keys' bias is zero but for rounding, so no gradient counts as smaller than this.
        floor = 1e-4 * max(np.abs(slope).max() for slope in expected.values())
        return max(error_of(slope, expected[stored[key].tobytes()], floor) for key, slope in slopes.items())


def labels() -> Iterator[str]:
    yield from ["minilm.published", *WORKLOADS]
    for name in MODELS:
        yield from [name, f"{name}.dynamo"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="such as vit, vit.dynamo or gru.gradients; by default all")
    parser.add_argument("--programs", type=Path, default=BENCH.parent / "build" / "bin")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    checker = Checker(arguments.folder, arguments.programs)

    errors = {}
    for label in arguments.names or [*labels(), *(f"{name}.gradients" for name in DIFFERENTIATED)]:
        name, _, form = label.partition(".")
        errors[label] = checker.gradient_error(name) if form == "gradients" else checker.result_error(label)
    print("| Check | Error |\n|---|---|")
    for label, error in errors.items():
        print(f"| `{label}` | {error:.1e} |")
    return int(max(errors.values()) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
