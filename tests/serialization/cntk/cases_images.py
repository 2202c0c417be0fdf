"""Cases of convolution, pooling, batch normalization and the operators on regions."""

from typing import Any

import cntk
import numpy as np
import wire
from case_graph import Case, Graph, Value

MAX, AVERAGE = cntk.MAX_POOLING, cntk.AVG_POOLING
SAME = [False, True, True]
VALID = [False]


def convolution(image: "tuple[int, ...]", kernel: "tuple[int, ...]", **options: object) -> Case:
    return lambda g: cntk.convolution(g.weight(*kernel), g.image(*image), **options)


def transposed(image: "tuple[int, ...]", kernel: "tuple[int, ...]", **options: object) -> Case:
    return lambda g: cntk.convolution_transpose(g.weight(*kernel), g.image(*image), **options)


def dilated(g: Graph) -> Value:
    """CNTK dilates only on a GPU, so the twin puts zeros into the kernel."""
    kernel, x = g.weight(2, 2, 3, 3), g.image(2, 6, 7)
    spread = cntk.constant(np.eye(5, dtype=np.float32)[::2])
    wide = cntk.swapaxes(cntk.times(cntk.swapaxes(cntk.times(kernel, spread), 2, 3), spread), 2, 3)
    g.twin = cntk.convolution(wide, x, (2, 1, 2), auto_padding=SAME)
    return cntk.convolution(kernel, x, (2, 1, 2), auto_padding=SAME, dilation=(1, 2, 2))


def pooling(image: "tuple[int, ...]", window: "tuple[int, ...]", *options: object, **named: object) -> Case:
    def build(g: Graph) -> Value:
        x = g.image(*image)
        return cntk.combine([cntk.pooling(x, kind, window, *options, **named) for kind in (MAX, AVERAGE)])

    return build


def explicitly_padded(build: Case, lower: "tuple[int, ...]", upper: "tuple[int, ...]") -> Case:
    """Python cannot ask for such padding, but other APIs and converted ONNX models have it. In the file's order."""
    pads = {"lowerPad": wire.shape(*lower), "upperPad": wire.shape(*upper)}
    return lambda g: g.edited(build(g), lambda contents: wire.with_attributes(contents, **pads))


def unknown_window(g: Graph) -> Value:
    model = pooling((2, 2, 3), (2, 3))(g)
    return g.edited(model, lambda contents: wire.with_attributes(contents, poolingWindowShape=wire.shape(-2)))


def batch_norm(shape: "tuple[int, ...]", spatial: bool, seen: int = 20, trains: bool = True, **options: object) -> Case:
    def build(g: Graph) -> Value:
        size = shape[0] if spatial else int(np.prod(shape))
        mean, variance = cntk.constant(g.values(size)), cntk.constant(g.values(size, 0.5, 2))
        count = cntk.constant(seen)
        g.has_gradients = trains
        g.states = [mean, variance, count] if trains else []
        weights = g.weight(size), g.weight(size), mean, variance
        return cntk.batch_normalization(g.batch(*shape), *weights, spatial, running_count=count, **options)

    return build


def uncounted_batch_norm(g: Graph) -> Value:
    def as_version_3(function: "dict[str, Any]") -> None:
        function["version"] = 3
        function["inputs"] = [uid for _, uid in wire.fields(wire.payload(function["inputs"]))][:5]

    model = batch_norm((2, 3), True, trains=False)(g)
    return g.edited(model, lambda contents: wire.edited(contents, "primitive_functions", as_version_3))


def unpooling(window: "tuple[int, int]", strides: "tuple[int, int]", padding: "list[bool]") -> Case:
    def build(g: Graph) -> Value:
        x = g.batch(2, 4, 5, rows=2)
        pooled = cntk.pooling(x, MAX, window, strides, padding)
        values = g.batch(*pooled.shape, rows=2)
        # CNTK's gradient is a max pooling of the gradient, which is not the derivative.
        return g.forward_only(cntk.unpooling(values, x, cntk.MAX_UNPOOLING, window, strides, padding))

    return build


