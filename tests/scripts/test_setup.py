"""./run and ./test: the environment, the build and the command."""

import hashlib
import os
import signal
import subprocess
import time

from checkout import INSTALLER, CheckoutTest, write_tool


class CommandTest(CheckoutTest):
    def test_the_command_gets_arguments_folder_input_and_output(self) -> None:
        self.environment["STATUS"] = "2"
        output, errors = self.call("run", "train", "a b.toml", "", "$HOME *", status=2, stdin="typed\n")
        self.assertEqual(output.splitlines(), [str(self.scratch), "train", "a b.toml", "", "$HOME *", "typed"])
        self.assertIn("noise from the installer", errors)
        self.assertIn("[1/1] Linking", errors)

    def test_with_nothing_stale_only_ninja_runs_and_nothing_is_said(self) -> None:
        self.call("run")
        self.log.write_text("")
        self.assertEqual(self.call("run", "devices")[1], "")
        self.assertEqual(self.log.read_text().splitlines(), ["ninja cli/all kernels/all", "weft devices"])

    def test_test_builds_everything_and_reports_failure(self) -> None:
        self.assertEqual(self.call("test", "-R", "graph")[0], f"{self.root.parent / 'shared'}\n")
        self.assertEqual(self.calls("ninja")[-1], "ninja all")
        self.assertEqual(self.calls("ctest"), ["ctest --preset release -R graph"])
        (self.flags / "fail-ctest").touch()
        self.call("test", status=1)

    def test_a_stale_command_is_not_run_after_a_failed_build(self) -> None:
        self.call("run")
        (self.flags / "fail-ninja").touch()
        self.assertIn("the build failed", self.call("run", status=1)[1])
        self.assertEqual(len(self.calls("weft")), 1)

    def test_changed_options_configure_again(self) -> None:
        self.call("run")
        self.environment["WEFT_WERROR"] = "ON"
        self.call("run")
        self.assertEqual(["-DWEFT_WERROR=ON" in call for call in self.calls("cmake")], [False, True])


class EnvironmentTest(CheckoutTest):
    def start_and_hold_the_installer(self) -> subprocess.Popen[str]:
        (self.flags / "hold").touch()
        self.addCleanup((self.flags / "hold").unlink, missing_ok=True)
        process = self.start("run")
        while not (self.flags / "installing").exists():
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def test_mamba_and_conda_serve_too(self) -> None:
        installer = self.tools / "micromamba"
        for name in ("mamba", "conda"):
            installer = installer.rename(self.tools / name)
            (self.root / "environment.yml").write_text(f"# for {name}\n")
            self.call("run")
            self.assertEqual(len(self.calls(name)), 1)

    def test_a_changed_environment_or_a_moved_checkout_starts_afresh(self) -> None:
        self.call("run")
        (self.root / "environment.yml").write_text("changed")
        self.call("run")
        self.root = self.root.rename(self.scratch / "moved")
        self.call("run")
        self.assertEqual((len(self.calls("micromamba")), len(self.calls("cmake"))), (3, 3))

    def test_spaces_are_escaped_for_gcc(self) -> None:
        self.call("run")
        specs = (self.root / ".env/build/lib/gcc/target/14/specs").read_text()
        self.assertIn("/my\\ projects/weft\\ 1/.env/build/lib\n", specs)

    def test_a_killed_installation_is_done_again(self) -> None:
        process = self.start_and_hold_the_installer()
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        (self.flags / "hold").unlink()
        self.call("run")
        self.assertEqual((len(self.calls("micromamba")), len(self.calls("weft"))), (2, 1))

    def test_a_failed_step_is_done_again(self) -> None:
        for tool, message in (("micromamba", "could not install"), ("cmake", "configuring failed")):
            (self.flags / f"fail-{tool}").touch()
            self.assertIn(message, self.call("run", status=1)[1])
            (self.flags / f"fail-{tool}").unlink()
        self.call("run")
        self.assertEqual([len(self.calls(tool)) for tool in ("micromamba", "cmake", "weft")], [2, 2, 1])

    def test_two_runs_at_once_set_up_once(self) -> None:
        first = self.start_and_hold_the_installer()
        second = self.start("run")
        assert second.stderr is not None
        self.assertIn("waiting for another set-up", second.stderr.readline())
        (self.flags / "hold").unlink()
        for process in (first, second):
            process.communicate(timeout=60)
            self.assertEqual(process.returncode, 0)
        self.assertEqual([len(self.calls(tool)) for tool in ("micromamba", "cmake", "weft")], [1, 1, 2])

    def test_a_running_command_does_not_hold_up_another(self) -> None:
        with self.start("run") as running:
            assert running.stdout is not None
            running.stdout.readline()
            self.assertEqual(self.call("run")[1], "")


