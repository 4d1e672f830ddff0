"""Each `python` block of the manual prints the `text` block after it; "..." stands for any text."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = [
    pytest.param(
        *found, id=f"{page}-{index}", marks=[pytest.mark.full] * ("load_model" in found[0])
    )
    for page in ("README.md", "docs/python.md", "docs/models.md", "docs/attention.md")
    for index, found in enumerate(
        re.findall(
            r"```python\n([^`]*)```\s*```text\n(.*?)```", (ROOT / page).read_text(), re.DOTALL
        )
    )
]


@pytest.mark.parametrize(("source", "shown"), EXAMPLES)
def test_an_example_prints_what_it_shows(capsys, source, shown):
    exec(source, {})  # noqa: S102
    pattern = ".*".join(map(re.escape, shown.split("...")))
    printed = capsys.readouterr().out
    assert re.fullmatch(pattern, printed, re.DOTALL), printed
