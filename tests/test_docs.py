"""Links between the Markdown pages, and from them to the source."""

import re
import subprocess
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
TEMPLATES = {"tests/bench/cost/page.md", "tests/bench/cost/method.md"}
"""Their links are relative to the page that they become, which is checked."""


@cache
def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from headings."""
    seen = Counter()
    for opening, heading in pairwise(parsed(page)):
        if opening.type == "heading_open":
            title = "".join(part.content for part in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def resolves(page, link):
    url = urlsplit(link)
    if url.scheme or url.netloc:
        return True
    target = page.parent / unquote(url.path) if url.path else page
    if not (url.fragment and target.is_file()):
        return target.exists()
    if target.suffix == ".md":
        return unquote(url.fragment) in anchors(target)
    lines = re.fullmatch(r"(?:L\d+-)?L(\d+)", url.fragment)
    return bool(lines) and int(lines[1]) <= len(target.read_bytes().splitlines())


def broken_links(page):
    parts = (part for block in parsed(page) for part in block.children or ())
    links = (part.attrs.get("href") or part.attrs.get("src") for part in parts)
    return [link for link in links if link and not resolves(page, link)]


def test_every_relative_link_and_anchor_resolves():
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "*.md"]
    names = set(subprocess.check_output(command, cwd=ROOT, text=True).split("\0")) - {"", *TEMPLATES}
    assert "README.md" in names
    assert [f"{name}: {link}" for name in sorted(names) for link in broken_links(ROOT / name)] == []


def test_a_link_to_a_missing_file_heading_or_line_is_found(tmp_path):
    (tmp_path / "code.py").write_text("pass\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Ask `why`, twice\n# Ask `why`, twice\n```\n# Comment [a](in-code.md)\n```\n"
        "[a](#ask-why-twice) [a](page.md#ask-why-twice-1) [a](code.py#L1) [a](https://example.com/a)\n"
        "[a](gone.md#top) ![a](gone.png) [a](#comment) [a](code.py#L2)\n"
    )
    assert broken_links(page) == ["gone.md#top", "gone.png", "#comment", "code.py#L2"]
