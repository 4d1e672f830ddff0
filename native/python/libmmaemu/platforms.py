"""Presets and profiles: what a call names as its target."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from . import _native, _warnings
from .errors import InvalidArgumentError


@dataclass(frozen=True)
class Preset:
    """One tensor core's arithmetic. A built-in one shows that of its narrowest inputs."""

    name: str
    nfma: int
    """Products in one block."""
    frac: int
    """F: the bits that a term keeps."""
    frac_out: int
    """R: the bits that a result keeps."""
    min_exp: int
    late_c: bool
    slow_chunk: int | None
    maturity: str = "custom"
    validated_scope: str = ""
    evidence: tuple[str, ...] = ()
    vendor: str = "NVIDIA"
    """Each of AMD's has a step of its own, so its numbers cannot be changed."""


@dataclass(frozen=True)
class Profile:
    """A platform: a preset, a GPU, a version of cuBLASLt and the caller's workspace."""

    name: str
    preset: str
    gpu_name: str | None
    capability: tuple[int, int] | None
    sm_count: int | None
    cublaslt_version: str | None
    caller: str | None
    torch_version: str | None
    workspace_bytes: int | None
    align: int | None
    splitk_table: str | None
    maturity: str
    splitk_maturity: str

    def matches_device(self, device: Any = None) -> bool:
        """Whether cuBLASLt chooses there as on the profile's GPU. The default is the first GPU."""
        if device is None:
            return _native.profile_matches(self.name, None)
        import torch

        if torch.device(device).type != "cuda" or not torch.cuda.is_available():
            return False
        facts = torch.cuda.get_device_properties(device)
        return _native.profile_matches(self.name, (facts.name, facts.multi_processor_count))


def list_presets() -> list[str]:
    return [preset["name"] for preset in _native.presets()]


def get_preset(name: str | Preset, *, warn: bool = True) -> Preset:
    if isinstance(name, Preset):
        return name
    found = _native.preset(name)
    mode = found["modes"][0]
    unit, input_format = mode["unit"], mode["inputs"][0]
    if warn and mode["dot_maturity"] == "experimental":
        problem = (0, 0, 0, input_format, input_format)
        _warnings.show(_native.plan(problem, {"preset": name, "fast": True}, False)[1])
    return Preset(
        found["name"],
        nfma=unit["block"],
        frac=unit["term"],
        frac_out=unit["result"],
        min_exp=unit["floor"],
        late_c=unit["late"],
        slow_chunk=mode["slow_chunk"] or None,
        maturity=mode["dot_maturity"],
        validated_scope=mode["evidence"],
        evidence=(mode["evidence"],),
        vendor=found["vendor"],
    )


def list_profiles() -> list[str]:
    return [profile["name"] for profile in _native.profiles()]


def get_profile(
    name_or_profile: str | Profile | None = None, *, workspace: int | None = None
) -> Profile:
    """By default MMAEMU_PROFILE, else hopper. Another workspace, in bytes, derives a profile."""
    if isinstance(name_or_profile, Profile):
        name_or_profile = _profile_name(name_or_profile)
    found = _native.profile(name_or_profile, workspace)
    device = found["device"] or {}
    capability = device.get("capability")
    return Profile(
        name=found["name"],
        preset=found["preset"],
        gpu_name=device.get("gpu"),
        capability=divmod(int(capability.removeprefix("sm_")), 10) if capability else None,
        sm_count=device.get("sm_count"),
        cublaslt_version=device.get("cublaslt"),
        caller=found["caller"],
        torch_version=device.get("torch"),
        workspace_bytes=found["workspace"],
        align=found["alignment"] or None,
        splitk_table=found["table_id"],
        maturity=found["maturity"],
        splitk_maturity=found["split_maturity"],
    )


def _profile_name(profile: Profile) -> str:
    known = get_profile(profile.name)
    if dataclasses.replace(profile, workspace_bytes=known.workspace_bytes) != known:
        raise InvalidArgumentError(
            f"of the profile {profile.name}, only workspace_bytes can be changed; "
            "another platform needs a table of its own"
        )
    if profile.workspace_bytes == known.workspace_bytes:
        return known.name
    return get_profile(profile.name, workspace=profile.workspace_bytes).name


def _preset_text(preset: Preset) -> str:
    if preset.name in list_presets() and preset == get_preset(preset.name, warn=False):
        return preset.name
    if preset.vendor != "NVIDIA":
        raise InvalidArgumentError(
            f"{preset.name} cannot be changed: a custom preset has NVIDIA's step, not AMD's"
        )
    text = f"block={preset.nfma},term={preset.frac},result={preset.frac_out},floor={preset.min_exp}"
    chunk = "" if preset.slow_chunk is None else f",chunk={preset.slow_chunk}"
    return f"{text},late={int(preset.late_c)}{chunk}"


def target_options(
    profile: str | Profile | None, preset: str | Preset | None, gpu: str | None
) -> dict[str, Any]:
    """As the extension takes them."""
    options: dict[str, Any] = {}
    if profile is not None:
        options["profile"] = _profile_name(profile) if isinstance(profile, Profile) else profile
    if preset is not None:
        options["preset"] = _preset_text(preset) if isinstance(preset, Preset) else preset
    if gpu is not None:
        options["gpu"] = gpu
    for key, name in options.items():
        if not isinstance(name, str):
            raise TypeError(f"{key} must be a name, not {type(name).__name__}")
        if not name:
            raise InvalidArgumentError(f"{key} is empty")
    return options
