"""Runs Weft's ONNX exports in ONNX Runtime. It needs the packages numpy, onnx and onnxruntime.

check_onnx_runtime.py BUILD                     every operator case and ready model of onnx_export_test.cpp
check_onnx_runtime.py BUILD MODEL [OPTION...]   one model file, on random inputs; the options are those of weft convert
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

Array = Any

# ONNX leaves these open: integer powers and products that overflow, and pooling and `sign` of what is not finite.
UNSPECIFIED = re.compile(
    r"(pow|pow_edges|prod_\w+|reduce_everything)\.u?int|max_pool_of_minus_infinity.float32|sign_edges.float16"
)


def with_float32_ends(model: onnx.ModelProto) -> onnx.ModelProto:
    """NumPy has no bfloat16, so such inputs and outputs get a Cast."""
    graph = model.graph
    for port in graph.output:
        if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            graph.node.append(onnx.helper.make_node("Cast", [port.name], [port.name + ".out"], to=1))
            port.name, port.type.tensor_type.elem_type = port.name + ".out", 1
    for port in graph.input:
        if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            graph.node.insert(0, onnx.helper.make_node("Cast", [port.name + ".in"], [port.name], to=16))
            port.name, port.type.tensor_type.elem_type = port.name + ".in", 1
    return model


def run(path: Path, inputs: list[Array]) -> list[Array]:
    onnx.checker.check_model(path, full_check=True)
    model = with_float32_ends(onnx.load(path, load_external_data=False))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return list(session.run(None, {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}))


def compare(actual: Array, expected: Array, relative: float, absolute: float) -> None:
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=relative, atol=absolute, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check_kept_exports(build: Path, folder: Path) -> bool:
    test = [str(build / "bin/serialization_test"), "--gtest_brief=1", "--gtest_filter=Export.*"]
    were_written = subprocess.run(test, env={**os.environ, "WEFT_KEEP_EXPORTS": str(folder)}).returncode == 0
    paths = sorted(path for path in folder.glob("*.onnx") if not UNSPECIFIED.match(path.name))
    failures = 0
    for path in paths:
        arrays = np.load(path.with_suffix(".npz"))
        count = sum(name.startswith("input") for name in arrays)
        try:
            for index, result in enumerate(run(path, [arrays[f"input {i}"] for i in range(count)])):
                compare(result, arrays[f"output {index}"], *arrays[f"tolerance {index}"])
        except Exception as error:
            failures += 1
            print(f"{path.stem}: {' '.join(str(error).split())[:400]}")
    print(f"{len(paths) - failures} of {len(paths)} runs agree in ONNX Runtime {onnxruntime.__version__}")
    return were_written and failures == 0


def random_inputs(graph: onnx.GraphProto, batch: int, other: int) -> dict[str, Array]:
    """Integers are 0 or 1, which any embedding or mask takes. The first sequence is the longest."""
    random = np.random.default_rng(batch)
    inputs = {}
    for port in graph.input:
        tensor = port.type.tensor_type
        shape = [dim.dim_value or (batch if "batch" in dim.dim_param else other) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if port.name.endswith("_lengths"):
            inputs[port.name] = np.append(other, random.integers(1, other, batch - 1))
        else:
            inputs[port.name] = (random.random(shape) * (1 if dtype.kind == "f" else 2)).astype(dtype)
    return inputs


def check_model(build: Path, folder: Path, model: str, options: list[str]) -> None:
    weft, path = build / "bin/weft", folder / "model.onnx"
    subprocess.run([weft, "convert", model, path, *options], check=True, stdout=subprocess.DEVNULL)
    graph = onnx.load(path, load_external_data=False).graph
    outputs = [folder / f"output{i}.npy" for i, port in enumerate(graph.output) if not port.name.endswith("_lengths")]
    for batch, other in (1, 7), (3, 12):
        inputs = random_inputs(graph, batch, other)
        arguments = [f"--output={output}" for output in outputs]
        for index, (name, value) in enumerate(inputs.items()):
            np.save(file := folder / f"input{index}.npy", value)
            sequence = name.removesuffix("_lengths")
            arguments.append(f"--lengths={sequence}={file}" if sequence != name else f"--input={file}")
        subprocess.run([weft, "run", model, "--device=cpu", *options, *arguments], check=True, capture_output=True)
        worst = 0.0
        for result, output in zip(run(path, list(inputs.values())), outputs, strict=False):
            expected = np.load(output)
            largest = float(np.abs(expected.astype(float)).max(initial=1e-30))
            compare(result, expected, 0, 1e-4 * largest)
            worst = max(worst, float(np.abs(result.astype(float) - expected).max(initial=0)) / largest)
        print(f"{model}, batch {batch}: off by {worst:.1e} of the largest output")


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 2:
            check_model(Path(sys.argv[1]), Path(folder), sys.argv[2], sys.argv[3:])
        elif not check_kept_exports(Path(sys.argv[1]), Path(folder)):
            sys.exit(1)


if __name__ == "__main__":
    main()
