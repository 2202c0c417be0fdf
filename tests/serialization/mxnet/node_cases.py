"""A case for each operator, and for each attribute that changes its arithmetic."""

import numpy as np
from recording import Array, case, uniform

ROWS, CUBE, LINE, IMAGE, VOLUME = (3, 4), (2, 3, 4), (2, 4, 7), (2, 4, 6, 5), (1, 2, 4, 5, 4)
POSITIVE, SMALL = uniform(0.2, 3, *ROWS), uniform(-0.9, 0.9, *ROWS)
STEPS = [[-2.5, -1.5, -0.5, 0.5], [1.5, 2.5, 0, 1], [-1.2, 1.7, 2, -3]]
OTHER_STEPS = [[2, -1.5, 0, 0.25], [-2, 2.5, 0, 3], [0.5, 0, -1.5, -2]]


def windows() -> None:
    for operator in ("Convolution", "Deconvolution"):
        case(operator, IMAGE, kernel=(3, 2), num_filter=2)
        case(operator, IMAGE, kernel=(3, 3), num_filter=2, stride=(2, 1), pad=(1, 2), no_bias=False)
        case(operator, IMAGE, kernel=(2, 2), num_filter=2, dilate=(2, 1), no_bias=True)
        case(operator, IMAGE, kernel=(3, 3), num_filter=2, num_group=2)
        case(operator, LINE, kernel=(3,), num_filter=2, stride=(2,), pad=(1,))
    case("Convolution", VOLUME, kernel=(2, 3, 2), num_filter=3, stride=(1, 2, 1), pad=(1, 0, 0))
    case("Convolution_v1", IMAGE, kernel=(3, 3), num_filter=2, pad=(1, 1))
    case("Deconvolution", (1, 2, 3, 3), kernel=(3, 3), num_filter=2, stride=(2, 3), adj=(1, 2), pad=(1, 0))
    case("Deconvolution", (1, 2, 3, 3), kernel=(4, 4), num_filter=2, stride=(2, 2), target_shape=(5, 6), pad=(9, 9))
    case("Deconvolution", (1, 2, 3, 3), kernel=(3, 3), num_filter=2, target_shape=(0, 0))

    image = (1, 2, 6, 7)
    for kind in ({}, {"pool_type": "avg"}, {"pool_type": "sum"}, {"pool_type": "lp", "p_value": 2}):
        case("Pooling", image, kernel=(2, 3), **kind)
        case("Pooling", image, kernel=(3, 3), stride=(2, 2), pad=(1, 1), **kind)
        case("Pooling", image, kernel=(3, 2), stride=(2, 2), pad=(1, 0), pooling_convention="full", **kind)
        case("Pooling", image, kernel=(2, 2), stride=(3, 3), pad=(1, 1), global_pool=True, **kind)
    for convention in ("valid", "full"):
        rounding = {"pool_type": "avg", "count_include_pad": False, "pooling_convention": convention}
        case("Pooling", image, kernel=(3, 3), stride=(2, 2), pad=(1, 1), **rounding)
    case("Pooling", image, kernel=(2, 2), pool_type="lp", p_value=1)
    case("Pooling", image, kernel=(2, 2), pool_type="lp", p_value=3)
    # The last window lies wholly in the padding.
    hanging = {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}
    case("Pooling", (1, 1, 5, 5), pool_type="avg", **hanging)
    case("Pooling", (1, 1, 5, 5), **hanging)
    case("Pooling", LINE, global_pool=True, pool_type="avg")
    case("Pooling", VOLUME, kernel=(2, 2, 3), stride=(2, 1, 1), pool_type="avg")
    case("Pooling", IMAGE, kernel=(2, 3), layout="NHWC")
    case("Pooling", IMAGE, global_pool=True, layout="NHWC")
    for name in ("max", "avg", "sum"):
        case("Pooling_v1", image, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pooling_convention="full", pool_type=name)
    for size in ((), (3,), (4, 2), (8, 9)):
        case("_contrib_AdaptiveAvgPooling2D", image, output_size=size)

    small = (1, 2, 3, 4)
    case("UpSampling", small, scale=2, sample_type="nearest")
    case("UpSampling", (1, 2, 2, 4), (1, 1, 1, 2), scale=2, sample_type="nearest")
    case("UpSampling", (1, 2, 2, 4), (1, 2, 1, 2), scale=2, sample_type="nearest", multi_input_mode="sum")
    case("UpSampling", small, (2, 1, 4, 4), scale=2, sample_type="bilinear", num_filter=2, num_args=2)
    case("UpSampling", small, (2, 1, 5, 5), scale=3, sample_type="bilinear", num_filter=2, num_args=2)
    resize = "_contrib_BilinearResize2D"
    case(resize, small)
    case(resize, small, height=5, width=3)
    case(resize, small, height=5, width=7, align_corners=False)
    case(resize, image, height=2, width=3, align_corners=False)
    case(resize, small, scale_height=1.5, scale_width=2, height=9, width=9)
    case(resize, small, scale_height=2, scale_width=2, mode="odd_scale")
    case(resize, small, (1, 1, 4, 6), mode="like", trains=False)
    for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
        case(resize, small, mode=mode)
    case("depth_to_space", (1, 8, 2, 3), block_size=2)
    case("space_to_depth", (1, 2, 4, 6), block_size=2)


