"""The forms that Python's arguments take, and what each of them means."""

import ctypes
import ctypes.util
import platform
from pathlib import Path

import libmmaemu
import numpy as np
import pytest
import torch
from arrays import ONE, seeded, sha256, to_torch
from checkpoints import CHECKPOINTS
from libmmaemu.testing import assert_bitwise_equal

FP32 = {"out_dtype": torch.float32}


@pytest.mark.parametrize("target", [{"preset": "ada"}, {"profile": "ada-ws0"}])
def test_a_scale_is_a_tensor_a_number_or_none(target):
    a, b, *_ = seeded(4, 16, 32)
    expected = libmmaemu.scaled_mm(a, b, torch.tensor(3.0), ONE, **FP32, **target)
    for scales in [(3.0, None), (3, 1), (np.int64(3),), (np.float32(3), np.float64(1))]:
        assert_bitwise_equal(libmmaemu.scaled_mm(a, b, *scales, **FP32, **target), expected)


def test_numpy_integers_and_paths_serve():
    a, b, *_ = seeded(4, 16, 256)
    plain = {"splitk": (2, "serial"), "restart": 64, "threads": 1}
    numpy = {"splitk": (np.int64(2), "serial"), "restart": np.int32(64), "threads": np.uint8(1)}
    assert_bitwise_equal(
        *(libmmaemu.scaled_mm(a, b, preset="ada", **FP32, **each) for each in (plain, numpy))
    )
    assert libmmaemu.explain(a, b, preset="ada", splitk=np.int64(1)).split.source == "explicit"
    assert libmmaemu.get_profile("ada", workspace=np.int64(0)).name == "ada-ws0"
    seeds = {"seed": np.uint64(7), "stream": np.int8(1)}
    assert_bitwise_equal(
        libmmaemu.random(np.int64([2, 3]), **seeds), libmmaemu.random((2, 3), seed=7, stream=1)
    )
    assert libmmaemu.encode(np.int8([[1, -2]]), "e4m3").astype(float).tolist() == [[1, -2]]
    weight = libmmaemu.load_quantized(Path(CHECKPOINTS["static"].save("m.safetensors")))
    assert (weight.recipe, weight.input_scale) == ("tensorwise", CHECKPOINTS["static"].input_scale)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constants are those of x86")
def test_a_float64_scale_is_rounded_to_nearest_in_any_rounding_mode():
    a, b, *_ = seeded(4, 16, 32)
    scales = [0.1, torch.tensor(0.1, dtype=torch.float64)]
    expected = libmmaemu.scaled_mm(a, b, torch.tensor(0.1), preset="ada", **FP32)
    set_mode, toward_zero = ctypes.CDLL(ctypes.util.find_library("m")).fesetround, 0xC00
    set_mode(toward_zero)
    try:
        found = [libmmaemu.scaled_mm(a, b, each, preset="ada", **FP32) for each in scales]
    finally:
        set_mode(0)
    for each in found:
        assert_bitwise_equal(each, expected)


def test_a_strided_out_is_written():
    operands, options = seeded(16, 256, 4096), {"profile": "ada", "out_dtype": torch.bfloat16}
    whole = torch.zeros(16, 512, dtype=torch.bfloat16)
    libmmaemu.scaled_mm(*operands, out=whole[:, ::2], **options)
    assert_bitwise_equal(whole[:, ::2], libmmaemu.scaled_mm(*operands, **options))
    assert not whole[:, 1::2].any()


def test_a_square_weights_tiles_lie_as_torch_has_them_or_are_refused():
    a, b, *_ = seeded(4, 256, 256)
    rows, tiles = torch.rand(4, 2), torch.rand(2, 2)
    plain = libmmaemu.BlockScales(rows), libmmaemu.BlockScales(tiles)
    expected = libmmaemu.scaled_mm(a, b, *plain, gpu="h100", **FP32)
    assert_bitwise_equal(libmmaemu.scaled_mm(a, b, rows, tiles.T, gpu="h100", **FP32), expected)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="scale_b=BlockScales"):
        libmmaemu.scaled_mm(a, b, rows, tiles, gpu="h100", **FP32)


@pytest.mark.parametrize("recipe", ["mxf4", "blockwise"])
def test_bare_scales_mean_the_same_in_a_call_and_under_emulate(recipe):
    x, w = (to_torch(libmmaemu.random((rows, 128), stream=rows)) for rows in (16, 256))
    a = libmmaemu.quantize(x, recipe=recipe)
    b = libmmaemu.quantize(w, recipe=recipe, tiles=recipe == "blockwise")
    bare = a.scale.values, b.scale.values.T if recipe == "blockwise" else b.scale.values[:16]
    mat2 = (b.codes if recipe == "blockwise" else b.codes[:16]).T
    assert libmmaemu.explain(a.codes, mat2, *bare, gpu="b200", **FP32).details["recipe"] == recipe
    with libmmaemu.emulate(gpu="b200") as block:
        emulated = torch._scaled_mm(a.codes, mat2, *bare, **FP32)
    assert_bitwise_equal(emulated, libmmaemu.scaled_mm(a.codes, mat2, *bare, gpu="b200", **FP32))
    assert recipe in str(block)


@pytest.mark.filterwarnings("ignore::libmmaemu.UnverifiedSplitWarning")
def test_emulating_an_h100_takes_its_recorded_split():
    operands, options = (
        seeded(1, 3584, 18944),
        {"out_dtype": torch.bfloat16, "use_fast_accum": True},
    )
    with libmmaemu.emulate(gpu="h100"):
        on_h100 = torch._scaled_mm(*operands, **options)
    assert_bitwise_equal(on_h100, libmmaemu.scaled_mm(*operands, profile="hopper", **options))
    with (
        pytest.warns(libmmaemu.AssumedSplitWarning, match="H100 PCIe"),
        libmmaemu.emulate(gpu="h200") as block,
    ):
        on_h200 = torch._scaled_mm(*operands, **options)
    assert "S = 1 (assumed)" in str(block)
    assert sha256(on_h200) != sha256(on_h100)


@pytest.mark.parametrize(
    "call",
    [
        "libmmaemu.quantize(np.ones((2**12, 2**15), 'f2'))",
        "libmmaemu.model.dot(*[codes.reshape(1, -1)] * 2)",
        "libmmaemu.scaled_mm(codes[:1], codes.T, out_dtype='fp32', preset='rubin', lookup_b=True)",
    ],
)
def test_ctrl_c_stops_a_long_conversion_in_its_middle(script, call):
    # A handler runs only where the extension asks for it, or at the call's end. Three runs at one
    # instruction are therefore inside the call.
    printed = script(f"""
        import signal, libmmaemu, numpy as np
        codes = np.tile(libmmaemu.random((64, 2**13), "e4m3"), (256, 1))
        inside = []
        def stop(number, frame):
            inside.append((frame.f_code, frame.f_lasti))
            if inside[-3:] == inside[-1:] * 3:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped")
    """)
    assert printed == "stopped\n"
