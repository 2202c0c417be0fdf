"""Prints the losses that classifiers_test.cpp expects, from PyTorch in float64: `python record_losses.py`."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

STEPS, BATCH, CLASSES = 10, 6, 5
OPTIMIZERS: dict[str, Callable[[Iterator[nn.Parameter]], torch.optim.Optimizer]] = {
    "adam": lambda weights: torch.optim.Adam(weights, lr=0.01),
    "adam_with_options": lambda weights: torch.optim.Adam(weights, 0.02, (0.8, 0.9), 1e-3, weight_decay=0.1),
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1),
    "momentum": lambda weights: torch.optim.SGD(weights, lr=0.05, momentum=0.9),
    "nesterov": lambda weights: torch.optim.SGD(weights, lr=0.05, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adamw": lambda weights: torch.optim.AdamW(weights),
    "adamw_with_options": lambda weights: torch.optim.AdamW(weights, 0.02, (0.8, 0.9), 1e-3, weight_decay=0.5),
    "adagrad": lambda weights: torch.optim.Adagrad(weights),
    "adagrad_with_options": lambda weights: torch.optim.Adagrad(weights, 0.05, 0.1, 0.2, 0.01, eps=1e-2),
    "rmsprop": lambda weights: torch.optim.RMSprop(weights),
    "rmsprop_with_options": lambda weights: torch.optim.RMSprop(weights, 0.005, 0.8, 1e-3, 0.1, 0.5, centered=True),
    "adadelta": lambda weights: torch.optim.Adadelta(weights),
    "adadelta_with_options": lambda weights: torch.optim.Adadelta(weights, 0.5, 0.7, 1e-3, 0.1),
    "groups": lambda weights: torch.optim.SGD(
        [{"params": [next(weights)], "lr": 0.5, "momentum": 0.9}, {"params": weights}], lr=0.1
    ),
    "clipped_by_norm": lambda weights: torch.optim.SGD(weights, lr=0.1),
    "clipped_by_value": lambda weights: torch.optim.SGD(weights, lr=0.1),
}


def pattern(shape: tuple[int, ...], number: int) -> torch.Tensor:
    """Scattered values in [-0.5, 0.5), the same as those of `pattern` in the test."""
    index = torch.arange(torch.Size(shape).numel()) * 7919 + number * 104729
    return ((index * index % 1009).double() / 1009 - 0.5).reshape(shape)


def batch(step: int) -> tuple[torch.Tensor, torch.Tensor]:
    return 4 * pattern((BATCH, 2, 8, 8), 100 + step), (torch.arange(BATCH) * 3 + step) % CLASSES


def small_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in [(2, 3), (3, 4)]:
        layers += [nn.Conv2d(before, after, 3, padding=1, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, CLASSES)).double()
    for number, weight in enumerate(model.parameters()):
        is_matrix = weight.dim() == 2  # Weft's are [in, out].
        weight.data.copy_(pattern(weight.T.shape, number).T if is_matrix else pattern(weight.shape, number))
    return model


def losses(name: str) -> Iterator[float]:
    """The loss of each training step, then that of one more batch in evaluation mode."""
    model = small_cnn()
    optimizer = OPTIMIZERS[name](model.parameters())
    for step in range(STEPS + 1):
        images, labels = batch(step)
        loss = nn.functional.cross_entropy(model.train(step < STEPS)(images), labels)
        yield loss.item()
        optimizer.zero_grad()
        loss.backward()
        if name == "clipped_by_norm":
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        if name == "clipped_by_value":
            nn.utils.clip_grad_value_(model.parameters(), 0.05)
        optimizer.step()


if __name__ == "__main__":
    for optimizer_name in OPTIMIZERS:
        print(optimizer_name, ", ".join(f"{loss:.10f}" for loss in losses(optimizer_name)))
