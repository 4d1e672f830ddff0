"""The list of requests that every front end answers, through Python and through the command."""

import contextlib
import json
import os
import re
from pathlib import Path

import libmmaemu
import numpy as np
import pytest
import request_files
from arrays import sha256

REQUESTS = json.loads((Path(__file__).parents[2] / "support/requests.json").read_text())
# Python has no flag for these, or takes them in another form than a string.
COMMAND_ONLY = [{"fats": True}, {"outDtype": "torch.bfloat16"}, {"quantize": True, "scaleA": 2}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made, before = tmp_path_factory.mktemp("requests"), Path.cwd()
    os.chdir(made)
    request_files.write_all()
    os.chdir(before)
    return made


def words_of(case):
    """Seeded values that no narrow format holds are saved first."""
    if "call" in case:
        return case["call"].split()
    if "gemm" in case:
        return ["gemm", "--random", ",".join(map(str, case["gemm"]))]
    shapes = case.get("files") or case["dot"]
    for stream, shape in enumerate(shapes):
        np.save(f"{stream}.npy", libmmaemu.random(shape, stream=stream))
    return ["gemm" if "files" in case else "dot", *(f"{i}.npy" for i in range(len(shapes)))]


class Request:
    """What a user of Python writes for the command's words."""

    def __init__(self, words, options):
        self.words, self.options = words, dict(options)
        take = self.options.pop
        self.text = {key: take(key, None) for key in ("header", "index")}
        self.formats = [take(f"{side}_format", None) for side in "ab"]
        self.round, self.quantizes = take("round", False), take("quantize", False)
        self.is_transposed = take("transpose_b", False)

    def load(self, location, format=None):
        if format == "tf32":
            format = "fp32"
        if format is not None:
            return libmmaemu.load(location, format, round=self.round, **self.text)
        # A tensor keeps a type that a tensor core takes, and other values become e4m3.
        values = libmmaemu.load(location, **self.text)
        return (
            values if values.itemsize <= 2 else libmmaemu.encode(values, "e4m3", round=self.round)
        )

    def operands(self):
        """B is read first, since A is quantised to suit it. Both have their rows along K."""
        if self.words[1] == "--random":
            m, n, k = map(int, self.words[2].split(","))
            sizes = enumerate(zip((m, n), self.formats, strict=True))
            return [
                libmmaemu.Quantized(libmmaemu.random((rows, k), format or "e4m3", stream=i), None)
                for i, (rows, format) in sizes
            ]
        found = {}
        for side in (1, 0):
            location, format = self.words[1 + side], self.formats[side]
            if ":" in location:
                # Python converts a checkpoint as it is read, and not in the product.
                format = "e4m3fnuz" if self.formats[0] == "e4m3fnuz" else format
                found[side] = libmmaemu.load_quantized(location, format)
                self.options = found[side].options | self.options
                continue
            values = libmmaemu.load(location) if self.quantizes else self.load(location, format)
            is_vector = location.endswith("npy") and side == 1 and self.is_vector(location)
            values = values.T if side == 1 and not (self.is_transposed or is_vector) else values
            found[side] = libmmaemu.Quantized(values, None)
            if self.quantizes:
                recipe = self.options.get("recipe") or getattr(found[1], "recipe", "tensorwise")
                recipe = "mx" if recipe == "mxf4" and format == "e4m3" else recipe
                tiles = side == 1 and recipe.startswith("blockwise")
                static = getattr(found[1], "input_scale", None)
                found[side] = libmmaemu.quantize(
                    values, format, recipe=recipe, tiles=tiles, scale=static
                )
        return found[0], found[1]

    @staticmethod
    def is_vector(location):
        with contextlib.suppress(ValueError, TypeError):
            return np.load(location).ndim == 1
        return False

    def extra(self, key):
        given = self.options.pop(key, None)
        if isinstance(given, str) and given.endswith(".npy"):
            return np.load(given).view("bfloat16") if "bf16" in given else np.load(given)
        if isinstance(given, str):
            return libmmaemu.load(given) if ":" in given else float(given)
        return given

    def scale(self, side, own):
        if (blocks := self.extra(f"block_scale_{side}")) is not None:
            return libmmaemu.BlockScales(blocks)
        return own if (given := self.extra(f"scale_{side}")) is None else given

    def run(self):
        fmt = {"fmt": "tf32"} if "tf32" in self.formats else {}
        if self.words[0] == "dot":
            a, b = map(self.load, self.words[1:3], self.formats)
            c = [
                libmmaemu.load(each, self.options.get("accumulator", "fp32"), round=True)[0]
                for each in self.words[3:]
            ]
            options = {
                key: each
                for key, each in self.options.items()
                if key not in ("accumulator", "trace")
            }
            return libmmaemu.model.dot(a, b, *c, **options, **fmt)
        a, b = self.operands()
        b_scale = b.scale if b.scale is None else b.T.scale
        rest = (
            self.scale("a", a.scale),
            self.scale("b", b_scale),
            self.extra("bias"),
            self.extra("scale_result"),
        )
        if (start := self.extra("c")) is not None:
            self.options["c"] = start
        options = self.options | fmt
        is_judged = self.words[0] == "identify"
        options["use_fast_accum"] = options.pop("fast", None if is_judged else False)
        if re.match(r"\d", split := options.get("splitk", "")):
            count, _, scheme = split.partition(",")
            options["splitk"] = (int(count), scheme) if scheme else int(count)
        if is_judged:
            return libmmaemu.identify(
                a.codes, b.codes.T, libmmaemu.load(self.words[3]), *rest, **options
            )
        if "workspace" in options:
            options["profile"] = libmmaemu.get_profile(
                options["profile"], workspace=options.pop("workspace")
            )
        if options.pop("accumulate", False):
            return libmmaemu.accumulate(a.codes, b.codes, **options)
        return libmmaemu.scaled_mm(a.codes, b.codes.T, *rest, **{"out_dtype": "fp32"} | options)


def flag(key, value):
    name = key.replace("_", "-")
    return f"--{'' if value else 'no-'}{name}" if isinstance(value, bool) else f"--{name}={value}"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "case",
    [
        case
        for case in REQUESTS
        if not any(each.items() <= case["options"].items() for each in COMMAND_ONLY)
    ],
    ids=json.dumps,
)
def test_python_gives_the_commands_bits_or_its_error(mmaemu, folder, monkeypatch, case):
    monkeypatch.chdir(folder)
    options = {
        re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), key): value
        for key, value in case["options"].items()
    }
    words = words_of(case)
    request = Request(words, options)
    if "error" in case:
        with pytest.raises(getattr(libmmaemu, case["error"])):
            request.run()
        return
    code = {"wrong": 1, "inconclusive": 3}.get(case.get("verdict"), 0)
    expected = mmaemu.json(*words, *map(flag, options, options.values()), code=code)
    if "verdict" in case:
        assert request.run().verdict == expected["verdict"] == case["verdict"]
        return
    assert sha256(request.run()) == expected["sha256"]
    assert case.get("plan", {}).items() <= expected.items()
    assert case.get("values") in (None, expected.get("values"))
