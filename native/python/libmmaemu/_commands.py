"""The commands that run a Hugging Face model: compare, record and replay."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .comparing import compare
from .comparison import figure_class
from .emulation import emulate
from .errors import InvalidArgumentError, MmaemuError
from .pretrained import load_model, transformers_module
from .recording import DEFAULT_MAX_BYTES, record
from .replaying import replay

_PROMPT = "The ferry left the harbour at six, and"


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _names(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]


def _add_model(command: argparse.ArgumentParser, tokens: int) -> None:
    command.add_argument(
        "model", metavar="MODEL", help="a causal language model: its folder, or its name on the hub"
    )
    command.add_argument("--prompt", default=_PROMPT, help="by default a sentence of our own")
    command.add_argument(
        "--generate",
        type=_count,
        default=tokens,
        metavar="N",
        help=f"greedy tokens (default {tokens})",
    )
    command.add_argument(
        "--dtype",
        choices=["bfloat16", "float16", "float32"],
        default="auto",
        help="by default the checkpoint's",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m libmmaemu",
        description="Runs a whole model as a GPU would.",
        epilog="Any other command is one of mmaemu's own; see mmaemu --help.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    command = commands.add_parser(
        "compare", help="find the first layer and token at which two GPUs part"
    )
    command.set_defaults(run=_compare)
    _add_model(command, 32)
    command.add_argument(
        "--gpus", type=_names, required=True, metavar="A,B", help="such as h100,rtx4090"
    )
    command.add_argument(
        "--batch-sizes",
        type=lambda text: [*map(_count, _names(text))],
        metavar="M,N",
        help="compare these, on one GPU",
    )
    command.add_argument(
        "--plot", metavar="FILE", help="draw each layer's difference, as .png, .svg or .pdf"
    )

    command = commands.add_parser(
        "record", help="save each operation of a run on this machine's GPU"
    )
    command.set_defaults(run=_record)
    _add_model(command, 0)
    command.add_argument("-o", "--output", required=True, metavar="FILE", help="a safetensors file")
    command.add_argument("--device", help="by default cuda, if there is one")
    command.add_argument("--gpu", help="record the emulation of this GPU instead")
    command.add_argument(
        "--modules",
        type=_names,
        metavar="PATTERNS",
        help="only these, such as 'model.layers.0,lm_head'",
    )
    command.add_argument(
        "--max-bytes",
        type=_count,
        default=DEFAULT_MAX_BYTES,
        metavar="N",
        help="of tensors (default 4 GiB)",
    )

    command = commands.add_parser(
        "replay", help="run a recording again; exits with 1 unless all of it is exact"
    )
    command.set_defaults(run=_replay)
    command.add_argument("file", metavar="FILE")
    command.add_argument("--gpu", help="by default the one that was recorded")
    return parser


def _load(given: argparse.Namespace) -> tuple[Any, Any, Any]:
    """The model, its tokenizer, and the prompt's tokens."""
    if given.prompt.encode(errors="replace").decode() != given.prompt:
        raise InvalidArgumentError("the prompt is not valid UTF-8")
    transformers = transformers_module()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        model = load_model(given.model, dtype=given.dtype)
        tokenizer = transformers.AutoTokenizer.from_pretrained(given.model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"cannot load {given.model}: {error}") from None
    inputs = tokenizer(given.prompt, return_tensors="pt", return_token_type_ids=False)
    length, most = (
        inputs["input_ids"].shape[1],
        getattr(model.config, "max_position_embeddings", None),
    )
    if not length:
        raise InvalidArgumentError("the prompt has no token")
    if most and length + given.generate > most:
        raise InvalidArgumentError(
            f"{length} + {given.generate} tokens are more than the model's {most}"
        )
    if model.generation_config.pad_token_id is None:
        model.generation_config.pad_token_id = tokenizer.eos_token_id
    return model, tokenizer, inputs


def _compare(given: argparse.Namespace) -> int:
    for gpu in given.gpus:
        emulate(gpu=gpu)
    if given.plot:
        formats = figure_class()().canvas.get_supported_filetypes()
        if os.path.splitext(given.plot)[1][1:].lower() not in formats:
            raise InvalidArgumentError(f"{given.plot} must end in .png, .svg or .pdf")
        if not os.access(os.path.dirname(given.plot) or ".", os.W_OK):
            raise InvalidArgumentError(f"cannot write the file {given.plot}")
    model, tokenizer, inputs = _load(given)
    found = compare(model, inputs, given.gpus, given.generate, batch_sizes=given.batch_sizes)
    print(found)
    if given.generate and found.tokens:
        print()
        for name, tokens in zip(found.names, found.tokens, strict=True):
            print(f"{name}: {tokenizer.decode(tokens[0])!r}")
    if given.plot:
        found.plot(given.plot)
    return 0


def _record(given: argparse.Namespace) -> int:
    import torch

    block = (
        contextlib.nullcontext() if given.gpu is None else emulate(gpu=given.gpu, progress=False)
    )
    device = given.device or ("cuda" if torch.cuda.is_available() and given.gpu is None else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise InvalidArgumentError(f"the device {device} cannot be used: {error}") from None
    recorder = record(given.output, modules=given.modules, max_bytes=given.max_bytes)
    model, _, inputs = _load(given)
    model, inputs = model.to(device), inputs.to(device)
    with torch.no_grad(), block, recorder as recording:
        if given.generate:
            model.generate(**inputs, do_sample=False, num_beams=1, max_new_tokens=given.generate)
        else:
            model(**inputs)
    if not recording.operations:
        raise InvalidArgumentError(f"no module of the model matches {','.join(given.modules)}")
    print(f"{given.output}: {recording}")
    return 0


def _replay(given: argparse.Namespace) -> int:
    found = replay(given.file, given.gpu)
    print(found)
    return int(found.exact < found.total)


def main(arguments: Sequence[str]) -> int:
    """The exit codes are those of mmaemu."""
    given = _parser().parse_args(arguments)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        return int(given.run(given))
    except (MmaemuError, OSError, ImportError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, (InvalidArgumentError, OSError)) else 1
    except KeyboardInterrupt:
        return 130