def region_pooling(g: Graph) -> Value:
    regions = g.given(np.array([[[0, 0, 11, 9], [3, 2, 8, 5]], [[4, 4, 5, 9], [1, 0, 14, 3]]]))
    return cntk.roipooling(g.batch(2, 5, 6, rows=2), regions, MAX, (2, 3), 0.5)


def old_region_pooling(g: Graph) -> Value:
    """CNTK 2.7 cannot run it, so the twin turns x, y, width and height, as fractions, into corners."""
    x, regions = g.batch(2, 5, 6, rows=2), g.given(g.values((2, 2, 4), 0, 0.5))
    first, size = (cntk.round(regions[:, start : start + 2] * np.float32([6, 5])) for start in (0, 2))
    g.twin = cntk.roipooling(x, cntk.splice(first, first + cntk.element_max(size, 1) - 1), MAX, (2, 2), 1)
    model = cntk.roipooling(x, regions, MAX, (2, 2), 1)
    return g.edited(model, lambda contents: wire.with_attributes(contents, spatialScale=None, poolingType=None))


def automatic_crop(g: Graph) -> Value:
    x = g.image(1, 9, 11)
    coarse = cntk.relu(cntk.convolution(g.weight(1, 1, 3, 3), x, (1, 2, 2), auto_padding=SAME))
    enlarged = cntk.convolution_transpose(g.weight(1, 1, 5, 3), coarse, (1, 2, 2), auto_padding=VALID)
    return g.forward_only(cntk.crop_automatic(enlarged, x))


def crop_by_ancestors(g: Graph) -> Value:
    x, reference = g.image(1, 7, 8), g.image(1, 7, 8)
    smaller = cntk.pooling(reference, MAX, (3, 5))
    return g.forward_only(cntk.crop_automatic_with_ancestors(cntk.tanh(x), smaller, x, reference))


def free_sizes(g: Graph) -> Value:
    x = cntk.convolution(g.weight(2, 1, 3, 3), g.free_image(1, 7, 6), (1, 2, 2), auto_padding=SAME)
    y = cntk.pooling(x * g.free_image(2, 4, 3), MAX, (2, 2), (1, 1))
    return cntk.combine([cntk.reshape(y, (2, -1)), cntk.reduce_mean(y, [1, 2]), cntk.times(y, g.weight(2, 3, 2, 2))])


def residual_network(g: Graph) -> Value:
    layers = cntk.layers
    x = layers.Convolution((3, 3), 2, pad=True, activation=cntk.relu, name="stem")(g.image(1, 6, 6))
    body = layers.Convolution((3, 3), 3, strides=2, pad=True)(x)
    shortcut = layers.Convolution((1, 1), 3, strides=2, pad=True, bias=False)(x)
    return g.randomized(layers.Dense(2, name="head")(layers.GlobalAveragePooling()(cntk.relu(body + shortcut))))


