"""Cases of several nodes. Those whose names start with "model" must also load without any shape given."""

import json
from collections.abc import Callable
from itertools import pairwise

import mxnet as mx
import numpy as np
from recording import Symbol, files, normal, record, saved, uniform

sym = mx.sym
STEPS, BATCH, WIDTH = 4, 3, 2


def edited(symbol: Symbol, operator: str, **attributes: object) -> str:
    """The JSON of `symbol`, with more attributes on its nodes of that operator."""
    graph = json.loads(symbol.tojson())
    for node in graph["nodes"]:
        if node["op"] == operator:
            node["attrs"] = node.get("attrs", {}) | {key: str(value) for key, value in attributes.items()}
    return json.dumps(graph)


def fused_rnn(mode: str, *more: Symbol, **options: object) -> Symbol:
    states = [sym.var("h"), sym.var("c")] if mode == "lstm" else [sym.var("h")]
    return sym.RNN(sym.var("x"), sym.var("w"), *states, *more, mode=mode, state_size=WIDTH, name="rnn", **options)


def recurrences() -> None:
    for mode in ("rnn_relu", "rnn_tanh", "lstm", "gru"):
        for layers, both in ((1, False), (2, True)):
            symbol = fused_rnn(mode, num_layers=layers, bidirectional=both, state_outputs=both)
            states = dict.fromkeys("hc" if mode == "lstm" else "h", (layers * (1 + both), BATCH, WIDTH))
            record(f"model_RNN_{mode}_{layers}", symbol, {"x": (STEPS, BATCH, 3)} | states)
    layer = mx.gluon.rnn.GRU(WIDTH, num_layers=2, bidirectional=True, layout="NTC", input_size=3, prefix="gru_")
    record("model_gluon_gru", layer(sym.var("data")), {"data": (BATCH, STEPS, 3)})

    inputs = {"x": (STEPS, BATCH, 3), "h": (1, BATCH, WIDTH), "c": (1, BATCH, WIDTH)}
    clipping = fused_rnn("lstm", num_layers=1, lstm_state_clip_min=-0.2, lstm_state_clip_max=0.3)
    record("RNN_clip", spelled_out_lstm(clip=(-0.2, 0.3)), inputs, weights={"w": (56,)}, json=clipping.tojson())
    masking = fused_rnn("lstm", sym.var("lengths"), num_layers=1, use_sequence_length=True)
    masked = sym.SequenceMask(fused_rnn("lstm", num_layers=1), sym.var("lengths"), use_sequence_length=True)
    record("model_RNN_lengths", masked, inputs | {"lengths": np.array([2, 4, 1], np.int32)}, json=masking.tojson())
    projecting = fused_rnn("lstm", num_layers=1, projection_size=1)
    inputs["h"] = (1, BATCH, 1)
    record(
        "model_RNN_projection", spelled_out_lstm(projection=1), inputs, weights={"w": (50,)}, json=projecting.tojson()
    )


def spelled_out_lstm(clip: tuple[float, float] | None = None, projection: int = 0) -> Symbol:
    """For what MXNet's own CPU kernels lack."""
    rows, out = 4 * WIDTH, projection or WIDTH
    ends = np.cumsum([0, rows * 3, rows * out, projection * WIDTH, rows, rows]).tolist()
    flat = sym.var("w")
    w, u, p, bw, bu = (flat.slice_axis(0, begin, end) for begin, end in pairwise(ends))
    h, c, outputs = sym.var("h").squeeze(axis=0), sym.var("c").squeeze(axis=0), []
    for x in sym.var("x").split(STEPS, axis=0, squeeze_axis=True):
        gates = sym.FullyConnected(x, w.reshape((rows, 3)), bw, rows)
        i, f, g, o = (gates + sym.FullyConnected(h, u.reshape((rows, out)), bu, rows)).split(4)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        c = c.clip(*clip) if clip else c
        h = o.sigmoid() * c.tanh()
        h = sym.dot(h, p.reshape((out, WIDTH)), transpose_b=True) if projection else h
        outputs.append(h)
    return sym.stack(*outputs)


