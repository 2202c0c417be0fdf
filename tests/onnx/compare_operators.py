#!/usr/bin/env python3
"""Compares `weft run` with ONNX Runtime on single operators: older opsets, symbolic sizes, attributes in combination.

Usage: compare_operators.py WEFT [TEXT], where TEXT picks the cases whose description has it.
"""

import concurrent.futures
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from operator_case import Array, Case, Fed
from operator_cases import all_cases


def model_of(case: Case) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The operator twice, on fixed sizes and on symbolic ones, and the model's inputs."""
    domain, _, op_type = case.op.rpartition(".")
    nodes, inputs, outputs, weights, feed = [], [], [], [], {}
    for form in ("fixed", "symbolic"):
        names = ["" if x is None else f"{form}_{i}" for i, x in enumerate(case.inputs)]
        for name, x in zip(names, case.inputs, strict=True):
            if isinstance(x, Fed):
                element = helper.np_dtype_to_tensor_dtype(x.value.dtype)
                inputs.append(
                    helper.make_tensor_value_info(name, element, x.value.shape if form == "fixed" else x.dims)
                )
                feed[name] = x.value
            elif x is not None:
                weights.append(numpy_helper.from_array(x, name))
        results = [f"{form}_result_{i}" if is_wanted else "" for i, is_wanted in enumerate(case.outputs)]
        nodes.append(helper.make_node(op_type, names, results, name=form, domain=domain, **case.attributes))
        outputs += [helper.make_empty_tensor_value_info(name) for name in results if name]
    opsets = [helper.make_opsetid("", case.opset), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "case", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def expected_results(model: onnx.ModelProto, feed: dict[str, Array]) -> list[Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without this, its 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return list(onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed))


def difference(got: Array, expected: Array) -> str:
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"expected {expected.dtype}{list(expected.shape)}, got {got.dtype}{list(got.shape)}"
    if expected.dtype.kind == "f":
        tolerance = 4e-3 if expected.dtype == np.float16 else 1e-4
        agrees = np.isclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    else:
        agrees = got == expected
    if agrees.all():
        return ""
    return f"{(~agrees).sum()} of {agrees.size} differ: expected {expected[~agrees][:4]}, got {got[~agrees][:4]}"


def failure(weft: str, case: Case) -> str:
    """What is wrong, or nothing."""
    model, feed = model_of(case)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        onnx.save(model, folder / "model.onnx")
        command = [weft, "run", str(folder / "model.onnx"), "--device", "cpu", "--threads", "1"]
        for name, value in feed.items():
            np.save(folder / f"{name}.npy", value)
            command += ["--input", str(folder / f"{name}.npy")]
        results = [folder / f"{output.name}.npy" for output in model.graph.output]
        command += [word for path in results for word in ("--output", str(path))]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
        if case.refusal:
            is_refused = done.returncode == 1 and case.refusal in done.stderr
            return "" if is_refused else f"expected '{case.refusal}', got status {done.returncode}: {done.stderr}"
        if done.returncode != 0:
            return f"status {done.returncode}: {done.stderr.strip()}"
        try:
            expected = case.expected * 2 or expected_results(model, feed)
        except Exception as error:  # ONNX Runtime's errors share no other base.
            return f"ONNX Runtime: {error}"
        for path, value in zip(results, expected, strict=True):
            if problem := difference(np.load(path), value):
                return f"{path.stem}: {problem}"
    return ""


def main(weft: str, text: str = "") -> bool:
    onnxruntime.set_default_logger_severity(4)
    cases = [case for case in all_cases() if text in str(case)]
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        problems = list(pool.map(lambda case: failure(weft, case), cases))
    for case, problem in zip(cases, problems, strict=True):
        if problem:
            print(f"{case}\n    {problem}")
    print(f"{problems.count('')} of {len(cases)} operator cases pass")
    return not cases or any(problems)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