class MicromambaDownloadTest(CheckoutTest):
    def setUp(self) -> None:
        super().setUp()
        (self.tools / "micromamba").unlink()
        self.program = self.served / "micromamba-linux-64"
        write_tool(self.program, INSTALLER)
        self.program.with_suffix(".sha256").write_text(hashlib.sha256(self.program.read_bytes()).hexdigest())

    def test_curl_fetches_it_once(self) -> None:
        self.lend("curl")
        self.call("run")
        self.program.unlink()
        (self.root / "environment.yml").write_text("changed")
        self.call("run")
        self.assertEqual(len(self.calls("micromamba")), 2)

    def test_wget_fetches_it_too(self) -> None:
        self.lend("wget")
        self.call("run")
        self.assertEqual(len(self.calls("micromamba")), 1)

    def test_a_wrong_checksum_stops_it_from_running(self) -> None:
        self.lend("curl")
        write_tool(self.program, f"{INSTALLER}# changed")
        for _ in range(2):
            self.assertIn("does not match its published checksum", self.call("run", status=1)[1])
        self.assertEqual(self.log.read_text(), "")

    def test_a_failed_download_says_why(self) -> None:
        self.assertIn("needs curl or wget", self.call("run", status=1)[1])
        self.lend("curl")
        self.program.unlink()
        self.assertIn("cannot download http://127.0.0.1", self.call("run", status=1)[1])


class CudaTest(CheckoutTest):
    def toolkit_in_use(self, driver: str = "580.65.06") -> str | None:
        write_tool(self.tools / "nvidia-smi", f"echo {driver}")
        self.call("run")
        return self.calls("cmake")[-1].partition("-DCUDAToolkit_ROOT=")[2] or None

    def test_a_gpu_without_a_toolkit_gets_one(self) -> None:
        for _ in range(2):
            self.assertEqual(self.toolkit_in_use(), str(self.root / ".env/cuda"))
        self.assertEqual([call.endswith("cuda.yml") for call in self.calls("micromamba")], [False, True])

    def test_the_machines_own_toolkit_comes_first(self) -> None:
        include = self.scratch / "toolkit/include"
        include.mkdir(parents=True)
        (include / "cuda.h").write_text("#define CUDA_VERSION 13000\n")
        (include / "cudnn_version.h").write_text("#define CUDNN_MAJOR 9\n")
        self.assertEqual(self.toolkit_in_use(), str(include.parent))
        self.assertEqual(len(self.calls("micromamba")), 1)

    def test_an_old_driver_or_the_switch_leaves_it_out(self) -> None:
        self.assertIsNone(self.toolkit_in_use("535.104.05"))
        self.environment["WEFT_CUDA"] = "OFF"
        self.assertIsNone(self.toolkit_in_use())
        self.assertEqual(len(self.calls("micromamba")), 1)

    def test_a_failed_installation_leaves_the_cpu_working(self) -> None:
        self.call("run")
        (self.flags / "fail-micromamba").touch()
        self.assertIsNone(self.toolkit_in_use())
        self.assertIn("building without CUDA", self.call("run")[1])
