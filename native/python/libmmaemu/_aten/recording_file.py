"""The file of record(). docs/models.md describes its format."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, cast

import safetensors
import safetensors.torch
import torch

from .._arrays import Array
from .._options import TARGETS
from ..errors import InvalidArgumentError
from ..scales import BlockScales
from .tensors import bits_of, without_repeats

VERSION = 1
ON_CUDA = "cuda"
"""Among an operation's flags."""
_VERSION_KEY = "libmmaemu.recording"
_MOST_TEXT = 80_000_000
"""safetensors reads a header of up to 100 MB."""
_MOST_SPANNED = 1 << 36
"""Bytes from a tensor's first element to its last."""
_ALIGNMENT = 16
_DIGITS = 16
"""Of its SHA-256, at the end of a tensor's name."""
_PLAIN_TYPES = (
    torch.float64,
    torch.float32,
    torch.bfloat16,
    torch.float16,
    torch.bool,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.int64,
    torch.int32,
)
"""Any other is stored as its bytes."""
_NAMED = (torch.dtype, torch.layout, torch.memory_format)


class Entry(NamedTuple):
    """One operation, with its values as the file has them."""

    op: str
    module: str
    flags: list[str]
    arguments: list[Any]
    keywords: dict[str, Any]
    results: list[Any]


def _in_memory_order(tensor: Array) -> Array:
    """A weight and its transpose give the same view."""
    core = without_repeats(tensor)
    return core.permute(sorted(range(core.ndim), key=lambda axis: -core.stride(axis)))


def _content_of(dense: Array) -> str:
    return hashlib.sha256(dense.reshape(-1).view(torch.uint8).numpy()).hexdigest()


def digest_of(metadata: dict[str, str]) -> str:
    """torch's kernels trust their arguments, so damaged ones must not reach them."""
    return hashlib.sha256((metadata["platform"] + metadata["operations"]).encode()).hexdigest()


def _holds_other_tensors(path: Path) -> bool:
    """As the model's own weights would, after a slip in the name."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return _VERSION_KEY not in (file.metadata() or {})
    except (OSError, safetensors.SafetensorError):
        return False


class Writer:
    """Keeps everything in memory until save()."""

    def __init__(self, path: str | os.PathLike[str], max_bytes: int) -> None:
        self._path, self._max_bytes = Path(path).resolve(), max_bytes
        if self._path.is_dir() or not (
            self._path.parent.is_dir() and os.access(self._path.parent, os.W_OK)
        ):
            raise InvalidArgumentError(f"cannot write the file {os.fspath(path)}")
        if self._path.exists() and not self._path.is_file():
            raise InvalidArgumentError(f"{os.fspath(path)} is not a regular file")
        if _holds_other_tensors(self._path):
            raise InvalidArgumentError(
                f"{os.fspath(path)} has tensors and is not a recording, so it is not replaced"
            )
        self._tensors: dict[str, Array] = {}
        self._names: dict[tuple[Any, str], str] = {}
        self._entries: list[str] = []
        self.bytes = self._text = 0

    def __len__(self) -> int:
        return len(self._entries)

    def _refuse(self, limit: str) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"the recording outgrows {limit} after {len(self):,} operations, so none is written. "
            "Record fewer modules or tokens"
        )

    def _store(self, tensor: Array, label: str) -> str:
        """Once for each content, so a weight is stored once however often it is used."""
        view = _in_memory_order(bits_of(tensor))
        too_large = f"its limit of {self._max_bytes:,} bytes (max_bytes)"
        if view.nbytes > self._max_bytes:
            raise self._refuse(too_large)
        data = view.cpu().contiguous().reshape(-1).view(torch.uint8)
        key = tensor.dtype, _content_of(data)
        if key not in self._names:
            if self.bytes + view.nbytes > self._max_bytes:
                raise self._refuse(too_large)
            self.bytes += view.nbytes
            name = self._names[key] = f"{len(self._tensors)}:{label}:{key[1][:_DIGITS]}"
            self._text += len(name) + 100
            data = data.clone()
            is_plain = tensor.dtype in _PLAIN_TYPES
            self._tensors[name] = data.view(tensor.dtype).reshape(view.shape) if is_plain else data
        return self._names[key]

    def encode(self, value: Any, label: str | None) -> Any:
        """Without a label, only a tensor's form is kept."""
        if isinstance(value, torch.Tensor):
            return {
                "tensor": self._store(value, label) if label and value.numel() else None,
                "dtype": str(value.dtype).removeprefix("torch."),
                "shape": list(value.shape),
                "strides": list(value.stride()),
                "offset": value.storage_offset() % _ALIGNMENT,
            }
        if isinstance(value, (list, tuple)):
            items = [self.encode(each, label) for each in value]
            return {"block_scales": items} if isinstance(value, BlockScales) else items
        if isinstance(value, _NAMED):
            return {"torch": str(value).removeprefix("torch.")}
        if isinstance(value, complex):
            return {"complex": str(value)}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        return None if isinstance(value, torch.device) else value

    def add(self, entry: Entry) -> None:
        self._entries.append(json.dumps(entry._asdict(), separators=(",", ":")))
        self._text += len(json.dumps(self._entries[-1]))
        if self._text > _MOST_TEXT:
            raise self._refuse("the header of a safetensors file")

    def save(self, platform: dict[str, Any]) -> None:
        """An earlier file stays whole until the new one is."""
        metadata = {
            _VERSION_KEY: str(VERSION),
            "platform": json.dumps(platform),
            "operations": f"[{','.join(self._entries)}]",
        }
        metadata["sha256"] = digest_of(metadata)
        try:
            with tempfile.TemporaryDirectory(prefix=".recording", dir=self._path.parent) as folder:
                draft = Path(folder, "draft")
                draft.touch()
                mode = draft.stat().st_mode
                safetensors.torch.save_file(self._tensors, draft, metadata)
                draft.chmod(mode)
                draft.replace(self._path)
        except (OSError, safetensors.SafetensorError) as error:
            raise InvalidArgumentError(f"cannot write {self._path}: {error}") from None


