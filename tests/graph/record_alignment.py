"""Prints recorded_alignment.h: what PyTorch gives for the cases of alignment_test.cpp.

python tests/graph/record_alignment.py | clang-format > tests/graph/recorded_alignment.h
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 2
WIDTH = 4
HIDDEN = 6
LENGTHS = [3, 1, 2]
MEMORY_LENGTHS = [4, 2, 3]


def wave(shape: list[int], pitch: float) -> Tensor:
    """The numbers of `wave` in the test."""
    steps = torch.arange(1, math.prod(shape) + 1, dtype=torch.float64)
    return torch.sin(pitch * steps * steps).reshape(shape).requires_grad_()


def show(name: str, results: list[Tensor]) -> None:
    rows = ("{" + ", ".join(f"{number:.12g}" for number in result.flatten().tolist()) + "}" for result in results)
    print(f"inline const Results {name} = {{{', '.join(rows)}}};\n")


def with_gradients(y: Tensor, xs: list[Tensor]) -> list[Tensor]:
    return [y, *torch.autograd.grad(y, xs, wave(list(y.shape), 0.9))]


def attention(key_lengths: list[int], *, causal: bool) -> list[Tensor]:
    q, k, v = wave([sum(LENGTHS), WIDTH], 0.1), wave([sum(key_lengths), WIDTH], 0.2), wave([sum(key_lengths), 2], 0.3)
    results = []
    for parts in zip(q.split(LENGTHS), k.split(key_lengths), v.split(key_lengths), strict=True):
        queries, keys, values = (part.unflatten(1, (HEADS, -1)).transpose(0, 1) for part in parts)
        result = functional.scaled_dot_product_attention(queries, keys, values, is_causal=causal)
        results.append(result.transpose(0, 1).flatten(1))
    return with_gradients(torch.cat(results), [q, k, v])


def ctc() -> list[Tensor]:
    frames, label_lengths = [5, 2, 3, 2], [3, 0, 3, 2]
    logits = wave([sum(frames), 4], 0.4)
    padded = nn.utils.rnn.pad_sequence(list(logits.log_softmax(1).split(frames)))
    labels = torch.tensor([1, 1, 3, 0, 3, 0, 1, 1])
    losses = functional.ctc_loss(padded, labels, frames, label_lengths, blank=2, reduction="none", zero_infinity=True)
    return with_gradients(losses, [logits])


def set_weights(groups: list[list[Tensor]]) -> None:
    """Gives each tensor the wave of its place in Weft's order. Weft's matrices are transposed."""
    with torch.no_grad():
        for index, weight in enumerate(weight for group in groups for weight in group):
            weight.copy_(wave(list(weight.t().shape), 0.05 * (index + 1)).t())


def attention_weights(layer: nn.MultiheadAttention, parts: list[slice]) -> list[Tensor]:
    projections = [weight[part] for part in parts for weight in (layer.in_proj_weight, layer.in_proj_bias)]
    return [*projections, *layer.out_proj.parameters()]


def encoder() -> list[Tensor]:
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, 0, "gelu", norm_first=True).double()
    parts = [layer.norm1, layer.self_attn, layer.norm2, layer.linear1, layer.linear2]
    set_weights([list(part.parameters()) for part in parts])
    x = wave([sum(LENGTHS), WIDTH], 0.1)
    return with_gradients(torch.cat([layer(sequence) for sequence in x.split(LENGTHS)]), [x])


def decoder() -> list[Tensor]:
    layer = nn.TransformerDecoderLayer(WIDTH, HEADS, HIDDEN, 0, "gelu", norm_first=True).double()
    before = [list(part.parameters()) for part in (layer.norm1, layer.self_attn, layer.norm2)]
    after = [list(part.parameters()) for part in (layer.norm3, layer.linear1, layer.linear2)]
    set_weights([*before, attention_weights(layer.multihead_attn, [slice(WIDTH), slice(WIDTH, None)]), *after])
    x, memory = wave([sum(LENGTHS), WIDTH], 0.1), wave([sum(MEMORY_LENGTHS), WIDTH], 0.2)
    results = [
        layer(sequence, source, nn.Transformer.generate_square_subsequent_mask(len(sequence), dtype=torch.float64))
        for sequence, source in zip(x.split(LENGTHS), memory.split(MEMORY_LENGTHS), strict=True)
    ]
    return with_gradients(torch.cat(results), [x, memory])


def main() -> None:
    version = torch.__version__.partition("+")[0]
    print(f"#pragma once\n\n// Written by record_alignment.py with PyTorch {version}: a result, then its gradients.\n")
    print("#include <vector>\n\nnamespace weft::test::recorded {\n")
    print("using Results = std::vector<std::vector<double>>;\n")
    show("causal_attention", attention(LENGTHS, causal=True))
    show("cross_attention", attention(MEMORY_LENGTHS, causal=False))
    show("ctc", ctc())
    show("encoder", encoder())
    show("decoder", decoder())
    print("}  // namespace weft::test::recorded")


if __name__ == "__main__":
    main()
