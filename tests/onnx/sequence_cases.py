"""The cases of compare_operators.py for recurrence and attention."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from operator_case import Array, Case, Fed, between, case, fed, integers, normal, weight


def recurrence(op: str, direction: str, lengths: list[int] | None, **attributes: object) -> Case:
    gates, count = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 2 if direction == "bidirectional" else 1
    inputs: list[Fed | Array | None] = [normal("t", "s", 3), weight(count, gates * 4, 3), weight(count, gates * 4, 4)]
    inputs += [
        weight(count, gates * 8),
        fed(integers(lengths, "int32"), "s") if lengths else None,
        normal(count, "s", 4),
    ]
    if op == "LSTM":
        inputs += [normal(count, "s", 4), weight(count, 12)]
    outputs = (1, 1, 1) if op == "LSTM" else (1, 1)
    return Case(op, 7, tuple(inputs), {"direction": direction, "hidden_size": 4, **attributes}, outputs)


def recurrences() -> Iterator[Case]:
    directions = ("forward", "reverse", "bidirectional")
    for op, direction, lengths in product(("RNN", "GRU", "LSTM"), directions, (None, [2, 5, 3])):
        yield recurrence(op, direction, lengths)
    for op in ("RNN", "GRU", "LSTM"):
        yield recurrence(op, "bidirectional", [4, 0, 1])
        yield recurrence(op, "forward", None, clip=0.4)
    yield recurrence("GRU", "bidirectional", [2, 5, 3], linear_before_reset=1)
    yield recurrence("LSTM", "forward", None, input_forget=1)
    yield recurrence("RNN", "bidirectional", None, activations=["Relu", "Softsign"])
    activations = ["HardSigmoid", "Tanh", "ScaledTanh", "Sigmoid", "LeakyRelu", "Elu"]
    coefficients = {"activation_alpha": [0.3, 1.5, 0.1, 0.7], "activation_beta": [0.4, 0.6]}
    yield recurrence("LSTM", "bidirectional", None, activations=activations, **coefficients)


def attentions() -> Iterator[Case]:
    queries, keys, values = normal("n", 4, "t", 8), normal("n", 2, "t", 8), normal("n", 2, "t", 6)
    past = (normal("n", 2, "s", 8), normal("n", 2, "s", 6))
    masks = (None, normal("n", 1, "t", 8), fed(between(0, 1, 5, 8).value > 0.2))
    for mask, is_causal in product(masks, (0, 1)):
        yield case("Attention", 23, queries, keys, values, mask, *past, is_causal=is_causal, outputs=(1, 1, 1))
    yield case("Attention", 23, queries, normal("n", 4, "h", 8), normal("n", 4, "h", 8), is_causal=1, scale=0.2)
    yield case("Attention", 23, normal("n", "t", 16), *[normal("n", "h", 8)] * 2, q_num_heads=4, kv_num_heads=2)
    yield case("Attention", 23, queries, keys, values, is_causal=1, softcap=1.5)
    yield case("Attention", 24, queries, keys, values, None, None, None, fed(integers([2, 5]), "n"))
    positions = between(0, 9, "n", "t", dtype="int64")
    for interleaved in (0, 1):
        tables = (weight(9, 2), weight(9, 2))
        options: dict[str, Any] = {"interleaved": interleaved, "rotary_embedding_dim": 4, "num_heads": 2}
        yield case("RotaryEmbedding", 23, normal("n", "t", 12), *tables, positions, **options)
        yield case("com.microsoft.RotaryEmbedding", 13, normal("n", "t", 12), positions, *tables, **options)
    yield case("com.microsoft.RotaryEmbedding", 13, queries, fed(integers([3])), weight(9, 4), weight(9, 4))


def runtime_attentions() -> Iterator[Case]:
    x = normal("n", "t", 16)
    lengths, mask = fed(integers([2, 5], "int32"), "n"), fed(integers([[1, 1, 0, 1, 0], [1] * 5], "int32"), "n", "t")
    for padding, is_causal in product((None, lengths, mask), (0, 1)):
        options: dict[str, Any] = {"num_heads": 2, "unidirectional": is_causal}
        yield case("com.microsoft.Attention", 13, x, weight(16, 48), weight(48), padding, **options)
        yield case("com.microsoft.MultiHeadAttention", 13, x, normal("n", "t", 16), x, weight(48), padding, **options)
    stacked = normal(2, "n", 2, "s", 8)
    yield case("com.microsoft.Attention", 13, x, weight(16, 48), weight(48), None, stacked, outputs=(1, 1), **options)
    past = (normal("n", 2, "s", 8), normal("n", 2, "s", 8))
    bias = normal(1, 2, "t", 8)
    yield case("com.microsoft.MultiHeadAttention", 13, x, x, x, None, None, bias, *past, outputs=(1, 1, 1), **options)

    variants: list[dict[str, Any]] = [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 2.0}]
    for (count, before), variant in product(((5, 0), (1, 3)), variants):
        operands = [normal("n", count, width) for width in (64, 32, 32)] + [normal("n", 2, before, 16) for _ in "kv"]
        totals = (fed(integers([count + before - 1] * 2, "int32"), "n"), fed(integers(count + before, "int32")))
        tables = [weight(9, 8) for _ in "cs"] if "do_rotary" in variant else []
        options = {"num_heads": 4, "kv_num_heads": 2, "outputs": (1, 1, 1), **variant}
        yield case("com.microsoft.GroupQueryAttention", 13, *operands, *totals, *tables, **options)
    padded = (fed(integers([3, 1], "int32"), "n"), totals[1])
    yield case("com.microsoft.GroupQueryAttention", 13, *operands, *padded, **options).refused("padded past")


def stateful_layers() -> Iterator[Case]:
    x, kernel, past = normal("n", 3, "t"), weight(3, 1, 2), normal("n", 3, 2)
    whole = np.concatenate([past.value, x.value], -1)
    y = whole[..., :-2] * kernel[..., 0] + whole[..., 2:] * kernel[..., 1]
    yield case("CausalConvWithState", 29, x, kernel, None, past, dilation=2, outputs=(1, 1)).giving(y, whole[..., -2:])

    q, k, v = (fed(weight("n", "t", 4), "n", "t", 4) for _ in "qkv")
    decay, beta = between(-1, 0, "n", "t", 1), between(0, 1, "n", "t", 1)
    state, steps = np.zeros((2, 4, 4), np.float32), []
    for query, key, value, gate, rate in zip(
        *(a.value.swapaxes(0, 1)[:, :, None] for a in (q, k, v, decay, beta)), strict=True
    ):
        state = state * np.exp(gate)
        state = state + key.mT * rate * (value - key @ state)
        steps.append(query @ state / 2)
    layer = case("LinearAttention", 27, q, k, v, None, decay, beta, q_num_heads=1, kv_num_heads=1, outputs=(1, 1))
    yield layer.giving(np.concatenate(steps, 1), state[:, None])

    rows, experts, chosen = normal("t", 4), weight(3, 4, 2), between(0, 3, "t", 2, dtype="int64")
    products = np.einsum("mk,mskn->msn", rows.value, experts[chosen.value])
    yield case("GroupedMatMul", 29, rows, experts, chosen).giving(products)
    yield case("SwiGLU", 28, q, v, alpha=2.0).giving(q.value / (1 + np.exp(-2 * q.value)) * v.value)


FAMILIES = (recurrences, attentions, runtime_attentions, stateful_layers)
