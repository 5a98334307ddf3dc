"""Ids for crontab lines: a readable name, then a hash of that line alone, so no other line can change it."""

import re
import unicodedata
from hashlib import sha256
from posixpath import basename
from urllib.parse import urlsplit

_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|(python|php|perl|ruby|node|java)[\d.]*|Rscript")
_SCRIPT_SUFFIX = re.compile(r"\.(sh|bash|py|php|pl|rb|js|jar|R|json|html|aspx?)$")
# Ids are shown everywhere, so only parts that read as words go in: never one that could be a key.
_WORDS = re.compile(r"[a-z]{1,14}([-_:][a-z]{1,14})*")
_LONGEST_NAME = 40


def short_hash(*parts: str) -> str:
    return sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:6]


def name_of_url(url: str) -> str:
    parts = urlsplit(url)
    host = (parts.hostname or "").removeprefix("www.").partition(".")[0]
    path = [_SCRIPT_SUFFIX.sub("", segment) for segment in parts.path.split("/")]
    return _slug([host, *[segment for segment in path if _WORDS.fullmatch(segment)][-2:]])


def name_of_command(words: list[str]) -> str:
    if words and _INTERPRETER.fullmatch(basename(words[0])):
        inline = {"-c", "-e", "-r"} & set(words[1:2])
        script = [] if inline else [word for word in words[1:] if not word.startswith("-")]
        words = script if script and re.fullmatch(r"[\w./~$-]+", script[0]) else words[:1]
    if not words:
        return "job"
    program = _SCRIPT_SUFFIX.sub("", basename(words[0]))
    urls = [word for word in words if re.match(r"https?://[A-Za-z0-9.:-]+(/|$)", word)]
    if program in ("curl", "wget") and urls:
        return name_of_url(urls[-1])
    return _slug([program, *(word for word in words[1:2] if _WORDS.fullmatch(word))])


def _slug(parts: list[str]) -> str:
    plain = unicodedata.normalize("NFKD", "-".join(parts)).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain).strip("-")[:_LONGEST_NAME].rstrip("-") or "job"
