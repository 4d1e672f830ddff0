"""How ./dev finds or fetches a package manager, with a stand-in served from loopback."""

import functools
import hashlib
import http.server
import os
import platform
import shutil
import subprocess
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


@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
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