def layers() -> None:
    case("FullyConnected", CUBE, num_hidden=3)
    case("FullyConnected", CUBE, num_hidden=3, flatten=False)
    case("FullyConnected", ROWS, num_hidden=3, no_bias=True)
    case("FullyConnected", (3,), num_hidden=2)
    image = (2, 3, 3, 2)
    case("BatchNorm", image)
    case("BatchNorm", image, fix_gamma=False, eps=0.1, momentum=0.6)
    case("BatchNorm", image, fix_gamma=False, use_global_stats=True)
    case("BatchNorm", image, fix_gamma=False, axis=-1)
    case("BatchNorm", ROWS, fix_gamma=False)
    case("BatchNorm", image, output_mean_var=True, trains=False)
    case("BatchNorm_v1", image, fix_gamma=False, trains=False)
    case("LayerNorm", CUBE)
    case("LayerNorm", CUBE, axis=1, eps=0.1)
    case("LayerNorm", CUBE, output_mean_var=True, trains=False)
    case("InstanceNorm", image)
    case("InstanceNorm", CUBE, eps=0.5)
    case("GroupNorm", (2, 4, 3, 2), num_groups=2, eps=0.1)
    case("L2Normalization", image)
    case("L2Normalization", image, mode="channel", eps=0.5)
    case("L2Normalization", image, mode="spatial")
    case("LRN", (1, 6, 2, 3), nsize=3)
    case("LRN", (1, 6, 2, 3), nsize=5, alpha=0.5, beta=0.6, knorm=1)
    for kind in ("relu", "sigmoid", "tanh", "softrelu", "softsign"):
        case("Activation", ROWS, act_type=kind)
    case("LeakyReLU", ROWS)
    case("LeakyReLU", ROWS, slope=0.1)
    for kind in ("prelu", "elu", "gelu"):
        case("LeakyReLU", CUBE, act_type=kind)
    case("LeakyReLU", CUBE, (1,), act_type="prelu")
    case("LeakyReLU", ROWS, act_type="elu", slope=1.5)
    case("Dropout", ROWS, trains=False)
    for operator in ("softmax", "log_softmax", "softmin"):
        case(operator, CUBE)
        case(operator, CUBE, axis=1, temperature=2.5)
    case("softmax", CUBE, np.array([[1, 4, 2], [3, 0, 4]], np.int32), use_length=True)
    case("SoftmaxActivation", ROWS)
    # MXNet's gradients of these two are not the derivatives of its results.
    case("SoftmaxActivation", CUBE, trains=False)
    case("LeakyReLU", CUBE, act_type="selu", trains=False)
    case("SoftmaxActivation", image, mode="channel")
    case("_contrib_interleaved_matmul_selfatt_qk", (3, 2, 12), heads=2)
    case("_contrib_interleaved_matmul_selfatt_valatt", (3, 2, 12), (4, 3, 3), heads=2)


