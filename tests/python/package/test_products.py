"""The Python package's products, held against the command."""

import warnings
from pathlib import Path

import libmmaemu
import ml_dtypes
import numpy as np
import pytest
import torch
from arrays import ONE, seeded, sha256, to_torch
from libmmaemu.testing import assert_bitwise_equal, assert_identified

RECIPES = [
    ("tensorwise", "e5m2", "h100"),
    ("rowwise", "e4m3", "rtx4090"),
    ("blockwise", "e4m3", "h100"),
    ("blockwise-cutlass", "e4m3", "h100"),
    ("mx", "e4m3", "b200"),
    ("mx", "e3m2", "b200"),
    ("nvfp4", "e2m1", "b200"),
    ("mxf4", "e2m1", "b200"),
    ("mxf4-16", "e2m1", "b200"),
]


@pytest.mark.parametrize("convert", [np.asarray, to_torch], ids=["numpy", "torch"])
@pytest.mark.parametrize(("recipe", "dtype", "gpu"), RECIPES)
def test_each_recipe_with_a_bias(mmaemu, convert, recipe, dtype, gpu):
    x, w = libmmaemu.random((5, 256)), libmmaemu.random((144, 256), stream=1)
    bias = libmmaemu.random((144,), stream=2)
    for name, values in (("x", x), ("w", w), ("bias", bias)):
        np.save(name, values)
    words = f"--recipe {recipe} --a {dtype} --b {dtype} --gpu {gpu} --bias bias.npy"
    expected = mmaemu.json("gemm", "x.npy", "w.npy", "--transpose-b", "--quantize", *words.split())

    a = libmmaemu.quantize(convert(x), dtype, recipe=recipe)
    b = libmmaemu.quantize(convert(w), dtype, recipe=recipe, tiles="blockwise" in recipe).T
    operands = a.codes, b.codes, a.scale, b.scale, convert(bias)
    out = libmmaemu.scaled_mm(*operands, out_dtype=convert(x).dtype, gpu=gpu, fmt=dtype)
    assert sha256(out) == expected["sha256"]


@pytest.mark.parametrize("flags", ["--recipe nvfp4", "--recipe rowwise", "--sparse", "--lookup"])
def test_a_checkpoint_loads_with_its_scales(mmaemu, flags):
    np.save("x", libmmaemu.random((8, 128)))
    np.save("w", libmmaemu.random((16, 128), stream=1))
    side = "x" if flags == "--sparse" else "w"
    for name in "xw":
        own = flags if name == side or "recipe" in flags else ""
        mmaemu("quantize", f"{name}.npy", *own.split(), "-o", f"{name}.safetensors:fc.weight")
    files = [f"{name}.safetensors:fc.weight" for name in "xw"]
    expected = mmaemu.json("gemm", *files, "--transpose-b", "--recipe=auto", "--preset=rubin")
    a, b = map(libmmaemu.load_quantized, files)
    operands = a.codes, b.T.codes, a.scale, b.T.scale
    out = libmmaemu.scaled_mm(*operands, out_dtype="fp32", preset="rubin", **a.options | b.options)
    assert sha256(out) == expected["sha256"]


def test_files_and_values_are_rounded_only_on_request():
    Path("x.csv").write_text("\ufeffleft,right\r\n1,0.3\r\n-1000,4\r\n")
    with pytest.warns(UserWarning, match="heading"):
        values = libmmaemu.load(Path("x.csv"))
    assert values.tolist() == [[1, 0.3], [-1000, 4]]
    with pytest.raises(libmmaemu.InvalidArgumentError, match=r"0\.3.*round=True"):
        libmmaemu.encode(values, "e4m3")
    codes = libmmaemu.encode(values, ml_dtypes.float8_e4m3fn, round=True)
    assert codes.astype(float).tolist() == [[1, 0.3125], [-448, 4]]
    np.save("raw", codes.view("u1"))
    assert_bitwise_equal(libmmaemu.load("raw.npy", "e4m3"), codes)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="raw bit patterns"):
        libmmaemu.load("raw.npy")
    with pytest.raises(libmmaemu.MmaemuError, match=r"missing\.npy"):
        libmmaemu.load("missing.npy")


def test_any_strides_give_the_bits_of_a_copy():
    a, b = libmmaemu.random((12, 192), "e4m3"), libmmaemu.random((20, 192), "e4m3", stream=1)
    options = {"use_fast_accum": True, "preset": "ada"}
    for pick in (np.s_[::2, ::3], np.s_[::-1, ::-1], np.s_[1:, 5:]):
        expected = libmmaemu.accumulate(a[pick].copy(), b[pick].copy(), **options)
        assert_bitwise_equal(libmmaemu.accumulate(a[pick], b[pick], **options), expected)
    repeated = to_torch(a)[:1].expand(3, -1)
    assert_bitwise_equal(
        libmmaemu.accumulate(repeated, to_torch(b), **options),
        libmmaemu.accumulate(a[[0, 0, 0]], b, **options),
    )


