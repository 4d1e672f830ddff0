"""The matrix products of NVIDIA's and AMD's GPUs, bit for bit, on any machine.

See docs/python.md.
"""

from . import _native, distributed, errors, model, testing
from .attending import (
    AttentionConfiguration,
    AttentionErrors,
    AttentionIdentification,
    AttentionPlan,
    attention,
    attention_errors,
    explain_attention,
    identify_attention,
)
from .backends import BackendStatus, GateResult, backends_status, selftest
from .comparing import compare
from .comparison import Comparison, LayerDifference
from .coverage import Coverage, CoverageRow
from .emulation import Emulation, emulate
from .errors import (
    AssumedSplitWarning,
    BackendFallbackWarning,
    BackendUnavailableError,
    ExperimentalPresetWarning,
    InvalidArgumentError,
    MmaemuError,
    NothingEmulatedWarning,
    ReferenceRejectsError,
    SchemeError,
    SplitKUnknownError,
    UnknownNameError,
    UnreachedWarning,
    UnsupportedFeatureError,
    UnvalidatedEnvelopeWarning,
    UnverifiedSplitWarning,
)
from .identification import Configuration, Identification, identify
from .layers import Conversion, ErrorReport, LayerError, convert
from .operands import Quantized, Stored, encode, load, load_quantized, quantize, random
from .plans import CallPlan, SplitDecision, SplitK
from .platforms import Preset, Profile, get_preset, get_profile, list_presets, list_profiles
from .pretrained import load_model
from .products import accumulate, explain, grouped_mm, matmul, resolve_splitk, scaled_mm
from .recording import Recording, record
from .replaying import Replay, ReplayRow, replay
from .scales import BlockScales

__version__: str = _native.version
__all__ = [
    "AssumedSplitWarning",
    "AttentionConfiguration",
    "AttentionErrors",
    "AttentionIdentification",
    "AttentionPlan",
    "BackendFallbackWarning",
    "BackendStatus",
    "BackendUnavailableError",
    "BlockScales",
    "CallPlan",
    "Comparison",
    "Configuration",
    "Conversion",
    "Coverage",
    "CoverageRow",
    "Emulation",
    "ErrorReport",
    "ExperimentalPresetWarning",
    "GateResult",
    "Identification",
    "InvalidArgumentError",
    "LayerDifference",
    "LayerError",
    "MmaemuError",
    "NothingEmulatedWarning",
    "Preset",
    "Profile",
    "Quantized",
    "Recording",
    "ReferenceRejectsError",
    "Replay",
    "ReplayRow",
    "SchemeError",
    "SplitDecision",
    "SplitK",
    "SplitKUnknownError",
    "Stored",
    "UnknownNameError",
    "UnreachedWarning",
    "UnsupportedFeatureError",
    "UnvalidatedEnvelopeWarning",
    "UnverifiedSplitWarning",
    "accumulate",
    "attention",
    "attention_errors",
    "backends_status",
    "compare",
    "convert",
    "distributed",
    "emulate",
    "encode",
    "errors",
    "explain",
    "explain_attention",
    "get_preset",
    "get_profile",
    "grouped_mm",
    "identify",
    "identify_attention",
    "list_presets",
    "list_profiles",
    "load",
    "load_model",
    "load_quantized",
    "matmul",
    "model",
    "quantize",
    "random",
    "record",
    "replay",
    "resolve_splitk",
    "scaled_mm",
    "selftest",
    "testing",
]