def losses() -> None:
    classes, pixels = [3, 0, 1], [[[2, 0], [1, 1]], [[0, 0], [2, 1]]]
    case("Softmax", ROWS, label=classes)
    case("SoftmaxOutput", ROWS, label=classes, grad_scale=0.5)
    case("SoftmaxOutput", ROWS, label=classes, smooth_alpha=0.2)
    case("SoftmaxOutput", ROWS, label=[3, -1, 1], use_ignore=True, smooth_alpha=0.2)
    case("SoftmaxOutput", ROWS, label=uniform(0, 1, *ROWS), normalization="batch", grad_scale=2)
    case("SoftmaxOutput", CUBE, label=[[0, 1, 2], [3, 3, 0]], preserve_shape=True, normalization="batch")
    case("SoftmaxOutput", (2, 1, 5), label=[[4], [1]])
    for normalization in ("null", "batch", "valid"):
        for ignoring in ({"ignore_label": 0}, {"use_ignore": True, "ignore_label": 0}):
            case("SoftmaxOutput", ROWS, label=classes, normalization=normalization, **ignoring)
            case(
                "SoftmaxOutput", (2, 3, 2, 2), label=pixels, multi_output=True, normalization=normalization, **ignoring
            )
    for operator in ("LinearRegressionOutput", "MAERegressionOutput", "LogisticRegressionOutput"):
        case(operator, CUBE, label=uniform(0, 1, *CUBE), grad_scale=3)
        case(operator, (3, 1), label=[0, 1, 0.5])
    case("make_loss", ROWS)
    case("MakeLoss", ROWS, grad_scale=2)
    case("MakeLoss", ROWS, normalization="batch")
    case("MakeLoss", ROWS, normalization="valid", valid_thresh=0.2)


def arithmetic() -> None:
    anywhere = "relu sigmoid tanh softsign exp expm1 square abs negative erf sin cos arctan sinh cosh arcsinh identity"
    for operator in [*anywhere.split(), "BlockGrad", "zeros_like", "ones_like", "_contrib_div_sqrt_dim"]:
        case(operator, ROWS)
    for operator in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal"):
        case(operator, POSITIVE)
    for operator in ("tan", "arcsin", "arccos", "arctanh"):
        case(operator, SMALL)
    case("arccosh", POSITIVE + 1)
    for operator in ("floor", "ceil", "round", "rint", "trunc", "fix", "sign", "logical_not"):
        case(operator, STEPS, trains=False)
    for operator in ("elemwise_add", "elemwise_sub", "elemwise_mul", "elemwise_div", "_maximum", "_minimum", "_hypot"):
        case(operator, ROWS, ROWS)
    case("_power", POSITIVE, ROWS)
    for stem in ("add", "sub", "mul", "div", "maximum", "minimum", "hypot"):
        case(f"broadcast_{stem}", (2, 1, 4), (3, 1))
    case("broadcast_power", POSITIVE, (1, 4))
    case("broadcast_mod", STEPS, OTHER_STEPS, trains=False)
    for stem in ("plus", "minus", "rminus", "mul", "div", "rdiv", "power", "rpower", "maximum", "minimum", "hypot"):
        case(f"_{stem}_scalar", POSITIVE, scalar=1.5)
    case("_mod_scalar", STEPS, scalar=-0.7)
    case("_rmod_scalar", STEPS, scalar=2.2, trains=False)
    case("_div_scalar", np.array([7, -7, 3], np.int32), scalar=2, trains=False)
    truths = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor"
    for stem in truths.split():
        case(f"broadcast_{stem}", STEPS, OTHER_STEPS, trains=False)
        case(f"_{stem}_scalar", STEPS, scalar=0.5, trains=False)
    case("add_n", ROWS, ROWS, ROWS)
    case("clip", ROWS, a_min=-0.5, a_max=0.7)
    case("hard_sigmoid", uniform(-4, 4, *ROWS))
    case("hard_sigmoid", ROWS, alpha=0.5, beta=0.4)
    case("smooth_l1", ROWS, scalar=1.5)
    for dtype in ("float16", "float64", "int32", "uint8"):
        case("Cast", POSITIVE * 1.01, dtype=dtype, trains=False)
    case("amp_cast", POSITIVE * 1.01, dtype="float16", trains=False)
    for narrow in (False, True):
        case("amp_multicast", ROWS, SMALL.astype(np.float16), num_outputs=2, cast_narrow=narrow, trains=False)
    for operator in ("sum", "mean", "max", "min", "prod", "norm"):
        case(operator, ROWS)
        case(operator, CUBE, axis=-2, keepdims=True)
    case("sum", CUBE, axis=(0, 2))
    case("sum", CUBE, keepdims=True)
    case("sum", CUBE, exclude=True)
    case("mean", CUBE, axis=0, exclude=True)
    case("norm", CUBE, ord=1, axis=1)
    case("dot", (4,), (4,))
    case("dot", CUBE, (4, 2, 2))
    case("dot", CUBE, (2, 5), transpose_a=True)
    case("dot", ROWS, CUBE, transpose_b=True)
    case("batch_dot", CUBE, (2, 4, 2))
    case("batch_dot", CUBE, (2, 2, 3), transpose_a=True, transpose_b=True)
    case("linalg_gemm2", ROWS, ROWS, transpose_b=True, alpha=0.5)


