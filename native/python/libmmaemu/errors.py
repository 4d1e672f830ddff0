"""The errors and warnings, under the names that every front end gives them."""

from . import _native

_KEYWORDS = {"dtype"} | {
    row["name"]
    for row in _native.options()
    if "python" in row["takers"]
    and row["type"] not in ("scale", "tensor")
    and row["name"] != "out_dtype"
}


class MmaemuError(Exception):
    """The base of all errors, but for the TypeError of an argument of the wrong type."""


class InvalidArgumentError(MmaemuError, ValueError):
    """The request is malformed, or past a limit."""


class UnknownNameError(InvalidArgumentError, KeyError):
    """No preset, profile, GPU, format or backend has this name."""

    __str__ = Exception.__str__


class UnsupportedFeatureError(MmaemuError, NotImplementedError):
    """The hardware lacks this, or it is not modelled."""


class SchemeError(UnsupportedFeatureError, InvalidArgumentError):
    """The preset does not split K by this scheme."""


class ReferenceRejectsError(MmaemuError, RuntimeError):
    """The profile's platform, torch or cuBLAS, refuses this call."""


class SplitKUnknownError(MmaemuError, LookupError):
    """Nothing says how cuBLASLt splits K for this call on the profile's platform."""


class BackendUnavailableError(MmaemuError, RuntimeError):
    """A backend that was asked for by name cannot run this call."""


class ExperimentalPresetWarning(UserWarning):
    """No recording backs this use of the preset, the recipe or the profile."""


class UnverifiedSplitWarning(UserWarning):
    """No recording backs this split."""


class UnvalidatedEnvelopeWarning(UnverifiedSplitWarning):
    """S = 1 is inferred from bounds that failed their test."""


class AssumedSplitWarning(UserWarning):
    """The split is unknown, and S = 1 is taken."""


class BackendFallbackWarning(RuntimeWarning):
    """A slower backend ran. The bits are the same."""


class NothingEmulatedWarning(UserWarning):
    """A block of emulate() met no call that it could take, or convert() no layer."""


class UnreachedWarning(UserWarning):
    """A block of emulate() met work of tensor cores that it does not emulate."""


def _spell(option: str, value: str) -> str | None:
    if option == "fast":
        return "use_fast_accum=True"
    if option in ("round", "header", "index"):
        return f"{option}=True"
    if option in ("no_header", "no_index"):
        return f"{option.removeprefix('no_')}=False"
    if option in ("block_scale_a", "block_scale_b"):
        return f"{option.removeprefix('block_')}=BlockScales(...)"
    if option == "splitk" and "," in value:
        count, scheme = value.split(",")
        return f"splitk=({count}, {scheme!r})"
    if option not in _KEYWORDS:
        return None
    return f"{option}={(value if value.isdigit() else repr(value)) if value else True}"


def _from_native(name: str, cause: str, remedies: list[list[str]]) -> Exception:
    """The extension's errors, with those of their remedies that Python has an argument for."""
    ways = [
        f"{spelled} {effect}"
        for option, value, effect in remedies
        if (spelled := _spell(option, value))
    ]
    kind: type[Exception] = globals().get(name, MmaemuError)
    return kind(f"{cause}. Use {', or '.join(ways)}" if ways else cause)
