"""The kernels as the real NVRTC compiles them, and the script for a machine with a GPU."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from safetensors import safe_open

pytestmark = pytest.mark.unsanitized

# For each product that a thread adds, over a stage of 32 k with its loads, decoding and barriers.
MOST_INSTRUCTIONS = 3.5
PRODUCTS_IN_A_STAGE = {"LargeTile": 4 * 8 * 32, "MediumTile": 4 * 8 * 32, "SmallTile": 1 * 4 * 32}


def disassemble(cubin):
    """Each instruction's opcode, and where it branches to."""
    text = subprocess.check_output(["nvdisasm", "-c", cubin], text=True)
    opcodes, labels, branches = [], {}, []
    for line in text.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?([A-Z][\w.]*)(?:.*`\((\.L\w+)\))?", line):
            if found[1].startswith("BRA"):
                branches.append((len(opcodes), found[2]))
            opcodes.append(found[1])
    return opcodes, [(labels[label], place) for place, label in branches if labels[label] <= place]


def main_loop(opcodes, loops):
    """The shortest loop around the multiply-adds and a barrier, with both sides of each branch."""
    needed = [place for place, opcode in enumerate(opcodes) if opcode == "FFMA.RZ"]
    needed.append(
        max(place for place, opcode in enumerate(opcodes[: needed[0]]) if opcode.startswith("BAR"))
    )
    around = [
        opcodes[first : last + 1]
        for first, last in loops
        if first <= min(needed) and max(needed) <= last
    ]
    return min(around, key=len)


@pytest.mark.parametrize(
    "capability",
    [90, *(pytest.param(each, marks=pytest.mark.full) for each in (75, 80, 89, 100, 120))],
)
def test_every_kernel_compiles_without_spills(gpu, monkeypatch, capability):
    if not shutil.which("nvdisasm"):
        pytest.skip("needs nvdisasm and NVRTC, which ./dev installs")
    # The real NVRTC would take the double for a driver.
    monkeypatch.delenv("MMAEMU_LIBCUDA_PATH")
    monkeypatch.delenv("MMAEMU_NVRTC_PATH")
    subprocess.run([gpu.path.parent / "gpu_check", "cubins", str(capability), "."], check=True)
    cubins = sorted(Path().glob("*.cubin"))
    assert len(cubins) == (2 if capability < 80 else 12)
    for cubin in cubins:
        opcodes, loops = disassemble(cubin)
        assert len(opcodes) > 10
        assert not [opcode for opcode in opcodes if opcode.startswith(("STL", "LDL"))], cubin
        assert not [opcode for opcode in opcodes if re.match(r"F(ADD|MUL|FMA).*FTZ", opcode)], cubin
        if tile := re.search(r"\w+Tile", cubin.stem):
            loop = main_loop(opcodes, loops)
            products = PRODUCTS_IN_A_STAGE[tile[0]]
            print(
                f"sm_{capability} {cubin.stem}: {len(loop) / products:.2f} instructions a product"
            )
            assert products < loop.count("FFMA.RZ") < 1.07 * products
            assert any(opcode.startswith("HMMA") for opcode in loop) == cubin.stem.startswith(
                "tensor"
            )
            if capability == 90 and tile[0] != "SmallTile":
                assert len(loop) <= MOST_INSTRUCTIONS * products, cubin


@pytest.mark.full
@pytest.mark.parametrize(
    "package", ["nvidia-cuda-nvrtc-cu12==12.0.76", "nvidia-cuda-nvrtc==13.0.88"]
)
def test_the_oldest_nvrtc_and_that_of_cuda_13_compile_every_kernel(gpu, monkeypatch, package):
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--target", "wheel", package], check=True
    )
    (library,) = Path("wheel").rglob("libnvrtc.so.1?")
    monkeypatch.delenv("MMAEMU_LIBCUDA_PATH")
    monkeypatch.setenv("MMAEMU_NVRTC_PATH", str(library.resolve()))
    subprocess.run([gpu.path.parent / "gpu_check", "cubins", "90", "."], check=True)
    assert [cubin.read_bytes()[:4] for cubin in Path().glob("*.cubin")] == [b"\x7fELF"] * 12


@pytest.mark.full
def test_the_folder_for_a_gpu_machine_runs_when_it_is_moved(gpu, root):
    no_gpu = os.environ | {"MMAEMU_DISABLE_CUDA": "1"}
    made = subprocess.run(
        [root / "dev", "gpu-check"], env=no_gpu, capture_output=True, text=True, check=False
    )
    assert made.returncode == 4, made.stderr
    shutil.copytree(root / "build/gpu-check", "moved")
    linked = subprocess.check_output(["ldd", "moved/bin/mmaemu"], text=True)
    assert re.search(r"libzstd\S* => \S*moved/", linked)

    small = {
        "MMAEMU_TIMED_SHAPE": "9 32 64",
        "MMAEMU_RECORDED": "--layer 16,512 --m 1:2",
        "MMAEMU_TEST_SAMPLE": "32",
    }
    printed = subprocess.check_output(["moved/run", "results"], env=os.environ | small, text=True)
    assert [
        step for step in re.findall(r"(?m)^passed +(\w+)", printed) if step != "recordings"
    ] == [
        "probe",
        "selftest",
        "conformance",
        "table",
        "recipes",
        "timing",
    ]
    assert Path("results/timing.txt").read_text().count("GMAC/s") == 12
    with safe_open("results/recipes/rowwise-2x32x8192-fast.safetensors", "numpy") as saved:
        assert saved.get_slice("scale_b").get_shape() == [1, 32]
    gpu.set(fault="wrong-bit")
    failed = subprocess.run(
        ["moved/run", "results", "selftest"], capture_output=True, text=True, check=False
    )
    assert (failed.returncode, failed.stdout.split()[:2]) == (1, ["FAILED", "selftest"])