def shapes() -> None:
    for shape in ((4, 6), (0, -1), (-1, 0), (-2,), (0, -2, 1), (-3, 0), (-4, 1, -1, -3), (0, 0, -4, -1, 2), (-1,)):
        case("Reshape", CUBE, shape=shape)
    case("Reshape", CUBE, shape=(-1, 0), reverse=True)
    case("Reshape", CUBE, shape=(0, -3), reverse=True)
    case("Reshape", CUBE, target_shape=(0, 4))
    case("Reshape", CUBE, target_shape=(9, 0, 2), keep_highest=True)
    case("reshape_like", CUBE, (4, 6), trains=False)
    case("reshape_like", CUBE, (5, 6, 2), lhs_begin=-2, rhs_begin=1, rhs_end=3, trains=False)
    case("Flatten", CUBE)
    case("Flatten", (3,))
    case("transpose", CUBE)
    case("transpose", CUBE, axes=(1, 2, 0))
    case("SwapAxis", CUBE, dim2=2)
    case("expand_dims", ROWS, axis=-1)
    case("squeeze", (1, 3, 1, 2))
    case("squeeze", (1, 3, 1, 2), axis=(-2,))
    case("squeeze", (1, 1))
    case("Concat", ROWS, (3, 2))
    case("Concat", ROWS, (2, 4), dim=0)
    case("stack", ROWS, ROWS)
    case("stack", ROWS, ROWS, axis=-1)
    case("SliceChannel", (2, 6), num_outputs=3)
    case("SliceChannel", CUBE, num_outputs=4, axis=-1, squeeze_axis=True)
    case("_split_v2", CUBE, indices=(0, 1, 3), axis=2)
    case("_split_v2", CUBE, indices=(), sections=2, axis=0, squeeze_axis=True)
    for mode in ("constant", "edge", "reflect"):
        case("Pad", (1, 2, 3, 4), mode=mode, pad_width=(0, 0, 0, 0, 1, 2, 3, 0), constant_value=1.5)
    for reps in ((2,), (2, 1, 2)):
        case("tile", ROWS, reps=reps)
    case("repeat", ROWS, repeats=2)
    case("repeat", ROWS, repeats=3, axis=0)
    case("reverse", CUBE, axis=(0, 2))
    case("broadcast_to", (2, 1, 1), shape=(0, 3, 2))
    case("broadcast_axis", (1, 3, 1), axis=(0, 2), size=(2, 4))
    case("broadcast_like", (1, 4), ROWS, trains=False)
    case("broadcast_like", (1, 2), CUBE, lhs_axes=(0,), rhs_axes=(-1,), trains=False)
    case("_zeros", shape=ROWS, trains=False)
    case("_ones", shape=ROWS, dtype="int32", trains=False)
    case("_full", shape=ROWS, value=2.5, trains=False)
    case("_arange", start=4, trains=False)
    case("_arange", start=1, stop=-1, step=-0.75, repeat=2, trains=False)
    case("_contrib_arange_like", ROWS, start=2, step=0.5, trains=False)
    case("_contrib_arange_like", ROWS, axis=1, trains=False)
    case("shape_array", CUBE, trains=False)


