"""A part of a product runs under the plan of the whole."""

import pickle

import libmmaemu
import pytest
import torch
from arrays import seeded, sha256
from libmmaemu.testing import assert_bitwise_equal

# The H100 splits K in two at M = 25, and in three for either half.
SHAPE = 25, 3584, 18944
FAST = {"out_dtype": torch.float32, "use_fast_accum": True}


def test_a_pickled_plan_gives_rows_the_bits_of_the_whole():
    a, *rest = seeded(*SHAPE)
    whole = libmmaemu.scaled_mm(a, *rest, profile="hopper", **FAST)
    plan = pickle.loads(pickle.dumps(libmmaemu.explain(a, *rest, profile="hopper", **FAST)))
    assert plan.split.S == 2
    assert_bitwise_equal(libmmaemu.scaled_mm(a[:13], *rest, plan=plan, **FAST), whole[:13])
    assert not torch.equal(libmmaemu.scaled_mm(a[:13], *rest, profile="hopper", **FAST), whole[:13])


def test_a_plan_of_another_product_is_refused():
    plan = libmmaemu.explain(*seeded(4, 16, 64), preset="ada", **FAST)
    for operands, options, words in [
        (seeded(4, 16, 32), FAST, "K = 64"),
        (seeded(5, 16, 64), FAST, "no part"),
        (seeded(4, 16, 64), FAST | {"use_fast_accum": False}, "fast"),
        (seeded(4, 16, 64), FAST | {"preset": "hopper"}, "a plan decides preset"),
    ]:
        with pytest.raises(libmmaemu.InvalidArgumentError, match=words):
            libmmaemu.scaled_mm(*operands, plan=plan, **options)


def block_scaled():
    torch.manual_seed(0)
    a, b = (libmmaemu.quantize(torch.randn(200, 256), recipe="blockwise", tiles=True) for _ in "ab")
    return a.codes, b.codes.T, a.scale, b.scale


def test_two_gloo_processes_give_the_bits_of_one(script, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    printed = script("""
        import os, sys, libmmaemu, torch.distributed
        from test_shards import FAST, SHAPE, block_scaled, seeded, sha256

        rank = int(os.fork() == 0)
        torch.distributed.init_process_group(
            "gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=2
        )
        run = libmmaemu.distributed.scaled_mm
        lines = [
            sha256(run(*seeded(*SHAPE), profile="hopper", **FAST)),
            sha256(run(*block_scaled(), gpu="h100", out_dtype=torch.bfloat16)),
            sha256(run(*seeded(1, 16, 64), preset="ada")),
        ]
        try:
            run(*seeded(4, 16, 64), preset="ada", **{"threads": 0} if rank else {})
        except libmmaemu.InvalidArgumentError:
            lines.append("refused")
        os.write(1, (" ".join(lines) + "\\n").encode())
        torch.distributed.destroy_process_group()
        sys.exit(rank == 0 and os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    expected = [
        sha256(libmmaemu.scaled_mm(*seeded(*SHAPE), profile="hopper", **FAST)),
        sha256(libmmaemu.scaled_mm(*block_scaled(), gpu="h100", out_dtype=torch.bfloat16)),
        sha256(libmmaemu.scaled_mm(*seeded(1, 16, 64), preset="ada")),
        "refused",
    ]
    assert [line.split() for line in printed.splitlines()] == [expected, expected]
