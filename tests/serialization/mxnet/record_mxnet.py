"""Writes cases.zip from MXNet. It needs Python 3.11 and `pip install mxnet==1.9.1 "numpy<1.24"`."""

import multiprocessing
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import graph_cases
import node_cases
import recording


def files_of(families: Sequence[Callable[[], None]]) -> dict[str, bytes]:
    for family in families:
        family()
    return recording.files


def recorded(families: Sequence[Callable[[], None]], **environment: str) -> dict[str, bytes]:
    """In a new process, since MXNet reads its environment once."""
    os.environ.update(environment, MXNET_SUBGRAPH_BACKEND="NONE")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(files_of, [families])


if __name__ == "__main__":
    # MXNet's oneDNN kernels fail on several attributes, so its own are the reference. But RNN needs oneDNN enabled.
    files = recorded((*node_cases.FAMILIES, *graph_cases.FAMILIES), MXNET_MKLDNN_ENABLED="0")
    files |= recorded([graph_cases.recurrences], MXNET_MKLDNN_ENABLED="1")
    with zipfile.ZipFile(Path(__file__).with_name("cases.zip"), "w") as archive:
        for name, contents in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
    print(f"{sum(name.endswith('.json') for name in files)} cases")