def indexing() -> None:
    case("slice", LINE, begin=(None, 1), end=(1, -1))
    case("slice", LINE, begin=(0, -3, 1), end=(9, None, 6), step=(None, 1, 2))
    case("slice", LINE, begin=(None, 3, -2), end=(None, 0, None), step=(-1, -2, -3))
    case("slice_axis", LINE, axis=-1, begin=2, end=None)
    case("slice_axis", LINE, axis=1, begin=-3, end=-1)
    case("slice_like", LINE, CUBE, trains=False)
    case("slice_like", LINE, CUBE, axes=(-1,), trains=False)
    case("Crop", (1, 2, 6, 5), h_w=(3, 2), offset=(1, 2))
    case("Crop", (1, 2, 6, 5), (1, 1, 3, 2), center_crop=True, trains=False)
    ids = [[0, 2.9], [7, -1]]
    case("Embedding", ids, input_dim=4, output_dim=3, trains=False)
    case("Embedding", np.array([[0, 2], [2, 3]], np.int32), input_dim=4, output_dim=3)
    case("take", ROWS, ids)
    case("take", ROWS, ids, axis=1, mode="wrap")
    case("pick", ROWS, [1, 9, -1])
    case("pick", ROWS, [1, 4, -1, 0], axis=0, keepdims=True, mode="wrap")
    case("gather_nd", CUBE, [[1, 0, 1], [2, 2, 0]])
    case("one_hot", ids, depth=3, trains=False)
    case("one_hot", ids, depth=3, on_value=5, off_value=-1, dtype="int32", trains=False)
    case("where", STEPS, ROWS, ROWS)
    case("where", [1, 0, 2], ROWS, ROWS)
    for operator in ("argmax", "argmin"):
        case(operator, CUBE, trains=False)
        case(operator, CUBE, axis=-1, trains=False)
        case(operator, CUBE, axis=0, keepdims=True, trains=False)
    case("argmax_channel", ROWS, trains=False)
    for operator in ("sort", "argsort", "topk"):
        case(operator, CUBE, trains=False)
        case(operator, CUBE, axis=1, is_ascend=operator == "topk", trains=False)
        case(operator, ROWS, axis="None", trains=False)
    case("topk", CUBE, k=2, ret_typ="value")
    case("topk", CUBE, k=2, ret_typ="both", dtype="int32", trains=False)
    case("topk", CUBE, k=2, ret_typ="mask", axis=1, trains=False)
    case("topk", CUBE, k=0, trains=False)
    for operator in ("SequenceMask", "SequenceLast", "SequenceReverse"):
        case(operator, (4, 3, 2))
        case(operator, (4, 3, 2), [2, 4, 1], use_sequence_length=True)
    case("SequenceMask", (3, 4, 2), [2, 4, 0], use_sequence_length=True, axis=1, value=-2)
    case("SequenceLast", (3, 4, 2), [2, 4, 1], use_sequence_length=True, axis=1)


def boxes(*shape: int) -> Array:
    """Corners of boxes that often overlap."""
    low = uniform(0, 0.4, *shape, 2)
    return np.concatenate([low, low + uniform(0.3, 0.7, *shape, 3)[..., 1:]], -1)


def detection() -> None:
    regions = [[0, 0, 0, 9, 11], [1, 3, 1, 6, 8], [1, 5, 5, 5, 5], [0, 7, 9, 20, 30]]
    case("ROIPooling", (2, 2, 6, 5), regions, pooled_size=(2, 3), spatial_scale=0.5)
    prior, image = "_contrib_MultiBoxPrior", (2, 1, 2, 3)
    case(prior, image, trains=False)
    case(prior, image, sizes=(0.5, 0.3), ratios=(1.5, 2, 0.5), clip=True, trains=False)
    case(prior, image, sizes=(0.5,), steps=(0.2, 0.3), offsets=(0.25, 0.75), trains=False)
    for options in (
        {},
        {"threshold": 0.6, "nms_threshold": 0.3},
        {"force_suppress": True, "clip": False, "variances": (0.2, 0.1, 0.3, 0.4)},
        {"nms_topk": 5},
        {"nms_threshold": 0, "threshold": 0.6},
    ):
        case("_contrib_MultiBoxDetection", uniform(0, 1, 2, 3, 12), (2, 48), boxes(1, 12), trains=False, **options)
    rows = np.concatenate([np.floor(uniform(0, 3, 2, 10, 1)), uniform(-0.1, 1, 2, 10)[..., None], boxes(2, 10)], -1)
    nms = "_contrib_box_nms"
    case(nms, rows)
    case(nms, rows[0], overlap_thresh=0.2, valid_thresh=0.3)
    case(nms, rows, id_index=0, overlap_thresh=0.2)
    case(nms, rows, id_index=0, force_suppress=True, topk=6, background_id=1)
    case(nms, np.roll(rows, -2, -1), coord_start=0, score_index=5, id_index=4)
    case(nms, rows, in_format="center", trains=False)
    case(nms, rows, out_format="center", trains=False)
    case(nms, rows, in_format="center", out_format="center")
    case("_contrib_box_decode", (2, 5, 4), boxes(1, 5), trains=False)
    case("_contrib_box_decode", (2, 5, 4), boxes(1, 5), format="corner", std0=0.1, std3=0.2, clip=0.1, trains=False)


FAMILIES = (windows, layers, losses, arithmetic, shapes, indexing, detection)
