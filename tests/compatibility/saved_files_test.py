"""Models and checkpoints of each format version, which every later release must open. They are never made again.

Each folder has configs, what one epoch of each wrote, and in `expected.json` the test loss after one epoch and two.
WEFT_COMMAND names the command.
"""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


def weft(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [os.environ["WEFT_COMMAND"], *arguments, "--device=cpu", "--json"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


class SavedFiles(unittest.TestCase):
    def assert_loss(self, result: subprocess.CompletedProcess[str], expected: float) -> None:
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertAlmostEqual(json.loads(result.stdout.splitlines()[-1])["test_loss"], expected, delta=1e-4)

    def test_models_score_and_checkpoints_resume(self) -> None:
        records = sorted(Path(__file__).parent.glob("version*/expected.json"))
        self.assertTrue(records)
        for record in records:
            for name, (saved, resumed) in json.loads(record.read_text()).items():
                with self.subTest(record.parent.name, config=name), tempfile.TemporaryDirectory() as folder:
                    config = shutil.copytree(record.parent, Path(folder, "copy")) / f"{name}.toml"
                    self.assert_loss(weft("eval", config), saved)
                    result = weft("train", config, "--resume", "--set=train.epochs=2")
                    self.assert_loss(result, resumed)
                    self.assertNotIn("epoch 1/2", result.stderr)


if __name__ == "__main__":
    unittest.main()