def _checked(value: Any, kind: type, of: type | None = None) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{str(value)[:40]!r} is not a {kind.__name__}")
    return value if of is None else [_checked(each, of) for each in cast(list[Any], value)]


def _named(name: str, kinds: Any) -> Any:
    if not isinstance(found := vars(torch).get(name), kinds):
        raise TypeError(f"this version of torch has no {name!r}")
    return found


class Reader:
    """Whatever is wrong with the file is an InvalidArgumentError."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        if not os.path.isfile(self.path):
            raise InvalidArgumentError(f"there is no file {self.path}")
        try:
            self._file = safetensors.safe_open(self.path, "pt")
        except (OSError, safetensors.SafetensorError) as error:
            raise InvalidArgumentError(
                f"{self.path} is damaged, truncated or no safetensors file: {error}"
            ) from None
        self._checked: set[str] = set()
        self._changed: dict[int, str] = {}
        self._entry: Entry | None = None
        metadata = self._file.metadata() or {}
        if _VERSION_KEY not in metadata:
            raise InvalidArgumentError(f"{self.path} is not a recording; record() makes one")
        with self._reading():
            version = int(metadata[_VERSION_KEY])
        if version != VERSION:
            raise InvalidArgumentError(
                f"{self.path} is a recording of version {version}, and this libmmaemu reads "
                f"version {VERSION}{'. A newer one is needed' * (version > VERSION)}"
            )
        with self._reading():
            if metadata["sha256"] != digest_of(metadata):
                raise ValueError("its list of operations does not match its checksum")
            platform = json.loads(metadata["platform"])
            self.description: str = _checked(platform["description"], str)
            self.targets: list[dict[str, str]] = _checked(platform["targets"], list, dict)
            for target in self.targets:
                [(kind, name)] = target.items()
                TARGETS.index(kind)
                _checked(name, str)
            self.sms: int | None = platform["sms"] and _checked(platform["sms"], int)
            self.entries = [Entry(**each) for each in json.loads(metadata["operations"])]
            for entry in self.entries:
                _checked([entry.op, entry.module, *_checked(entry.flags, list)], list, str)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        faults = (LookupError, TypeError, ValueError, AttributeError, RuntimeError, OverflowError)
        try:
            yield
        except (*faults, safetensors.SafetensorError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise InvalidArgumentError(f"the recording {self.path} is damaged: {cause}") from None

    def values(self, entry: Entry) -> tuple[list[Any], dict[str, Any], list[Array]]:
        """Its arguments, keywords and results, as new tensors that lie as they did."""
        self._entry = entry
        with self._reading():
            arguments = self._decode(_checked(entry.arguments, list))
            keywords = {key: self._decode(each) for key, each in entry.keywords.items()}
            return arguments, keywords, _checked(self._decode(entry.results), list, torch.Tensor)

    def change_in(self, entry: Entry) -> str | None:
        """After values(): a tensor that is not as it was written, if this entry first had it."""
        return self._changed.get(id(entry))

    def _stored(self, name: str) -> Array:
        stored = self._file.get_tensor(name)
        if name not in self._checked and not name.endswith(_content_of(stored)[:_DIGITS]):
            self._changed[id(self._entry)] = name
        self._checked.add(name)
        return stored

    def _decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decode(each) for each in value]
        if not isinstance(value, dict):
            return value
        if "block_scales" in value:
            return BlockScales(*self._decode(value["block_scales"]))
        if "torch" in value:
            return _named(value["torch"], _NAMED)
        if "complex" in value:
            return complex(value["complex"])
        return float(value["float"]) if "float" in value else self._tensor(**value)

    def _tensor(
        self, tensor: str | None, dtype: str, shape: list[int], strides: list[int], offset: int
    ) -> Array:
        own = _named(dtype, torch.dtype)
        outline = torch.empty_strided(shape, strides, dtype=own, device="meta")
        spanned = outline.untyped_storage().nbytes()
        if max(spanned, outline.nbytes) > _MOST_SPANNED or offset not in range(_ALIGNMENT):
            raise ValueError(f"a tensor {shape} spans over {_MOST_SPANNED >> 30} GiB")
        stored = None if tensor is None else self._stored(tensor)
        if stored is not None and stored.nbytes != without_repeats(outline).nbytes:
            raise ValueError(f"{tensor} is not {dtype} {shape}")
        memory = torch.empty(offset + spanned // own.itemsize, dtype=own, device="cpu")
        laid_out = memory.as_strided(shape, strides, offset)
        if stored is not None:
            view = _in_memory_order(bits_of(laid_out))
            view.copy_(stored.reshape(-1).view(torch.uint8).view(view.dtype).view(view.shape))
        return laid_out