CASES = {
    "conv_valid": convolution((2, 4, 5), (3, 2, 2, 3), auto_padding=VALID),
    "conv_same": convolution((2, 4, 5), (2, 2, 3, 3), auto_padding=SAME),
    "conv_even_window": convolution((1, 5, 6), (2, 1, 2, 4), auto_padding=SAME),
    "conv_stride_2": convolution((2, 6, 5), (2, 2, 3, 3), strides=(2, 2, 2), auto_padding=SAME),
    "conv_skipping_cells": convolution((1, 8, 9), (2, 1, 1, 2), strides=(1, 4, 3), auto_padding=SAME),
    "conv_padding_one_axis": convolution((1, 5, 5), (1, 1, 3, 3), auto_padding=[False, False, True]),
    "conv_padded_channels": convolution((3, 4, 4), (2, 3, 3, 3), strides=(4, 1, 1), auto_padding=[True]),
    "unrecorded_sliding_channels": convolution((3, 3, 3), (2, 3, 2, 2)),
    "conv_dilated": dilated,
    "conv_groups": convolution((4, 3, 4), (6, 2, 2, 2), groups=2, auto_padding=VALID),
    "conv_1d": convolution((2, 7), (3, 2, 3), strides=(2, 2), auto_padding=[False, True]),
    "conv_3d": convolution((2, 3, 3, 4), (2, 2, 2, 3, 2), auto_padding=[False, False, True, True]),
    "conv_without_channels": convolution((4, 4), (2, 3, 3), reduction_rank=0),
    "conv_explicit_padding": explicitly_padded(
        convolution((1, 4, 5), (2, 1, 3, 3), auto_padding=VALID), (1, 0, 0), (0, 1, 0)
    ),
    "conv_transposed": transposed((2, 3, 2), (2, 3, 3, 2), strides=(1, 2, 2), auto_padding=VALID),
    "conv_transposed_same": transposed((2, 3, 3), (2, 1, 3, 3), strides=(1, 2, 2), auto_padding=SAME),
    "conv_transposed_to_shape": transposed(
        (2, 3, 2), (2, 2, 4, 3), strides=(2, 2, 3), auto_padding=SAME, output_shape=(2, 6, 6)
    ),
    "conv_transposed_beyond_windows": transposed(
        (1, 2, 2), (1, 2, 2, 2), strides=(2, 3, 3), auto_padding=VALID, output_shape=(2, 7, 6)
    ),
    "local_response_normalization": lambda g: cntk.local_response_normalization(g.image(5, 2, 2), 1, 1, 0.5, 0.75),
    "pool_valid": pooling((2, 5, 5), (2, 3), (2, 1)),
    "pool_same": pooling((1, 6, 5), (3, 3), (2, 2), SAME),
    "pool_even_window": pooling((1, 5, 6), (2, 4), (2, 3), SAME),
    "pool_counting_padding": pooling((1, 4, 5), (3, 3), (1, 2), SAME, include_pad=True),
    "pool_rounding_up": pooling((1, 6, 7), (3, 2), (2, 2), ceil_out_dim=True),
    "pool_rounding_up_counting_padding": pooling((1, 6, 7), (3, 2), (2, 2), ceil_out_dim=True, include_pad=True),
    "pool_rounding_up_same": pooling((1, 6, 8), (3, 5), (2, 3), SAME, ceil_out_dim=True),
    "pool_explicit_padding": explicitly_padded(pooling((1, 4, 5), (3, 3)), (1, 0, 0), (0, 1, 0)),
    "pool_over_channels": pooling((4, 2, 3), (2, 1, 2), (2, 1, 1)),
    "pool_1d": pooling((2, 7), (3,), (2,)),
    "pool_3d": pooling((2, 3, 4, 2), (2, 2, 2), (1, 2, 1)),
    "pool_global": lambda g: cntk.layers.GlobalMaxPooling()(g.batch(2, 2, 3)),
    "pool_of_unknown_window": unknown_window,
    "unpool": unpooling((2, 2), (2, 2), VALID),
    "unpool_overlapping": unpooling((3, 3), (1, 2), SAME),
    "region_pooling": region_pooling,
    "old_region_pooling": old_region_pooling,
    "crop": lambda g: g.forward_only(cntk.crop_manual(g.image(2, 4, 5), g.image(2, 2, 2), 3, 1)),
    "crop_automatic": automatic_crop,
    "crop_by_ancestors": crop_by_ancestors,
    "batch_norm": batch_norm((2, 2, 3), True, normalization_time_constant=10, epsilon=0.01),
    "batch_norm_untrained": batch_norm((2, 2, 3), True, seen=0),
    "batch_norm_cumulative": batch_norm((2, 2, 3), True, normalization_time_constant=-1),
    "batch_norm_of_vectors": batch_norm((4,), True, trains=False),
    "batch_norm_of_each_element": batch_norm((2, 3), False, trains=False),
    "batch_norm_version_3": uncounted_batch_norm,
    "free_sizes": free_sizes,
    "residual_network": residual_network,
}
