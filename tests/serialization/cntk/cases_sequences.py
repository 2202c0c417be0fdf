"""Cases of operators on sequences, of loops and of the recurrent layers."""

from collections.abc import Callable
from typing import Any

import cntk
import numpy as np
import wire
from case_graph import Case, Graph, Value, each
from cntk import layers, sequence

FLAGS = [[1, 0, 1], [1], [0, 1, 1, 0]]
OTHER_LENGTHS = (2, 3, 1)


def recurrence(cell: "Callable[[], Value]", **options: object) -> Case:
    return lambda g: g.randomized(layers.Recurrence(cell(), **options)(g.sequence(2)))


def loop(step: "Callable[..., Value]", delay: "Callable[..., Value]" = sequence.past_value) -> Case:
    """`step` takes the graph, an input of width 2, and a function that gives the delayed state."""

    def build(g: Graph) -> Value:
        state = layers.ForwardDeclaration()
        result = step(g, g.sequence(2), lambda *options: delay(state, *options))
        state.resolve_to(result)
        return result

    return build


def two_offsets(g: Graph, x: Value, delayed: "Callable[..., Value]") -> Value:
    return cntk.tanh(x + cntk.times(delayed(g.weight(2), 2), g.weight(2, 2)) + 0.5 * delayed(0.25))


def attention(g: Graph, x: Value, delayed: "Callable[..., Value]") -> Value:
    memory = g.sequence(3, lengths=OTHER_LENGTHS, axis="source")
    context = layers.AttentionModel(2, enable_self_stabilization=False)(memory, delayed(cntk.constant(0, 2)))
    return cntk.tanh(x + cntk.times(context, g.weight(3, 2)))


def without_recorded_shapes(g: Graph) -> Value:
    def forget(variable: "dict[str, Any]") -> None:
        if wire.payload(variable["kind"]) == 4:
            variable["shape"] = wire.shape(-2)

    g.twin = recurrence(lambda: layers.LSTM(3))(g)
    return g.edited(g.twin, lambda contents: wire.edited(contents, "inputs", forget))


def loop_in_block(g: Graph) -> Value:
    x = cntk.placeholder()
    body = layers.Recurrence(layers.GRU(2), go_backwards=True)(x)
    return g.randomized(cntk.as_block(body, [(x, g.sequence(2))], "Encoder"))


def encoder_and_decoder(g: Graph) -> Value:
    source = g.sequence(2, lengths=OTHER_LENGTHS, axis="source")
    states = layers.Fold(layers.LSTM(2), return_full_state=True)(source)
    return g.randomized(layers.RecurrenceFrom(layers.LSTM(2))(*states.outputs, g.sequence(2)))


def greedy_decoder(g: Graph) -> Value:
    scores = g.weight(5, 5)

    def step(word: Value) -> Value:
        return cntk.hardmax(cntk.times(word, scores))

    unfold = layers.UnfoldFrom(step, until_predicate=lambda word: word[..., 0], length_increase=1.5)
    return g.forward_only(unfold(cntk.constant(np.eye(5, dtype=np.float32)[1]), g.sequence(1)))


def convolutional_loop(g: Graph) -> Value:
    state = layers.ForwardDeclaration()
    before = sequence.past_value(state, cntk.constant(0, (1, 3, 3)))
    result = cntk.tanh(g.sequence(1, 3, 3) + cntk.convolution(g.weight(1, 1, 3, 3), before))
    state.resolve_to(result)
    return result


def cudnn_step(cell: str, width: int, weights: "list[Value]") -> "Callable[..., Value]":
    """The equations of cuDNN's manual."""
    w, r, w_bias, r_bias = weights

    def parts(x: Value, h: Value) -> "list[list[Value]]":
        both = cntk.times_transpose(x, w) + w_bias, cntk.times_transpose(h, r) + r_bias
        return [[side[start : start + width] for side in both] for start in range(0, w.shape[0], width)]

    def lstm(h: Value, c: Value, x: Value) -> "tuple[Value, Value]":
        i, f, candidate, o = (a + b for a, b in parts(x, h))
        c = cntk.sigmoid(f) * c + cntk.sigmoid(i) * cntk.tanh(candidate)
        return cntk.sigmoid(o) * cntk.tanh(c), c

    def gru(h: Value, x: Value) -> Value:
        reset, update, candidate = parts(x, h)
        kept = cntk.sigmoid(update[0] + update[1])
        return (1 - kept) * cntk.tanh(candidate[0] + cntk.sigmoid(reset[0] + reset[1]) * candidate[1]) + kept * h

    def rnn(h: Value, x: Value) -> Value:
        return (cntk.relu if cell == "rnnReLU" else cntk.tanh)(cntk.plus(*parts(x, h)[0]))

    steps: dict[str, Callable[..., Value]] = {"lstm": lstm, "gru": gru}
    return steps.get(cell, rnn)


