"""Python's signatures, and the command's, against the table of options."""

import inspect
import re

import libmmaemu
import pytest
from libmmaemu._options import ROWS, Options
from libmmaemu.attending import AttentionOptions

# What the table's names are in Python, where that is not a keyword of the same name.
ELSEWHERE = {"fast": "use_fast_accum"}


def takes(function, name):
    parameters = inspect.signature(function).parameters
    name = ELSEWHERE.get(name, name)
    return name in parameters or ("options" in parameters and name in Options.__annotations__)


@pytest.mark.parametrize("name", [name for name in ROWS if "python" in ROWS[name]["takers"]])
def test_python_takes_each_option_that_it_is_offered(name):
    takers = ROWS[name]["takers"]
    if name == "accumulate":
        assert takes(libmmaemu.accumulate, "fast")
        return
    assert "gemm" not in takers or takes(libmmaemu.scaled_mm, name)
    assert "explain" not in takers or takes(libmmaemu.explain, name)
    # Its output has a type.
    assert "identify" not in takers or name == "out_dtype" or takes(libmmaemu.identify, name)
    assert "attention" not in takers or name in AttentionOptions.__annotations__
    assert "dot" not in takers or name == "recipe" or takes(libmmaemu.model.dot, name)


def test_every_keyword_is_a_row_or_pythons_own():
    offered = {name for name, row in ROWS.items() if "python" in row["takers"]}
    assert Options.__annotations__.keys() - offered == {"fmt", "plan"}
    assert AttentionOptions.__annotations__.keys() - offered == {"fmt"}


@pytest.mark.parametrize("call", ["dot", "explain", "gemm", "identify", "attention"])
def test_a_commands_help_has_its_rows_and_their_variables(mmaemu, call):
    shown = mmaemu(call, "--help").stdout
    flags = set(re.findall(r"(?m)^ +(?:-\w, +)?--([\w-]+)", shown))
    for name, row in ROWS.items():
        is_offered = {"command", call} <= set(row["takers"]) and (call, name) != ("dot", "c")
        assert (name.replace("_", "-") in flags) == is_offered, name
        assert not is_offered or row["variable"] in shown or (call, name) == ("identify", "profile")
    assert mmaemu.json("info")["options"] == list(ROWS.values())
