"""The package as users get it."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

SYSTEM_PYTHON = "/usr/bin/python3"
TRIAL = """
import libmmaemu, numpy as np
ones, one = libmmaemu.encode(np.ones((1, 20000)), "e4m3"), np.float32(1)
print(libmmaemu.scaled_mm(ones, ones.T, one, one, None, None, "fp32", True, gpu="h100").item())
print(open("/proc/self/maps").read())
"""


def run(*command, env=None):
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def skip_without(packages):
    status = ["sh", "-c", f"dpkg --status {' '.join(packages)}"]
    if subprocess.run(status, capture_output=True, check=False).returncode:
        pytest.skip(f"needs Debian's {' '.join(packages)}")


def install(requirement):
    """In a new virtual environment. Returns variables that have none of the project's tools."""
    kept = {key: text for key, text in os.environ.items() if re.match("PIP_|HOME$|SSL_", key)}
    env = kept | {"PATH": "/usr/bin:/bin"}
    run(SYSTEM_PYTHON, "-m", "venv", "venv", env=env)
    run("venv/bin/pip", "install", requirement, env=env)
    return env


def install_and_use(requirement, mmaemu, root):
    env = install(requirement) | {"MMAEMU_DISABLE_CUDA": "1"}
    value, mapped = run("venv/bin/python", "-c", TRIAL, env=env).split("\n", 1)
    assert value == "16384.0"
    assert str(root) not in mapped
    assert str(Path(sys.prefix).parent) not in mapped
    assert mmaemu.json("gemm")["sha256"] in run("venv/bin/mmaemu", "gemm", env=env)


@pytest.fixture
def wheel(root):
    skip_without(["python3-venv"])
    return root / run(root / "dev", "package", "wheel").strip()


def test_the_wheel_needs_only_the_systems_python(mmaemu, root, wheel):
    assert "-abi3-manylinux" in wheel.name
    assert {"libmmaemu/py.typed", "libmmaemu/_native.pyi"} < set(zipfile.ZipFile(wheel).namelist())
    install_and_use(wheel, mmaemu, root)


@pytest.mark.parametrize("major", [12, 13])
def test_an_extra_gives_the_wheels_command_nvidias_libraries(wheel, major):
    env = install(f"{wheel}[cu{major}]") | {"MMAEMU_CACHE_DIR": "cache"}
    probed = json.loads(run("venv/bin/mmaemu", "probe", "--json", env=env))
    if probed["cuda"].startswith("12") and major == 13:
        pytest.skip("this machine's driver is for CUDA 12")
    assert [probed[name][:3] for name in ("nvrtc", "cublaslt")] == [f"{major}."] * 2
    words = ["compile", "rtx4090", "--backend", "cuda:plain", "--json"]
    compiled = json.loads(run("venv/bin/mmaemu", *words, env=env))
    assert compiled["nvrtc"] == probed["nvrtc"]
    assert [kernel["bytes"] > 10_000 for kernel in compiled["kernels"]] == [True]
    shutil.rmtree("venv")  # It has over half a GB.


def test_pip_builds_the_repository_with_the_readmes_packages(mmaemu, root):
    listed = re.search(r"apt-get install (.*?)\npip", (root / "README.md").read_text(), re.DOTALL)
    skip_without(listed[1].replace("\\", " ").split())
    install_and_use(f"git+file://{root}", mmaemu, root)
