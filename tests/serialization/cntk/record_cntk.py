"""Runs each case in CNTK 2.7, and saves its model in recorded/ with the results under one more key, "recorded".

The cases named "unrecorded_..." are only saved.

Usage: python record_cntk.py [CASE...]. docs/cntk.md says how to install CNTK.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import cases_dense
import cases_images
import cases_sequences
import cntk
import numpy as np
import wire
from case_graph import Case, Data, Graph, Value
from scipy.sparse import csr_matrix

FOLDER = Path(__file__).parent / "recorded"


def is_sequence(variable: Value) -> bool:
    return len(variable.dynamic_axes) == 2


def packed(variable: Value, values: Data) -> "dict[str, Any]":
    if not is_sequence(variable):
        return {"values": np.asarray(values)}
    return {"values": np.concatenate(list(values)), "lengths": [len(sequence) for sequence in values]}


def as_sparse(variable: Value, values: Data) -> object:
    return [csr_matrix(sequence) for sequence in values] if is_sequence(variable) else csr_matrix(values)


def seed_for(output: Value, values: Data) -> Data:
    """The gradient that arrives at an output: cos(1), cos(2) and so on, along its packed elements."""
    form = packed(output, values)
    seed = np.cos(1 + np.arange(form["values"].size)).reshape(form["values"].shape).astype(output.dtype)
    return np.split(seed, np.cumsum(form["lengths"])[:-1]) if is_sequence(output) else seed


def gradients_of(model: Value, by_name: "dict[str, Any]") -> "dict[str, Any]":
    """Sums over the outputs, in training mode."""
    # Python cannot read the sparse gradient of an embedding.
    dense = {
        x: cntk.input_variable(x.shape, dynamic_axes=x.dynamic_axes, name=x.name)
        for x in model.arguments
        if x.is_sparse
    }
    if dense:
        model = model.clone("share", dense)
    totals: dict[str, Any] = {}
    for output in model.outputs:
        part = cntk.combine([output])
        wanted = [variable for variable in (*part.arguments, *part.parameters) if variable.needs_gradient]
        if not wanted:
            continue
        state, results = part.forward({x: by_name[x.name] for x in part.arguments}, [output], {output})
        found = part.backward(state, {output: seed_for(output, results[output])}, set(wanted))
        for variable, gradient in found.items():
            key = variable.uid if variable.is_parameter else variable.name
            totals[key] = np.asarray(totals.get(key, 0) + packed(variable, gradient)["values"], variable.dtype)
    assert totals, "a case with no gradients must say so"
    return totals


def saved(model: Value) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        model.save(file.name)
        return Path(file.name).read_bytes()


def loaded(contents: bytes) -> Value:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(contents)
        return cntk.load_model(file.name)


def results_of(model: Value, graph: Graph) -> "dict[str, Any]":
    by_name = {variable.name: values for variable, values in graph.feed.items()}
    feed = {x: as_sparse(x, by_name[x.name]) if x.is_sparse else by_name[x.name] for x in model.arguments}
    outputs = model.forward(feed, model.outputs)[1]
    results = {
        "inputs": {x.name: packed(x, by_name[x.name]) for x in feed},
        "outputs": [packed(output, outputs[output]) for output in model.outputs],
        "gradients": gradients_of(model, by_name) if graph.has_gradients else {},
    }
    leaves = {leaf.uid: leaf for leaf in (*model.parameters, *model.constants)}
    results["states"] = {state.uid: np.asarray(leaves[state.uid].value) for state in graph.states}
    results["names"] = {uid: leaf.name for uid, leaf in leaves.items() if leaf.name}
    return results


def record(name: str, build: Case) -> bytes:
    graph = Graph(name)
    contents = saved(build(graph))
    if graph.edit:
        contents = graph.edit(contents)
    if name.startswith("unrecorded"):
        return contents
    model = graph.twin or loaded(wire.in_large_framing(contents, b"") if graph.is_large else contents)
    results = wire.dictionary({"recorded": results_of(model, graph)})[2:]
    return wire.in_large_framing(contents, results) if graph.is_large else contents + results


def main() -> None:
    cases = {**cases_dense.CASES, **cases_images.CASES, **cases_sequences.CASES}
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or cases:
        (FOLDER / f"{name}.model").write_bytes(record(name, cases[name]))


if __name__ == "__main__":
    main()
