"""Writes timm's ResNet-18 as ONNX, for fashion_fine_tune.toml. It needs `pip install timm onnx onnxscript`."""

import argparse
from pathlib import Path

import timm
import torch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--random", action="store_true", help="keep the initial weights, in place of ImageNet's")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=not arguments.random).eval()
    arguments.path.parent.mkdir(parents=True, exist_ok=True)
    images = torch.zeros(2, 3, 224, 224)
    # Optimizing would fold each batch normalization into its convolution, and training needs them.
    torch.onnx.export(
        model, (images,), arguments.path, dynamic_shapes=({0: "batch"},), optimize=False, external_data=False
    )


if __name__ == "__main__":
    main()
