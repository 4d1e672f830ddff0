"""record(), replay() and emulate(like=)."""

import json
import random
from pathlib import Path

import libmmaemu
import pytest
import tiny_models
import torch
from libmmaemu._aten.operations import operations
from libmmaemu._aten.recording_file import digest_of
from libmmaemu.testing import assert_bitwise_equal
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

FILE = "run.safetensors"


def planted(m, n, k):
    return (
        (3, "contiguous", "narrow") if k > 1024 else (2, "contiguous", "in-place") if n < 200 else 1
    )


def recorded(name, **options):
    model, inputs = tiny_models.build(name)
    with libmmaemu.emulate(gpu="a100", **options), libmmaemu.record(FILE):
        return model, inputs, model(**inputs).logits


def parts():
    with safe_open(FILE, "pt") as file:
        return {key: each.clone() for key, each in load_file(FILE).items()}, file.metadata()


@pytest.mark.parametrize("name", ["llama", pytest.param("SmolLM2", marks=pytest.mark.full)])
def test_a_planted_split_and_merge_are_found(name):
    model, inputs, logits = recorded(name, splitk=planted, attention="fa2")
    report = libmmaemu.replay(FILE)
    assert report.exact == report.total > 50
    found = {
        (row.module.rpartition(".")[2], row.configuration.S, row.configuration.merge)
        for row in report.rows
        if row.op == "mm" and row.configuration.S > 1
    }
    assert found == {
        ("down_proj", 3, "narrow"),
        ("k_proj", 2, "in-place"),
        ("v_proj", 2, "in-place"),
    }
    assert "S = 3 contiguous, merge narrow" in str(report)
    with libmmaemu.emulate(like=report):
        assert_bitwise_equal(model(**inputs).logits, logits)
    with libmmaemu.emulate(gpu="a100"):
        assert not torch.equal(model(**inputs).logits, logits)

    other = libmmaemu.replay(FILE, gpu="h100")
    assert (
        {"mm"} <= {row.op for row in other.unreproduced} <= {"mm", "scaled_dot_product_attention"}
    )
    assert "not reproduced" in str(other)

    tensors, metadata = parts()
    [row] = [row for row in report.rows if row.module == "model.layers.1.mlp.up_proj"]
    key = json.loads(metadata["operations"])[row.index]["results"][0]["tensor"]
    tensors[key].view(torch.int16).view(-1)[5] ^= 1
    save_file(tensors, FILE, metadata)
    first, *later = libmmaemu.replay(FILE).unreproduced
    assert first.index == row.index
    assert key in first.failure
    # The next operation read the same tensor.
    assert [each.op for each in later] in ([], ["mul"])


@pytest.mark.parametrize("name", [name for name in tiny_models.TINY if name != "llama"])
def test_each_model_replays_exactly(name):
    model, inputs, logits = recorded(
        name, splitk=lambda m, n, k: (2, "contiguous", "narrow") if name != "gpt2" and k > 64 else 1
    )
    report = libmmaemu.replay(FILE)
    assert report.unreproduced == []
    with libmmaemu.emulate(like=report):
        assert_bitwise_equal(model(**inputs).logits, logits)


def test_a_wrong_result_is_found_at_its_operation(monkeypatch):
    layer, x = nn.Linear(512, 64).bfloat16(), torch.randn(4, 8, 512).bfloat16()

    def faulty(step, x):
        return torch.nn.functional.silu(x) + (x[0, 0] == 0)

    with libmmaemu.emulate(gpu="a100"), libmmaemu.record(FILE), monkeypatch.context() as patch:
        patch.setattr(operations()["aten::silu"], "_handler", faulty)
        layer(torch.nn.functional.silu(x.relu()))
    assert [(row.op, row.exact) for row in libmmaemu.replay(FILE).rows] == [
        ("silu", False),
        ("addmm", True),
    ]


def test_a_split_is_found_behind_a_general_epilogue():
    a, b, c = (torch.randn(shape).bfloat16() for shape in ((8, 640), (640, 32), (8, 32)))
    with libmmaemu.emulate(gpu="a100", splitk=(5, "contiguous", "narrow")), libmmaemu.record(FILE):
        torch.addmm(c, a, b, alpha=0.5)
    [row] = libmmaemu.replay(FILE).rows
    assert (row.exact, row.configuration.S, row.configuration.merge) == (True, 5, "narrow")


