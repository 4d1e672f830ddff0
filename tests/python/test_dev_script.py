"""./dev, with a stand-in for its package manager served from loopback; CI's script; the lint."""

import functools
import hashlib
import http.server
import os
import platform
import shutil
import subprocess
import sys
import threading

import pytest

pytestmark = pytest.mark.unsanitized

# Called as: [env] create ... --prefix PREFIX --file FILE
STAND_IN = b'#!/bin/sh\necho "${0##*/} $1 $2" >>"$CALLS"\nshift $(($# - 3))\nmkdir -p "$1/bin"\n'
ASSET = {
    ("Linux", "x86_64"): "micromamba-linux-64",
    ("Linux", "aarch64"): "micromamba-linux-aarch64",
    ("Darwin", "x86_64"): "micromamba-osx-64",
    ("Darwin", "arm64"): "micromamba-osx-arm64",
}[platform.system(), platform.machine()]
HAS_CUDA = ASSET == "micromamba-linux-64"


@pytest.fixture
def releases(tmp_path):
    folder = tmp_path / "releases"
    folder.mkdir()
    (folder / ASSET).write_bytes(STAND_IN)
    (folder / f"{ASSET}.sha256").write_text(hashlib.sha256(STAND_IN).hexdigest() + "\n")
    return folder


@pytest.fixture
def dev(tmp_path, releases, root):
    """Runs `./dev exec true` with no package manager on PATH; returns the result and the calls."""
    tools = tmp_path / "bin"
    tools.mkdir()
    needed = "bash chmod curl cut dirname flock mkdir mv rm sha256sum shasum touch true uname"
    for name in needed.split():
        if found := shutil.which(name, path=os.defpath) or shutil.which(name):
            (tools / name).symlink_to(found)
    calls = tmp_path / "calls"
    calls.touch()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=releases)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {
            "PATH": str(tools),
            "CALLS": str(calls),
            "MMAEMU_DEV_DIR": str(tmp_path / "dev cache"),
            "MMAEMU_MICROMAMBA_URL": f"http://127.0.0.1:{server.server_port}",
        }

        def run():
            command = [root / "dev", "exec", "true"]
            result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
            return result, calls.read_text().splitlines()

        yield run
        server.shutdown()


def test_micromamba_is_fetched_and_environments_are_made_once(dev):
    result, calls = dev()
    assert (result.returncode, result.stdout) == (0, "")
    assert calls == ["micromamba env create"] * 2 + ["micromamba create --no-deps"] * HAS_CUDA
    result, later_calls = dev()
    assert (result.returncode, result.stderr, later_calls) == (0, "", calls)


def test_a_download_that_fails_its_checksum_is_neither_run_nor_kept(dev, releases, tmp_path):
    (releases / ASSET).write_bytes(STAND_IN + b"# changed\n")
    result, calls = dev()
    assert (result.returncode, calls) == (2, [])
    assert "checksum" in result.stderr
    assert not list((tmp_path / "dev cache").glob("micromamba*"))


def test_a_missing_checksum_stops_the_fetch(dev, releases):
    (releases / f"{ASSET}.sha256").unlink()
    result, calls = dev()
    assert (result.returncode, calls) == (2, [])
    assert "cannot fetch micromamba" in result.stderr


@pytest.mark.parametrize("name", ["micromamba", "mamba"])
def test_a_manager_on_path_is_used_and_a_failed_install_is_retried(dev, tmp_path, name):
    tool = tmp_path / "bin" / name
    tool.write_bytes(STAND_IN + b"echo no space left; exit 1\n")
    tool.chmod(0o755)
    result, _ = dev()
    assert result.returncode == 2
    assert "no space left" in result.stderr

    tool.write_bytes(STAND_IN)
    result, calls = dev()
    assert (result.returncode, calls) == (
        0,
        [f"{name} env create"] * 3 + [f"{name} create --no-deps"] * HAS_CUDA,
    )
    assert "fetching" not in result.stderr


def test_a_plain_conda_is_passed_over(dev, tmp_path):
    conda = tmp_path / "bin/conda"
    conda.write_bytes(STAND_IN + b"echo the terms of service are not accepted; exit 1\n")
    conda.chmod(0o755)
    result, calls = dev()
    assert (result.returncode, calls[0]) == (0, "micromamba env create")


def test_an_unknown_part_is_refused_before_anything_is_installed(root, tmp_path):
    env = os.environ | {"MMAEMU_DEV_DIR": str(tmp_path / "cache")}
    result = subprocess.run(
        [root / "dev", "test", "nativ"], env=env, capture_output=True, text=True, check=False
    )
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "native, python" in result.stderr


@pytest.mark.parametrize("lacks", ["recordings", "chromium"])
def test_ci_fails_where_the_tests_would_skip(root, tmp_path, lacks):
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    recordings = tmp_path / "absent" if lacks == "recordings" else tmp_path
    result = subprocess.run(
        [shutil.which("bash"), root / ".ci/run"],
        env={"PATH": str(tmp_path), "MMAEMU_RECORDINGS": str(recordings)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert lacks in result.stderr


@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("src/plan/new.cpp", '#include "kernel/tile.h"', "plan/new.cpp includes kernel/tile.h"),
        ("include/mmaemu/unit.h", '#include "mmaemu/plan.h"', "unit.h includes mmaemu/plan.h"),
        ("src/report/new.cpp", '#include "mmaemu/io.h"', "includes mmaemu/io.h"),
        ("src/other/new.cpp", "", "other/new.cpp is in no layer"),
    ],
)
def test_the_lint_rejects_an_upward_include(root, tmp_path, file, text, fault):
    core = shutil.copytree(root / "core", tmp_path / "core")
    (core / file).parent.mkdir(exist_ok=True)
    (core / file).write_text(text)
    result = subprocess.run(
        [sys.executable, core / "check_layers.py", core],
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert fault in result.stderr