def lenet(**pooling: object) -> Symbol:
    x = sym.BatchNorm(sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=2, name="conv"), name="bn")
    x = sym.Pooling(x.relu(), kernel=(2, 2), stride=(2, 2), name="pool", **pooling)
    return sym.SoftmaxOutput(sym.FullyConnected(x.flatten(), num_hidden=3, name="fc"), name="softmax")


def as_version_0_8(symbol: Symbol, *left_out: str) -> str:
    """With no statistics, with `param`, and with tuples as Python 2 wrote them."""
    graph = json.loads(symbol.tojson())
    kept = [i for i, node in enumerate(graph["nodes"]) if "moving" not in node["name"]]
    nodes = [graph["nodes"][i] for i in kept]
    for node in nodes:
        attributes = node.pop("attrs", {}) if node["op"] != "null" else {}
        node.pop("attrs", None)
        node["param"] = {key: value.replace(",", "L,") for key, value in attributes.items() if key not in left_out}
        node["inputs"] = [[kept.index(i), output] for i, output, _ in node["inputs"] if i in kept]
        node["backward_source_id"] = -1
    variables = [i for i, node in enumerate(nodes) if node["op"] == "null"]
    return json.dumps({"nodes": nodes, "arg_nodes": variables, "heads": [[len(nodes) - 1, 0]]})


def old_files() -> None:
    inputs, labels = {"data": (2, 1, 7, 7)}, {"softmax_label": [2, 0]}
    old = as_version_0_8(lenet())
    record("model_version_0_8", sym.load_json(old), inputs, labels=labels, json=old)
    rounding_up = lenet(pooling_convention="full")
    record("version_0_7", rounding_up, inputs, labels=labels, json=as_version_0_8(rounding_up, "pooling_convention"))
    x = sym.var("x")
    old = as_version_0_8(sym.argmax(x, axis=-1))
    record("version_0_8_argmax", x.reshape(-1).argmax(axis=0), {"x": (3, 4)}, trains=False, json=old)
    spelled = (1 - x * 2) / (x.square() + 1)
    old = spelled.tojson()
    for name, former in {
        "elemwise_div": "_Div",
        "_rminus_scalar": "_RMinusScalar",
        "_mul_scalar": "_MulScalar",
    }.items():
        old = old.replace(f'"op": "{name}"', f'"op": "{former}"')
    record("model_old_spellings", sym.load_json(old), {"x": (3, 4)}, json=old)


def models() -> None:
    data = sym.var("data")
    record("model_lenet", lenet(), {"data": (2, 1, 8, 8)}, labels={"softmax_label": [2, 0]})

    cell = mx.rnn.LSTMCell(WIDTH)
    states, _ = cell.unroll(STEPS, sym.Embedding(data, input_dim=5, output_dim=3, name="embed"), merge_outputs=True)
    logits = sym.FullyConnected(states.reshape((-1, WIDTH)), num_hidden=5, name="fc")
    language = sym.SoftmaxOutput(logits, sym.var("label").reshape((-1,)), name="softmax")
    words = np.floor(uniform(0, 5, BATCH, STEPS))
    record("model_unrolled_lstm", language, {"data": words}, labels={"label": words[::-1].flatten()})

    steps, _ = mx.rnn.GRUCell(WIDTH).unroll(STEPS, data, merge_outputs=True)
    record("model_unrolled_gru", steps, {"data": (BATCH, STEPS, 3)})
    heads = sym.FullyConnected(data, num_hidden=4, flatten=False, name="query").reshape((0, 0, 2, -1))
    record("model_heads", heads, {"data": (BATCH, STEPS, 3)})

    pixels = sym.broadcast_sub(data, sym.var("mean")).transpose((0, 3, 1, 2))
    fine = sym.Convolution(pixels, kernel=(1, 1), num_filter=2, name="conv")
    coarse = sym.UpSampling(sym.Pooling(fine, kernel=(2, 2), stride=(2, 2)), scale=2, sample_type="nearest")
    record("model_pyramid", fine + coarse, {"data": (2, 4, 6, 3)}, weights={"mean": (1, 1, 1, 3)})

    half = sym.LeakyReLU(sym.BatchNorm(data, name="bn"), act_type="prelu", name="prelu")
    record("model_float16", half, {"data": uniform(0, 1, 2, 3).astype(np.float16)}, trains=False)

    moved = {key: sym.var(key).transpose((0, 3, 1, 2)) for key in ("data", "weight")}
    options = {"kernel": (3, 2), "num_filter": 2, "no_bias": True}
    last = edited(sym.Convolution(data, sym.var("weight"), **options), "Convolution", layout="NHWC")
    first = sym.Convolution(**moved, **options).transpose((0, 2, 3, 1))
    record("model_channels_last", first, {"data": (2, 5, 4, 3)}, weights={"weight": (2, 3, 2, 3)}, json=last)

    x = sym.var("x")
    record("rrelu", sym.LeakyReLU(x, act_type="rrelu", upper_bound=0.5)[0], {"x": (3, 4)}, trains=False)
    # MXNet 1.9.1 fails on this convention.
    window = {"kernel": (3,), "stride": (2,)}
    same = sym.Pooling(x, pooling_convention="same", **window).tojson()
    last = x.slice_axis(2, -1, None)
    record("pooling_same", sym.Pooling(sym.concat(x, last, last, dim=2), **window), {"x": (2, 2, 7)}, json=same)