def test_a_platform_has_its_recorded_settings():
    model, inputs = tiny_models.build("resnet")
    with (
        torch.backends.cudnn.flags(allow_tf32=False),
        libmmaemu.emulate(gpu="a100"),
        libmmaemu.record(FILE),
    ):
        logits = model(**inputs).logits
    with libmmaemu.emulate(like=libmmaemu.replay(FILE)):
        assert_bitwise_equal(model(**inputs).logits, logits)


def test_the_build_of_attention_is_found():
    q, k, v = torch.randn(3, 1, 4, 300, 64).bfloat16()
    with libmmaemu.record(FILE), libmmaemu.emulate(gpu="h100", attention="fa3"):
        torch.nn.functional.scaled_dot_product_attention(q, k, v)
    [row] = libmmaemu.replay(FILE).rows
    assert (row.exact, row.configuration.kernel[:3]) == (True, "fa3")


@pytest.mark.parametrize(("recipe", "gpu"), [("tensorwise", "l4"), ("nvfp4", "b200")])
def test_converted_layers_are_recorded(recipe, gpu):
    layer, x = nn.Linear(2048, 64), torch.randn(8, 2048)
    split = {"splitk": (4, "serial")} if gpu == "l4" else {}
    layers = libmmaemu.convert(layer, recipe=recipe, gpu=gpu, **split)
    with layers, libmmaemu.record(FILE), torch.no_grad():
        layer(x)
    [row] = libmmaemu.replay(FILE).rows
    assert (row.op, row.exact, row.configuration.S) == ("converted_layer", True, 4 if split else 1)


def test_recording_changes_no_bit_and_stores_a_weight_once():
    model, inputs = tiny_models.build("llama")
    own = model(**inputs).logits
    with libmmaemu.record(FILE) as recording:
        assert_bitwise_equal(model(**inputs).logits, own)
        once = recording.bytes, recording.operations
        model(**inputs)
    assert (recording.bytes, recording.operations) == (once[0], 2 * once[1])
    report = libmmaemu.replay(FILE, gpu="h100")
    assert report.platform.startswith("a CPU")
    assert 0 < report.exact < report.total
    assert report.choices == {}


def test_a_weight_that_changes_is_stored_again_and_layouts_are_kept():
    weight, x = torch.randn(8, 131), torch.randn(3, 140)
    with libmmaemu.emulate(gpu="a100"), libmmaemu.record(FILE):
        for _ in range(2):
            x[:, 3:134].expand(2, 3, 131) @ weight.T
            weight.data.mul_(2).sum(1)
            weight[1:].sum(1)
        torch.exp(x, out=torch.empty(0)).add_(x, alpha=float("inf"))
        torch.fft.fft(x.double())
    report = libmmaemu.replay(FILE)
    assert (report.exact, report.unreproduced) == (11, [])


@pytest.mark.parametrize(
    "modules", ["model.layers.1.mlp", ["*.1.mlp.*", "*1.mlp"], lambda name: "1.mlp" in name]
)
def test_a_filter_keeps_it_to_some_modules(modules):
    model, inputs = tiny_models.build("llama")
    with libmmaemu.record(FILE, modules=modules):
        model(**inputs)
    names = {row.module.removeprefix("model.layers.1.mlp") for row in libmmaemu.replay(FILE).rows}
    assert names == {"", ".gate_proj", ".up_proj", ".down_proj", ".act_fn"}


def test_no_failure_leaves_half_a_file(monkeypatch):
    Path("folder").mkdir()
    path, x = Path("folder", FILE), torch.randn(64, 64)
    path.write_text("earlier")

    def interrupt(*arguments):
        Path(arguments[1] if arguments else "other").write_text("half")
        raise KeyboardInterrupt

    def record(work, **options):
        with libmmaemu.record(path, **options):
            x.exp()
            work()

    def catch_the_limit():
        with pytest.raises(libmmaemu.InvalidArgumentError):
            x.sin()

    with pytest.raises(KeyboardInterrupt):
        record(interrupt)
    with pytest.raises(libmmaemu.InvalidArgumentError, match="limit of 40,000 bytes"):
        record(catch_the_limit, max_bytes=40_000)
    with pytest.warns(libmmaemu.NothingEmulatedWarning, match="no file"):
        record(x.sin, modules="none")
    monkeypatch.setattr("safetensors.torch.save_file", interrupt)
    with pytest.raises(KeyboardInterrupt):
        record(x.sin)
    assert [each.read_text() for each in path.parent.iterdir()] == ["earlier"]
    with pytest.raises(libmmaemu.InvalidArgumentError, match="cannot write"):
        libmmaemu.record("no/folder").__enter__()


