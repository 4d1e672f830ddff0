"""The `mmaemu` command, which the package carries, and the commands that need torch."""

import os
import signal
import sys
from typing import NoReturn

from . import _machine


def _environment(arguments: list[str]) -> dict[str, str]:
    """With what Python knows of the machine. Only a command that needs torch waits for it."""
    variables = dict(os.environ)
    folders = [*_machine.nvidia_folders(), variables.get("MMAEMU_NVIDIA_PATH", "")]
    variables["MMAEMU_NVIDIA_PATH"] = ":".join(filter(None, folders))
    words = " ".join([*arguments, variables.get("MMAEMU_PROFILE", "")]).lower()
    needs_torch = "tables record" in words or "this-gpu" in words
    if not needs_torch or {"-h", "--help"} & set(arguments):
        return variables
    variables.setdefault("MMAEMU_TORCH_VERSION", _machine.torch_version())
    if sizes := _machine.workspaces(0):
        variables["CUBLASLT_WORKSPACE_SIZE"] = str(sizes[0] >> 10)
        variables["CUBLAS_WORKSPACE_CONFIG"] = f":{sizes[1] >> 10}:1"
        variables["TORCH_CUBLASLT_UNIFIED_WORKSPACE"] = "0"
    return variables


def _run_with_torch(arguments: list[str]) -> NoReturn:
    """The other commands do not wait for this import."""
    from . import _commands

    sys.exit(_commands.main(arguments))


def main() -> None:
    if sys.argv[1:2] in (["compare"], ["record"], ["replay"]):
        _run_with_torch(sys.argv[1:])
    program = os.path.join(os.path.dirname(__file__), "mmaemu")
    variables = _environment(sys.argv[1:])
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["mmaemu", *sys.argv[1:]], variables)


if __name__ == "__main__":
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        _run_with_torch(["--help"])
    main()
