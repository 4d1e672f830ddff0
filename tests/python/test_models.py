"""explain --model, and the scores of prediction."""

import json
import re
from pathlib import Path

import pytest

QWEN_7B = {
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_layer_has_the_sweep_of_its_shape(mmaemu, encoding):
    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(QWEN_7B, indent=2), encoding, newline="\r\n")
    words = ["--fast", "--gpu", "h100", "--sweep-m", "1:40"]
    layers = mmaemu.json("explain", "--model", "model/config.json", *words)["layers"]
    assert layers == mmaemu.json("explain", "--model", "model", *words)["layers"]
    assert len(layers) == 9
    for layer in layers:
        assert layer["sweep"] == mmaemu.json("explain", 1, layer["N"], layer["K"], *words)["sweep"]


@pytest.mark.parametrize(
    ("text", "words", "said"),
    [
        ('{"model_type": "resnet"}', "", "lacks hidden_size"),
        ('{"hidden_size": ', "", "config.json"),
        (json.dumps(QWEN_7B), "--tensor-parallel 3", "28 attention heads"),
        (json.dumps(QWEN_7B), "1 2 3", "--model"),
    ],
)
def test_a_bad_model_names_its_fault(mmaemu, text, words, said):
    Path("config.json").write_text(text)
    assert (
        said
        in mmaemu(
            "explain", "--model", "config.json", "--sweep-m", "1:4", *words.split(), code=2
        ).stderr
    )


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("table", "least"), [("hopper", (99.3, 75, 99.8)), ("ada", (97.6, 85, 99.8))]
)
def test_predictions_score_as_the_manual_says(mmaemu, root, table, least):
    shares = re.findall(r"[\d.]+%", mmaemu("tables", "score", table).stdout)
    assert all(float(share[:-1]) >= bound for share, bound in zip(shares, least, strict=True))
    row = re.search(rf"`mmaemu tables score {table}`.*", (root / "docs/profiles.md").read_text())[0]
    assert re.findall(r"[\d.]+%", row)[:3] == shares
