"""The kernels as the real NVRTC compiles them, and the script for a machine with a GPU."""

import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest
from safetensors import safe_open

pytestmark = pytest.mark.unsanitized

KERNELS, FOR_SM_75 = 32, 22
OUTPUTS_OF_A_THREAD = {"Large": 32, "Medium": 32, "Column": 8, "Square": 16, "Half": 8, "Flat": 2}
# One comes with each product, or with each four of FP4.
ARITHMETIC = {
    "Tiled": "FFMA.RZ",
    "TensorTiled": "FFMA.RZ",
    "Wide": "FADD.RZ",
    "Groups": "IDP.4A.S8.S8",
}
FP64 = re.compile(r"D(ADD|MUL|FMA|SETP|MNMX|MMA)|.*F64")


def disassemble(cubin):
    """Each instruction's opcode; the loops; and where each run without a branch starts."""
    text = subprocess.check_output(["nvdisasm", "-c", cubin], text=True)
    opcodes, labels, branches = [], {}, []
    for line in text.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(opcodes)
        elif found := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?([A-Z][\w.]*)(?:.*`\((\.L\w+)\))?", line):
            if found[1].startswith("BRA"):
                branches.append((len(opcodes), found[2]))
            opcodes.append(found[1])
    loops = [range(labels[label], place + 1) for place, label in branches if labels[label] <= place]
    return opcodes, loops, sorted({*labels.values(), *(place + 1 for place, _ in branches)})


def instructions_a_product(name, opcodes, loops, starts):
    """Along a chain, with loads, decoding and barriers.

    The first figure is for aligned lines. The second has both sides of each branch, and so also
    the code that loads the others an element at a time.
    """
    engine, block, tile = re.match(r"run_tile<(\w+)<(\d*).*?(\w+)Tile", name).groups()
    products = OUTPUTS_OF_A_THREAD[tile] * max(int(block or 64), 32)
    sums = [place for place, opcode in enumerate(opcodes) if opcode == ARITHMETIC[engine]]
    # Short blocks are a loop of their own. The tile for few rows decodes A once in eight stages.
    turns = 32 // int(block) if engine == "Wide" and int(block) < 16 else 1
    stages = 8 if tile == "Column" else 1
    assert products <= len(sums) * turns * (4 if engine == "Groups" else 1) <= 1.5 * products
    barrier = max(place for place in range(sums[0]) if opcodes[place].startswith("BAR"))
    stage, span = (
        min((loop for loop in loops if first in loop and sums[-1] in loop), key=len)
        for first in (sums[0], barrier)
    )
    runs = [range(*ends) for ends in itertools.pairwise(starts)]
    gathers = [run for run in runs if sum(opcodes[i].startswith("LDG") for i in run) > 4]

    def count(left_out):
        inner, outer = (len(set(loop).difference(*left_out)) for loop in (stage, span))
        return (inner * turns + (outer - inner) / stages) / products

    return count(gathers), count([])


@pytest.mark.parametrize(
    "capability",
    [90, *(pytest.param(each, marks=pytest.mark.full) for each in (75, 80, 86, 89, 100, 120))],
)
def test_every_kernel_compiles_without_spills(gpu, monkeypatch, capability):
    if not shutil.which("nvdisasm"):
        pytest.skip("needs nvdisasm and NVRTC, which ./dev installs")
    # The real NVRTC would take the double for a driver.
    monkeypatch.delenv("MMAEMU_LIBCUDA_PATH")
    monkeypatch.delenv("MMAEMU_NVRTC_PATH")
    subprocess.run([gpu.path.parent / "gpu_check", "cubins", str(capability), "."], check=True)
    cubins = sorted(Path().glob("*.cubin"))
    assert len(cubins) == (FOR_SM_75 if capability < 80 else KERNELS)
    counts = {}
    for cubin in cubins:
        opcodes, *flow = disassemble(cubin)
        assert len(opcodes) > 10
        assert not [opcode for opcode in opcodes if opcode.startswith(("STL", "LDL"))], cubin
        assert not [
            opcode for opcode in opcodes if re.match(r"F(ADD|MUL|FMA|MNMX).*FTZ", opcode)
        ], cubin
        # Consumer GPUs have almost none, so only AMD's steps in cuda:plain may use it.
        assert cubin.stem == "plain" or not list(filter(FP64.match, opcodes)), cubin
        assert any(opcode.startswith("HMMA") for opcode in opcodes) == ("Tensor" in cubin.stem)
        if capability == 90 and "Tile" in cubin.stem:
            name = cubin.stem.removeprefix("run_tile<")[:-1]
            counts[name] = instructions_a_product(cubin.stem, opcodes, *flow)
            print("{}: {:.2f} instructions a product, or {:.2f}".format(name, *counts[name]))
    if capability == 90:
        assert max(counts["Wide<16, Bf16Codes, SquareTile>"]) <= 7
        assert not {
            name: each for name, each in counts.items() if "Tiled" in name and each[0] > 3.5
        }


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
    assert [cubin.read_bytes()[:4] for cubin in Path().glob("*.cubin")] == [b"\x7fELF"] * KERNELS


@pytest.mark.full
def test_the_folder_for_a_gpu_machine_runs_when_it_is_moved(gpu, root, monkeypatch):
    no_gpu = os.environ | {"MMAEMU_DISABLE_CUDA": "1"}
    made = subprocess.run(
        [root / "dev", "gpu-check"], env=no_gpu, capture_output=True, text=True, check=False
    )
    assert made.returncode == 4, made.stderr
    assert "glibc 2.35 or later" in made.stderr
    shutil.copytree(root / "build/gpu-check", "moved")
    assert sum(file.stat().st_size for file in Path("moved").rglob("*")) < 40 << 20
    linked = subprocess.check_output(["ldd", "moved/bin/cuda_tests"], text=True)
    assert re.search(r"libzstd\S* => \S*moved/", linked)

    # The doubles need a newer C++ library than the wheel does.
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("moved/lib").absolute()))
    # A Python with no package at all, pip included.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    monkeypatch.setenv("PYTHON", str(Path("bare/bin/python").absolute()))
    monkeypatch.setenv("MMAEMU_TIMED_SHAPE", "9 32 64")
    monkeypatch.setenv("MMAEMU_RECORDED", "--layer 16,512 --m 1:2")
    monkeypatch.setenv("MMAEMU_TEST_SAMPLE", "32")

    def outcomes(*steps, code=0):
        words = ["moved/run", "results", *steps]
        ran = subprocess.run(words, capture_output=True, text=True, check=False)
        assert ran.returncode == code, ran.stdout + ran.stderr
        return {step: how for how, step in re.findall(r"(?m)^(\w{6,7})  +(\w+)", ran.stdout)}

    found = outcomes()
    assert [step for step, how in found.items() if how == "passed" and step != "recordings"] == [
        "probe",
        "selftest",
        "table",
        "timing",
        "conformance",
        "recipes",
    ]
    assert found["tensors"] == "skipped"
    assert Path("results/timing.txt").read_text().count("GMAC/s") == KERNELS
    for formats in ("e4m3", "bf16"):
        words = f"explain 2 16 512 --a {formats} --b {formats} --out bf16 --profile recorded"
        report = gpu.json(*words.split(), env=os.environ | {"MMAEMU_TABLE_PATH": "results"})
        assert report["split"]["source"] == "table"
    with safe_open("results/recipes/rowwise-2x32x8192-fast.safetensors", "numpy") as saved:
        assert saved.get_slice("scale_b").get_shape() == [1, 32]
    with tarfile.open("results.tar.gz") as archive:
        assert {"./recorded.zst", "./summary.txt"} < set(archive.getnames())

    Path("libcublasLt.so").symlink_to("nowhere")
    monkeypatch.setenv("MMAEMU_CUBLASLT_PATH", "./libcublasLt.so")
    assert list(outcomes("table", "recipes", "timing").values()) == ["skipped"] * 2 + ["passed"]
    assert outcomes("table", code=4) == {"table": "skipped"}
    for word in ("--help", "probe"):
        assert (
            "Usage"
            in subprocess.run(
                ["moved/run", word], capture_output=True, text=True, check=False
            ).stderr
        )
    gpu.set(fault="wrong-bit")
    assert outcomes("selftest", code=1) == {"selftest": "FAILED"}
    monkeypatch.setenv("MMAEMU_CACHE_DIR", "another cache")
    assert outcomes("timing") == {"timing": "passed"}
    timed = Path("results/timing.txt").read_text()
    assert timed.count("not timed") + timed.count("GMAC/s") == KERNELS - 1 > timed.count("GMAC/s")
    gpu.set()
    monkeypatch.setenv("MMAEMU_TEST_SAMPLE", "1")
    monkeypatch.setenv("MMAEMU_CACHE_DIR", "with no failed gate")
    # A job in the background would pass on that it ignores the signal.
    words = [
        "env",
        "--default-signal=INT",
        "moved/run",
        "stopped",
        "probe",
        "conformance",
        "timing",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline().startswith("passed")
        while not Path("stopped/conformance.txt").exists():
            time.sleep(0.1)
        running.send_signal(signal.SIGINT)
        assert re.match(r"STOPPED  conformance.*\nThe results", running.stdout.read())
    assert running.returncode == 3
    monkeypatch.setenv("MMAEMU_CHECK_SECONDS", "5")
    assert set(outcomes("conformance", "probe", code=3).values()) == {"STOPPED"}
