"""Runs clang-tidy on the translation units that are or include the given files, and remembers those that pass.

Usage: tidy.py BUILD_FOLDER FILE...

A unit is known by the contents of its project files, its flags, the configuration and the tool's version. Paths count
relative to the checkout, so all checkouts share the records in the user's cache folder.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft" / "tidy"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
PRECOMPILED = "/cmake_pch.hxx"
# Compiler warnings are left to the build.
COMMAND = ["clang-tidy", "--quiet", "--extra-arg=-w"]


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: list[str]
    files: set[Path]  # The source, and the project's headers that it includes, directly or not.


@functools.cache
def direct_includes(file: Path, folders: tuple[Path, ...]) -> set[Path]:
    """Ignores conditions, so it may find too many but never too few."""
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    candidates = (folder / name for name in names for folder in (file.parent, *folders))
    return {candidate.resolve() for candidate in candidates if candidate.is_file()}


def read_unit(entry: dict[str, str], build: Path) -> Unit:
    source = Path(entry["directory"], entry["file"]).resolve()
    flags = shlex.split(entry["command"])
    named = (Path(entry["directory"], flag.removeprefix("-I")).resolve() for flag in flags[1:])
    folders = tuple(
        folder
        for folder in named
        if folder.is_dir()
        and (folder.is_relative_to(build) or folder.is_relative_to(ROOT))
        and not folder.is_relative_to(ROOT / ".env")
    )
    files, pending = {source}, [source]
    while pending:
        found = direct_includes(pending.pop(), folders) - files
        files |= found
        pending += found
    return Unit(source, flags, files)


def record_of(unit: Unit, build: Path, version: str) -> Path:
    def portable(text: str) -> str:
        return text.replace(str(build), "BUILD").replace(str(ROOT), "ROOT")

    settings = [Path(__file__), ROOT / "environment.yml", *(folder / ".clang-tidy" for folder in unit.source.parents)]
    files = [*unit.files, *(file for file in settings if file.is_file())]
    contents = sorted(f"{portable(str(file))} {hashlib.sha256(file.read_bytes()).hexdigest()}" for file in files)
    key = json.dumps([version, [portable(flag) for flag in unit.flags], contents])
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def select(units: list[Unit], files: set[Path]) -> list[Unit]:
    """The units among the files, and for each header that those leave out, the smallest unit that includes it."""
    selected = [unit for unit in units if unit.source in files]
    for file in sorted(files):
        if any(file in unit.files for unit in selected):
            continue
        if users := [unit for unit in units if file in unit.files]:
            selected.append(min(users, key=lambda unit: len(unit.files)))
        else:
            print(f"clang-tidy: skipped {file}, which this build does not compile", flush=True)
    return selected


def write_database(units: list[Unit], folder: Path, build: Path) -> None:
    """Gives clang-tidy the units' commands, with Clang's own compiled headers in place of those of the build."""
    compiled: dict[str, str] = {}
    entries = []
    for unit in units:
        flags = list(unit.flags)
        if header := next((flag for flag in flags if flag.endswith(PRECOMPILED)), None):
            place = flags.index(header)
            if header not in compiled:
                compiled[header] = str(folder / f"{len(compiled)}.pch")
                precompile(header, flags[: place - 1], compiled[header], build)
            flags[place - 1 : place + 1] = ["-include-pch", compiled[header]]
        entries.append({"directory": str(build), "file": str(unit.source), "arguments": flags})
    (folder / "compile_commands.json").write_text(json.dumps(entries))


def precompile(header: str, command: list[str], output: str, build: Path) -> None:
    """Finds the standard library beside the build's compiler, as clang-tidy does."""
    compiler = Path(command[0])
    target = subprocess.check_output([compiler, "-dumpmachine"], text=True)
    toolchain = ["-ccc-install-dir", str(compiler.parent), f"--target={target.strip()}"]
    flags = [
        flag for flag in command[1:] if flag == "-DNDEBUG" or not flag.startswith("-D")
    ]  # Units differ in the rest.
    options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", header, "-o", output]
    subprocess.run(["clang++-22", *toolchain, *flags, *options], cwd=build, check=True)


def passes(unit: Unit, record: Path, database: Path) -> bool:
    command = [*COMMAND, "-p", str(database), str(unit.source)]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    if result.returncode != 0:
        print(f"{result.stdout}clang-tidy: {unit.source} failed", flush=True)
        return False
    record.touch()
    return True


def main(build: Path, files: set[Path]) -> int:
    database = build / "compile_commands.json"
    if not database.is_file():
        sys.exit(f"clang-tidy: there is no {database}; run ./test first")
    start = time.monotonic()
    # The rest of the output names the processor.
    version = subprocess.check_output(["clang-tidy", "--version"], text=True).partition("Host CPU")[0]
    entries = [entry for entry in json.loads(database.read_text()) if Path(entry["directory"], entry["file"]).exists()]
    units = select([read_unit(entry, build) for entry in entries], files)
    stale = [(unit, record) for unit in units if not (record := record_of(unit, build, version)).exists()]
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        write_database([unit for unit, _ in stale], Path(folder), build)
        failures = list(pool.map(lambda job: passes(job[0], job[1], Path(folder)), stale)).count(False)
    seconds = time.monotonic() - start
    print(f"clang-tidy: {len(stale)} checked in {seconds:.0f} s, {len(units) - len(stale)} unchanged, {failures} bad")
    return 1 if failures else 0


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]).resolve(), {Path(name).resolve() for name in sys.argv[2:]}))
