"""The package on made-up machines, with tensors that pose as CUDA's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

# In place of torch's own, which a build for the CPU refuses.
TELLS_WORKSPACES = """
import contextlib, torch
torch.cuda.is_available = lambda: True
torch.cuda.device = lambda gpu: contextlib.nullcontext()
torch.backends.cuda.cublaslt_workspace_size = lambda: sizes[0]
torch.backends.cuda.cublas_workspace_size = lambda: sizes[1]
sizes = [4 << 20, 8 << 20]
"""


def test_the_tests_for_a_real_gpu_pass_on_the_doubles(gpu, script, root):
    printed = script(f"""
        import posing, pytest
        path = {str(root / "tests/cuda/test_tensors.py")!r}
        raise SystemExit(pytest.main(["--noconftest", "-p", "no:cacheprovider", path]))
    """)
    assert "17 passed" in printed
    launches = [call for call in gpu.calls("launch") if call.endswith("on stream 77")]
    # One for each call, batches too, and none of cuda:plain.
    assert len(launches) == 17
    assert {re.match(r"launch run_tile<(\w+)", call)[1] for call in launches} == {
        "Tiled",
        "Wide",
        "Groups",
    }


def test_only_the_tensors_own_gpu_is_opened_and_asked(gpu, script, monkeypatch):
    gpu.set("mixed")
    monkeypatch.setenv("POSING_GPU", "1")
    printed = script("""
        import libmmaemu, torch
        from arrays import seeded, sha256
        from libmmaemu._aten import products
        from libmmaemu._aten.step import Step
        from posing import on_device

        given = seeded(2, 48, 784)
        moved = [on_device(each) for each in given]
        for profile in ("this-gpu", "hopper"):
            plan = libmmaemu.explain(*moved, profile=profile)
            print(plan.preset, plan.split.S, plan.split.scheme, plan.split.source)
            print(sha256(libmmaemu.scaled_mm(*moved, profile=profile)))
        print(sha256(libmmaemu.scaled_mm(*given, preset="hopper", splitk=(3, "contiguous"))))
        print(libmmaemu.explain(*moved, preset="ada", backend="cuda:plain").backend)
        block = libmmaemu.emulate(profile="this-gpu", linear=True)
        a, b, *_ = map(on_device, seeded(2, 16, 64, "bf16"))
        products.multiply(Step("mm", block.arithmetic, None), a, b)
        print(block.calls[0].plan.preset, libmmaemu.get_profile("this-gpu").preset)

        # A rank that has chosen its GPU uses that one for tensors on the host too.
        torch.cuda.is_initialized, torch.cuda.current_device = lambda: True, lambda: 1
        print(sha256(libmmaemu.scaled_mm(*given, profile="this-gpu", backend="cuda")))
    """).splitlines()
    assert printed[0] == printed[2] == "hopper 3 contiguous live-query"
    assert printed[1] == printed[3] == printed[4] == printed[7]
    assert printed[5:7] == ["cuda:plain", "hopper ada"]
    assert set(gpu.calls("context")) == {"context 1"}


def test_a_call_on_the_cpu_leaves_cuda_for_a_child_to_start(gpu, script):
    gpu.set("workstation")
    script("""
        import libmmaemu, torch
        from arrays import seeded

        a, b, one, _ = seeded(2, 48, 784)
        libmmaemu.matmul(a, b, gpu="h100")
        with libmmaemu.emulate():
            torch._scaled_mm(a, b, one, one)
    """)
    assert gpu.calls() == []


def test_this_gpu_has_the_workspaces_that_torch_has_now(gpu, script):
    script(
        TELLS_WORKSPACES
        + """
import libmmaemu
from arrays import seeded
def ask(dtype):
    libmmaemu.matmul(*seeded(2, 48, 784, dtype)[:2], profile="this-gpu")
ask("e4m3"), ask("bf16")
sizes[0] = 2 << 20
ask("e4m3")
"""
    )
    assert [int(call.split()[-2]) >> 20 for call in gpu.calls("query")] == [4, 8, 2]


def test_the_packages_command_asks_torch_too(gpu, script):
    words = ["explain", "2", "48", "784", "--profile", "this-gpu"]
    for formats in ([], ["--a", "bf16", "--b", "bf16"]):
        source = f"import sys, libmmaemu.__main__ as m; sys.argv[1:] = {words + formats}; m.main()"
        script(TELLS_WORKSPACES + source)
    assert [int(call.split()[-2]) >> 20 for call in gpu.calls("query")] == [4, 8]


def test_a_torch_that_cannot_be_asked_is_known_by_its_version(gpu, script):
    script("""
        import libmmaemu, libmmaemu.__main__, sys, torch
        from arrays import seeded

        torch.__version__ = "2.12.1+cu130"
        libmmaemu.matmul(*seeded(2, 48, 784)[:2], profile="this-gpu")
        sys.argv[1:] = "explain 2 48 784 --profile this-gpu".split()
        libmmaemu.__main__.main()
    """)
    assert [int(call.split()[-2]) >> 20 for call in gpu.calls("query")] == [32, 32]


@pytest.mark.parametrize("folder", ["cublas", "cu13"])
def test_libraries_are_found_where_pip_puts_them(gpu, script, root, monkeypatch, folder):
    """The driver's double is for CUDA 12, which cannot run what is for 13."""
    file = Path("site/nvidia", folder, f"lib/libcublasLt.so.{13 if folder == 'cu13' else 12}")
    file.parent.mkdir(parents=True)
    file.symlink_to(gpu.doubles)
    monkeypatch.delenv("MMAEMU_CUBLASLT_PATH")
    path = {"PYTHONPATH": f"{root / 'build/native/python'}:site"}

    def probe():
        words = [sys.executable, "-m", "libmmaemu", "probe"]
        return subprocess.check_output(words, env=os.environ | path, text=True)

    is_usable = folder == "cublas"
    assert ("12.8.3" in re.search("(?m)^cuBLASLt.*", probe())[0]) == is_usable
    source = "import libmmaemu; print(libmmaemu._native.profile_matches('hopper', None))"
    assert script(source, "site") == f"{is_usable}\n"
    monkeypatch.setenv("MMAEMU_LIBCUDA_PATH", "/nowhere")
    assert re.search(r"no CUDA.*\nNVRTC +12.8\ncuBLASLt +12.8.3", probe())
