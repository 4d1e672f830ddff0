"""The `console` examples of the README and docs/ print what they show, and exit as they say."""

import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    return [part.split("\n", 1) for block in blocks for part in re.split(r"(?m)^\$ ", block)[1:]]


# Under the sanitizers, a run can last long enough to print its progress.
@pytest.mark.unsanitized
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_examples_print_what_they_show(mmaemu, page):
    env = os.environ | {"PATH": f"{mmaemu.path.parent}:{os.environ['PATH']}"}
    for command, shown in examples(page):
        result = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command.replace("./dev run", "mmaemu")],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        said = re.search(r"# exits with (\d)$", command)
        assert result.returncode == (int(said[1]) if said else 0), f"{command}\n{result.stdout}"
        assert set(shown.split()) != {"..."}, f"any output would do for {command}"
        # "..." stands for any text, and so does the speed, which depends on the machine.
        shown = re.sub(r"(?m)^speed .*", "speed ...", shown)
        pattern = ".*".join(re.escape(part.strip("\n")) for part in shown.split("..."))
        assert re.fullmatch(pattern, result.stdout.strip("\n"), re.DOTALL), (
            f"{command}\n{result.stdout}"
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
