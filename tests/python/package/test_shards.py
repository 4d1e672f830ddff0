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
        (seeded(4, 16, 64), FAST | {"out_dtype": torch.bfloat16}, "out_dtype = fp32"),
        (seeded(4, 16, 64), FAST | {"bias": torch.ones(16)}, "only the call has a bias"),
        (seeded(4, 16, 64), FAST | {"preset": "hopper"}, "a plan decides preset"),
    ]:
        with pytest.raises(libmmaemu.InvalidArgumentError, match=words):
            libmmaemu.scaled_mm(*operands, plan=plan, **options)


def test_a_part_has_the_options_of_the_whole_and_is_not_planned_again(monkeypatch):
    a, b, *_ = seeded(6, 16, 512)
    options = {"preset": "ada", "restart": 32, "splitk": (2, "serial"), "scale_order": "b-first"}
    rest = 0.3, 0.7, None, None, torch.float32
    whole = libmmaemu.scaled_mm(a, b, *rest, **options)
    plan = libmmaemu.explain(a, b, *rest, **options)
    plan.keywords = {}
    monkeypatch.setenv("MMAEMU_SPLITK_STRICT", "1")
    assert_bitwise_equal(libmmaemu.scaled_mm(a[1:3], b[:, 5:], *rest, plan=plan), whole[1:3, 5:])
    part = libmmaemu.explain(a[1:3], b[:, 5:], *rest, plan=plan)
    assert (part.details["M"], part.details["N"], part.split) == (2, 11, plan.split)
    assert_bitwise_equal(
        libmmaemu.accumulate(a[:1], b.T, use_fast_accum=False, plan=plan),
        libmmaemu.accumulate(a, b.T, use_fast_accum=False, **options)[:1],
    )
    plan.sealed = plan.sealed.replace("32", "64")
    with pytest.raises(libmmaemu.InvalidArgumentError, match="damaged"):
        libmmaemu.scaled_mm(a, b, *rest, plan=plan)


def test_a_part_of_a_lookup_table_product_has_all_its_columns():
    a, b, *_ = seeded(4, 16, 64)
    options = {"preset": "rubin", "lookup_b": True}
    plan = libmmaemu.explain(a, b, **FAST, **options)
    whole = libmmaemu.scaled_mm(a, b, **FAST, **options)
    assert_bitwise_equal(libmmaemu.scaled_mm(a[2:], b, plan=plan, **FAST), whole[2:])
    with pytest.raises(libmmaemu.InvalidArgumentError, match="share their lookup tables"):
        libmmaemu.scaled_mm(a, b[:, 4:], plan=plan, **FAST)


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