def numpy_operators() -> None:
    n, npx = sym.np, sym.npx
    formulas: dict[str, Callable[[Symbol, Symbol], Symbol]] = {
        "arithmetic": lambda a, b: n.tanh((1 - a * b) / (n.abs(b) + 2)) + n.maximum(a, 0.5) ** 2 - 3 / n.exp(a),
        "scalar": lambda a, b: n.sum(a) * n.mean(b),
        "reductions": lambda a, b: n.max(a, axis=1, keepdims=True) + n.min(b) + n.prod(a, axis=(0, 1)),
        "products": lambda a, b: n.dot(n.matmul(a, n.transpose(b)), b),
        "joining": lambda a, b: n.concatenate([n.stack([b, b]), a, n.expand_dims(b, 0)], axis=0),
        "parts": lambda a, b: n.split(a, 2, axis=2)[1] * n.split(b, [2], axis=1)[0],
        "reshape": lambda a, b: n.swapaxes(n.reshape(a + b, (4, -1)), 0, 1),
        "codes": lambda a, b: npx.reshape(n.expand_dims(a + b, 0), (-3, -5, -6, 2, -1)) + npx.reshape(b, (-4,)).sum(),
        "where": lambda a, b: n.where(a > b, a, n.clip(b, -0.5, 0.5)),
        "layers": lambda a, b: npx.softmax(npx.relu(npx.fully_connected(a, b, num_hidden=3, flatten=False))),
    }
    with mx.np_shape():
        for name, formula in formulas.items():
            symbol = formula(sym.var("a").as_np_ndarray(), sym.var("b").as_np_ndarray()).as_nd_ndarray()
            record(f"numpy_{name}", symbol, {"a": (2, 3, 4), "b": (3, 4)}, trains=False)


def arrays() -> None:
    """Files of arrays that are all [[0, 1, 0], [0, 0, 0], [2, 0, 3]], or else say so."""
    values = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]])
    dtypes = ("float32", "float64", "float16", "uint8", "int32", "int8", "int64")
    dense = {dtype: mx.nd.array(values, dtype=dtype) for dtype in dtypes}
    sparse = {kind: dense["float32"].tostype(kind) for kind in ("csr", "row_sparse")}
    empty = {f"empty_{kind}": mx.nd.sparse.zeros(kind, (3, 3)) for kind in sparse}
    files["arrays/v2.params"] = saved(dense | sparse | empty)
    with mx.np_shape():
        others = {"scalar": mx.nd.array(normal((), "") * 0 + 7), "none": mx.nd.zeros((0, 3))}
        files["arrays/v3.params"] = saved(others | {"bool": mx.np.array(values > 0, dtype=bool).as_nd_ndarray()})


FAMILIES = (old_files, models, numpy_operators, arrays)
