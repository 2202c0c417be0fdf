"""Takes CNTK's files apart and puts them together, for what its API cannot write."""

import struct
from collections.abc import Callable
from typing import Any

Item = Any  # See `value`.

DICTIONARY_FIELD = 12
VECTOR_FIELD = 11


def varint(number: int) -> bytes:
    low, rest = number & 127, number >> 7
    return bytes([low | 128]) + varint(rest) if rest else bytes([low])


def field(number: int, payload: "bytes | int") -> bytes:
    if isinstance(payload, int):
        return varint(number << 3) + varint(payload)
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def fields(message: bytes) -> "list[tuple[int, Any]]":
    """Of a message that holds only integers, text and messages."""
    position = 0

    def next_varint() -> int:
        nonlocal position
        position += 1
        byte = message[position - 1]
        return byte & 127 | next_varint() << 7 if byte & 128 else byte

    result: list[tuple[int, Any]] = []
    while position < len(message):
        tag, number = next_varint(), next_varint()
        size = number if tag & 7 else 0
        result.append((tag >> 3, message[position : position + size] if tag & 7 else number))
        position += size
    return result


def payload(value: bytes) -> Item:
    return fields(value)[-1][1]


def entries(dictionary: bytes) -> "dict[str, bytes]":
    pairs = [dict(fields(entry)) for number, entry in fields(dictionary) if number == 2]
    return {pair[1].decode(): pair[2] for pair in pairs}


def dictionary(items: "dict[str, Any]") -> bytes:
    body = (field(2, field(1, key.encode()) + field(2, value(item))) for key, item in items.items())
    return field(1, 1) + b"".join(body)


def value(item: Item) -> bytes:
    """Encodes a size, text, list, dictionary or NumPy array. Bytes are a value that is encoded already."""
    if isinstance(item, bytes):
        return item
    if isinstance(item, int):
        tag, body = 3, field(5, item)
    elif isinstance(item, str):
        tag, body = 6, field(8, item.encode())
    elif isinstance(item, list):
        tag, body = 9, field(VECTOR_FIELD, b"".join(field(1, value(element)) for element in item))
    elif isinstance(item, dict):
        tag, body = 10, field(DICTIONARY_FIELD, dictionary(item))
    else:
        data_type = 2 if item.dtype == "float64" else 1
        sizes = payload(shape(*reversed(item.shape)))
        elements = item.astype("<f8" if data_type == 2 else "<f4").tobytes()
        tag, body = 11, field(13, field(1, data_type) + field(3, sizes) + field(3 + data_type, field(1, elements)))
    return field(1, 1) + field(2, tag) + body


def shape(*sizes: int) -> bytes:
    """An encoded value, with the sizes in the file's order."""
    return field(1, 1) + field(2, 7) + field(9, field(1, b"".join(varint(size % 2**64) for size in sizes)))


def edited(model: bytes, key: str, edit: "Callable[[dict[str, Item]], None]") -> bytes:
    """The model after `edit` has changed the entries of each of its "inputs" or "primitive_functions"."""
    top: dict[str, Any] = dict(entries(model))
    top[key] = [entries(payload(element)) for _, element in fields(payload(top[key]))]
    for element in top[key]:
        edit(element)
    return dictionary(top)


def with_operator(model: bytes, old: int, new: int) -> bytes:
    def renumber(function: "dict[str, Any]") -> None:
        if payload(function["op"]) == old:
            function["op"] = new

    return edited(model, "primitive_functions", renumber)


def with_attributes(model: bytes, **changes: Item) -> bytes:
    """Changes these attributes wherever they are, or removes those that are None."""

    def change(function: "dict[str, Any]") -> None:
        attributes = {key: changes.get(key, old) for key, old in entries(payload(function["attributes"])).items()}
        function["attributes"] = {key: item for key, item in attributes.items() if item is not None}

    return edited(model, "primitive_functions", change)


def in_large_framing(model: bytes, extra: bytes) -> bytes:
    """As CNTK frames a model of 2 GiB or more. `extra` goes at the end of the message."""
    tail = []

    def move_elements(variable: "dict[str, Any]") -> None:
        if "value" in variable:
            parts = fields(payload(variable["value"]))
            tail.append(payload(parts[-1][1]))
            variable["value"] = field(1, 1) + field(2, 11) + field(13, b"".join(field(*part) for part in parts[:-1]))

    message = edited(model, "inputs", move_elements) + extra
    return b"ktnc" + struct.pack("<I", len(message)) + message + b"".join(tail)
