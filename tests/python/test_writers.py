"""Checkpoints as their writers' own packages store them, which needs torch."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from test_checkpoints import assert_values, values_of


@pytest.fixture(scope="module")
def writers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writers")
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder]
    # Without their dependencies, which would bring another torch.
    packages = ["torchao==0.18.0", "compressed-tensors==0.21.0", "comfy-kitchen==0.2.44"]
    subprocess.run([*install, "--no-deps", *packages], check=True)
    subprocess.run([*install, "transformers", "pydantic", "loguru", "psutil"], check=True)
    return folder


@pytest.mark.full
@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("writer", "count"), [("torchao", 9), ("compressed_tensors", 6), ("comfy_kitchen", 3)]
)
def test_what_a_writers_own_package_stores(mmaemu, writers, writer, count):
    script = Path(__file__).with_name("writers.py")
    subprocess.run(
        [sys.executable, script, writer], env=os.environ | {"PYTHONPATH": str(writers)}, check=True
    )
    files = sorted(Path().glob("*.safetensors"))
    assert len(files) == count
    for file in files:
        with safe_open(file, "np") as stored:
            (name,) = {"l.weight", "l.weight_packed", "l._weight_qdata"} & set(stored.keys())
        # Adding 0 drops the sign of a zero, which a fake quantiser does not keep.
        assert_values(
            values_of(mmaemu, f"{file}:{name}") + 0, np.load(file.with_suffix(".npy")) + 0
        )
