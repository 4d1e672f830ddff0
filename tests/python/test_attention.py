"""The command `attention`."""

import hashlib
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

FILES = ["in.safetensors:q", "in.safetensors:k", "in.safetensors:v"]


def save(*shapes, dtype=np.float16):
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape).astype(dtype) for shape in shapes]
    for name, array in zip("qkv", arrays, strict=True):
        np.save(f"{name}.npy", array)
    return arrays


def test_the_recordings_are_reproduced_with_their_log_sum_exp(mmaemu, recordings):
    tensors = recordings / "attention/tensors.safetensors"
    for case in map(json.loads, (recordings / "attention/cases.jsonl").read_text().splitlines()):
        options = [f"--{key}={case[key]}" for key in ("kernel", "preset", "splits")]
        files = [f"{tensors}:{case[name]}" for name in "qkv"]
        outputs = ["-o", "out.safetensors", "--lse", "lse.npy"]
        mmaemu("attention", *files, *options, *["--causal"] * case["causal"], *outputs)
        mmaemu("diff", "out.safetensors", f"{tensors}:{case['out']}")
        mmaemu("diff", "lse.npy", f"{tensors}:{case['lse']}")


def test_grouped_heads_in_a_batch_each_get_what_they_would_alone(mmaemu):
    q, k, v = save((2, 3, 4, 5, 16), (2, 3, 2, 70, 16), (2, 3, 2, 70, 16))
    options = ["--window", "-1,0", "--scale", "0.3", "--kernel", "fa3", "--key-block", "32"]
    files = ["q.npy", "k.npy", "v.npy"]
    result = mmaemu.json("attention", *files, *options, "-o", "out.npy", "--lse", "lse.npy")
    out, lse = np.load("out.npy"), np.load("lse.npy")
    assert (out.shape, out.dtype, lse.shape, lse.dtype) == (q.shape, "f2", q.shape[:-1], "f4")
    assert result["sha256"] == hashlib.sha256(out).hexdigest()
    assert result["lse_sha256"] == hashlib.sha256(lse).hexdigest()
    assert (result["batch"], result["kv_heads"], result["window"]) == (6, 2, [-1, 0])
    for name, array in zip(files, (q[1, 2, 1], k[1, 2, 0], v[1, 2, 0]), strict=True):
        np.save(name, np.asfortranarray(array))
    alone = mmaemu.json("attention", *files, *options)
    assert alone["sha256"] == hashlib.sha256(out[1, 2, 1].copy()).hexdigest()


def test_flashattentions_own_layout_is_taken_only_when_it_is_stated(mmaemu):
    arrays = save((2, 4, 130, 8), (2, 2, 130, 8), (2, 2, 130, 8))
    files = ["q.npy", "k.npy", "v.npy", "--causal"]
    usual = mmaemu.json("attention", *files, "-o", "usual.npy")
    for name, array in zip("qkv", arrays, strict=True):
        np.save(f"{name}.npy", array.swapaxes(1, 2))
    assert "--layout bshd" in mmaemu("attention", *files, code=2).stderr
    assert mmaemu.json("attention", *files, "--layout", "bhsd")["heads"] == 130
    own = mmaemu.json("attention", *files, "--layout", "bshd", "-o", "out.npy", "--lse", "lse.npy")
    assert np.load("out.npy").swapaxes(1, 2).tobytes() == np.load("usual.npy").tobytes()
    assert (own["lse_sha256"], np.load("lse.npy").shape) == (usual["lse_sha256"], (2, 4, 130))
    np.save("wide.npy", np.load("out.npy").astype(np.float64) * (1 + 1e-9))
    found = mmaemu.json("attention", *files, "--layout", "bshd", "--identify", "wide.npy")
    assert (found["verdict"], found["rounded"] > 0) == ("exact", True)


def test_values_are_rounded_or_quantised_only_on_request(mmaemu):
    arrays = save((2, 8, 32), (2, 99, 32), (2, 99, 32), dtype=np.float32)
    files = ["q.npy", "k.npy", "v.npy"]
    assert "--round" in mmaemu("attention", *files, code=2).stderr
    rounded = mmaemu.json("attention", *files, "--round")
    assert rounded["format"] == "bf16"
    assert rounded["error"]["quantizing"] > 0
    narrow = [each.astype(ml_dtypes.bfloat16) for each in arrays]
    save_file(dict(zip("qkv", narrow, strict=True)), "in.safetensors")
    assert mmaemu.json("attention", *FILES)["sha256"] == rounded["sha256"]

    quantised = mmaemu.json("attention", *files, "--quantize", "--kernel", "fa3")
    for name in "qkv":
        mmaemu("quantize", f"{name}.npy", "-o", f"{name}.safetensors:{name}")
    stored = [f"{name}.safetensors:{name}" for name in "qkv"]
    assert mmaemu.json("attention", *stored, "--kernel", "fa3")["sha256"] == quantised["sha256"]
    assert "--kernel fa3" in mmaemu("attention", *stored, code=1).stderr


