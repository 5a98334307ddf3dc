"""The pinned sample of each released format. A sample never changes."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent


def load(format):
    """The items and messages as they were stored, and under `meaning` what the code of that day read."""
    stored, meaning = (
        json.loads((FOLDER / f"format-{format}{part}.json").read_text(encoding="utf-8"))
        for part in ("", ".meaning")
    )
    return stored | {"meaning": meaning}
