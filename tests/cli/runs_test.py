"""Runs that are killed, interrupted, starved of disk, watched, and spread over processes.

WEFT_COMMAND names the command, WEFT_MPIRUN Open MPI's launcher, and WEFT_KILLS how many runs to kill.
"""

import html.parser
import json
import os
import random
import re
import resource
import signal
import struct
import subprocess
import tempfile
import time
import unittest
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

COMMAND = os.environ["WEFT_COMMAND"]
MPIRUN = os.environ.get("WEFT_MPIRUN", "")
# The ranks talk through shared memory alone.
ON_THIS_MACHINE = ["--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
# Open MPI leaks, with stacks too short for a suppression.
NO_LEAK_CHECK = ["-x", "LSAN_OPTIONS=detect_leaks=0"]

# All that has state: dropout, shuffling, running statistics, accumulation, averages, a plateau and a best epoch.
BUSY = """
model = { name = "cnn", channels = [4], hidden = [16], dropout = 0.2 }
data.train.synthetic = { samples = 500, shape = [1, 8, 8], classes = 3, separation = 0.2 }
data.validation = 0.2
train = { epochs = 5, batch_size = 16, accumulate = 2, average_decay = 0.9, keep_best = true, metrics = "f1" }
optimizer = { name = "adamw", rate = 0.03, clip_norm = 1 }
schedule = { name = "plateau", patience = 0, factor = 0.7, warm_up_steps = 5 }
checkpoint.every_steps = 7
log.every_steps = 10
"""


def crc32c(data: bytes) -> int:
    value = 0xFFFFFFFF
    for byte in data:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value ^ 0xFFFFFFFF


def noisy_png(brightness: int) -> bytes:
    """Grey, of 12 by 12 pixels."""
    rows = b"".join(bytes([0] + [brightness + random.randrange(128) for _ in range(12)]) for _ in range(12))
    chunks = [b"IHDR" + struct.pack(">IIB4x", 12, 12, 8), b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def records_in(data: bytes) -> Iterator[bytes]:
    """The records of a TFRecord file, after their checksums."""
    while data:
        (length,) = struct.unpack_from("<Q", data)
        for start, end in [(0, 8), (12, 12 + length)]:
            crc = crc32c(data[start:end])
            assert struct.unpack_from("<I", data, end)[0] == ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
        yield data[12 : 12 + length]
        data = data[16 + length :]


class Page(html.parser.HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.texts: list[str] = []
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        assert all(str(value).startswith("data:") for key, value in attrs if key in ("src", "href"))

    def handle_data(self, data: str) -> None:
        self.texts.append(data)


class RunTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.configure(BUSY)

    def configure(self, toml: str) -> None:
        (self.folder / "my.toml").write_text(toml)

    def write_images(self, count: int) -> None:
        for number in range(count):
            path = self.folder / "images" / str(number % 3) / f"{number}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(noisy_png(number % 3 * 8))

    def start(
        self, output: str, *options: str, ranks: int = 1, preexec_fn: Callable[[], object] | None = None
    ) -> subprocess.Popen[str]:
        launcher = [MPIRUN, *ON_THIS_MACHINE, *NO_LEAK_CHECK, "-n", str(ranks)] if ranks > 1 else []
        words = [COMMAND, "train", "my.toml", "--json", "--device=cpu", "--threads=1", f"--set=output={output}"]
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*launcher, *words, *options], cwd=self.folder, stdout=pipe, stderr=pipe, text=True, preexec_fn=preexec_fn
        )
        self.enterContext(process)
        self.addCleanup(process.terminate)
        return process

    def train(self, output: str, *options: str, ranks: int = 1) -> dict[str, float]:
        process = self.start(output, *options, ranks=ranks)
        result, errors = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 0, errors)
        return dict(json.loads(result))

    def failure(self, process: subprocess.Popen[str], status: int = 1) -> str:
        errors = process.communicate(timeout=120)[1]
        self.assertEqual(process.returncode, status, errors)
        return errors

    def wait_for(self, pattern: str, process: subprocess.Popen[str]) -> None:
        while not any(self.folder.glob(pattern)):
            self.assertIsNone(process.poll())
            time.sleep(0.001)

    def lines(self, path: str) -> list[Any]:
        return [json.loads(line) for line in (self.folder / path).read_text().splitlines()]

    def outcome(self, output: str) -> tuple[bytes, list[float], list[int]]:
        """What must not depend on how a run was broken up."""
        losses = [line["validation_loss"] for line in self.lines(f"{output}/log.jsonl")]
        steps = [line["steps"] for line in self.lines(f"{output}/steps.jsonl")]
        return (self.folder / output / "model.weft").read_bytes(), losses, steps


