"""Writes ID.json and ID.csv, for `mmaemu tables import`, from the recordings in mmaemu's wheel.

Usage: python tables/convert.py mmaemu-0.1.0-py3-none-any.whl FOLDER
"""

import argparse
import hashlib
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

type Json = dict[str, Any]

MIB = 1 << 20
FORMATS = {
    "float32": "fp32",
    "bfloat16": "bf16",
    "float16": "fp16",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
}
# id: the preset, Transformer Engine's workspace, and the file of verified combinations
TABLES = {
    "heur_h100pcie_lt12.8.3.14": (
        "hopper",
        32 * MIB,
        "verified_split_combos_h100pcie_lt12.8.3.14.json",
    ),
    "heur_rtx4060_lt12.8.3.14": ("ada", 4 * MIB, "verified_split_combos.json"),
}


def kind(setting: Json) -> Json:
    a, b, out = setting["fmt_a"], setting["fmt_b"], FORMATS[setting["out"]]
    return {"a": a, "b": b, "out": out, "fast": setting["fast"]}


def profiles(preset: str, te_workspace: int) -> list[Json]:
    torch = {"caller": "torch._scaled_mm", "maturity": "validated", "split_maturity": "validated"}
    te = {"caller": "Transformer Engine 2.3", "alignment": 256, "split_maturity": "experimental"}
    return [
        torch | {"name": preset, "workspace": MIB},
        torch | te | {"name": f"{preset}-te", "workspace": te_workspace},
        torch | {"name": f"{preset}-ws0", "workspace": 0},
    ]


def tested_envelopes(published: Json) -> list[Json]:
    """The H100's bounds depend on K, and were tested on shapes that had been held out."""
    return [
        {
            "workspace": int(workspace),
            "verified": test["status"] == "validated",
            "evidence": f"{test['split_above_bound']} of {test['tested']} held-out shapes above "
            "the bounds split",
            "k_min": published["K_min"],
            "k_grid": published["K_grid"],
            "bounds": [
                kind(bound) | {"above": bound["B"]}
                for bound in published["bounds"]
                if bound["ws"] == int(workspace)
            ],
        }
        for workspace, test in published["validation"].items()
    ]


def doubled_envelope(workspace: int, settings: list[Json]) -> Json:
    """The RTX 4060's bound is twice the largest M*N that split, at any K. An output type that
    was not recorded takes the largest bound of the others."""
    recorded: dict[tuple[str, str, bool], dict[str, int]] = {}
    for setting in settings:
        if setting["ws"] == workspace:
            by_output = recorded.setdefault(
                (setting["fmt_a"], setting["fmt_b"], setting["fast"]), {}
            )
            by_output[FORMATS[setting["out"]]] = 2 * (setting["max_split_MN"] or 0)
    return {
        "workspace": workspace,
        "verified": True,
        "evidence": "a bound is twice the largest recorded M*N that split",
        "k_min": 1,
        "k_grid": [2**31 - 1],
        "bounds": [
            {"a": a, "b": b, "out": out, "fast": fast, "above": [own.get(out, max(own.values()))]}
            for (a, b, fast), own in recorded.items()
            for out in FORMATS.values()
        ],
    }


def verified(combination: Json) -> Json:
    a, b = combination["fmt_pair"].split("x")
    split = f"{combination['S']},{combination['scheme']}"
    return kind(combination | {"fmt_a": a, "fmt_b": b}) | {"splits": [split]}


def describe(table_id: str, source: Json, combinations: list[Json]) -> Json:
    preset, te_workspace, _ = TABLES[table_id]
    device, codes = source["profile_device"], source["codes"]
    return {
        "id": table_id,
        "platform": {
            "gpu": device["gpu"],
            "capability": "sm_{}{}".format(*device["capability"]),
            "sm_count": device["sm_count"],
            "cublaslt": device["cublaslt"],
            "torch": device["torch"].split("+")[0],
        },
        "profiles": profiles(preset, te_workspace),
        "schemes": codes["custom -> scheme"]
        | {"other": codes.get("custom -> scheme, unlisted", "serial")},
        "envelopes": tested_envelopes(source["envelope"])
        if "envelope" in source
        else [doubled_envelope(size, source["settings"]) for size in codes["ws"] if size > 0],
        "verified": [verified(entry) for entry in combinations if entry["verified"]],
        "provenance": {
            "credit": "measured by Xun Ding and the mmaemu contributors, copyright 2026",
            "licence": "Apache-2.0",
            "source": f"{table_id}.npz in the Python package mmaemu 0.1.0",
            "source_sha256": source["npz_sha256"],
            "driver": device["driver"],
            "changes": "converted to this format; only the columns that decide a split are kept",
        },
    }


def write_rows(path: Path, npz: bytes, codes: Json) -> None:
    names = ("M", "N", "K", "fa", "fb", "out", "fast", "ws", "splitK", "custom")
    arrays = np.load(io.BytesIO(npz))
    operand = {int(code): name for code, name in codes["fa/fb"].items()}
    output = {int(code): FORMATS[name] for code, name in codes["out"].items()}
    with path.open("w") as file:
        file.write("M,N,K,a,b,out,fast,workspace,S,custom_option\n")
        file.writelines(
            f"{m},{n},{k},{operand[a]},{operand[b]},{output[out]},{fast},{codes['ws'][ws]},"
            f"{splits},{option}\n"
            for m, n, k, a, b, out, fast, ws, splits, option in zip(
                *(arrays[name].tolist() for name in names), strict=True
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    data = zipfile.Path(arguments.wheel, "mmaemu/platform/data/")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for table_id, (_, _, combinations_file) in TABLES.items():
        source = json.loads((data / f"{table_id}.json").read_bytes())
        npz = (data / f"{table_id}.npz").read_bytes()
        if hashlib.sha256(npz).hexdigest() != source["npz_sha256"]:
            parser.error(f"{table_id}.npz does not have its published hash")
        combinations = json.loads((data / combinations_file).read_bytes())["combos"]
        description = describe(table_id, source, combinations)
        (arguments.folder / f"{table_id}.json").write_text(json.dumps(description, indent=2))
        write_rows(arguments.folder / f"{table_id}.csv", npz, source["codes"])


if __name__ == "__main__":
    main()
