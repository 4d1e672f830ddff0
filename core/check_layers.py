"""Lists each include that goes against layers.txt, and exits with 1 if there is any."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path


def faults(core: Path) -> Iterator[str]:
    lines = (core / "layers.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    ranks = {folder: rank for rank, (folder, *_) in enumerate(rows)}
    ranks |= {f"mmaemu/{name}.h": rank for rank, (_, *names) in enumerate(rows) for name in names}

    def rank_of(path: str) -> int | None:
        return ranks.get(path, ranks.get(path.partition("/")[0]))

    for top in (core / "include", core / "src"):
        for file in sorted(each for each in top.rglob("*") if each.is_file()):
            path = file.relative_to(top).as_posix()
            if (own := rank_of(path)) is None:
                yield f"{path} is in no layer"
                continue
            for included in re.findall(r'#include "(.+)"', file.read_text()):
                if (other := rank_of(included)) is None or other > own:
                    yield f"{path} includes {included}, which is not in its layer or one above"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or 0)