class NothingLost(RunTest):
    def test_runs_killed_at_random_moments_resume_to_the_same_bytes(self) -> None:
        self.write_images(300)
        images = "data.train = 'images'\ndata.size = 8\ndata.augment = { crop = 0.5, flip = true }"
        self.configure(re.sub("data.train.*", images, BUSY))
        started = time.monotonic()
        self.train("whole")
        seconds = time.monotonic() - started
        killed = 0
        while killed < int(os.environ.get("WEFT_KILLS", "3")):
            output = tempfile.mkdtemp(dir=self.folder)
            # A resumed run is killed too, and one that got to its end first does not count.
            statuses = []
            for share in (1, 0.5):
                process = self.start(output, "--resume")
                time.sleep(random.uniform(0, share * seconds))
                process.kill()
                statuses.append(process.wait())
            killed += statuses[0] == -signal.SIGKILL
            self.train(output, "--resume")
            self.assertEqual(self.outcome(output), self.outcome("whole"))
            self.assertEqual(list(Path(output).rglob("*.partial")), [])

    def test_a_signal_writes_a_checkpoint_and_ends_the_run(self) -> None:
        self.train("whole")
        for number in (signal.SIGINT, signal.SIGTERM):
            process = self.start(
                number.name,
                "--set=train.epochs=100000",
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            self.wait_for(f"{number.name}/checkpoints/step-*", process)
            process.send_signal(number)
            self.assertIn("interrupted", self.failure(process, -number))
            step = int(max(self.folder.glob(f"{number.name}/checkpoints/step-*")).stem.removeprefix("step-"))
            self.assertIn(f"Interrupted after step {step}", Page(self.folder / number.name / "report.html").texts)
            longer = f"--set=train.epochs={step // 25 + 2}"
            self.train("whole", longer)
            self.train(number.name, longer, "--resume")
            self.assertEqual(self.outcome(number.name), self.outcome("whole"))

    def test_checkpoints_come_by_time(self) -> None:
        self.train("out", "--set=checkpoint={every_seconds=1e-9, keep=99}", "--set=train.epochs=1")
        self.assertEqual(len(list(self.folder.glob("out/checkpoints/*"))), 25)

    def test_a_full_disk_harms_no_checkpoint(self) -> None:
        self.train("out", "--set=train.epochs=1", "--set=model.hidden=[256]")
        before = {path: path.read_bytes() for path in self.folder.glob("out/checkpoints/*")}

        def limit_files() -> None:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        errors = self.failure(self.start("out", "--resume", "--set=model.hidden=[256]", preexec_fn=limit_files))
        self.assertIn("cannot write out/checkpoints/step-0000000028.weft", errors)
        self.assertEqual({path: path.read_bytes() for path in self.folder.glob("out/checkpoints/*")}, before)

    def test_a_diverged_run_keeps_its_last_good_checkpoint(self) -> None:
        self.train("whole")
        self.train("out", "--set=train.epochs=1")
        errors = self.failure(self.start("out", "--resume", "--set=optimizer.rate=1e30"))
        self.assertIn("at step 28: the first node to give", errors)
        self.train("out", "--resume")
        self.assertEqual(self.outcome("out"), self.outcome("whole"))

    def test_other_samples_or_layers_are_refused_by_name(self) -> None:
        self.configure('data.train = "a.ctf"\nmodel.layers = [{ type = "dense", width = 2 }, "relu"]')
        (self.folder / "a.ctf").write_text("|x 1 |y 0\n|x 2 |y 1\n")
        self.train("out")
        self.assertIn('"tanh"]', self.failure(self.start("out", "--resume", "--set=model.layers.1=tanh")))
        (self.folder / "a.ctf").rename(self.folder / "b.ctf")
        self.train("out", "--resume", "--set=data.train=b.ctf", "--set=train.epochs=2")
        (self.folder / "a.ctf").write_text("|x 1 |y 0\n|x 3 |y 1\n")
        self.assertIn("its training files' checksum is", self.failure(self.start("out", "--resume")))

    def test_other_splits_cannot_renumber_the_labels_or_change_what_is_watched(self) -> None:
        for name, tags in {"train": "BC", "first": "AB", "last": "BD", "few": "A"}.items():
            (self.folder / f"{name}.conll").write_text("".join(f"word {tag}\n\n" for tag in tags))
        self.configure("data = { train = 'train.conll', validation = 'first.conll' }\nmodel.name = 'tagger'")
        self.train("out")
        self.assertIn("of the tags", self.failure(self.start("out", "--resume", "--set=data.validation=last.conll")))
        other = ["--resume", "--set=data.validation=few.conll"]
        self.train("out", *other)
        self.train("out", "--set=train.patience=1")
        self.assertIn("data.validation is 2 samples", self.failure(self.start("out", "--set=train.patience=1", *other)))
        self.assertIn("would replace", self.failure(self.start("out", "--set=model={file='out/model.weft'}")))

    def test_an_error_in_scoring_costs_no_step(self) -> None:
        (self.folder / "a.ctf").write_text("|x 1 |y 0\n|x 2 |y 1\n")
        (self.folder / "b.ctf").write_text("|x 1 |y 0\n|x 3e38 |y 1\n")
        self.configure("data = { train = 'a.ctf', test = 'b.ctf' }\nmodel.name = 'mlp'\ntrain.loss = 'squared_error'")
        self.assertIn("first at sample 1", self.failure(self.start("out")))
        self.assertEqual([path.name for path in self.folder.glob("out/checkpoints/*")], ["step-0000000001.weft"])
        self.assertEqual(self.train("out", "--resume", "--set=data.test=a.ctf")["steps"], 1)


class SeeingARun(RunTest):
    def test_the_best_epoch_is_reported_everywhere(self) -> None:
        result = self.train("out", "--set=train.watch=validation_f1")
        best = max(self.lines("out/log.jsonl"), key=lambda line: line["validation_f1"])
        self.assertEqual((result["model_epoch"], result["validation_loss"]), (best["epoch"], best["validation_loss"]))
        words = [COMMAND, "eval", "my.toml", "--json", "--device=cpu", "--threads=1", "--set=output=out"]
        scored = json.loads(subprocess.check_output(words, cwd=self.folder))
        self.assertEqual(scored["validation_loss"], best["validation_loss"])
        page = Page(self.folder / "out/report.html")
        self.assertIn(f"On the validation data after epoch {best['epoch']}.", page.texts)
        self.assertEqual(page.tags.count("svg"), 5)
        self.assertEqual(page.tags.count("img"), min(24, round(100 * (1 - best["validation_accuracy"]))))

        (events,) = self.folder.glob("out/tensorboard/*tfevents*")
        records = list(records_in(events.read_bytes()))
        self.assertEqual(len(records), 2 + 12 + 5)
        self.assertIn(b"epoch/validation_loss\x15" + struct.pack("<f", best["validation_loss"]), b"".join(records))
        self.assertIn('"validation_f1"', self.failure(self.start("out", "--set=train.watch=validation_f2")))

    def test_names_stay_text_in_the_report(self) -> None:
        names = ["<script>alert(1)</script>", "\"'><img/src=x>&amp;"]
        (self.folder / "a.conll").write_text("".join(f"word\t{name}\n\n" for name in names))
        self.configure(
            f"data = {{ train = 'a.conll', test = 'a.conll', source = '{names[0]}' }}\nmodel.name = 'tagger'"
        )
        self.train("<b>")
        page = Page(self.folder / "<b>/report.html")
        self.assertLessEqual({*names, "<b>"}, set(page.texts))
        self.assertFalse({"script", "img"} & set(page.tags))


@unittest.skipUnless(Path(MPIRUN).is_file(), "there is no mpirun")
class SeveralProcesses(RunTest):
    def test_ranks_match_one_process(self) -> None:
        # The last batch of each has fewer samples than there are ranks.
        common = "train = { epochs = 2, batch_size = 16 }\ndata.validation = 0.2\n"
        mlp = 'model = { name = "mlp", hidden = [16] }\ndata.train.synthetic = { samples = 101, shape = [5] }'
        tagger = 'model = { name = "tagger", embedding = 8, width = 8 }\n'
        tagger += 'data.train.strings = { task = "previous", samples = 101 }'
        for toml in (mlp, tagger):
            self.configure(common + "optimizer = { name = 'sgd', rate = 0.5, momentum = 0.9 }\n" + toml)
            alone = self.train("out")
            for ranks in (2, 3):
                shared = self.train("out", ranks=ranks)
                for figure in ("loss", "accuracy", "validation_loss", "steps"):
                    self.assertAlmostEqual(shared[figure], alone[figure], delta=1e-5, msg=f"{ranks} ranks: {toml}")

    def test_ranks_that_read_only_their_shares_match_one_process(self) -> None:
        self.write_images(22)
        (self.folder / "images/1/damaged.png").write_bytes(noisy_png(0)[:60])
        (self.folder / "a.csv").write_text("x,label\n" + "".join(f"{n % 7},{'aab'[n % 3]}\n" for n in range(22)))
        images = "data = { train = 'images', skip_damaged = true, augment = { crop = 0.5, flip = true } }"
        table = "data = { train = 'a.csv', window_bytes = 1 }"
        train = "train = { epochs = 2, batch_size = 7, class_weights = 'balanced' }"
        for data in (images, table):
            self.configure(f"{data}\n{train}\nmodel = {{ name = 'mlp', hidden = [8] }}\noptimizer.name = 'sgd'")
            self.assertAlmostEqual(self.train("out", ranks=3)["loss"], self.train("out")["loss"], delta=1e-5, msg=data)

    def test_a_run_resumes_on_another_number_of_processes(self) -> None:
        self.configure("model.name = 'mlp'\ndata.train.synthetic = { samples = 40, shape = [5] }\ntrain.epochs = 3")
        self.train("out", "--set=train.epochs=1")
        self.train("out", "--set=train.epochs=2", "--resume", ranks=2)
        self.assertAlmostEqual(self.train("out", "--resume")["loss"], self.train("whole")["loss"], delta=1e-5)

    def test_a_dead_rank_ends_the_job_and_it_resumes(self) -> None:
        job = self.start("out", "--set=train.epochs=100000", ranks=2)
        self.wait_for("out/checkpoints/step-*", job)
        children = [path.read_text() for path in Path(f"/proc/{job.pid}/task").glob("*/children")]
        os.kill(int(" ".join(children).split()[-1]), signal.SIGKILL)
        job.communicate(timeout=120)
        self.assertNotEqual(job.returncode, 0)
        epochs = f"--set=train.epochs={len(self.lines('out/log.jsonl')) + 2}"
        self.train("out", epochs, "--resume", ranks=2)
        self.train("whole", epochs, ranks=2)
        self.assertEqual(self.outcome("out"), self.outcome("whole"))


if __name__ == "__main__":
    unittest.main()
