"""Saves what each operation of a run was given, and what it gave. See docs/models.md."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _native, _warnings
from ._options import plain_options, target_of
from ._text import counted, progress_bar
from .errors import InvalidArgumentError, NothingEmulatedWarning
from .plans import is_integer

if TYPE_CHECKING:
    from ._aten.operations import Operation
    from ._aten.step import Step

Modules: TypeAlias = str | Sequence[str] | Callable[[str], bool] | None
DEFAULT_MAX_BYTES = 4 << 30


def _filter_of(modules: Modules) -> Callable[[str], bool]:
    if modules is None or callable(modules):
        return modules or (lambda name: True)
    patterns = [modules] if isinstance(modules, str) else list(modules)
    patterns += [f"{pattern}.*" for pattern in patterns]
    return lambda name: any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _platform(step: Step | None, device: Any) -> dict[str, Any]:
    """A replay takes the first of its targets that it knows."""
    import torch

    targets, sms, description = [], None, "a CPU"
    if step is not None:
        named = plain_options(target_of(step.choice) or step.arithmetic.target)
        profile, preset, *_ = _native.hardware(named)
        targets = [named or {"profile": profile}, {"preset": preset}]
        description = f"libmmaemu's emulation of {next(iter(targets[0].values()))}"
    elif device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        architecture, runtime = f"sm_{gpu.major}{gpu.minor}", f"CUDA {torch.version.cuda}"
        if torch.version.hip:
            architecture, runtime = gpu.gcnArchName, f"HIP {torch.version.hip}"
        targets = [{"gpu": gpu.name}, {"gpu": architecture}]
        sms, description = gpu.multi_processor_count, f"{gpu.name}, {runtime}"
    return {
        "description": f"{description}, torch {torch.__version__}"
        + ("" if targets else ", whose bits no GPU is expected to give"),
        "targets": targets,
        "sms": sms,
        "libmmaemu": _native.version,
    }


class Recording:
    """What record() has seen so far."""

    def __init__(self, path: str | os.PathLike[str], modules: Modules, max_bytes: int) -> None:
        from ._aten.modules import ModuleNames
        from ._aten.recording_file import Writer

        self._writer, self._takes = Writer(path, max_bytes), _filter_of(modules)
        self._names, self._lock = ModuleNames(), threading.Lock()
        self._platform: dict[str, Any] = {"targets": []}
        self._failure: BaseException | None = None
        self._advance: Callable[[int], object] = bool

    @property
    def operations(self) -> int:
        return len(self._writer)

    @property
    def bytes(self) -> int:
        """Of the tensors."""
        return self._writer.bytes

    def __str__(self) -> str:
        return f"{counted(self.operations, 'operation')}, {counted(self.bytes, 'byte')} of tensors"

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Even if the program catches a failure, no incomplete file may be saved."""
        with self._lock:
            try:
                yield
            except BaseException as error:
                self._failure = error
                raise

    def observe(
        self,
        operation: Operation,
        step: Step | None,
        arguments: Any,
        keywords: Any,
        run: Callable[[], Any],
    ) -> Any:
        from ._aten.recording_file import ON_CUDA, Entry
        from ._aten.step import FLAGS
        from ._aten.tensors import tensors_in

        module, writer = self._names.current(), self._writer
        if not self._takes(module):
            return run()
        label = f"{module}:{operation.name}"
        with self._writing():
            inputs = writer.encode(arguments, f"{label}:input")
            named = {
                key: writer.encode(each, None if key in operation.outs else f"{label}:{key}")
                for key, each in keywords.items()
            }
        result = run()
        with self._writing():
            outputs = list(tensors_in(result))
            flags = [name for name, is_on in FLAGS.items() if is_on()]
            flags += [ON_CUDA] * any(each.is_cuda for each in outputs)
            results = writer.encode(outputs, f"{label}:output")
            writer.add(Entry(operation.key, module, flags, inputs, named, results))
            if outputs and not self._platform["targets"]:
                self._platform = _platform(step, outputs[0].device)
            self._advance(1)
        return result

    @contextlib.contextmanager
    def _opened(self, progress: bool | None) -> Iterator[Recording]:
        from ._aten import interception

        with (
            progress_bar(progress, "recording", "operations") as self._advance,
            interception.listening(interception.recorders, self),
        ):
            yield self
        # Another thread may still be in an operation.
        with self._lock, interception.suspended():
            self._save()

    def _save(self) -> None:
        if self._failure is not None:
            raise self._failure
        if self.operations:
            self._writer.save(self._platform)
            return
        _warnings.warn(
            "no operation ran in the modules that are recorded, so no file is written",
            NothingEmulatedWarning,
        )


def record(
    path: str | os.PathLike[str],
    *,
    modules: Modules = None,
    max_bytes: int = DEFAULT_MAX_BYTES,
    progress: bool | None = None,
) -> contextlib.AbstractContextManager[Recording]:
    """Saves the operations that run in this block, on a GPU or the CPU, for replay().

    torch's own kernels run. `modules` keeps it to those whose names match a pattern such as
    "model.layers.[01]", with what is inside them, or that a function of the name takes. The file is
    written at the end, unless the block raises, as it does when its tensors outgrow max_bytes.
    """
    if not is_integer(max_bytes) or max_bytes < 1:
        raise InvalidArgumentError(f"max_bytes must be an integer above 0, not {max_bytes!r}")
    return Recording(path, modules, max_bytes)._opened(progress)
