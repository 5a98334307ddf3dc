"""Pins what the latest release offers and stores: `python -m tests.compatibility.pin_release`."""

import json

from tests.compatibility import release
from tests.formats.sample import FOLDER

PINNED = release.HERE / "surface.json"
LATEST = release.COMMITS[release.FORMAT]

if __name__ == "__main__":
    surface = release.run("surface.py", commit=LATEST)
    lines = ",\n".join(f"{json.dumps(subject)}: {json.dumps(facts)}" for subject, facts in surface.items())
    PINNED.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
    print(f"Pinned {sum(map(len, surface.values()))} facts of {LATEST} in {PINNED.name}.")
    if not (meaning := FOLDER / f"format-{release.FORMAT}.meaning.json").exists():
        shape = release.run("shapes.py", commit=LATEST)
        meaning.write_text(json.dumps({"shape": shape}, indent=1) + "\n", encoding="utf-8")
