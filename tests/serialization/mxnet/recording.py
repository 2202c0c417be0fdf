"""Runs a small graph in MXNet and keeps all that mxnet_test.cpp needs to check it.

A case is NAME-symbol.json and NAME.params. Beside the weights, the latter holds:
  input:NAME, output:N     a run in inference
  seed:N, gradient:NAME    a run in training: the gradients that arrive at the outputs, and those that result
  label:NAME               in place of the seeds, for a loss head
  next:NAME                the running statistics after that run
"""

import re
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from json import loads
from pathlib import Path
from typing import Any, TypeAlias

import mxnet as mx
import numpy as np

Array: TypeAlias = Any
Symbol: TypeAlias = Any
# A shape stands for normal numbers, and a list for float32 ones.
Value: TypeAlias = Any

files: dict[str, bytes] = {}


def normal(shape: Sequence[int], seed: str) -> Array:
    """With few digits, so that the archive is small."""
    generator = np.random.RandomState(zlib.crc32(seed.encode()))
    return generator.normal(size=shape).astype(np.float16).astype(np.float32)


def uniform(low: float, high: float, *shape: int) -> Array:
    return np.random.RandomState(sum(shape)).uniform(low, high, shape).astype(np.float16).astype(np.float32)


def array_of(value: Value, seed: str) -> Array:
    if isinstance(value, tuple):
        return normal(value, seed)
    return np.array(value, np.float32) if isinstance(value, list) else value


def saved(arrays: Mapping[str, Array]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays")
        mx.nd.save(str(path), dict(arrays))
        return path.read_bytes()


def bound(symbol: Symbol, values: Mapping[str, Array], seed: str, *, trains: bool) -> Any:  # noqa: ANN401
    """An executor in which every other variable is random."""
    nodes = loads(symbol.tojson())["nodes"]
    ids = {nodes[node["inputs"][0][0]]["name"] for node in nodes if node["op"] == "Embedding"}
    executor = symbol.simple_bind(
        mx.cpu(),
        grad_req={key: "write" if trains and key not in ids else "null" for key in symbol.list_arguments()} or "null",
        type_dict={key: value.dtype for key, value in values.items()},
        **{key: value.shape for key, value in values.items()},
    )
    for key, array in (executor.arg_dict | executor.aux_dict).items():
        random = normal(array.shape, seed + key) / 2
        array[:] = values.get(key, np.abs(random) + 0.5 if key.endswith("var") else random)
    return executor


def record(
    name: str,
    symbol: Symbol,
    inputs: Mapping[str, Value],
    *,
    weights: Mapping[str, Value] | None = None,
    labels: Mapping[str, Value] | None = None,
    trains: bool = True,
    json: str | None = None,
) -> None:
    """`json` is saved in place of `symbol`, for a graph that MXNet cannot run on a CPU and that means the same."""
    assert f"{name}.params" not in files, name
    labels = labels or {}
    values = {key: array_of(value, name + key) for key, value in {**inputs, **(weights or {}), **labels}.items()}
    executor = bound(symbol, values, name, trains=trains)
    arrays = {f"aux:{key}": array.copy() for key, array in executor.aux_dict.items()}
    for key, array in executor.arg_dict.items():
        arrays[f"{'input' if key in inputs else 'label' if key in labels else 'arg'}:{key}"] = array.copy()
    for index, output in enumerate(executor.forward(is_train=False)):
        arrays[f"output:{index}"] = output.copy()
    if trains:
        outputs = executor.forward(is_train=True)
        seeds = [mx.nd.array(normal(y.shape, f"{name}{i}"), dtype=y.dtype) for i, y in enumerate(outputs)]
        has_loss = bool(labels) or "MakeLoss" in symbol.tojson() or "make_loss" in symbol.tojson()
        executor.backward(None if has_loss else seeds)
        arrays |= {} if has_loss else {f"seed:{index}": seed for index, seed in enumerate(seeds)}
        gradients = executor.grad_dict.items()
        arrays |= {f"gradient:{key}": array for key, array in gradients if key not in labels and array is not None}
        arrays |= {f"next:{key}": array for key, array in executor.aux_dict.items()}
    files[f"{name}.params"] = saved(arrays)
    files[f"{name}-symbol.json"] = re.sub(r"\n *", "", json or symbol.tojson()).encode()


def function_of(operator: str) -> Callable[..., Symbol]:
    if operator.startswith("_contrib_"):
        return getattr(mx.sym.contrib, operator.removeprefix("_contrib_"))  # type: ignore[no-any-return]
    return getattr(mx.sym._internal if operator.startswith("_") else mx.sym, operator)  # type: ignore[no-any-return]


def case(operator: str, *values: Value, label: Value = None, **attributes: object) -> None:
    """One operator on inputs a, b and so on. MXNet adds the weights. `trains=False` records no gradients."""
    trains = bool(attributes.pop("trains", True))
    inputs = dict(zip("abcde", values, strict=False))
    symbol = function_of(operator)(*map(mx.sym.var, inputs), name="op", **attributes)
    stem = re.sub(r"\W+", "_", f"{operator} {attributes}".replace("-", "m")).strip("_")[:120]
    name = next(name for name in (stem + "_" * count for count in range(99)) if is_free(name))
    record(name, symbol, inputs, labels=None if label is None else {"op_label": label}, trains=trains)


def is_free(name: str) -> bool:
    return f"{name}.params".lower() not in map(str.lower, files)
