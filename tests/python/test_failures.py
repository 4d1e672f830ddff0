"""Bad input and interruptions: a clear message, and no file lost or half written."""

import contextlib
import json
import os
import pty
import resource
import select
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

LONG_RUN = ["gemm", "--random", "2000,2000,2000", "--backend", "reference", "-o", "y.npy"]


def snapshot():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def files(mmaemu):
    np.save("x.npy", np.ones((2, 3), np.float32))
    np.save("w.npy", np.ones((5, 3), np.float32))
    np.save("tenth.npy", np.float32([[1, 0.1], [np.inf, 1]]))
    np.save("words.npy", np.ones((2, 2), np.uint16))
    np.save("cube.npy", np.ones((2, 2, 2)))
    np.save("tall.npy", np.ones((2**31 - 1, 0), np.float32))
    save_file({"p": np.ones((2, 2)), "q": np.ones((2, 2))}, "m.safetensors")
    save_file({"a": np.ones((2, 2)), "b": np.ones((2, 2))}, "ab.safetensors")
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("lie.safetensors").write_bytes(b"\xff" * 64)
    Path("y.npy").write_text("an earlier result")
    os.mkfifo("pipe.npy")
    return snapshot()


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("cut.npy b.csv", 2, ["cut.npy", "truncated"]),
        ("lie.safetensors b.csv", 2, ["lie.safetensors", "100 MB"]),
        ("missing.npy b.csv", 2, ["missing.npy", "No such file"]),
        ("pipe.npy b.csv", 2, ["pipe.npy", "not a regular file"]),
        ("model.pt b.csv", 2, ["model.pt", "safetensors.torch.save_file"]),
        ("a.csv", 2, ["two files"]),
        ("x.npy b.csv", 2, ["x.npy", "b.csv", "K = 3", "K = 2"]),
        ("x.npy w.npy", 2, ["w.npy", "Use --transpose-b"]),
        ("a.csv x.npy --transpose-b", 2, ["x.npy", "Leave out --transpose-b"]),
        ("a.csv cube.npy --offsets b.csv", 2, ["b.csv", "2 integers"]),
        ("a.csv cube.npy --save-operands s.safetensors", 2, ["stack", "NAME[0]"]),
        ("a.csv b.csv --offsets b.csv", 2, ["b.csv", "[E, K, N]"]),
        ("a.csv m.safetensors", 2, ["m.safetensors", "'p'", "'q'"]),
        ("a.csv m.safetensors:r", 2, ["m.safetensors", "no tensor 'r'"]),
        ("tenth.npy b.csv", 2, ["tenth.npy", "0.1 at [0, 1]", "--round", "--quantize"]),
        ("tenth.npy b.csv --quantize", 2, ["tenth.npy", "inf at [1, 0]"]),
        ("words.npy b.csv", 2, ["words.npy", "--a-format"]),
        ("a.csv b.csv --quantize --scale-b 2", 2, ["b.csv", "--scale-b"]),
        ("a.csv b.csv --quantize --round", 2, ["--quantize", "--round"]),
        ("a.csv b.csv --scale-a 0,5", 2, ["--scale-a", "0,5", "number or a file"]),
        ("a.csv b.csv --scale-a x.npy", 2, ["x.npy", "one number"]),
        ("a.csv b.csv --seed 3", 2, ["without files"]),
        ("tall.npy tall.npy --transpose-b", 2, ["tall.npy", "does not fit"]),
        ("--random 2147483648,1,1", 2, ["2^31"]),
        ("--random 1000000,1000000,1", 2, ["does not fit"]),
        ("--random 1,2", 2, ["M,N,K"]),
        ("--seed -1", 2, ["--seed"]),
        ("--preset hoper", 2, ["'hoper'", "hopper"]),
        ("--a int8", 2, ["'int8'", "e4m3"]),
        ("--backend simd", 2, ["'simd'"]),
        ("--threads 0", 2, ["threads"]),
        ("--splitk 5000,contiguous", 2, ["4096"]),
        ("--splitk 2", 2, ["--splitk 2,contiguous"]),
        ("--frobnicate", 2, ["--frobnicate"]),
        ("--save-operands ops.npy", 2, ["ops.npy", ".safetensors"]),
        ("--save-operands no/ops.safetensors", 2, ["no/ops.safetensors", "No such file"]),
        ("--save-operands m.safetensors", 2, ["m.safetensors", "'p'"]),
        ("--save-operands lie.safetensors", 2, ["lie.safetensors", "may hold other tensors"]),
        ("ab.safetensors:a b.csv --save-operands ./ab.safetensors", 2, ["overwrite the input"]),
        ("a.csv b.csv --quantize --a bf16 --b bf16", 2, ["a.csv", "overflow", "--round"]),
        ("words.npy b.csv --a e4m3", 2, ["words.npy", "safetensors"]),
        ("a.npz b.csv", 2, ["a.npz", "numpy.save"]),
        ("--preset ampere", 1, ["UnsupportedFeatureError", "ampere"]),
        ("--preset sm90_mma_sync", 1, ["UnsupportedFeatureError", "--fast"]),
        ("--splitk 2,serial", 1, ["UnsupportedFeatureError", "contiguous"]),
        ("--backend cuda", 1, ["BackendUnavailableError"]),
    ],
)
def test_bad_input_names_its_cause_and_changes_no_file(mmaemu, files, arguments, code, said):
    result = mmaemu("gemm", *arguments.split(), "-o", "y.npy", "--json", code=code)
    assert [words for words in said if words not in result.stderr] == []
    error = json.loads(result.stdout)["validation"]
    assert result.stderr == f"mmaemu: {error['name']}: {error['message']}\n"
    assert snapshot() == files


