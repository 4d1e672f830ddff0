import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import libmmaemu
import pytest


@pytest.fixture(autouse=True)
def _fresh_package(mmaemu):
    """A clean environment, in which no warning has been shown yet."""
    libmmaemu._warnings._shown.clear()
    for category in (libmmaemu.ExperimentalPresetWarning, libmmaemu.AssumedSplitWarning):
        warnings.simplefilter("ignore", category)


@pytest.fixture
def script(root):
    """Runs Python source in a new process that can import libmmaemu, and returns its output."""

    def run(source, *paths):
        Path("script.py").write_text(textwrap.dedent(source))
        paths = [root / "build/native/python", Path(__file__).parent, *paths]
        result = subprocess.run(
            [sys.executable, "script.py"],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