def rewrite(tensors, metadata):
    """With the checksum that it then needs."""
    save_file(tensors, FILE, metadata | {"sha256": digest_of(metadata)})


def small_recording():
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Conv1d(2, 4, 3), nn.Linear(6, 8), nn.LayerNorm(8), nn.SiLU()
    ).bfloat16()
    with libmmaemu.emulate(gpu="a100"), libmmaemu.record(FILE), torch.no_grad():
        y = model(torch.randn(1, 2, 8).bfloat16())
        torch.nn.functional.scaled_dot_product_attention(y, y, y / 3).sum(1, dtype=torch.float32)


def test_a_bad_file_gets_a_clear_error():
    small_recording()
    (tensors, metadata), whole = parts(), Path(FILE).read_bytes()

    def refusal():
        with pytest.raises(libmmaemu.InvalidArgumentError) as error:
            libmmaemu.replay(FILE)
        return str(error.value)

    for data in (b"", whole[:100], whole[:-1], b"text"):
        Path(FILE).write_bytes(data)
        assert "damaged, truncated" in refusal()
    for changes, message in (
        ({"libmmaemu.recording": "2"}, "version 2"),
        ({"operations": metadata["operations"][:-9]}, "damaged"),
        ({"operations": metadata["operations"].replace("[1,2,8]", f"[1,2,{2**40}]")}, "GiB"),
        (
            {"platform": metadata["platform"].replace("a100", "z1").replace("ampere", "z")},
            "name a gpu",
        ),
    ):
        rewrite(tensors, metadata | changes)
        assert message in refusal()
    save_file(dict([*tensors.items()][1:]), FILE, metadata)
    assert "damaged" in refusal()
    save_file(tensors, FILE, metadata | {"operations": "[]"})
    assert "checksum" in refusal()
    save_file(tensors, FILE)
    assert "not a recording" in refusal()


def test_a_file_cannot_call_what_no_recording_has():
    small_recording()
    tensors, metadata = parts()
    entries = json.loads(metadata["operations"])
    entries[0] |= {"op": "aten::from_file", "arguments": ["made", True, 8]}
    rewrite(tensors, metadata | {"operations": json.dumps(entries)})
    assert "unknown" in libmmaemu.replay(FILE).unreproduced[0].failure
    assert not Path("made").exists()


@pytest.mark.parametrize("rounds", [150, pytest.param(5000, marks=pytest.mark.full)])
def test_a_mutated_file_is_replayed_or_refused(rounds):
    small_recording()
    (tensors, metadata), dice = parts(), random.Random(rounds)
    strange = [
        None,
        -1,
        0,
        1,
        3,
        2**70,
        0.5,
        "",
        "int8",
        "bool",
        [],
        [0],
        [-1, 2],
        {},
        {"torch": "load"},
    ]

    def places(value):
        keys = (
            range(len(value))
            if isinstance(value, list)
            else value
            if isinstance(value, dict)
            else ()
        )
        for key in keys:
            yield value, key
            yield from places(value[key])

    outcomes = set()
    for _ in range(rounds):
        texts = {key: json.loads(metadata[key]) for key in ("operations", "platform")}
        holder, key = dice.choice([*places(texts)])
        holder[key] = dice.choice(strange)
        rewrite(tensors, metadata | {key: json.dumps(each) for key, each in texts.items()})
        try:
            outcomes.add("not reproduced" in str(libmmaemu.replay(FILE)))
        except libmmaemu.InvalidArgumentError:
            outcomes.add(None)
    assert outcomes == {True, False, None}


def test_a_recording_of_version_1_opens_whole(root):
    report = libmmaemu.replay(root / "tests/support/released/recording.safetensors")
    assert (report.exact, report.total) == (7, 7)


def test_the_recording_of_gpu_check_runs(script, root):
    printed = script(f"""
        import libmmaemu, runpy
        with libmmaemu.emulate(gpu="l40s", splitk=(2, "contiguous", "narrow")):
            runpy.run_path({str(root / "tests/cuda/record_model.py")!r})["main"]("{FILE}", 1, "cpu")
    """)
    assert "not reproduced" not in printed
    assert "160 tokens: 81920 of 81920 logits are exact" in printed
