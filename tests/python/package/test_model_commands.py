"""python -m libmmaemu, and the example."""

import os
import subprocess
import sys
from pathlib import Path

import libmmaemu
import pytest
import tiny_models
import tokenizers
import transformers
from libmmaemu import _commands


@pytest.fixture
def command(capsys, monkeypatch):
    monkeypatch.setattr("warnings.formatwarning", _commands.warnings.formatwarning)
    tiny_models.build("llama")[0].save_pretrained("tiny")
    letters = tokenizers.models.BPE({chr(code): code for code in range(256)}, [])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(letters))
    tokenizer.save_pretrained("tiny")

    def run(line, code=0):
        assert _commands.main(line.split()) == code
        return "".join(capsys.readouterr())

    return run


def python(root, *arguments):
    env = os.environ | {"PYTHONPATH": str(root / "build/native/python")}
    return subprocess.run(
        [sys.executable, *arguments], env=env, capture_output=True, text=True, check=True
    ).stdout


def test_compare_gives_the_functions_report(command):
    printed = command("compare tiny --gpus h100,rtx4090 --prompt harbour --generate 3 --plot p.svg")
    inputs = transformers.AutoTokenizer.from_pretrained("tiny")("harbour", return_tensors="pt")
    found = libmmaemu.compare(libmmaemu.load_model("tiny"), inputs, ["h100", "rtx4090"], 3)
    assert str(found) in printed
    assert "<svg" in Path("p.svg").read_text()


def test_a_recording_replays(command):
    command("record tiny -o run.safetensors --gpu a100 --generate 2 --modules model.layers.0")
    assert "not reproduced" not in command("replay run.safetensors")
    assert "not reproduced" in command("replay run.safetensors --gpu h100", code=1)


def test_bad_input_gets_one_line(command):
    for line, message in {
        "replay a.csv": "no safetensors file",
        "compare tiny --gpus h100,h1000": "h1000",
        "compare tiny --gpus h100": "two gpus",
        "compare tiny --gpus h100,a100 --plot p.txt": "must end in",
        "compare tiny --gpus h100,a100 --plot no/p.png": "cannot write",
        "compare ./absent --gpus h100,a100": "cannot load",
        "record tiny -o tiny": "cannot write",
        "record tiny -o tiny/model.safetensors": "not a recording",
        "record tiny -o x --generate 9999": "more than the model's",
        "record tiny -o x --device gpu": "cannot be used",
        "record tiny -o x --modules none": "no module",
    }.items():
        assert message in command(line, code=2).partition("error: ")[2], line
    assert not Path("x").exists()


def test_the_module_has_these_commands_and_mmaemus(root):
    assert "replay" in python(root, "-m", "libmmaemu", "--help")
    assert "--gpus" in python(root, "-m", "libmmaemu", "compare", "--help")
    assert "sha256" in python(root, "-m", "libmmaemu", "gemm", "--random", "2,16,16")


@pytest.mark.full
def test_the_example_runs(root):
    printed = python(root, root / "examples/two_gpus.py")
    assert "first layer  model.layers.0" in printed
    assert "converted 210" in printed
    assert "the same logits: True" in printed
