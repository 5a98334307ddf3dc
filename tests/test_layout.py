"""Rules of the design that neither the linter nor the layers can state."""

import ast
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = [path for folder in ("functions", "infra") for path in (ROOT / folder).rglob("*.py")]


def test_no_folder_has_more_than_20_modules():
    scripts = (ROOT / "functions/duly/console").rglob("*.js")
    sizes = Counter(path.parent for path in (*SOURCE, *scripts) if path.name != "__init__.py")
    assert [folder for folder, size in sizes.items() if size > 20] == []


def caught_in(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ExceptHandler) and node.type:
            yield ast.unparse(node.type)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("suppress"):
            yield ast.unparse(node)


def test_an_unreadable_row_is_passed_over_in_one_place_which_reports_it():
    errors = ("Unreadable", "Damaged", "NewerFormat")
    naming = [path for path in SOURCE if any(error in path.read_text() for error in errors)]
    catching = {
        path.relative_to(ROOT / "functions/duly").as_posix()
        for path in naming
        if any(error in caught for caught in caught_in(path) for error in errors)
    }
    # These hand the error on: with its row's key, as a reply, or as a damaged row of today's format.
    translating = {
        "core/storage/record.py",
        "api/backup_sections.py",
        "engine/operations/history/reverts.py",
        "engine/store/former_namespaces.py",
    }
    assert catching - translating == {"engine/store/unreadable.py"}