def test_a_seeded_problem_is_saved_and_identified(mmaemu):
    problem = ["--random", "4,3,900,64", "--kv-heads", "2", "--batch", "2", "--quantize"]
    build = ["--kernel", "fa3-vllm", "--splits", "3"]
    saving = ["--save-operands", "in.safetensors", "-o", "out.safetensors"]
    seeded = mmaemu.json("attention", *problem, *build, *saving)
    assert mmaemu.json("attention", *FILES, *build)["sha256"] == seeded["sha256"]
    report = mmaemu("attention", *FILES, "--identify", "out.safetensors").stdout
    repeat = report.splitlines()[-1].split()[1:]
    assert repeat[:2] == build[:2]
    assert mmaemu.json("attention", *FILES, *repeat)["sha256"] == seeded["sha256"]

    out = load_file("out.safetensors")["output"].astype(np.float32)
    out[1, 2, 0] = 0
    np.save("spoilt.npy", out)
    spoilt = mmaemu("attention", *FILES, *build, "--identify", "spoilt.npy", code=1).stdout
    assert "query 0 of head 2 in batch 1" in spoilt


def test_explain_shows_where_decoding_and_prefill_part(mmaemu):
    problem = ["--random", "32,1,1000000,128", "--kv-heads", "8", "--causal", "--explain"]
    found = mmaemu.json("attention", *problem, "--gpu", "a100")
    assert [tuple(each.values()) for each in found["contexts"][:3]] == [
        (1, 128, 1, 1, 64, 64, False),
        (129, 192, 2, 2, 128, 128, False),
        (193, 256, 2, 1, 128, 64, True),
    ]
    small = mmaemu.json("attention", *problem, "--gpu", "rtx4090", "--batch", "64")["contexts"]
    assert tuple(small[-1].values()) == (33, 1000000, 1, 1, 32, 64, True)
    assert (found["splits"], found["splits_source"]) == (found["contexts"][-1]["decoding"], "rule")
    assert "differ" in mmaemu("attention", *problem, "--gpu", "a100").stdout
    assert "AssumedSplitWarning" in mmaemu("attention", *problem, "--gpu", "h100").stderr
    assert "--sms" in mmaemu("attention", *problem, "--strict", code=1).stderr


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        ("q.npy k.npy v.npy --softcap 30", 1, "soft-capping"),
        ("q.npy k.npy v.npy --dropout 0.1", 1, "dropout"),
        ("q.npy k.npy v.npy --alibi q.npy", 1, "ALiBi"),
        ("q.npy k.npy v.npy --sinks q.npy", 1, "sinks"),
        ("q.npy k.npy nan.npy", 1, "V has NaN in batch 0, head 1, token 2, column 3"),
        ("--random 1,1,1,512", 1, "no head size of 512"),
        ("--random 1,1,1,64 --format tf32", 1, "not tf32"),
        ("q.npy k.npy v.npy --gpu v100", 1, "sm_80 and later"),
        ("q.npy k.npy q.npy", 2, "K and V must be the same"),
        ("k.npy q.npy q.npy", 2, "a multiple of K's"),
        ("q.npy a.csv a.csv --round", 2, "head sizes differ"),
        ("q.npy k.npy", 2, "three files"),
        ("q.npy k.npy raw.npy", 2, "--format"),
        ("q.npy k.npy signed.npy --round", 2, "--format"),
        ("q.npy k.npy v.npy --seed 1", 2, "built-in"),
        ("q.npy k.npy v.npy --window 5", 2, "left and to the right"),
        ("q.npy k.npy v.npy --kernel cudnn", 2, "fa3-vllm"),
        ("q.npy k.npy v.npy --q-descale 2", 2, "only with FP8"),
        ("q.npy k.npy v.npy --lse out.npy", 2, "out.npy"),
        ("q.npy k.npy v.npy --lse k.npy", 2, "would overwrite the input"),
        ("--random 1,2,3", 2, "HEADS,QUERIES,KEYS,SIZE"),
        ("--random 1,-2,3,8", 2, "queries"),
        ("--random 1,1,2000000000,256", 2, "memory"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(mmaemu, words, code, cause):
    v = save((4, 5, 16), (2, 7, 16), (2, 7, 16))[2]
    np.save("raw.npy", v.view(np.uint16))
    np.save("signed.npy", v.view(np.int16))
    v[1, 2, 3] = np.nan
    np.save("nan.npy", v)
    assert cause in mmaemu("attention", *words.split(), "-o", "out.npy", code=code).stderr
    assert not list(Path().glob("*out*"))
