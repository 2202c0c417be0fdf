"""Prints recorded_recurrences.h, from PyTorch in float64: `python record_recurrences.py | clang-format`."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn.utils import rnn

LENGTHS, INPUTS, WIDTH = [2, 1, 3], 3, 2


def pattern(shape: tuple[int, ...], number: int) -> torch.Tensor:
    """Scattered values in [-1, 1), the same as those of `pattern` in the test."""
    index = torch.arange(torch.Size(shape).numel()) * 7919 + number * 104729
    return ((index * index % 1009).double() / 504.5 - 1).reshape(shape)


def like_weft(weight: torch.Tensor, number: int) -> torch.Tensor:
    """Weft's matrices are [in, out]."""
    return pattern(weight.T.shape, number).T if weight.dim() == 2 else pattern(weight.shape, number)


def record(name: str, weights: list[torch.Tensor], run: Callable[[list[torch.Tensor]], list[torch.Tensor]]) -> None:
    """The outputs, then one weighted sum of the gradient of the input, and of each weight."""
    for number, weight in enumerate(weights):
        weight.data.copy_(like_weft(weight, number))
    tokens = pattern((sum(LENGTHS), INPUTS), 100).requires_grad_()
    outputs = torch.cat(run(list(tokens.split(LENGTHS))))
    of_tokens, *of_weights = torch.autograd.grad(outputs, [tokens, *weights], pattern(outputs.shape, 101))
    sums = [(of_tokens * pattern(tokens.shape, 102)).sum()] + [(g * like_weft(g, 102)).sum() for g in of_weights]
    numbers = ", ".join(f"{value:.12f}" for value in [*outputs.flatten().tolist(), *(s.item() for s in sums)])
    print(f"inline const std::vector<double> {name} = {{{numbers}}};\n")


def record_stack(name: str, kind: type[nn.RNN | nn.LSTM | nn.GRU]) -> None:
    """Two bidirectional layers. Each direction's weights are numbered in the order of their names."""
    layers = kind(INPUTS, WIDTH, num_layers=2, bidirectional=True).double()
    names = ["bias_hh", "bias_ih", "weight_hh", "weight_ih"]
    weights = [getattr(layers, f"{n}_l{depth}{way}") for depth in (0, 1) for way in ("_reverse", "") for n in names]
    record(name, weights, lambda batch: rnn.unpack_sequence(layers(rnn.pack_sequence(batch, False))[0]))


def record_normalized_lstm() -> None:
    of_input, of_state = (nn.Linear(size, 12, bias=False).double() for size in (INPUTS, 3))
    gate_norm, cell_norm = nn.LayerNorm(12).double(), nn.LayerNorm(3).double()

    def run(sequence: torch.Tensor) -> torch.Tensor:
        h = c = sequence.new_zeros(3)
        steps = []
        for x in sequence:
            i, f, g, o = gate_norm(of_input(x) + of_state(h)).chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * cell_norm(c).tanh()
            steps.append(h)
        return torch.stack(steps)

    weights = [cell_norm.bias, cell_norm.weight, gate_norm.bias, gate_norm.weight, of_input.weight, of_state.weight]
    record("normalized_lstm", list(weights), lambda batch: [run(sequence) for sequence in batch])


if __name__ == "__main__":
    print("#pragma once\n\n// Printed by record_recurrences.py.\n\n#include <vector>\n")
    print("namespace weft::test::recorded {\n")
    record_stack("rnn_stack", nn.RNN)
    record_stack("lstm_stack", nn.LSTM)
    record_stack("gru_stack", nn.GRU)
    record_normalized_lstm()
    print("}  // namespace weft::test::recorded")