@pytest.mark.parametrize("output", ["no/y.npy", "a.csv/y.npy", "y.xlsx", "m.safetensors:y", ""])
def test_a_bad_output_is_found_before_the_work(mmaemu, files, output):
    assert output in mmaemu(*LONG_RUN[:-1], output, code=2).stderr
    assert snapshot() == files


def test_a_remedy_is_offered_only_where_the_command_has_it(mmaemu, files):
    said = mmaemu("dot", "tenth.npy", "b.csv", code=2).stderr
    assert "--round" in said
    assert "--quantize" not in said


def test_a_failed_write_leaves_the_old_output(mmaemu, files):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = mmaemu(
        "gemm", "--random", "50,50,8", "-o", "y.npy", code=2, preexec_fn=limit_file_size
    )
    assert "y.npy: cannot write" in result.stderr
    assert snapshot() == files


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_a_long_run_shows_progress_and_a_signal_leaves_nothing(mmaemu, files, sent):
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [mmaemu.path, *LONG_RUN],
        stderr=its_end,
        preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        shown = b""
        deadline = time.monotonic() + 60
        while b"s left" not in shown and time.monotonic() < deadline:
            if select.select([terminal], [], [], 1)[0]:
                shown += os.read(terminal, 1000)
        during = snapshot()
        process.send_signal(sent)
    assert shown.startswith(b"\r[")
    assert len(during) == len(files) + 1
    assert process.returncode == -sent
    assert snapshot() == files


@pytest.mark.parametrize(
    "words",
    [
        "gemm x.npy w.npy --transpose-b -o x.npy",
        "gemm x.npy w.npy --transpose-b -o ./link.npy",
        "gemm a.csv b.csv --c start.csv -o start.csv",
        "gemm a.csv b.csv --scale-a two.npy -o two.npy",
        "gemm a.csv b.csv --bias bias.safetensors --save-operands bias.safetensors",
        "gemm a.csv b.csv --bias bias.safetensors -o bias.safetensors:bias",
        "dot a.csv b.csv -o b.csv",
        "dot a.csv b.csv two.npy -o two.npy",
        "quantize bias.safetensors -o bias.safetensors:bias",
        "dequantize x.npy -o x.npy",
    ],
)
def test_no_output_replaces_an_input(mmaemu, files, words):
    np.save("two.npy", np.float32([2, 2]))
    Path("start.csv").write_text("1,2\n3,4\n")
    save_file({"bias": np.float32([1, 2])}, "bias.safetensors")
    Path("link.npy").symlink_to("w.npy")
    before = snapshot()
    assert "would overwrite the input" in mmaemu(*words.split(), code=2).stderr
    assert snapshot() == before


