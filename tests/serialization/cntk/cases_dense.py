"""Cases of elementwise, rearranging and reducing operators, of losses, and of the file format."""

import cntk
import numpy as np
import wire
from case_graph import Case, Graph, Value, each

BATCH_AXIS = cntk.Axis.default_batch_axis()
ALL_STATIC = cntk.Axis.all_static_axes()
NEGATE, SIGMOID, SUM_ALL, MINUS, CLIP, PASS, STABLE_SIGMOID = 0, 1, 18, 20, 41, 56, 75
SQUARED_ERROR, CROSS_ENTROPY, CLASSIFICATION_ERROR, LOGISTIC = 34, 35, 36, 48


def unary(names: str, low: float = -2, high: float = 2) -> Case:
    return lambda g: cntk.combine([getattr(cntk, name)(g.batch(2, low=low, high=high)) for name in names.split()])


def renumbered(g: Graph, model: Value, old: int, new: int) -> Value:
    """For operators that CNTK 2.7 still runs but no longer writes."""
    return g.edited(model, lambda contents: wire.with_operator(contents, old, new))


def reduction(name: str) -> Case:
    def build(g: Graph) -> Value:
        reduce, x = getattr(cntk, name), g.batch(2, 3, low=0.5, high=1.5)
        axes = (0, -1, ALL_STATIC, BATCH_AXIS, cntk.Axis.all_axes())
        return cntk.combine([*(reduce(x, axis) for axis in axes), reduce(x, 1, keepdims=False)])

    return build


def in_dtype(dtype: type, build: Case) -> Case:
    def typed(g: Graph) -> Value:
        g.dtype = dtype
        return build(g)

    return typed


def tangent(g: Graph) -> Value:
    """CNTK's gradient is wrong: it takes the cosine of the result."""
    x = g.batch(3)
    g.twin = cntk.sin(x) / cntk.cos(x)
    np.testing.assert_allclose(cntk.tan(x).eval(g.feed), g.twin.eval(g.feed), atol=1e-6)
    return cntk.tan(x)


def weighted_logistic(g: Graph) -> Value:
    """CNTK divides the loss by the mean weight, but not its gradient."""
    operands = g.batch(1, low=0.1, high=0.9), g.given(np.array([[0], [1], [1]])), g.given(g.values((3, 1), 1, 2))
    return renumbered(g, g.forward_only(cntk.clip(*operands)), CLIP, LOGISTIC)


def perceptron(g: Graph) -> Value:
    return cntk.times(cntk.tanh(cntk.times(g.batch(3), g.weight(3, 4)) + g.weight(4)) * 2, g.weight(4, 2))


def large_framing(g: Graph) -> Value:
    g.is_large = True
    return perceptron(g)


def half_precision(g: Graph) -> Value:
    weight = cntk.parameter(init=g.values((3,)).astype(np.float16), dtype=np.float16)
    return g.forward_only(cntk.cast(weight, np.float32) * g.batch(3))


def nested_blocks(g: Graph) -> Value:
    a, b, c = cntk.placeholder(), cntk.placeholder(), cntk.placeholder()
    inner = cntk.as_block(cntk.combine([a * g.weight(2), cntk.tanh(a)]), [(a, b - c)], "Inner")
    outer = cntk.as_block(cntk.combine([inner[1] + c, inner[0]]), [(b, g.batch(2)), (c, g.batch(2))], "Outer", "outer")
    return outer[0] * cntk.exp(outer[1])


def assignment(g: Graph) -> Value:
    counter = g.weight(2)
    return g.forward_only(cntk.assign(counter, counter + 1))


def unbound_placeholder(g: Graph) -> Value:
    return cntk.times(cntk.placeholder(name="features"), g.weight(3, 2))


def distributions(g: Graph) -> Value:
    size, random = (4000,), cntk.random
    like = cntk.input_variable(4000, name="like")
    draws = [
        random.uniform(size, low=1, high=3),
        random.normal(size, mean=1, scale=2),
        random.bernoulli(size, mean=0.25),
    ]
    return cntk.combine([*draws, random.gumbel_like(like, loc=1, scale=2), cntk.dropout(like, 0.25)])


