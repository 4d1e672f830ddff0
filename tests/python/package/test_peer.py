"""Seeded calls, good and bad, through libmmaemu and through the package mmaemu 0.1.0."""

import collections
import random
import warnings

import libmmaemu
import pytest
import torch
from arrays import sha256

PROFILES = ["hopper", "hopper-te", "hopper-ws0", "ada", "ada-te", "ada-ws0"]
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
OUTPUTS = [torch.float32, torch.bfloat16, torch.float16]
ERRORS = {"ReferenceRejectsError", "SplitKUnknownError", "UnsupportedFeatureError"}
ERRORS |= {"BackendUnavailableError", "TypeError", "ValueError", "KeyError"}


def operand(choose, rows, k, dtype):
    """Random codes of moderate size, now and then with any code, or in an unusual layout."""
    layout = choose.choices(["plain", "padded", "odd", "offset", "turned", "gaps"], [100, *[1] * 5])
    width = {"padded": k + 16, "odd": k + 3, "offset": k + 16, "gaps": 2 * k}.get(layout[0], k)
    codes = torch.randint(0, 256, (rows, width), dtype=torch.uint8)
    codes = (codes if choose.random() < 0.05 else codes & 0xBF).view(dtype)
    if layout == ["turned"]:
        return codes.T.contiguous().T
    picks = {"offset": slice(1, k + 1), "gaps": slice(None, None, 2)}
    return codes[:, picks.get(layout[0], slice(k))]


def seeded_call(seed):
    choose = random.Random(seed)
    torch.manual_seed(seed)

    def usually(value, *others, rate=0.02):
        return choose.choice(others) if choose.random() < rate else value

    m = usually(choose.choice([1, 2, 3, 4, 8, 16]), 0, 17, rate=0.06)
    n = usually(choose.choice([16, 32, 64, 128]), 0, 24, 256, rate=0.06)
    k = usually(choose.choice([64, 1024, 1024, 2048, 4096]), 0, 40, 8192, 1040, rate=0.1)
    a = operand(choose, m, k, usually(E4M3, E5M2, rate=0.2))
    b = operand(choose, n, usually(k, k + 16, rate=0.005), usually(E4M3, E5M2, rate=0.2)).T
    a = usually(a, a.float(), rate=0.005)
    scales = [
        usually(
            torch.tensor(choose.lognormvariate(0, 2)),
            *(torch.tensor(each) for each in (0.0, float("nan"), -1e-30, [2.0], [[3.0]], [1.0, 2])),
            torch.tensor(1.0, dtype=torch.float64),
            1.0,
            rate=0.04,
        )
        for _ in "ab"
    ]
    scales = usually(scales, [torch.rand(m, 1), torch.rand(1, n)])
    dtype = usually(choose.choice(OUTPUTS), E4M3, E4M3, E5M2, None, torch.float64, rate=0.15)
    options = {
        "profile": PROFILES[seed % len(PROFILES)],
        "out_dtype": dtype,
        "use_fast_accum": usually(choose.random() < 0.5, 1, rate=0.005),
        "bias": usually(None, torch.rand(n).bfloat16(), torch.rand(n), torch.rand(n + 1).half()),
        "scale_result": usually(None, torch.tensor(0.3), torch.ones(2), rate=0.05),
        "splitk": usually(
            "auto",
            *[1] * 3,
            *[(choose.randint(2, 9), each) for each in ("serial", "pairwise", "contiguous")],
            choose.choice([0, 2, (2, "tree")]),
            rate=0.4,
        ),
    }
    shapes = [(m, n), (n, m), (m, 2 * n), (2, 3), (0,)]
    out = usually(None, *enumerate(shapes), rate=0.08)

    def arguments():
        if out is None:
            return (a, b, *scales), options
        given = torch.zeros(out[1], dtype=dtype or torch.float16)
        given = given.T if out[0] == 1 else given[:, ::2] if out[0] == 2 else given
        return (a, b, *scales), options | {"out": given}

    return arguments


def outcome(package, arguments):
    operands, options = arguments()
    plan = package.explain(*operands, **options)
    split = plan.split and [
        getattr(plan.split, key) for key in ("S", "scheme", "source", "verified")
    ]
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        try:
            out = package.scaled_mm(*operands, **options)
            result = (out.dtype, tuple(out.shape), sha256(out))
        except (package.MmaemuError, TypeError, ValueError, KeyError) as error:
            result = next(each.__name__ for each in type(error).mro() if each.__name__ in ERRORS)
            is_value_error = isinstance(error, ValueError) and result == "UnsupportedFeatureError"
            result = "ValueError" if is_value_error else result
    return {
        "result": result,
        "validation": plan.validation if plan.validation == "ok" else plan.validation[0],
        "split": split,
        "warnings": sorted(each.category.__name__ for each in seen),
    }


def compare(seeds):
    import mmaemu

    counts, differences = collections.Counter(), []
    for seed in seeds:
        arguments = seeded_call(seed)
        ours, theirs = outcome(libmmaemu, arguments), outcome(mmaemu, arguments)
        operands, options = arguments()
        is_ours_alone = options["bias"] is not None or getattr(operands[2], "ndim", 0) == 2
        is_strided = (
            "out" in options
            and options["out"].stride()[-1:] == (2,)
            and not options["out"].is_contiguous()
        )
        if float in map(type, operands[2:]) or (is_strided and "UserWarning" in theirs["warnings"]):
            counts["mmaemu takes no number, and leaves a strided out unwritten"] += 1
        elif theirs["result"] == "UnsupportedFeatureError" and is_ours_alone:
            counts["only we compute" if ours["validation"] == "ok" else "both refuse"] += 1
        elif ours != theirs:
            differences.append((seed, ours, theirs))
        elif isinstance(ours["result"], str):
            counts[ours["result"]] += 1
        else:
            counts["split" if ours["split"] and ours["split"][0] > 1 else "not split"] += 1
            counts.update(ours["warnings"])
    print(dict(counts))
    return counts, differences


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.full)])
def test_bits_splits_errors_and_warnings_are_mmaemus(peers, script, count):
    # In a process of its own, since both packages give most warnings once.
    script(
        f"""
        from test_peer import compare
        counts, differences = compare(range({count}))
        assert differences == [], "\\n".join(map(str, differences))
        kinds = ["split", "not split", "ReferenceRejectsError", "SplitKUnknownError", "ValueError"]
        assert all(counts[kind] > {count} / 100 for kind in kinds), counts
        """,
        peers,
    )
