"""Two processes train on the double's GPUs, by NCCL and through host memory, as one does on the CPU.

The arguments are Open MPI's launcher, the command, and the NAME=VALUE settings that put a process on the double.
"""

import json
import math
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

MPIRUN, COMMAND, *ON_DOUBLE = sys.argv[1:]
# The ranks talk through shared memory alone.
TWO_RANKS = [
    MPIRUN,
    "--allow-run-as-root",
    "--oversubscribe",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "self,sm",
    "-n",
    "2",
]

# The last wide layer fills a bucket before the backward pass ends, and the last batch leaves rank 0 no sample.
CONFIG = """
model = { name = "mlp", hidden = [256, 256] }
data.train.synthetic = { samples = 21, shape = [8], classes = 3 }
train = { epochs = 1, batch_size = 4 }
optimizer = { name = "sgd", rate = 0.1 }
"""

# The wide layer fills a bucket, so a fault is met while the backward pass goes on.
TWO_INPUTS = """
output = "out"
data.train = { inputs = { words = "words.npy", sizes = "sizes.npy" }, labels = "kinds.npy" }
data.dtype.words = "int64"
data.shuffle = false
model.before.words = [{ type = "embedding", count = 4, width = 7 }]
model.layers = [{ type = "dense", width = 256 }, { type = "dense", width = 256 }, { type = "dense", width = "classes" }]
train = { epochs = 1, batch_size = 4 }
optimizer = { name = "sgd", rate = 0.1 }
checkpoint.every_steps = 2
"""

# The launcher ends all ranks once one has ended, which would hide one that hangs.
TO_ITS_END = """
"$@" 2>errors-$OMPI_COMM_WORLD_RANK
echo $? >status-$OMPI_COMM_WORLD_RANK
until [ -s status-0 ] && [ -s status-1 ]; do sleep 0.1; done
"""


def npy(code: str, numbers: list[float]) -> bytes:
    """A column of int64 for the code "q", or of float32 for "f"."""
    description = {"descr": {"q": "<i8", "f": "<f4"}[code], "fortran_order": False, "shape": (len(numbers), 1)}
    header = repr(description).ljust(117).encode() + b"\n"
    return b"\x93NUMPY\1\0" + struct.pack(f"<H118s{len(numbers)}{code}", len(header), header, *numbers)


def train(device: str, *launcher: str) -> tuple[float, str]:
    """The loss, and the notes."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "my.toml").write_text(CONFIG)
        words = [*launcher, COMMAND, "train", "my.toml", "--json", "--threads=1", f"--device={device}"]
        result = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=300, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["loss"], result.stderr


class TwoRanks(unittest.TestCase):
    def test_each_takes_a_gpu_and_they_sum_by_nccl(self) -> None:
        loss, notes = train("auto", *TWO_RANKS, "env", *ON_DOUBLE)
        self.assertAlmostEqual(loss, train("cpu")[0], delta=1e-5)
        self.assertIn("using the device cuda:0", notes)
        if "NCCL is not installed" in notes:
            self.skipTest("the double was built without NCCL's header")
        self.assertNotIn("through host memory", notes)

    def test_on_one_gpu_they_sum_through_the_host(self) -> None:
        loss, notes = train("cuda:0", *TWO_RANKS, "env", *ON_DOUBLE)
        self.assertAlmostEqual(loss, train("cpu")[0], delta=1e-5)
        self.assertIn("through host memory", notes)


class BadSteps(unittest.TestCase):
    """Rank 1 alone meets something bad, in step 3 of 5. Checkpoints are due after steps 2 and 4."""

    def assert_fails_in_both(self, device: str, word: int, size: float, message: str) -> str:
        """Gives what rank 0 printed."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "my.toml").write_text(TWO_INPUTS)
        for name, code, bad in [("words", "q", word), ("sizes", "f", size), ("kinds", "q", 1)]:
            (folder / f"{name}.npy").write_bytes(npy(code, [0] * 11 + [bad] + [0] * 8))
        train = [COMMAND, "train", "my.toml", "--threads=1", f"--device={device}"]
        words = [*TWO_RANKS, "sh", "-c", TO_ITS_END, "sh", "env", *ON_DOUBLE, *train]
        subprocess.run(words, cwd=folder, capture_output=True, timeout=300, check=False)
        for rank in (0, 1):
            errors = (folder / f"errors-{rank}").read_text()
            self.assertRegex(errors, rf"error: .*{message}.* \(in the process of rank 1\)")
            self.assertEqual((folder / f"status-{rank}").read_text(), "1\n")
        self.assertEqual([path.name for path in folder.glob("out/checkpoints/*")], ["step-0000000002.weft"])
        return (folder / "errors-0").read_text()

    def test_a_bad_index_with_nccl(self) -> None:
        notes = self.assert_fails_in_both("auto", 7, 0, "index 7 is outside")
        if "NCCL is not installed" in notes:
            self.skipTest("the double was built without NCCL's header")
        self.assertNotIn("through host memory", notes)

    def test_a_bad_index_while_summing_through_the_host(self) -> None:
        self.assertIn("through host memory", self.assert_fails_in_both("cuda:0", 7, 0, "index 7 is outside"))

    def test_a_loss_that_is_not_finite(self) -> None:
        for device in ("auto", "cuda:0"):
            self.assert_fails_in_both(device, 0, math.nan, 'NaN at step 3: the input "sizes" holds NaN')


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
