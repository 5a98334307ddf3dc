"""The stored classes of each released format, and a sample of the first two. None of them ever changes."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent
SAMPLED = (1, 2)


def shape_of(format):
    return json.loads((FOLDER / f"format-{format}.meaning.json").read_text(encoding="utf-8"))["shape"]


def load(format):
    """The items and messages as they were stored, and under `meaning` what the code of that day read."""
    stored, meaning = (
        json.loads((FOLDER / f"format-{format}{part}.json").read_text(encoding="utf-8"))
        for part in ("", ".meaning")
    )
    return stored | {"meaning": meaning}
