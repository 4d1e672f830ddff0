"""`mmaemu tables`, and tables of the user's own."""

import csv
import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

SHIPPED = {"heur_h100pcie_lt12.8.3.14": "hopper", "heur_rtx4060_lt12.8.3.14": "ada"}
DESCRIPTION = {
    "id": "lab",
    "platform": {"gpu": "Lab GPU", "capability": "sm_90", "sm_count": 8, "cublaslt": "13.0.0"},
    "profiles": [{"name": "lab", "workspace": 1024}],
}
ROWS = "M,N,K,a,b,out,fast,workspace,S,custom_option\n4,32,1024,e4m3,e4m3,fp32,1,1024,4,0\n"


@pytest.fixture
def mine(mmaemu, monkeypatch):
    """A made-up table, on MMAEMU_TABLE_PATH."""
    Path("lab.json").write_text(json.dumps(DESCRIPTION))
    Path("lab.csv").write_text(ROWS)
    Path("my tables").mkdir()
    table = Path("my tables/lab.zst")
    mmaemu("tables", "import", "lab.json", "lab.csv", "-o", table)
    monkeypatch.setenv("MMAEMU_TABLE_PATH", ":my tables:my tables/")
    return table


def test_an_own_table_adds_its_profiles(mmaemu, mine):
    mine.with_name("._lab.zst").write_text("what macOS leaves beside a file")
    gemm = ["gemm", "--random", "4,32,1024", "--fast"]
    report = mmaemu.json(*gemm, "--profile", "lab")
    assert (report["split"]["table_id"], report["split"]["verified"]) == ("lab", False)
    assert [warning["name"] for warning in report["warnings"]] == [
        "ExperimentalPresetWarning",
        "UnverifiedSplitWarning",
    ]
    given = mmaemu.json(*gemm, "--preset", "hopper", "--splitk", "4,contiguous")
    assert report["sha256"] == given["sha256"]
    assert [table["id"] for table in mmaemu.json("tables", "list")["tables"]] == [*SHIPPED, "lab"]
    assert mmaemu.json("info")["profiles"][-1]["name"] == "lab"
    assert mmaemu.json("tables", "show", "lab")["settings"][0]["K"] == [1024, 1024]


def test_a_damaged_table_is_named_and_spares_presets(mmaemu, mine):
    mine.write_bytes(mine.read_bytes()[:-9])
    assert f"{mine}: the table is truncated" in mmaemu("explain", 4, 32, 1024, code=2).stderr
    mmaemu("explain", 4, 32, 1024, "--preset", "hopper")
    verdicts = mmaemu.json("tables", "verify", code=1)["tables"]
    assert [verdict["ok"] for verdict in verdicts] == [True, True, False, False]
    assert "FAILED" in mmaemu("tables", "verify", mine, code=1).stdout
    assert "cannot open" in mmaemu("tables", "verify", "missing.zst", code=2).stderr


def test_a_name_that_is_taken_is_noted_at_import_and_refused_in_use(mmaemu, mine):
    taken = DESCRIPTION | {"profiles": [{"name": "hopper", "workspace": 1024}]}
    Path("lab.json").write_text(json.dumps(taken), encoding="utf-16")
    assert "is taken" in mmaemu("tables", "import", "lab.json", "lab.csv", "-o", mine).stderr
    assert "name hopper is taken" in mmaemu("explain", 4, 32, 1024, code=2).stderr


def test_a_failed_import_leaves_the_old_table(mmaemu, mine):
    before = mine.read_bytes()
    Path("lab.csv").write_text(ROWS + ROWS.splitlines()[1].replace(",4,0", ",2,0"))
    for arguments, cause in [
        (["lab.json", "lab.csv", "-o", mine], "lines 2 and 3"),
        (["lab.csv", "lab.json", "-o", mine], "description first"),
        (["lab.json", "none.csv", "-o", mine], "none.csv: cannot open"),
        (["lab.json", "lab.csv", "-o", "lab.csv"], "ends in .zst"),
        (["lab.json", mine, "-o", mine], "overwrite the input"),
    ]:
        assert cause in mmaemu("tables", "import", *arguments, code=2).stderr
    assert mine.read_bytes() == before
    assert os.listdir(mine.parent) == [mine.name]


def test_an_export_replaces_no_file(mmaemu, mine):
    assert "lab.json exists" in mmaemu("tables", "show", mine, "--export", "lab", code=2).stderr
    assert "not a folder" in mmaemu("tables", "show", mine, "--export", "./", code=2).stderr
    assert json.loads(Path("lab.json").read_text()) == DESCRIPTION


def test_a_profile_that_reaches_no_row_is_noted(mmaemu, mine):
    Path("lab.csv").write_text(ROWS.replace("1,1024,4", "1,1000,4"))
    result = mmaemu("tables", "import", "lab.json", "lab.csv", "-o", mine)
    assert "no row has the workspace of lab" in result.stderr


def test_a_tables_text_cannot_drive_the_terminal(mmaemu, mine):
    Path("lab.json").write_text(json.dumps(DESCRIPTION | {"provenance": {"by": "\x1b[2J{}"}}))
    mmaemu("tables", "import", "lab.json", "lab.csv", "-o", mine)
    assert "by: ?[2J{}" in mmaemu("tables", "show", mine).stdout


@pytest.mark.unsanitized
@pytest.mark.parametrize(("table", "profile"), SHIPPED.items())
def test_an_export_imports_to_the_shipped_bytes(mmaemu, root, table, profile):
    mmaemu("tables", "show", profile, "--export", "copy")
    assert mmaemu("tables", "import", "copy.json", "copy.csv", "-o", "copy.zst").stderr == ""
    assert Path("copy.zst").read_bytes() == (root / f"tables/{table}.zst").read_bytes()


@pytest.mark.full
@pytest.mark.unsanitized
def test_the_shipped_tables_hold_every_published_row(mmaemu, root):
    """The conformance suite holds the lookup against the rows that are exported here."""
    download = ["pip", "download", "--quiet", "--no-deps", "mmaemu==0.1.0"]
    subprocess.run([sys.executable, "-m", *download], check=True)
    (wheel,) = Path().glob("*.whl")
    subprocess.run([sys.executable, root / "tables/convert.py", wheel, "."], check=True)
    codes = {"e4m3": 3, "e5m2": 4, "fp32": 0, "bf16": 1, "fp16": 2}
    workspaces = np.array([0, 1 << 20, 4 << 20, 32 << 20])
    for table in SHIPPED:
        mmaemu("tables", "import", f"{table}.json", f"{table}.csv", "-o", "new.zst")
        assert Path("new.zst").read_bytes() == (root / f"tables/{table}.zst").read_bytes()

        mmaemu("tables", "show", table, "--export", f"our_{table}")
        with Path(f"our_{table}.csv").open() as file:
            lines = csv.reader(file)
            next(lines)
            ours = np.array([[codes.get(cell, cell) for cell in line] for line in lines], np.int32)
        npz = np.load(io.BytesIO(zipfile.ZipFile(wheel).read(f"mmaemu/platform/data/{table}.npz")))
        columns = [npz["M"], npz["N"], npz["K"], npz["fa"] + 3, npz["fb"] + 3, npz["out"]]
        columns += [npz["fast"], workspaces[npz["ws"]], npz["splitK"]]
        theirs = np.stack([*columns, np.where(npz["splitK"] > 1, npz["custom"], 0)], axis=1)
        assert np.array_equal(ours[np.lexsort(ours.T)], theirs[np.lexsort(theirs.T)])
