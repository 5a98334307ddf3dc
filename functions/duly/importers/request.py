"""The HTTP request that a curl or wget line makes, and whether a Duly target can make the same one."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from getopt import GetoptError, gnu_getopt
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes, urlsplit

from duly.core.model.credentials import credentials_among
from duly.importers.result import LONGEST_TIMEOUT, Document, present

FORM = "application/x-www-form-urlencoded"
_LOCAL_NAME = re.compile(r"[^.]*|.*\.(localhost|localdomain|local|internal|lan|home|corp|arpa)")
_SECRET = r"auth|token|key|secret|passw|pwd|cookie|session|signature|credential|jwt"
_ABOUT_THE_CALLER = (
    (
        re.compile(
            r"[?&](my)?ip(v?[46])?(addr(ess)?)?=(auto)?(&|$)|/nic/update|ddns|dyndns|duckdns|dynv6|dynu\.|no-?ip\."
            r"|afraid\.org|dynamic-?dns|tunnelbroker|ifconfig\.|icanhazip|ipify|checkip",
            re.IGNORECASE,
        ),
        "it seems to report or look up the caller's address, which will no longer be this host's",
    ),
    (
        re.compile(r"hc-ping\.|healthchecks\.|cronitor\.|nosnch\.in|heartbeat|/api/push/", re.IGNORECASE),
        "it seems to tell a monitor that this host is alive, and will now do so even when the host is down",
    ),
    (
        re.compile(r"^\w+://(([\w.-]+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1\])([:/?]|$)", re.IGNORECASE),
        "its URL names the caller's own machine, which will no longer be this host",
    ),
)
KEEP_ON_HOST = "to keep a line on its host, put `command` before its curl or wget, and pass --queue"


class NotPlain(Exception):
    """The line does something that an HTTP job cannot, so it has to stay a command."""


@dataclass
class Request:
    url: str
    method: str = "GET"
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None
    timeout: float = LONGEST_TIMEOUT
    """Neither tool limits a request unless it is told to, so a job gets the most that it can have."""
    attempts: int = 1
    follows_redirects: bool = False

    def add_header(self, line: str) -> None:
        name, colon, value = line.partition(":")
        if not colon or not value.strip() or self._has(name):
            raise NotPlain("it removes or repeats a header, or reads headers from a file")
        self.headers[name] = value.strip(" \t")

    def default_header(self, name: str, value: str) -> None:
        if not self._has(name):
            self.headers[name] = value

    def log_in(self, credentials: bytes) -> None:
        self.default_header("Authorization", f"Basic {b64encode(credentials).decode()}")

    def _has(self, name: str) -> bool:
        return name.lower() in (each.lower() for each in self.headers)


def read_options(arguments: list[str], table: dict[str, str]) -> tuple[list[tuple[str, str]], str]:
    """Each option under its long name, and the URL. `table` maps `name` or `name=` to a letter or ''."""
    short = "".join(letter + ":" * name.endswith("=") for name, letter in table.items() if letter)
    names = {f"-{letter}": name.rstrip("=") for name, letter in table.items() if letter}
    try:
        found, urls = gnu_getopt(arguments, short, list(table))
    except GetoptError as error:
        option = f"{'-' * min(len(error.opt), 2)}{error.opt[:40]}"
        raise NotPlain(f"an HTTP job has nothing like its option {option}") from None
    options = [(names.get(name, name[2:]), value) for name, value in found]
    urls += [value for name, value in options if name == "url"]
    if len(urls) != 1:
        raise NotPlain("it does not name exactly one URL")
    return options, urls[0]


def flags(names: str) -> dict[str, str]:
    """Rows of an option table, from text such as `silent/s header=/H compressed`."""
    return {name: letter for name, _, letter in (each.partition("/") for each in names.split())}


def number(text: str) -> float:
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", text, re.ASCII):
        raise NotPlain("an option's value is not a plain number")
    return float(text)


def discarded(path: str) -> bool:
    return path in ("-", "/dev/null", "/dev/stdout", "/dev/stderr")


def settle_url(request: Request) -> None:
    """Does what both tools do to a URL before they send it."""
    url = request.url.partition("#")[0]
    if not (match := re.fullmatch(r"(?:([A-Za-z]+)://)?(?:([^/?@]*)@)?([^/?@]+)([/?].*)?", url)):
        raise NotPlain("its URL is not a plain one")
    scheme, login, host, rest = match.groups("")
    # With no scheme, curl guesses one from the host's name.
    guessed = re.match(r"(ftp|dict|ldap|imap|smtp|pop3)\.", host) and not scheme
    if guessed or scheme.lower() not in ("", "http", "https"):
        raise NotPlain("its URL is not HTTP")
    if re.search(r"/\.\.?(/|$)", rest.partition("?")[0]):
        raise NotPlain("its URL is not a plain one")
    if login:
        request.log_in(unquote_to_bytes(login if ":" in login else f"{login}:"))
    request.url = f"{scheme.lower() or 'http'}://{host}{rest}"


def job_fields(request: Request, private_urls: bool) -> Document:
    _check_url(request, private_urls)
    retry: Document = {"max_attempts": request.attempts}
    if request.attempts > 1:  # As curl waits between its own tries.
        retry |= {"backoff": 1, "max_backoff": 600}
    return present(
        target=present(type="http", url=request.url, method=request.method, headers=request.headers),
        payload=request.body,
        timeout=int(request.timeout) if request.timeout % 1 == 0 else request.timeout,
        retry=retry,
    )


def _check_url(request: Request, private_urls: bool) -> None:
    url = request.url
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        raise NotPlain("its URL is not a plain one") from None
    # The tools and Duly each escape odd characters in their own way.
    if not re.fullmatch(r"([\w.~:/?\[\]@!$&'()*+,;=-]|%[\dA-Fa-f]{2})+", url, re.ASCII):
        raise NotPlain("its URL has a character that is not escaped")
    try:
        private = not ip_address(host).is_global
    except ValueError:
        private = bool(_LOCAL_NAME.fullmatch(host))
    if private and not private_urls:
        raise NotPlain(
            "its URL is local to the host or its network; pass --private-urls if Duly can reach it"
        )
    if not private and url.startswith("http:") and credentials_among(request.headers):
        raise NotPlain("it sends a credential over http://, which Duly does not; use https://")


def request_warnings(request: Request) -> Iterator[str]:
    for name, value in request.headers.items():
        if re.search(_SECRET, name, re.IGNORECASE) or credentials_among({name: value}):
            yield (
                f"the {name} header looks like a secret, which is now in the jobs file; "
                "move it to Secrets Manager and name it in the target's secret_headers"
            )
    for part, text in ("URL", urlsplit(request.url).query), ("payload", request.body or ""):
        if re.search(rf"({_SECRET})\w{{0,30}}\"?\s?[=:]", text, re.IGNORECASE):
            yield f"the {part} seems to hold a secret, which is now in the jobs file"
    for pattern, doubt in _ABOUT_THE_CALLER:
        if pattern.search(request.url):
            yield f"{doubt}; {KEEP_ON_HOST}"
    if request.follows_redirects:
        yield "the line follows redirects and Duly does not; make sure that the URL answers without one"
