"""The cases of compare_operators.py for operators on images."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from operator_case import Case, between, case, fed, floats, integers, normal, weight

PADDINGS: list[dict[str, Any]] = [
    {},
    {"pads": [1, 0, 2, 1]},
    {"auto_pad": "SAME_UPPER"},
    {"auto_pad": "SAME_LOWER"},
    {"auto_pad": "VALID"},
]


def convolutions() -> Iterator[Case]:
    image = normal("n", 4, "h", "w")
    for padding, strides in product(PADDINGS, ([1, 1], [2, 3])):
        yield case("Conv", 7, image, weight(6, 2, 3, 4), weight(6), group=2, strides=strides, **padding)
        yield case("ConvTranspose", 11, image, weight(4, 3, 3, 4), weight(6), group=2, strides=strides, **padding)
    yield case("Conv", 11, normal("n", 2, "w"), weight(3, 2, 3), dilations=[2], pads=[7, 0])
    yield case("Conv", 11, normal("n", 2, "d", "t", "h"), weight(3, 2, 2, 3, 1), strides=[1, 2, 3])
    kernel = weight(4, 2, 3, 2)
    yield case("ConvTranspose", 7, image, kernel, strides=[2, 3], output_padding=[1, 2], pads=[3, 0, 1, 4])
    yield case("ConvTranspose", 11, image, kernel, dilations=[2, 3], strides=[2, 1])
    for mode in ("NOTSET", "SAME_UPPER"):
        yield case("ConvTranspose", 11, image, kernel, weight(2), strides=[2, 2], output_shape=[12, 21], auto_pad=mode)
    blocks = (integers([5, 4]), integers([2, 3]))
    yield case("Col2Im", 18, normal("n", 12, 12), *blocks, pads=[1, 0, 0, 1], strides=[1, 1], dilations=[2, 1])
    operands = (weight(6, 2, 2, 3), normal("n", 24, 4, 8), weight(6), between(0, 1, "n", 12, 4, 8))
    yield case("DeformConv", 19, image, *operands, group=2, offset_group=2, strides=[2, 1], pads=[1, 0, 1, 0])


def poolings() -> Iterator[Case]:
    image = normal("n", 3, "h", "w")
    for padding, ceil_mode in product(PADDINGS, (0, 1)):
        window = {"kernel_shape": [4, 3], "strides": [2, 3], "ceil_mode": ceil_mode, **padding}
        yield case("MaxPool", 12, image, storage_order=ceil_mode, outputs=(1, 1), **window)
        yield case("LpPool", 18, image, p=3, **window)
        for counts in (0, 1):
            yield case("AveragePool", 19, image, count_include_pad=counts, **window)
    for op in ("MaxPool", "AveragePool"):
        yield case(op, 7, image, kernel_shape=[2, 2])
        yield case(op, 19, image, kernel_shape=[2, 3], dilations=[3, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
        yield case(op, 19, normal("n", 2, "t"), kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1)
    yield case("MaxPool", 12, between(-99, 0, "n", 2, "w", dtype="int8"), kernel_shape=[3], pads=[1, 1])
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield case(op, 7, normal("n", 3, "t", "s", 2))
    unpooled = (normal("n", 1, 1, 2), fed(integers([[[[0, 3]]], [[[12, 15]]]]), "n", 1, 1, 2))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    yield case("MaxUnpool", 11, *unpooled, integers([2, 1, 2, 4]), **window)
    yield case("MaxUnpool", 11, *unpooled, integers([2, 1, 3, 5]), **window).refused("ambiguous")


def resizings() -> Iterator[Case]:
    image = normal("n", 2, "h", "w")
    for mode, scales in product(("nearest", "linear"), ([1.0, 1.0, 2.0, 3.0], [1.0, 1.0, 1.5, 1.3])):
        yield case("Upsample", 7, image, mode=mode, scales=scales)
    yield case("Upsample", 9, image, floats([1, 1, 2, 2]))
    for mode in ("nearest", "linear"):
        yield case("Resize", 10, image, floats([1, 1, 0.6, 1.7]), mode=mode)
    methods: list[dict[str, Any]] = [{"mode": "linear"}, {"mode": "cubic"}]
    methods += [{"nearest_mode": rule} for rule in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
    targets = ((floats([1, 1, 2, 0.75]),), (None, integers([2, 2, 1, 23])), (floats([1, 1, 0.5, 1.05]),))
    coordinates = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
    for method, way, target in product(methods, coordinates, targets):
        resize = case("Resize", 19, image, None, *target, coordinate_transformation_mode=way, **method)
        yield resize.refused("give sizes") if way == "align_corners" and len(target) == 1 else resize
    for x, factors in ((image, [1, 1, 2, 3]), (normal("n", 2, 8, 10), [1, 1, 0.5, 0.6])):
        yield case(
            "Resize", 13, x, None, floats(factors), mode="linear", coordinate_transformation_mode="align_corners"
        )
    empty = floats([])
    yield case("Resize", 11, image, empty, floats([1, 1, 2, 2]), coordinate_transformation_mode="tf_half_pixel_for_nn")
    yield case("Resize", 11, image, empty, empty, integers([2, 2, 9, 4]), mode="cubic", exclude_outside=1)
    yield case("Resize", 13, normal("n", 2, "w"), None, floats([1, 1, 2.5]), mode="linear")
    yield case("Resize", 13, normal("n", 2, "s", "t", "d"), None, floats([1, 1, 2, 0.5, 3]), mode="linear")
    yield case("Resize", 13, between(0, 256, "n", "h", "w", 3, dtype="uint8"), None, floats([1, 2, 1.5, 1]))
    for mode, policy in product(("linear", "cubic"), ("stretch", "not_larger", "not_smaller")):
        options: dict[str, Any] = {"mode": mode, "keep_aspect_ratio_policy": policy, "antialias": 1}
        yield case("Resize", 18, image, None, None, integers([3, 6]), axes=[2, 3], exclude_outside=1, **options)
    crop = (floats([0, 0, 0.2, -0.3, 1, 1, 0.9, 1.2]), None, integers([2, 2, 4, 6]))
    options = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    yield case("Resize", 13, image, *crop, mode="linear", **options)
    yield case("DepthToSpace", 11, normal("n", 8, "h", "s"), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", 7, normal("n", 3, "d", "w"), blocksize=2)


def samplings() -> Iterator[Case]:
    image = normal("n", 3, "h", "w")
    for mode, padding, aligns in product(("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)):
        grid = between(-3, 3, "n", "t", "d", 2)
        yield case("GridSample", 20, image, grid, mode=mode, padding_mode=padding, align_corners=aligns)
    yield case("GridSample", 16, image, between(-1, 1, "n", 2, 3, 2), mode="bilinear")
    yield case("AffineGrid", 20, normal("n", 2, 3), integers([2, 1, 3, 4]), align_corners=1)
    corners = [[0, 0, 19, 13], [3.3, 2.1, 9, 12.5], [-5, -4, 30, 6], [8, 8, 8, 8], [4, 4, 5, 4.5], [12, 9, 25, 20]]
    regions, images = fed(floats(corners), "r", 4), fed(integers([0, 1, 1, 0, 1, 0]), "r")
    for opset, mode, ratio in product((10, 16), ("avg", "max"), (0, 2)):
        options: dict[str, Any] = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5}
        yield case("RoiAlign", opset, image, regions, images, output_height=2, output_width=3, **options)
    numbered = fed(floats(np.column_stack([images.value, regions.value])), "r", 5)
    yield case("MaxRoiPool", 7, image, numbered, pooled_shape=[2, 3], spatial_scale=0.5)
    yield case("MaxRoiPool", 7, image, numbered, pooled_shape=[1, 1])
    boxes, scores = between(0, 9, "n", "w", 4), between(0, 1, "n", "s", "w")
    for centred, most, least_score in ((0, 99, 0.3), (1, 3, 0.1), (0, 5, 2.0), (0, 0, 0.0)):
        limits = (integers([most]), floats([0.2]), floats([least_score]))
        yield case("NonMaxSuppression", 11, boxes, scores, *limits, center_point_box=centred)


FAMILIES = (convolutions, poolings, resizings, samplings)