def unsupported(g: Graph) -> Value:
    x, weights = g.batch(1), g.weight(8)
    unshared = cntk.convolution(g.weight(1, 1, 2), g.image(1, 4), auto_padding=[False], name="local")
    foreign = cntk.negate(x, name="foreign")
    samples = [cntk.random_sample(weights, 2, True, name="noise"), cntk.random_sample(weights, 3, True)]
    model = cntk.combine([*samples, cntk.lambda_rank(x, x, x, name="rank"), unshared, foreign])
    return g.edited(model, lambda old: wire.with_attributes(wire.with_operator(old, NEGATE, 197), sharing=[0, 0]))


class Doubling(cntk.ops.functions.UserFunction):  # type: ignore[misc]
    def infer_outputs(self) -> "list[Value]":
        return [cntk.output_variable(self.inputs[0].shape, np.float32, self.inputs[0].dynamic_axes)]


CASES = {
    "signs_and_rounding": unary("negate abs floor ceil round"),
    "activations": unary("relu sigmoid tanh elu exp softplus softsign"),
    "leaky_activations": unary("selu leaky_relu straight_through_impl"),
    "roots_and_logarithms": unary("sqrt log reciprocal square", 0.5),
    "trigonometric": unary("sin cos asin acos atan", -0.9, 0.9),
    "tangent": tangent,
    "hyperbolic": unary("sinh cosh asinh atanh", -0.9, 0.9),
    "poles": lambda g: g.forward_only(
        each(g.given(np.array([[-2, 0, 1e-38, 3]])), cntk.log, cntk.sqrt, lambda x: cntk.reciprocal(cntk.floor(x)))
    ),
    "old_sigmoid": lambda g: renumbered(g, cntk.sigmoid(g.batch(3)), STABLE_SIGMOID, SIGMOID),
    "pass": lambda g: renumbered(g, cntk.negate(g.batch(3)), NEGATE, PASS),
    "stop_gradient": lambda g: each(g.batch(3), lambda x: cntk.stop_gradient(x) * cntk.alias(x)),
    "broadcasting": lambda g: (g.batch(2, 1) + g.batch(3) - g.weight(2, 1, 1)) * g.batch() / g.batch(1, low=1, high=2),
    "comparisons": lambda g: g.forward_only(
        *(
            getattr(cntk, name)(g.given(np.array([[1, 2, 3]])), 2)
            for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
        )
    ),
    "pow": lambda g: cntk.pow(g.batch(3, low=0.5, high=2), g.batch(3)),
    "pow_at_poles": lambda g: g.forward_only(
        cntk.pow(g.given(np.array([[-2, -2, -2, 0, 0, 0]])), g.given(np.array([[2, -3, 0.5, 0, 2, -1]])))
    ),
    "log_plus": lambda g: cntk.log_add_exp(g.batch(3, low=-30, high=30), g.batch(3)),
    "clip": lambda g: cntk.clip(g.batch(4), g.batch(1, low=-0.5, high=0), 0.4),
    "select": lambda g: cntk.element_select(g.given(np.array([[0, 1], [-2, 0], [0.5, 0]])), g.batch(2), g.weight(2)),
    "element_extremes": lambda g: cntk.element_max(g.batch(3), g.batch(3)) + cntk.element_min(g.batch(3), 0),
    "filled": lambda g: g.forward_only(
        each(g.batch(3), cntk.ones_like, cntk.zeros_like, lambda x: cntk.eye_like(x, False))
    ),
    "cast": lambda g: cntk.cast(cntk.cast(g.batch(3), np.float64) * 3, np.float32),
    "softmax": lambda g: each(g.batch(2, 3), cntk.softmax, cntk.log_softmax),
    "softmax_along_axis": lambda g: each(g.batch(2, 3), lambda x: cntk.softmax(x, 0), lambda x: cntk.log_softmax(x, 1)),
    "hardmax": lambda g: g.forward_only(cntk.hardmax(g.given(np.array([[[1, 5], [5, 2]], [[0, 0], [1, 7]]])))),
    "reshape": lambda g: each(
        g.batch(2, 3, 2),
        lambda x: cntk.reshape(x, (4, -1)),
        lambda x: cntk.reshape(x, (6,), 1, 3),
        lambda x: cntk.expand_dims(x, 1),
        lambda x: cntk.flatten(x, 2),
    ),
    "squeeze": lambda g: each(
        g.batch(1, 2, 1), cntk.squeeze, lambda x: cntk.squeeze(x, 0), lambda x: cntk.squeeze(x, [-1])
    ),
    "transpose": lambda g: each(
        g.image(2, 3, 4), lambda x: cntk.transpose(x, (1, 2, 0)), lambda x: cntk.swapaxes(x, 0, -1)
    ),
    "slice": lambda g: each(
        g.image(4, 6),
        lambda x: cntk.slice(x, 1, 2, 4),
        lambda x: cntk.slice(x, 0, -3, 0),
        lambda x: cntk.slice(x, [0, 1], [1, 0], [-1, 5]),
    ),
    "slice_with_strides": lambda g: each(
        g.image(4, 7),
        lambda x: cntk.slice(x, 1, 1, 6, 2),
        lambda x: cntk.slice(x, 0, 0, 0, -1),
        lambda x: cntk.slice(x, [0, 1], [0, 1], [4, 7], [3, -2]),
    ),
    "splice": lambda g: cntk.splice(g.batch(2, 1), g.batch(2, 3), g.weight(1, 2), g.batch(1), axis=-1),
    "splice_first_axis": lambda g: cntk.splice(g.batch(2, 3), g.batch(1, 3), axis=0),
    "splice_new_axis": lambda g: cntk.splice(g.batch(3), g.batch(3), axis=cntk.Axis.new_leading_axis()),
    "pad_constant": lambda g: cntk.pad(g.image(2, 3), [(1, 0), (2, 1)], constant_value=1.5),
    "pad_reflect": lambda g: cntk.pad(g.image(2, 3), [(1, 0), (2, 1)], cntk.ops.REFLECT_PAD),
    "pad_symmetric": lambda g: cntk.pad(g.image(2, 3), [(2, 0), (1, 3)], cntk.ops.SYMMETRIC_PAD),
    "one_hot": lambda g: g.forward_only(
        each(
            g.given(np.array([[0, 2], [3, -1], [1.5, 7]])),
            lambda x: cntk.one_hot(x, 4),
            lambda x: cntk.one_hot(x, 4, axis=0),
        )
    ),
    "one_hot_embedding": lambda g: cntk.times(
        cntk.one_hot(g.given(np.array([[0, 2], [3, 9], [2, 2]])), 4), g.weight(4, 3)
    ),
    "gather": lambda g: cntk.gather(g.weight(4, 2), g.given(np.array([[0, 2], [3, 3], [1, 0]]))),
    "gather_along_axis": lambda g: g.forward_only(cntk.gather(g.weight(2, 4), cntk.constant([3.0, 0, 3]), axis=1)),
    "top_k": lambda g: cntk.top_k(g.batch(2, 4), 2),
    "top_k_along_axis": lambda g: cntk.top_k(g.batch(4, 2), 3, axis=0),
    "batch_as_axis": lambda g: cntk.to_batch(cntk.unpack_batch(g.batch(2)) * g.weight(2)),
    "depth_and_space": lambda g: each(
        g.image(4, 2, 2), lambda x: cntk.depth_to_space(x, 2), lambda x: cntk.space_to_depth(x, 2)
    ),
    **{name: reduction(name) for name in ("reduce_sum", "reduce_mean", "reduce_log_sum_exp")},
    **{name: reduction(name) for name in ("reduce_max", "reduce_min", "reduce_prod")},
    "reduce_several_axes": lambda g: each(
        g.batch(2, 3, 2), lambda x: cntk.reduce_mean(x, [0, 2]), lambda x: cntk.reduce_sum(x, [1, BATCH_AXIS])
    ),
    "reduce_without_keep_flag": lambda g: g.edited(
        each(g.batch(2, 3), lambda x: cntk.reduce_sum(x, 0, False), cntk.reduce_mean),
        lambda contents: wire.with_attributes(contents, reductionKeepDimensions=None),
    ),
    "arg_extremes": lambda g: g.forward_only(
        each(g.batch(2, 3), cntk.argmax, lambda x: cntk.argmax(x, 0), lambda x: cntk.argmin(x, 1))
    ),
    "sum_all": lambda g: renumbered(g, cntk.negate(g.batch(2, 3)), NEGATE, SUM_ALL),
    "times": perceptron,
    "times_of_high_rank": lambda g: cntk.times(g.batch(2, 3, 2), g.weight(3, 2, 2, 4), output_rank=2),
    "times_outer": lambda g: cntk.times(g.batch(2), g.weight(3)),
    "times_of_two_batches": lambda g: cntk.times(g.batch(2, 3), g.batch(3, 4)),
    "times_weight_first": lambda g: cntk.times(g.weight(2, 3), g.batch(3, 4)),
    "times_of_weights": lambda g: cntk.times(g.weight(2, 3), g.weight(3, 4)),
    "times_transpose": lambda g: each(
        g.batch(3), lambda x: cntk.times_transpose(x, g.weight(2, 3)), lambda x: cntk.times_transpose(x, g.batch(3))
    ),
    "times_sparse": lambda g: cntk.times(g.labels(5, sparse=True), g.weight(5, 2)),
    "losses": lambda g: each(
        g.batch(4, low=0.1, high=0.9),
        lambda x: cntk.cross_entropy_with_softmax(x, g.labels(4, sparse=True)),
        lambda x: cntk.squared_error(x, g.batch(4)),
        lambda x: cntk.binary_cross_entropy(x, g.labels(4)),
    ),
    "classification_error": lambda g: g.forward_only(
        each(g.batch(4), *(lambda x, top=top: cntk.classification_error(x, g.labels(4), topN=top) for top in (1, 2, 3)))
    ),
    "old_squared_error": lambda g: renumbered(g, g.batch(4) - g.batch(4), MINUS, SQUARED_ERROR),
    "old_cross_entropy": lambda g: renumbered(g, g.batch(4) - g.labels(4), MINUS, CROSS_ENTROPY),
    "old_classification_error": lambda g: renumbered(
        g, g.forward_only(g.batch(3) - g.labels(3)), MINUS, CLASSIFICATION_ERROR
    ),
    "old_logistic": lambda g: renumbered(
        g, g.batch(1, low=0.1, high=0.9) - g.given(np.array([[0], [1], [1]])), MINUS, LOGISTIC
    ),
    "old_weighted_logistic": weighted_logistic,
    "cosine_distance": lambda g: cntk.cosine_distance(g.batch(4), g.batch(4)),
    "cosine_with_negatives": lambda g: cntk.cosine_distance_with_negative_samples(
        g.batch(3, rows=5), g.batch(3, rows=5), 2, 2
    ),
    "assign": assignment,
    "float64": in_dtype(np.float64, perceptron),
    "float16": half_precision,
    "large_framing": large_framing,
    "large_framing_float64": in_dtype(np.float64, large_framing),
    "nested_blocks": nested_blocks,
    "layer_normalization": lambda g: g.randomized(cntk.layers.LayerNormalization()(g.batch(4))),
    "unrecorded_distributions": distributions,
    "unrecorded_placeholder": unbound_placeholder,
    "unrecorded_unsupported": unsupported,
    "unrecorded_user_function": lambda g: cntk.user_function(Doubling([g.batch(2)], name="mine")),
}
