"""The records that let clang-tidy skip what has not changed."""

import json
import shlex
import shutil
import subprocess
import sys

from checkout import CheckoutTest, write_tool


class TidyTest(CheckoutTest):
    def setUp(self) -> None:
        super().setUp()
        write_tool(self.tools / "clang-tidy", '[[ $1 == --version ]] || ! grep -q finding "${*: -1}"')
        sources = {"a.cpp": '#include "weft/outer.h"', "b.cpp": "", "outer.h": '#include "inner.h"', "inner.h": ""}
        for name, text in sources.items():
            (self.root / "models" / name).write_text(text)
        self.configure("-O2")

    def configure(self, flag: str) -> None:
        build = self.root / "build"
        shutil.rmtree(build, ignore_errors=True)
        (build / "include").mkdir(parents=True)
        (build / "include/weft").symlink_to(self.root / "models")
        entries = [
            {"directory": str(build), "file": file, "command": shlex.join(["c++", flag, f"-I{build}/include", file])}
            for file in (str(self.root / "models" / name) for name in ("a.cpp", "b.cpp"))
        ]
        (build / "compile_commands.json").write_text(json.dumps(entries))

    def checked(self, names: str = "a.cpp b.cpp", status: int = 0) -> list[str]:
        self.log.write_text("")
        command = [sys.executable, "../scripts/tidy.py", "../build", *names.split()]
        result = subprocess.run(command, cwd=self.root / "models", env=self.environment, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return sorted(call.rpartition("/")[2] for call in self.calls("clang-tidy") if call.endswith(".cpp"))

    def test_only_what_changed_is_checked_again(self) -> None:
        self.assertEqual(self.checked(), ["a.cpp", "b.cpp"])
        self.assertEqual(self.checked(), [])
        (self.root / "models/inner.h").write_text("// changed")
        self.assertEqual(self.checked(), ["a.cpp"])
        (self.root / ".clang-tidy").write_text("Checks: []")
        self.assertEqual(self.checked(), ["a.cpp", "b.cpp"])
        self.configure("-O3")
        self.assertEqual(self.checked(), ["a.cpp", "b.cpp"])

    def test_checkouts_share_the_records(self) -> None:
        self.checked()
        self.root = self.root.rename(self.scratch / "another clone")
        self.configure("-O2")
        self.assertEqual(self.checked(), [])

    def test_a_finding_fails_every_time(self) -> None:
        (self.root / "models/b.cpp").write_text("finding")
        self.assertEqual(self.checked(status=1), ["a.cpp", "b.cpp"])
        self.assertEqual(self.checked(status=1), ["b.cpp"])

    def test_a_header_is_checked_through_a_unit_that_includes_it(self) -> None:
        self.assertEqual(self.checked("inner.h"), ["a.cpp"])
