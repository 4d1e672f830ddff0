import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
COMMAND = ROOT / os.environ.get("MMAEMU_COMMAND", "build/native/bin/mmaemu")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("full") and not item.config.getoption("--full"):
        pytest.skip("runs under ./dev test --full")


class Mmaemu:
    """Runs the command in the current folder, and asserts its exit code."""

    path = COMMAND

    def __call__(self, *arguments, code=0, **options):
        result = subprocess.run(
            [COMMAND, *map(str, arguments)],
            capture_output=True,
            errors="replace",
            timeout=300,
            check=False,
            **options,
        )
        assert result.returncode == code, result.stdout + result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def mmaemu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in (
        "ALLOW_GATED_KERNELS",
        "BACKEND",
        "NUM_THREADS",
        "PROFILE",
        "SPLITK_STRICT",
        "TABLE_PATH",
    ):
        monkeypatch.delenv(f"MMAEMU_{variable}", raising=False)
    # A GPU in this machine must not change what the tests see.
    monkeypatch.setenv("MMAEMU_DISABLE_CUDA", "1")
    Path("a.csv").write_text("1,2\n3,4\n")
    Path("b.csv").write_text("5,6\n7,8\n")
    return Mmaemu()


class MmaemuOnDoubles(Mmaemu):
    """The command, with tests/cuda's doubles in place of NVIDIA's libraries."""

    doubles = COMMAND.parent / "libcuda_doubles.so"

    def __init__(self, monkeypatch):
        self.setenv = monkeypatch.setenv

    def set(self, machine="", fault=""):
        self.setenv("DOUBLE_MACHINE", machine)
        self.setenv("DOUBLE_FAULT", fault)

    def calls(self, start=""):
        """What the doubles were asked since the last time."""
        log = Path("calls.log")
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return [line for line in lines if line.startswith(start)]


@pytest.fixture
def gpu(mmaemu, monkeypatch):
    if not MmaemuOnDoubles.doubles.exists():
        pytest.skip("this build has no CUDA")
    monkeypatch.delenv("MMAEMU_DISABLE_CUDA")
    for library in ("LIBCUDA", "NVRTC", "CUBLASLT", "NVML"):
        monkeypatch.setenv(f"MMAEMU_{library}_PATH", str(MmaemuOnDoubles.doubles))
    for variable in (
        "CUBLASLT_WORKSPACE_SIZE",
        "CUBLAS_WORKSPACE_CONFIG",
        "TORCH_CUBLASLT_UNIFIED_WORKSPACE",
        "MMAEMU_TORCH_VERSION",
        "MMAEMU_NVIDIA_PATH",
    ):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("MMAEMU_CACHE_DIR", "cache")
    monkeypatch.setenv("DOUBLE_LOG", "calls.log")
    return MmaemuOnDoubles(monkeypatch)


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def recordings():
    if not os.environ.get("MMAEMU_RECORDINGS"):
        pytest.skip("MMAEMU_RECORDINGS does not name the folder of GPU recordings")
    return ROOT / os.environ["MMAEMU_RECORDINGS"]


@pytest.fixture(scope="session")
def peers(tmp_path_factory):
    """Makes the packages mmaemu and mmasim importable. They are run only as black boxes."""
    folder = tmp_path_factory.mktemp("peers")
    install = ["pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([sys.executable, "-m", *install, "mmaemu==0.1.0", "mmasim==2.1.1"], check=True)
    sys.path.append(str(folder))
    return folder
