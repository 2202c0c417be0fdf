"""What a case is built with: variables together with their random values."""

import zlib
from typing import Any, Callable, Sequence, Union  # noqa: UP035 (CNTK needs Python 3.6)

import cntk
import numpy as np

BATCH = 3
LENGTHS = (3, 1, 4)

Value = Any  # A Function or a Variable of CNTK, which has no annotations.
Data = Any  # An array for a batch, or a list of arrays for sequences.
Shape = Union[int, Sequence[int], None]  # noqa: UP007
Layer = Callable[[Value], Value]
Edit = Callable[[bytes], bytes]
Case = Callable[["Graph"], Value]


def each(x: Value, *functions: Layer) -> Value:
    return cntk.combine([function(x) for function in functions])


class Graph:
    def __init__(self, name: str) -> None:
        self.random = np.random.RandomState(zlib.crc32(name.encode()))
        self.dtype = np.float32
        self.feed: dict[Value, Data] = {}
        self.has_gradients = True
        self.is_large = False
        self.edit: Edit | None = None  # Changes the saved bytes before CNTK loads them.
        self.twin: Value = None  # Computes the results, where CNTK cannot do so with the model itself.
        self.states: list[Value] = []  # What a training step changes.

    def values(self, shape: Shape, low: float = -1, high: float = 1) -> np.ndarray:
        return np.asarray(self.random.uniform(low, high, shape), self.dtype)

    def given(
        self, values: Data, shape: Shape = None, axis: str = "", is_data: bool = True, sparse: bool = False
    ) -> Value:
        """An input with these values. It has a gradient unless it `is_data`."""
        options = {
            "dtype": self.dtype,
            "needs_gradient": not is_data,
            "is_sparse": sparse,
            "name": f"x{len(self.feed)}",
        }
        if isinstance(values, list):
            values = [np.asarray(sequence, self.dtype) for sequence in values]
            on = cntk.Axis(axis) if axis else cntk.Axis.default_dynamic_axis()
            variable = cntk.sequence.input_variable(shape or values[0].shape[1:], sequence_axis=on, **options)
        else:
            values = np.asarray(values, self.dtype)
            variable = cntk.input_variable(shape or values.shape[1:], **options)
        self.feed[variable] = values
        return variable

    def batch(self, *shape: int, low: float = -1, high: float = 1, rows: int = BATCH) -> Value:
        return self.given(self.values((rows, *shape), low, high), is_data=False)

    def image(self, *shape: int) -> Value:
        return self.batch(*shape, rows=1)

    def free_image(self, channels: int, *sizes: int) -> Value:
        shape = (channels, *(cntk.FreeDimension for _ in sizes))
        return self.given(self.values((1, channels, *sizes)), shape, is_data=False)

    def sequence(self, *shape: int, lengths: "tuple[int, ...]" = LENGTHS, axis: str = "") -> Value:
        return self.given([self.values((length, *shape)) for length in lengths], axis=axis, is_data=False)

    def labels(self, classes: int, sparse: bool = False) -> Value:
        return self.given(np.eye(classes)[self.random.randint(classes, size=BATCH)], sparse=sparse)

    def words(self, classes: int, sparse: bool = False, axis: str = "", lengths: "tuple[int, ...]" = LENGTHS) -> Value:
        rows = [np.eye(classes)[self.random.randint(classes, size=length)] for length in lengths]
        return self.given(rows, axis=axis, sparse=sparse)

    def weight(self, *shape: int) -> Value:
        return cntk.parameter(init=self.values(shape), dtype=self.dtype)

    def forward_only(self, *outputs: Value) -> Value:
        self.has_gradients = False
        return cntk.combine(list(outputs))

    def edited(self, model: Value, edit: Edit) -> Value:
        self.edit = edit
        return model

    def randomized(self, model: Value) -> Value:
        """Layers start with zero biases, which would hide mistakes."""
        for parameter in model.parameters:
            parameter.value = self.values(parameter.shape)
        return model