def test_the_parts_make_the_whole():
    a, b, *_ = seeded(6, 16, 96)
    scales = torch.tensor(0.3), torch.tensor(1.7)
    options = {"preset": "hopper", "use_fast_accum": True}
    raw = libmmaemu.accumulate(a, b.T, **options)
    pairs = a[:, None].expand(6, 16, 96), b.T[None].expand(6, 16, 96)
    assert_bitwise_equal(libmmaemu.model.dot(*pairs, preset="hopper"), raw)
    assert_bitwise_equal(
        libmmaemu.model.epilogue.apply(raw, *scales, out_dtype=torch.bfloat16),
        libmmaemu.scaled_mm(a, b, *scales, out_dtype=torch.bfloat16, **options),
    )


def test_a_custom_preset_is_the_commands(mmaemu):
    preset = libmmaemu.Preset("mine", 16, 9, 7, -100, True, 64)
    text = "block=16,term=9,result=7,floor=-100,late=1,chunk=64"
    out = libmmaemu.scaled_mm(*seeded(5, 9, 200), out_dtype=torch.float32, preset=preset)
    assert sha256(out) == mmaemu.json("gemm", "--random=5,9,200", "--preset", text)["sha256"]


def test_out_is_written_and_resized():
    operands, options = seeded(4, 16, 32), {"profile": "ada-ws0"}
    expected = libmmaemu.scaled_mm(*operands, out_dtype=torch.float16, **options)
    out = torch.zeros(3, 3, dtype=torch.float16)
    with pytest.warns(UserWarning, match="resized"):
        assert libmmaemu.scaled_mm(*operands, out=out, **options) is out
    assert_bitwise_equal(out, expected)


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"scale_a": "1"}, TypeError, "scale_a must be a torch.Tensor"),
        ({"scale_a": np.ones(1, "f4")}, TypeError, "scale_a must be a torch.Tensor"),
        ({"use_fast_accum": 1}, TypeError, "use_fast_accum"),
        ({"fats": True}, TypeError, "fats"),
        ({"input": torch.ones(4, 32)}, TypeError, 'fmt="tf32"'),
        ({"scale_a": torch.ones(3, 1)}, libmmaemu.InvalidArgumentError, "4"),
        ({"bias": torch.ones(5)}, libmmaemu.InvalidArgumentError, "16"),
        ({"preset": "hoper"}, libmmaemu.UnknownNameError, "hopper"),
        ({"scale_a": ONE.clone().requires_grad_()}, NotImplementedError, "no_grad"),
        ({"scale_a": ONE.to("meta")}, libmmaemu.InvalidArgumentError, "meta"),
        ({"out_dtype": torch.int32}, libmmaemu.InvalidArgumentError, "int32"),
    ],
)
def test_a_bad_call_names_its_cause(change, error, words):
    call = dict(zip(("input", "mat2", "scale_a", "scale_b"), seeded(4, 16, 32), strict=True))
    with pytest.raises(error, match=words):
        libmmaemu.scaled_mm(**call | {"preset": "ada"} | change)


def test_a_tensor_with_no_memory_is_refused():
    a, b, *_ = seeded(32, 16, 64)
    freed = a.clone()[16:]
    freed.untyped_storage().resize_(0)
    for operand in (freed, torch.ones(2, 64).bfloat16().to_sparse()):
        with pytest.raises(libmmaemu.InvalidArgumentError, match="no elements of its own"):
            libmmaemu.accumulate(operand, b.T.to(operand.dtype), use_fast_accum=True, preset="ada")


def test_the_cast_alone_and_an_empty_chain_are_mmaemus(peers):
    import mmaemu.model.epilogue
    import mmaemu.testing

    codes = np.array([0x7FC00001, 0x80000000, 0xFF800000, 0x4F000000, 1, 0x3F8CCCCD], "u4")
    values, scale = to_torch(codes.view("f4")), torch.tensor(0.3)
    assert libmmaemu.model.epilogue.OUT_DTYPES == mmaemu.model.epilogue.OUT_DTYPES
    for dtype in libmmaemu.model.epilogue.OUT_DTYPES:
        ours, theirs = (
            each.testing.bits(each.model.epilogue.to_out_dtype(values, dtype, scale))
            for each in (libmmaemu, mmaemu)
        )
        assert_bitwise_equal(ours, theirs)
    empty = seeded(3, 1, 0)[0]
    assert_bitwise_equal(libmmaemu.model.dot(empty, empty), mmaemu.model.dot(empty, empty))


