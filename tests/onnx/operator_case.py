"""One use of an ONNX operator, and the arrays that it is given."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

# What each symbol stands for in the run.
SIZES = {"n": 2, "t": 5, "s": 3, "d": 4, "h": 7, "w": 10, "r": 6}
random = np.random.default_rng(0)


@dataclass
class Fed:
    """An input of the model. A plain array is stored in the file instead."""

    value: Array
    dims: tuple[int | str, ...]


@dataclass
class Case:
    op: str
    opset: int
    inputs: tuple[Fed | Array | None, ...]
    attributes: dict[str, Any]
    outputs: tuple[int, ...] = (1,)  # Whether each is wanted.
    refusal: str = ""  # A part of the error, if one is expected.
    expected: list[Array] = field(default_factory=list)  # By default ONNX Runtime's results.

    def __str__(self) -> str:
        shapes = [x.dims if isinstance(x, Fed) else x if x is None or x.size > 4 else x.tolist() for x in self.inputs]
        return f"{self.op}-{self.opset} {[getattr(x, 'shape', x) for x in shapes]} {self.attributes}"

    def refused(self, message: str) -> "Case":
        return replace(self, refusal=message)

    def giving(self, *results: Array) -> "Case":
        """For what ONNX Runtime lacks."""
        return replace(self, expected=list(results))


def case(
    op: str, opset: int, *inputs: Fed | Array | None, outputs: tuple[int, ...] = (1,), **attributes: object
) -> Case:
    return Case(op, opset, inputs, attributes, outputs)


def shape_of(dims: tuple[int | str, ...]) -> list[int]:
    return [SIZES[dim] if isinstance(dim, str) else dim for dim in dims]


def normal(*dims: int | str, dtype: str = "float32") -> Fed:
    return Fed(np.asarray(random.normal(size=shape_of(dims)), dtype), dims)


def between(low: float, high: float, *dims: int | str, dtype: str = "float32") -> Fed:
    return Fed(np.asarray(random.uniform(low, high, shape_of(dims)), dtype), dims)


def fed(value: Array, *dims: int | str) -> Fed:
    return Fed(value, dims or value.shape)


def weight(*dims: int | str, dtype: str = "float32") -> Array:
    return np.asarray(normal(*dims).value / 2, dtype)


def floats(values: object) -> Array:
    return np.array(values, np.float32)


def integers(values: object, dtype: str = "int64") -> Array:
    return np.array(values, dtype)
