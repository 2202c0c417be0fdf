"""A scratch copy of the scripts, in a path with spaces, with stand-ins for every tool that installs or builds."""

import functools
import http.server
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = """bash cat chmod cp cut date dirname flock grep gzip head mkdir mv nproc readlink rm sed sha256sum
sleep sync touch uname"""

# Each stand-in notes its call in $LOG. The files $FLAGS/hold and $FLAGS/fail-NAME make it wait or fail.
PREAMBLE = """#!/usr/bin/env bash
echo "${0##*/} $*" >>"$LOG"
[[ -e $FLAGS/fail-${0##*/} ]] && exit 1
"""
INSTALLER = """
while [[ $1 != --prefix ]]; do shift; done
[[ -e $2 ]] && exit 1
mkdir -p "$2/lib/gcc/target/14"
cp -r "$TOOLCHAIN" "$2/bin"
echo "-rpath $2/lib" >"$2/lib/gcc/target/14/specs"
echo "noise from the installer"
cat >/dev/null
touch "$FLAGS/installing"
while [[ -e $FLAGS/hold ]]; do sleep 0.02; done
"""
TOOLCHAIN = {
    "cmake": "mkdir -p build && touch build/build.ninja",
    "ninja": """[[ $* == *clean ]] && exit
[[ -e bin/weft ]] && echo "ninja: no work to do." && exit
echo "[1/1] Linking" && mkdir -p bin && cp "$TOOLCHAIN/weft" bin""",
    "ctest": 'echo "$WEFT_SHARED"',
    "weft": 'printf "%s\\n" "$PWD" "$@"; cat; exit "${STATUS:-0}"',
}


def write_tool(path: Path, body: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{PREAMBLE}{body}\n")
    path.chmod(0o755)


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


class CheckoutTest(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.root = self.scratch / "my projects" / "weft 1"
        self.tools, self.flags, self.served = (self.scratch / name for name in ("tools", "flags", "served"))
        for folder in (self.tools, self.flags, self.served, self.root / "models"):
            folder.mkdir(parents=True)
        shutil.copytree(ROOT / "scripts", self.root / "scripts")
        for name in ("run", "test", "environment.yml", "CMakePresets.json"):
            shutil.copy(ROOT / name, self.root)
        for name in SYSTEM_TOOLS.split():
            self.lend(name)
        for name, body in TOOLCHAIN.items():
            write_tool(self.scratch / "toolchain" / name, body)
        write_tool(self.tools / "micromamba", INSTALLER)
        self.log = self.scratch / "log"
        self.log.touch()
        url = self.serve(self.served)
        self.environment = {
            "PATH": str(self.tools),
            "HOME": str(self.scratch / "home"),
            "LOG": str(self.log),
            "FLAGS": str(self.flags),
            "TOOLCHAIN": str(self.scratch / "toolchain"),
            "CUDAToolkit_ROOT": str(self.scratch / "toolkit"),
            "WEFT_MICROMAMBA_URL": url,
            "WEFT_FASHION_MNIST_URL": url,
        }

    def lend(self, name: str) -> None:
        """Puts one of the machine's own tools on the path."""
        found = shutil.which(name)
        if found is None:
            self.skipTest(f"{name} is not installed")
        (self.tools / name).symlink_to(found)

    def serve(self, folder: Path) -> str:
        server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=str(folder)))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def start(self, script: str, *arguments: str) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [self.root / script, *arguments],
            cwd=self.scratch,
            env=self.environment,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            start_new_session=True,
        )

    def call(self, script: str, *arguments: str, status: int = 0, stdin: str = "") -> tuple[str, str]:
        """Gives the standard output and the standard error."""
        process = self.start(script, *arguments)
        output, errors = process.communicate(stdin, timeout=60)
        self.assertEqual(process.returncode, status, output + errors)
        return output, errors

    def calls(self, tool: str) -> list[str]:
        return [line for line in self.log.read_text().splitlines() if line.startswith(f"{tool} ")]