def test_an_output_past_the_memory_is_refused():
    a = seeded(1, 1, 32)[0].expand(2**30, -1)
    with pytest.raises(libmmaemu.InvalidArgumentError, match=r"limit|memory"):
        libmmaemu.scaled_mm(a, a.T, ONE, ONE, preset="ada")


def test_explain_reads_no_data_and_keeps_the_warning():
    operands = seeded(16, 256, 4096)
    options = {"profile": "ada-te", "out_dtype": torch.bfloat16}
    plan = libmmaemu.explain(*(each.to("meta") for each in operands), **options)
    assert (plan.validation, plan.split.source, plan.split.S > 1) == ("ok", "table", True)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for _ in range(2):
            libmmaemu.scaled_mm(*operands, **options)
    assert [(str(each.message), each.filename) for each in seen] == [(*plan.warnings, __file__)]


def test_identify_is_an_assertion():
    a, b, *scales = seeded(32, 48, 1024)
    options = {"preset": "ada", "splitk": (3, "pairwise"), "out_dtype": torch.float32}
    out = libmmaemu.scaled_mm(a, b, *scales, **options)
    for match in assert_identified(a, b, out, accept="exact").matches:
        again = libmmaemu.scaled_mm(a, b, *scales, out_dtype=out.dtype, **match.arguments)
        assert_bitwise_equal(again, out)
    with pytest.raises(AssertionError, match="wrong"):
        assert_identified(a, b, a[:, :-1].float() @ b[:-1].float())
    nudged = out * (1 + 2**-22)
    assert assert_identified(a, b, nudged).verdict == "plausible"
    with pytest.raises(AssertionError, match="plausible"):
        assert_identified(a, b, nudged, accept="exact")


def test_bitwise_equality_tells_zeros_and_nans_apart():
    x = np.array([0x0, 0x7FC00000, 0x3F800000], "u4").view("f4")
    y = np.array([0x80000000, 0x7FFFFFFF, 0x3F800000], "u4").view("f4")
    with pytest.raises(AssertionError, match=r"here: 2 of 3 .*zero_sign=1, nan_payload=1"):
        assert_bitwise_equal(x, y, msg="here")
    assert_bitwise_equal(x[1:], y[1:], nan="mask")
    with pytest.raises(AssertionError, match="float16"):
        assert_bitwise_equal(x, x.astype("f2"))


def test_backends_report_on_themselves(mmaemu):
    status = libmmaemu.backends_status()
    assert status["reference"].available
    assert any("MMAEMU_DISABLE_CUDA" in each.reason for each in status.values())
    gates = libmmaemu.selftest("cpu")
    assert [(name, gate.outcome) for name in gates for gate in gates[name]] == [
        (each["backend"], each["outcome"]) for each in mmaemu.json("selftest", code=4)["kernels"]
    ]
    assert [gate.passed for gate in gates["cpu:sse4" if "cpu:sse4" in gates else "cpu:neon"]] == [
        True
    ]
    (absent,) = libmmaemu.selftest()["cuda"]
    assert (absent.outcome, absent.passed) == ("skipped", None)
    assert not libmmaemu.get_profile("hopper").matches_device()


def test_it_needs_no_torch_and_carries_the_command(script):
    printed = script("""
        import subprocess, sys
        sys.modules["torch"] = None
        import libmmaemu, ml_dtypes, numpy as np
        ones, one = np.ones((1, 20000), ml_dtypes.float8_e4m3fn), np.float32(1)
        print(libmmaemu.scaled_mm(ones, ones.T, one, one, None, None, np.float32, True, gpu="h100"))
        sys.stdout.flush()
        subprocess.run([sys.executable, "-m", "libmmaemu", "--version"], check=True)
    """)
    assert printed.split() == ["[[16384.]]", libmmaemu.__version__]


def test_other_threads_run_and_ctrl_c_stops_a_long_call(script):
    # The call would take hours, and only another Python thread can end it.
    printed = script("""
        import os, signal, threading, libmmaemu, numpy as np
        a = np.broadcast_to(libmmaemu.random((1, 2**22), "e4m3"), (2048, 2**22))
        out, one = np.zeros((2048, 2048), "f4"), np.float32(1)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            libmmaemu.scaled_mm(a, a.T, one, one, out=out, preset="hopper")
        except KeyboardInterrupt:
            print("stopped", out.any())
    """)
    assert printed == "stopped False\n"
