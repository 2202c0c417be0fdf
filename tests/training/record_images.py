"""Writes images.zip, in the environment that ../serialization/mxnet/record_mxnet.py names, with Pillow added.

Each decoded/NAME has NAME.npy beside it: the RGBA pixels that Pillow reads, upright.
"""

import io
import struct
import tempfile
import zipfile
import zlib
from pathlib import Path

import mxnet as mx
import numpy as np
from PIL import Image, ImageOps

files: dict[str, bytes] = {}
rows, columns = np.mgrid[:10, :14]
pixels = np.stack([rows * 25, columns * 18, (rows * columns * 7) % 256, 255 - rows * 9], -1).astype(np.uint8)
picture = Image.fromarray(pixels)


def encoded(image: Image.Image, name: str, **options: object) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "PNG" if name.endswith("png") else "JPEG", **options)
    return stream.getvalue()


def add_array(name: str, array: object) -> None:
    stream = io.BytesIO()
    np.save(stream, np.asarray(array))
    files[f"{name}.npy"] = stream.getvalue()


def add(name: str, contents: bytes, expected: object = None) -> None:
    files[f"decoded/{name}"] = contents
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    add_array(f"decoded/{name}", upright.convert("RGBA") if expected is None else expected)


def interlaced_16_bit_png() -> bytes:
    """Pillow writes neither."""
    wide = (pixels.astype(np.uint16) * 257).astype(">u2")
    passes = ((0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1))
    lines = [b"\0" + row.tobytes() for top, down, left, across in passes for row in wide[top::down, left::across]]
    header = b"IHDR" + struct.pack(">2I5B", 14, 10, 16, 6, 0, 0, 1)
    chunks = (header, b"IDAT" + zlib.compress(b"".join(lines)), b"IEND")
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


for mode in ("1", "L", "LA", "P", "RGB", "RGBA"):
    add(f"{mode}.png", encoded(picture.convert(mode), "png"))
for mode in ("L", "RGB", "CMYK"):
    add(f"{mode}.jpg", encoded(picture.convert("RGB").convert(mode), "jpg"))
add("interlaced.png", interlaced_16_bit_png(), pixels)
add("progressive.jpg", encoded(picture.convert("RGB"), "jpg", progressive=True))
for orientation in range(2, 9):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for kind in ("jpg", "png") if orientation == 6 else ("jpg",):
        add(f"turned_{orientation}.{kind}", encoded(picture.convert("RGB"), kind, exif=exif))

add_array("grey", picture.convert("L"))
planes = [Image.fromarray(pixels[..., channel].astype(np.float32) / 255) for channel in range(3)]
for name, size, box in (("stretched", (5, 17), (0, 0, 14, 10)), ("cropped", (3, 3), (3, 1, 11, 9))):
    add_array(name, [np.asarray(plane.resize(size, Image.Resampling.BILINEAR, box)) for plane in planes])
files["large.jpg"] = encoded(picture.convert("RGB").resize((140, 100), Image.Resampling.BILINEAR), "jpg", quality=90)

with tempfile.TemporaryDirectory() as folder:
    writer = mx.recordio.MXIndexedRecordIO(f"{folder}/set.idx", f"{folder}/set.rec", "w")
    # An id that is the magic number cuts its record into parts, one of them empty.
    magic = 0xCED7230A
    for key, label, identity, image in ((7, [1, 2], 5, "RGB.png"), (3, [3, 0], magic << 32 | magic, "RGB.jpg")):
        writer.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, label, identity, 0), files[f"decoded/{image}"]))
    writer.write_idx(4, mx.recordio.pack(mx.recordio.IRHeader(0, 9, 6, 0), b""))
    writer.close()
    files |= {name: Path(folder, name).read_bytes() for name in ("set.idx", "set.rec")}

with zipfile.ZipFile(Path(__file__).with_name("images.zip"), "w") as archive:
    for name, contents in sorted(files.items()):
        archive.writestr(zipfile.ZipInfo(name), contents, zipfile.ZIP_DEFLATED)