def stack(cell: str, depth: int, directions: int) -> Case:
    """CNTK runs OptimizedRNNStack only on a GPU. Its own converter, which lacks the GRU, confirms the twin."""

    def build(g: Graph) -> Value:
        width, x = 2, g.sequence(3)
        rows = width * {"lstm": 4, "gru": 3}.get(cell, 1)
        widths = [3] * directions + [width * directions] * directions * (depth - 1)
        shapes = [(rows, columns) for before in widths for columns in (before, width)] + [(rows,)] * 2 * len(widths)
        ends = [int(end) for end in np.cumsum([np.prod(shape) for shape in shapes])]
        flat = g.weight(ends[-1])
        pieces = [cntk.reshape(flat[end - int(np.prod(shapes[i])) : end], shapes[i]) for i, end in enumerate(ends)]
        g.twin = x
        for first in range(0, len(widths), directions):
            outputs = []
            for i in range(first, first + directions):
                weights = pieces[2 * i :][:2] + pieces[2 * (len(widths) + i) :][:2]
                zeros = cntk.constant(0, width)
                outputs.append(layers.Recurrence(cudnn_step(cell, width, weights), i > first, zeros)(g.twin))
            g.twin = cntk.splice(*outputs)
        model = cntk.optimized_rnnstack(x, flat, width, depth, directions == 2, cell)
        if cell != "gru":
            converted = cntk.misc.convert_optimized_rnnstack(model)
            results = [np.concatenate(form.eval({form.arguments[0]: g.feed[x]})) for form in (converted, g.twin)]
            np.testing.assert_allclose(*results, atol=1e-5)
        return model

    return build


def scattered(g: Graph) -> Value:
    flags = g.given(FLAGS)
    return sequence.scatter(cntk.tanh(sequence.gather(g.sequence(2), flags)), flags)


def unpacked_twice(g: Graph) -> Value:
    a, b = sequence.unpack(g.sequence(2), 0.5).outputs, sequence.unpack(g.sequence(1), 1, no_mask_output=True)
    return cntk.combine([a[0] * b, cntk.reduce_mean(a[0], 0), a[1]])


def packed_like(g: Graph) -> Value:
    x = g.sequence(2)
    return cntk.to_sequence_like(cntk.tanh(sequence.unpack(x, 0, no_mask_output=True)), x) + x


def edit_errors(g: Graph) -> Value:
    a, b = g.words(4, lengths=(7, 5)), g.words(4, lengths=(7, 5))
    return g.forward_only(cntk.edit_distance_error(a, b), cntk.edit_distance_error(a, b, 2, 2, 2, True, [3]))


def ctc(g: Graph) -> Value:
    classes, marks = ([0, 0, 1, 1, 1, 1], [2, 2, 0, 0]), ([2, 1, 2, 1, 2, 1], [2, 1, 2, 1])
    labels = g.given([np.eye(4)[classes[i]] * np.array(marks[i])[:, None] for i in range(2)])
    return cntk.forward_backward(cntk.labels_to_graph(labels), g.sequence(4, lengths=(6, 4)), 3)


def checkpoint(g: Graph) -> Value:
    logits = layers.Dense(3, name="logits")(layers.Fold(layers.GRU(2))(layers.Embedding(2)(g.words(5, sparse=True))))
    labels = g.labels(3)
    criteria = cntk.cross_entropy_with_softmax(logits, labels), cntk.classification_error(logits, labels)
    return g.randomized(cntk.combine(list(criteria)))


def both_directions(g: Graph) -> Value:
    state = layers.ForwardDeclaration()
    result = g.sequence(2) + sequence.past_value(state) + sequence.future_value(state)
    state.resolve_to(result)
    return result


