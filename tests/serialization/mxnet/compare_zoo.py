"""Compares `weft run` with MXNet on the model zoo's architectures, with random weights.

Usage: python compare_zoo.py WEFT [MODEL...], in the environment that record_mxnet.py names. A model that Gluon's own
zoo lacks comes from GluonCV, if that is installed.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import mxnet as mx
import numpy as np
from mxnet.gluon.model_zoo import vision

MODELS = (
    "alexnet vgg11 vgg13_bn squeezenet1.0 squeezenet1.1 resnet18_v1 resnet34_v2 resnet50_v1 resnet50_v2 densenet121 "
    "inceptionv3 mobilenet1.0 mobilenet0.25 mobilenetv2_1.0 mobilenetv2_0.5"
)
TOLERANCE = 1e-4


def network(name: str) -> mx.gluon.HybridBlock:
    try:
        return vision.get_model(name)
    except ValueError:
        from gluoncv import model_zoo

        has_base = name.startswith(("ssd", "yolo", "center_net", "fcn", "psp", "deeplab", "simple_pose"))
        return model_zoo.get_model(name, **({"pretrained_base": False} if has_base else {}))


def worst_error(weft: str, name: str, folder: Path) -> float:
    """As a share of the largest value of an output: from the symbol file, and from a .weft file that has no shapes."""
    mx.random.seed(0)
    size = 299 if name == "inceptionv3" else 512 if name.startswith("ssd_512") else 224
    image = mx.nd.random.normal(shape=(2, 3, size, size))
    net = network(name)
    vectors = net.collect_params(".*(gamma|beta|bias|mean|var)")
    for parameter in vectors.values():
        parameter.init = mx.init.One()
    net.initialize(mx.init.MSRAPrelu(), force_reinit=True)
    net.hybridize()
    net(image)
    for key, parameter in vectors.items():
        low, high = (0.5, 1) if key.endswith("gamma") else (1, 2) if key.endswith("var") else (-0.1, 0.1)
        parameter.set_data(mx.nd.random.uniform(low, high, parameter.shape))
    results = net(image)
    expected = [y.asnumpy() for y in (results if isinstance(results, list | tuple) else [results])]
    net.export(str(folder / "net"))
    np.save(folder / "x.npy", image.asnumpy())

    def call(*arguments: str) -> None:
        subprocess.run([weft, *arguments, "--device=cpu"], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    call("convert", "net-symbol.json", "net.weft")
    errors = []
    for model in ("net-symbol.json", "net.weft"):
        call("run", model, "--input=x.npy", *(f"--output={i}.npy" for i in range(len(expected))))
        errors += [np.abs(np.load(folder / f"{i}.npy") - y).max() / np.abs(y).max() for i, y in enumerate(expected)]
    return float(np.max(errors))


def main() -> int:
    failures = 0
    for name in sys.argv[2:] or MODELS.split():
        with tempfile.TemporaryDirectory() as folder:
            try:
                error = worst_error(str(Path(sys.argv[1]).resolve()), name, Path(folder))
            except subprocess.CalledProcessError:
                error = float("nan")
        failures += not error <= TOLERANCE
        print(f"{name:32} {error:.1e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
