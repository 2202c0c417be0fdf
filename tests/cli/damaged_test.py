"""Cut and bit-flipped files of each kind, through the command, under a cap of 8 GB and 10 seconds.

WEFT_COMMAND names the command, WEFT_ROUNDS how many files of each kind to damage, and WEFT_SEED where.
"""

import gzip
import json
import math
import os
import random
import resource
import shutil
import struct
import subprocess
import tempfile
import unittest
import zipfile
from collections.abc import Sequence
from pathlib import Path

TESTS = Path(__file__).parents[1]
ROUNDS = int(os.environ.get("WEFT_ROUNDS", "8"))
MOST_BYTES = 8 * 10**9
MOST_SECONDS = 10

NUMPY_TYPES = {"float16": "<f2", "float32": "<f4", "float64": "<f8", "int32": "<i4", "int64": "<i8", "uint8": "|u1"}
MLP = 'model = { name = "mlp", hidden = [3] }\n'
TABLE = 'size,colour,kind\n1.5,red,a\n2,blue,b\n3e1,"red, dark",a\n-4,blue,b\n'
CTF = "|# A note\n0 |word 4:1 |tag 1:1\n0 |word 1:1 |tag 0:1\n7 |word 2:1 |tag 2:1\n"
# It decodes in a loop.
DECODER = """
model = { name = "encoder_decoder", embedding = 2, width = 2, end = 0, max_length = 4 }
data = { train.strings = { task = "reverse", samples = 4, symbols = 3, max_length = 3 }, aligned = false }
output = "decoder"
"""

# A file to damage, and the arguments that make the command use it.
Use = tuple[str, Sequence[str]]


def zeros_npy(dtype: str, shape: Sequence[int]) -> bytes:
    code = NUMPY_TYPES[dtype]
    header = repr({"descr": code, "fortran_order": False, "shape": tuple(shape)}).ljust(117).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(math.prod(shape) * int(code[2]))


def idx(shape: Sequence[int]) -> bytes:
    return struct.pack(f">3sB{len(shape)}I", b"\0\0\x08", len(shape), *shape) + bytes(
        i % 3 for i in range(math.prod(shape))
    )