@pytest.mark.parametrize("closed", [[1], [2], [0, 1, 2]])
def test_with_a_closed_stream_no_message_lands_in_the_output(mmaemu, closed):
    Path("a.csv").write_text("x,y\n1,2\n3,4\n")
    call = ["gemm", "a.csv", "b.csv", "--scale-result", "2", "--gpu", "b200", "-o"]
    mmaemu(*call, "open.npy")
    mmaemu(*call, "closed.npy", preexec_fn=lambda: list(map(os.close, closed)))
    assert Path("closed.npy").read_bytes() == Path("open.npy").read_bytes()


@contextlib.contextmanager
def stopped_in_its_run(mmaemu, *more):
    """A product of big.npy that has opened its output, and goes on at the block's end."""
    np.save("big.npy", np.ones((200, 1024), np.float16))
    call = [mmaemu.path, "gemm", "big.npy", "big.npy", "--transpose-b", "--backend", "reference"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*call, *more], **streams) as process:
        while not list(Path().glob(".mmaemu-*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
        process.said = process.communicate()


@pytest.mark.unsanitized
def test_of_two_commands_that_write_one_file_the_later_is_refused(mmaemu):
    with stopped_in_its_run(mmaemu, "-o", "y.safetensors:slow") as slow:
        mmaemu("gemm", "a.csv", "b.csv", "-o", "y.safetensors:quick")
    assert slow.returncode == 2
    assert "holds the tensor 'quick'" in slow.said[1]
    assert list(load_file("y.safetensors")) == ["quick"]


@pytest.mark.unsanitized
@pytest.mark.parametrize("lost", [400_000, 2])
def test_an_input_that_is_truncated_during_the_run_is_named(mmaemu, lost):
    with stopped_in_its_run(mmaemu, "-o", "y.npy", "--json") as process:
        os.truncate("big.npy", Path("big.npy").stat().st_size - lost)
    assert process.returncode == 2
    assert "big.npy: the file was truncated" in process.said[1]
    assert "big.npy" in json.loads(process.said[0])["validation"]["message"]
    assert sorted(map(str, Path().iterdir())) == ["a.csv", "b.csv", "big.npy"]


@pytest.mark.parametrize(
    "words",
    [
        "gemm nan.npy nan.npy --transpose-b --lookup-b --gpu h100",
        "identify nan.npy nan.npy one.csv --lookup-b --gpu h100",
        "gemm nan.npy nan.npy --transpose-b --quantize --recipe nvfp4 --gpu h100",
        "quantize nan.npy --lookup -o missing/w.safetensors",
    ],
)
def test_a_refusal_comes_before_the_operands_are_read(mmaemu, words):
    # Fitting or quantising would stop at the NaN, with another message.
    np.save("nan.npy", np.full((1, 64), np.nan, np.float32))
    Path("one.csv").write_text("1\n")
    said = mmaemu(*words.split(), code=2 if words.startswith("quantize") else 1).stderr
    assert "has no" in said or "cannot write" in said


def test_names_stay_text(mmaemu):
    name = "$(x) {0} %s \x1b[31m é.csv"
    Path(name).write_text("1,2\n")
    assert "$(x) {0} %s ?[31m é.csv" in mmaemu("gemm", name, "b.csv").stdout
    assert mmaemu.json("gemm", name, "b.csv")["a"]["source"] == name
    assert "\ufffd" in mmaemu.json("gemm", "\udcff.csv", "b.csv", code=2)["validation"]["message"]
