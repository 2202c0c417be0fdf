"""What a case is built with: variables together with their random values."""

import zlib
from typing import Any

import cntk
import numpy as np

BATCH = 3
LENGTHS = (3, 1, 4)


class Graph:
    def __init__(self, name: str) -> None:
        self.random = np.random.RandomState(zlib.crc32(name.encode()))
        self.dtype = np.float32
        self.feed: dict[Any, Any] = {}
        self.has_gradients = True
        self.is_large = False
        self.edit: Any = None  # Changes the saved bytes, which CNTK then loads to compute the results.
        self.twin: Any = None  # Computes the results, where CNTK cannot run the model itself on a CPU.
        self.states: list[Any] = []  # What a training step changes.

    def values(self, shape: Any, low: float = -1, high: float = 1) -> Any:
        return np.asarray(self.random.uniform(low, high, shape), self.dtype)

    def given(self, values: Any, shape: Any = None, axis: str = "", is_data: bool = True, sparse: bool = False) -> Any:
        """An input with these values: an array for a batch, or a list of arrays for sequences."""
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

    def batch(self, *shape: int, low: float = -1, high: float = 1, rows: int = BATCH) -> Any:
        return self.given(self.values((rows, *shape), low, high), is_data=False)

    def image(self, *shape: int) -> Any:
        return self.batch(*shape, rows=1)

    def free_image(self, channels: int, *sizes: int) -> Any:
        shape = (channels, *(cntk.FreeDimension for _ in sizes))
        return self.given(self.values((1, channels, *sizes)), shape, is_data=False)

    def sequence(self, *shape: int, lengths: "tuple[int, ...]" = LENGTHS, axis: str = "") -> Any:
        return self.given([self.values((length, *shape)) for length in lengths], axis=axis, is_data=False)

    def labels(self, classes: int, sparse: bool = False) -> Any:
        return self.given(np.eye(classes)[self.random.randint(classes, size=BATCH)], sparse=sparse)

    def words(self, classes: int, sparse: bool = False, axis: str = "", lengths: "tuple[int, ...]" = LENGTHS) -> Any:
        rows = [np.eye(classes)[self.random.randint(classes, size=length)] for length in lengths]
        return self.given(rows, axis=axis, sparse=sparse)

    def weight(self, *shape: int) -> Any:
        return cntk.parameter(init=self.values(shape), dtype=self.dtype)

    def forward_only(self, *outputs: Any) -> Any:
        self.has_gradients = False
        return cntk.combine(list(outputs))

    def edited(self, model: Any, edit: Any) -> Any:
        self.edit = edit
        return model

    def randomized(self, model: Any) -> Any:
        """Layers start with zero biases, which would hide mistakes."""
        for parameter in model.parameters:
            parameter.value = self.values(parameter.shape)
        return model