class DamagedFiles(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.random = random.Random(self.id() + os.environ.get("WEFT_SEED", ""))
        shutil.copytree(TESTS / "compatibility/version1", self.folder, dirs_exist_ok=True)

    def weft(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [os.environ["WEFT_COMMAND"], *arguments, "--device=cpu", "--threads=1", "--json"],
            cwd=self.folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=MOST_SECONDS,
            check=False,
        )

    def succeed(self, *arguments: str) -> str:
        result = self.weft(*arguments)
        self.assertEqual(result.returncode, 0, f"{arguments}: {result.stderr}")
        return result.stdout

    def write(self, name: str, contents: str | bytes) -> str:
        (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def training(self, file: str, contents: str | bytes, model: str = MLP) -> Use:
        return self.write(file, contents), ["train", self.write(f"{file}.toml", f'{model}data.train = "{file}"')]

    def running(self, model: str, *options: str) -> Use:
        """On zeros, with 2 for each open size."""
        arguments = ["run", model, *options]
        for number, value in enumerate(json.loads(self.succeed("inspect", model, *options))["inputs"]):
            shape = [2] * ("sequence" in value) + [size if isinstance(size, int) else 2 for size in value["shape"]]
            arguments += ["--input", self.write(f"{model}.{number}.npy", zeros_npy(value["dtype"], shape))]
        return model, arguments

    def saved_models(self) -> list[str]:
        self.succeed("train", self.write("decoder.toml", DECODER))
        return [f"{name}/model.weft" for name in ("cnn", "tagger", "transformer", "decoder")]

    def converted(self, model: str, extension: str) -> str:
        self.succeed("convert", model, model + extension)
        return model + extension

    def damage(self, uses: Sequence[Use], statuses: Sequence[int] = (0, 1)) -> None:
        """A quarter are cut. The rest get a flip, every other one near the start, where headers are."""
        for _, arguments in uses:
            self.succeed(*arguments)
        for number in range(ROUNDS):
            file, arguments = self.random.choice(uses)
            sound = (self.folder / file).read_bytes()
            place = self.random.randrange(min(len(sound), 128) if number % 4 == 1 else len(sound))
            bit = self.random.randrange(8)
            flipped = sound[:place] + bytes([sound[place] ^ 1 << bit]) + sound[place + 1 :]
            self.write(file, flipped if number % 4 else sound[:place])
            with self.subTest(file, place=place, damage=f"bit {bit}" if number % 4 else "cut"):
                result = self.weft(*arguments)
                self.assertIn(result.returncode, statuses, result.stderr)
                self.assertRegex(*((result.stderr, r"weft: error: \S") if result.returncode else (result.stdout, ".")))
            self.write(file, sound)

    def test_every_weft_file_is_refused(self) -> None:
        self.damage([self.running(model) for model in self.saved_models()], statuses=[1])

    def test_every_checkpoint_is_refused(self) -> None:
        files = [path.relative_to(self.folder) for path in sorted(self.folder.glob("*/checkpoints/*"))]
        self.damage([(str(file), ["train", f"{file.parts[0]}.toml", "--resume"]) for file in files], statuses=[1])

    def test_onnx(self) -> None:
        self.damage([self.running(self.converted(model, ".onnx")) for model in self.saved_models()])

    def test_cntk(self) -> None:
        recorded = TESTS / "serialization/cntk/recorded"
        names = ("greedy_decoder", "loop_with_attention", "lstm", "residual_network", "large_framing")
        files = [self.write(name, (recorded / f"{name}.model").read_bytes()) for name in names]
        self.damage([self.running(file) for file in files])

    def test_mxnet(self) -> None:
        uses: list[Use] = []
        with zipfile.ZipFile(TESTS / "serialization/mxnet/cases.zip") as archive:
            for name in ("model_lenet", "model_RNN_lstm_2", "model_pyramid", "model_unrolled_gru"):
                symbol, params = (
                    self.write(name + end, archive.read(name + end)) for end in ("-symbol.json", ".params")
                )
                # The weights have example inputs beside them.
                shapes = [
                    f"--shape={array['name'].removeprefix('input:')}={','.join(map(str, array['shape']))}"
                    for array in json.loads(self.succeed("inspect", params))["outputs"]
                    if array["name"].startswith("input:")
                ]
                _, arguments = self.running(symbol, "--params", params, *shapes)
                uses += [(symbol, arguments), (params, arguments)]
        self.damage(uses)

    def test_weights(self) -> None:
        files = [self.converted("cnn/model.weft", extension) for extension in (".safetensors", ".npz")]
        self.damage([(file, ["convert", file, "weights.weft"]) for file in files])

    def test_npy(self) -> None:
        _, running = self.running("cnn/model.weft")
        _, training = self.training("x.npy", zeros_npy("float32", [4, 3]))
        labels = self.write("y.npy", zeros_npy("int64", [4]))
        self.damage([(running[-1], running), ("x.npy", training), (labels, training)])

    def test_idx(self) -> None:
        plain = self.training("images.idx", idx([4, 2, 2]))
        packed = self.training("images.gz", gzip.compress(idx([4, 2, 2]), mtime=0))
        self.write("labels.gz", gzip.compress(idx([4])))
        self.damage([plain, packed, (self.write("labels.idx", idx([4])), plain[1])])

    def test_ctf(self) -> None:
        self.damage([self.training("tags.ctf", CTF, 'model = { name = "tagger", embedding = 2, width = 2 }\n')])

    def test_conll(self) -> None:
        predicting = ["run", "transformer/model.weft", "--input", "tags.conll"]
        self.damage([("tags.conll", ["train", "tagger.toml"]), ("tags.conll", predicting)])

    def test_recordio(self) -> None:
        settings = 'data.size = 4\ntrain.loss = "squared_error"\n'  # Each image has two labels.
        with zipfile.ZipFile(TESTS / "training/images.zip") as archive:
            records = self.training("set.rec", archive.read("set.rec"), MLP + settings)
            self.damage([records, (self.write("set.idx", archive.read("set.idx")), records[1])])

    def test_csv(self) -> None:
        self.damage([self.training("table.csv", TABLE, MLP + 'data.label = "kind"\n')])

    def test_config(self) -> None:
        # Damage could make `output` any path.
        files = [f"{name}.toml" for name in ("cnn", "tagger", "transformer")]
        self.damage([(file, ["train", file, "--set=output=out"]) for file in files])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    unittest.main()