CASES = {
    "sequences_with_batches": lambda g: g.sequence(2) * g.batch(2) + sequence.broadcast_as(g.weight(2), g.sequence(1)),
    "reconciled_axes": lambda g: each(
        g.sequence(2), lambda x: x * cntk.reconcile_dynamic_axes(g.sequence(2, axis="other"), x)
    ),
    "shifts": lambda g: each(g.sequence(2), sequence.past_value, lambda x: sequence.future_value(x, g.weight(2), 2)),
    "shift_from_batch": lambda g: each(g.sequence(2), lambda x: sequence.past_value(x, g.batch(2))),
    "shift_from_sequences": lambda g: each(
        g.sequence(2),
        lambda x: sequence.past_value(x, g.sequence(2, lengths=OTHER_LENGTHS, axis="before")),
        lambda x: sequence.future_value(x, g.sequence(2, lengths=OTHER_LENGTHS, axis="after")),
    ),
    "first_and_last": lambda g: each(g.sequence(2), sequence.first, sequence.last),
    "is_first_and_last": lambda g: g.forward_only(each(g.sequence(2), sequence.is_first, sequence.is_last)),
    "sequence_slices": lambda g: each(
        g.sequence(2, lengths=(4, 3, 5)),
        lambda x: sequence.slice(x, 1, -1),
        lambda x: sequence.slice(x, -2, 0),
        lambda x: sequence.slice(x, 1, 2),
    ),
    "slices_on_one_axis": lambda g: (
        sequence.slice(g.sequence(2, lengths=(2, 4)), 1, 0) * sequence.slice(g.sequence(2, lengths=(2, 4)), 0, -1)
    ),
    "where": lambda g: g.forward_only(sequence.where(g.given(FLAGS))),
    "where_repeating": lambda g: g.forward_only(sequence.where(g.given([[2, 0, 1], [1 / 3] * 7, [0, 0.5, 1.5, 0.25]]))),
    "gather_steps": lambda g: sequence.gather(g.sequence(2), g.given(FLAGS)),
    "scatter_steps": scattered,
    "scatter_one_step": lambda g: sequence.scatter(g.batch(2), g.given([[0, 1, 0], [1], [0, 0, 0, 1]]), (0, 1)),
    "sequence_reductions": lambda g: each(g.sequence(2), sequence.reduce_sum, sequence.reduce_max),
    "sequence_softmax": lambda g: sequence.softmax(g.sequence(2)),
    "reduce_all_tokens": lambda g: cntk.reduce_mean(g.sequence(2), cntk.Axis.all_axes()),
    "times_summing_sequences": lambda g: cntk.times(
        g.sequence(3),
        g.sequence(3, 2),
        infer_input_rank_to_map=cntk.TIMES_REDUCE_SEQUENCE_AXIS_WITHOUT_INFERRED_INPUT_RANK,
    ),
    "unpack": unpacked_twice,
    "to_sequence": lambda g: each(
        g.batch(4, 2), cntk.to_sequence, lambda x: cntk.to_sequence(x, g.given(np.array([2, 4, 1])), "short")
    ),
    "to_sequence_like": packed_like,
    "sequential_convolution": lambda g: g.randomized(
        each(
            g.sequence(2, lengths=(5, 3, 4)),
            layers.SequentialConvolution(3, 2, pad=True),
            layers.SequentialConvolution(2, 2, strides=2),
        )
    ),
    "convolution_by_shifts": lambda g: g.randomized(layers.Convolution(3, 2, sequential=True, pad=True)(g.sequence(2))),
    "past_value_window": lambda g: layers.PastValueWindow(2, axis=-2)(g.sequence(2)),
    "edit_distance": edit_errors,
    "ctc": ctc,
    "lstm": recurrence(lambda: layers.LSTM(3)),
    "lstm_backwards": recurrence(lambda: layers.LSTM(2), go_backwards=True, initial_state=0.1, return_full_state=True),
    "lstm_with_everything": recurrence(lambda: layers.LSTM(2, 3, use_peepholes=True, enable_self_stabilization=True)),
    "gru": recurrence(lambda: layers.GRU(3)),
    "rnn": recurrence(lambda: layers.RNNStep(3, activation=cntk.relu)),
    "running_sum": recurrence(lambda: cntk.plus),
    "loop_with_offsets": loop(two_offsets),
    "loop_with_offsets_backwards": loop(two_offsets, sequence.future_value),
    "loop_of_delays": loop(lambda g, x, delayed: cntk.tanh(x - sequence.past_value(delayed(0.5), 2))),
    "loop_reading_batch": loop(
        lambda g, x, delayed: cntk.softmax(x + delayed(g.batch(2)) * sequence.broadcast_as(g.batch(2), x))
    ),
    "loop_with_attention": lambda g: g.randomized(loop(attention)(g)),
    "loop_without_recorded_shapes": without_recorded_shapes,
    "loop_in_block": loop_in_block,
    "loop_with_convolution": convolutional_loop,
    "encoder_and_decoder": encoder_and_decoder,
    "greedy_decoder": greedy_decoder,
    **{f"stack_{cell}": stack(cell, 2, 2) for cell in ("lstm", "gru", "rnnTanh", "rnnReLU")},
    "stack_one_way": stack("lstm", 3, 1),
    "checkpoint": checkpoint,
    "unrecorded_both_directions": both_directions,
}
