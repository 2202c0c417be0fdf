"""Installs a build, moves the package, and uses it from outside the checkout.

WEFT_BUILD names the build's folder. CMAKE_COMMAND, CXX, NM and CMAKE_PREFIX_PATH are those of the build, and
CUDA_STUB is the toolkit's stand-in for the driver, if the CUDA module was built.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CMAKE = os.environ["CMAKE_COMMAND"]
RELEASED = ROOT / "tests/compatibility"


class Package(unittest.TestCase):
    folder: Path
    package: Path
    library: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.call(CMAKE, "--install", os.environ["WEFT_BUILD"], "--prefix", "first")
        cls.package = (cls.folder / "first").rename(cls.folder / "moved here")
        cls.library = next(cls.package.glob("**/libweft.so"))
        shutil.copytree(ROOT / "tests/package/consumer", cls.folder / "consumer")
        for source in (ROOT / "examples/train_and_reload.cpp", RELEASED / "interface1/program.c"):
            shutil.copy(source, cls.folder / "consumer")

    @classmethod
    def call(cls, *words: str | Path, env: dict[str, str] | None = None) -> str:
        result = subprocess.run(words, cwd=cls.folder, env=env, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise AssertionError(f"{words} failed:\n{result.stdout}{result.stderr}")
        return result.stdout

    def test_the_command_trains_with_its_own_libraries(self) -> None:
        command = self.package / "bin/weft"
        loaded = re.findall(r"(\S+) => (.*) \(0x", self.call(command, env={"LD_TRACE_LOADED_OBJECTS": "1"}))
        foreign = {name.split(".")[0] for name, path in loaded if not path.startswith(str(self.package))}
        self.assertLessEqual(foreign, {"libc", "libm", "libdl", "librt", "libpthread"})
        shutil.copy(RELEASED / "interface1/wide.toml", self.folder)
        result = json.loads(self.call(command, "train", "wide.toml", "--device=cpu", "--json", env={}))
        self.assertGreater(result["test_accuracy"], 0.9)

    def test_the_libraries_come_with_their_licences(self) -> None:
        records = (Path(CMAKE).parents[1] / "conda-meta").glob("libexif-*.json")
        if not any(Path(json.loads(record.read_text())["extracted_package_dir"]).is_dir() for record in records):
            self.skipTest("the libraries are not in conda's cache")
        texts = self.package / "share/doc/weft/third-party"
        for pattern in ("libexif-*/COPYING", "cli11-*/LICENSE", "libstdcxx-*/COPYING3", "libstdcxx-*/*EXCEPTION"):
            self.assertTrue(any(texts.glob(pattern)), pattern)

    def test_no_text_names_the_checkout_and_no_header_is_internal(self) -> None:
        for file in [*self.package.glob("**/*.cmake"), *self.package.glob("**/*.h")]:
            self.assertNotRegex(file.read_text(), f"{re.escape(str(ROOT))}|// Internal", file)

    def test_only_the_public_interface_is_exported(self) -> None:
        table = self.call(os.environ["NM"], "--dynamic", "--defined-only", "--demangle", self.library)
        symbols = [line.split(maxsplit=2)[2] for line in table.splitlines() if " A " not in line]
        public = [symbol for symbol in symbols if not symbol.endswith("@WEFT_PRIVATE")]
        self.assertIn("weft_model_load@@WEFT", public)
        self.assertEqual([symbol for symbol in symbols if not re.match(r"([\w ]+ for )?weft(::|_)", symbol)], [])
        self.assertEqual([symbol for symbol in public if re.search(r"weft::(cpu|cli|op|Node|Graph)\b", symbol)], [])
        self.assertEqual([symbol for symbol in symbols if re.search(r"weft::(cpu|cli|proto|onnx)::", symbol)], [])

    @unittest.skipUnless(os.environ.get("CUDA_STUB"), "the CUDA module is not built")
    def test_the_cuda_module_is_found_and_links(self) -> None:
        (self.folder / "driver").mkdir()
        (self.folder / "driver/libcuda.so.1").symlink_to(os.environ["CUDA_STUB"])
        env = {"LD_LIBRARY_PATH": str(self.folder / "driver"), "LD_BIND_NOW": "1"}
        devices = json.loads(self.call(self.package / "bin/weft", "devices", "--json", env=env))["devices"]
        self.assertIn("stub", devices[1]["problem"].lower())  # Which only the module, once loaded, can find out.

    def test_a_project_builds_on_it(self) -> None:
        self.call(CMAKE, "-S", "consumer", "-B", "built", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={self.package}")
        self.call(CMAKE, "--build", "built", "--parallel", "2")
        self.assertIn("the reloaded model is right", self.call("built/train_and_reload", env={}))
        self.call("built/from_c", RELEASED / "version1/tagger/model.weft", "trained.weft", env={})
        self.assertEqual(self.call("built/with_protobuf_and_openmp", env={}), "5 alone, 6 in a team of 3\n")

    def test_fetching_the_source_adds_no_tests_and_no_flags(self) -> None:
        fetch = ["-DWEFT_GIT=unused", f"-DFETCHCONTENT_SOURCE_DIR_WEFT={ROOT}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        self.call(CMAKE, "-S", "consumer", "-B", "fetched", "-G", "Ninja", *fetch, "-DWEFT_CUDA=OFF")
        units = json.loads((self.folder / "fetched/compile_commands.json").read_text())
        self.assertEqual([unit["file"] for unit in units if unit["file"].startswith(str(ROOT / "tests"))], [])
        commands = {Path(unit["output"]).parent.name: unit["command"] for unit in units}
        self.assertNotRegex(commands["bystander.dir"], r" -(std|O|W|fPI|I|D)")
        self.assertNotRegex(commands["train_and_reload.dir"], r" -(O|W|fPI|fopenmp|D)")
        self.assertIn(" -O2", commands["weft_runtime.dir"])


if __name__ == "__main__":
    unittest.main()
