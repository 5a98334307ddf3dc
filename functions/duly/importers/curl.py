"""The request that a curl command line makes. An option that is not listed here keeps the line a command."""

import re
from urllib.parse import quote_plus

from duly.importers.request import FORM, NotPlain, Request, discarded, flags, number, read_options, settle_url

# These change what curl prints or how it connects, and not what the server is asked to do.
_HARMLESS = flags(
    "silent/s show-error/S fail/f fail-with-body fail-early verbose/v include/i show-headers no-buffer/N "
    "progress-bar/# no-progress-meter compressed disable/q ipv4/4 http1.1 http2 tlsv1/1 tlsv1.2 no-keepalive "
    "tcp-nodelay basic connect-timeout= max-redirs= retry-delay= retry-max-time= retry-connrefused "
    "retry-all-errors write-out=/w"
)
_OPTIONS = _HARMLESS | flags(
    "url= request=/X header=/H data=/d data-ascii= data-raw= data-binary= data-urlencode= json= get/G head/I "
    "url-query= user=/u oauth2-bearer= user-agent=/A referer=/e cookie=/b location/L max-time=/m retry= "
    "globoff/g output=/o dump-header=/D stderr= remote-name/O"
)


def read_curl(arguments: list[str]) -> Request:
    options, url = read_options(arguments, _OPTIONS)
    last = dict(options)
    outputs = [value for name, value in options if name in ("output", "dump-header", "stderr")]
    if "remote-name" in last or "%output{" in last.get("write-out", "") or not all(map(discarded, outputs)):
        raise NotPlain("it saves a file")
    # Brackets round the host are an IPv6 address, and an empty pair is left alone.
    if "globoff" not in last and re.search(r"[\[\]{}]", re.sub(r"://\[[\w:]+\]|\[\]", "", url)):
        raise NotPlain("curl reads the brackets in its URL as a range")

    request = Request(url, follows_redirects="location" in last)
    request.timeout = number(last.get("max-time", "0")) or request.timeout
    request.attempts += int(number(last.get("retry", "0")))
    _read_headers(request, options)
    settle_url(request)

    body = _read_body(options)
    query = [
        value[1:] if value.startswith("+") else _encoded(value)
        for name, value in options
        if name == "url-query"
    ]
    if "get" in last and body is not None:
        if query:
            raise NotPlain("it builds its query in two ways")
        query, body = [body], None
    if any(query):
        request.url += ("" if request.url.endswith("?") else "&" if "?" in request.url else "?") + "&".join(
            query
        )
    if "json" in last:
        request.default_header("Content-Type", "application/json")
        request.default_header("Accept", "application/json")
    if body is not None:
        if "head" in last:
            raise NotPlain("curl refuses --head with data")
        request.body = body
        request.default_header("Content-Type", FORM)
    request.method = last.get("request", "HEAD" if "head" in last else "GET" if body is None else "POST")
    return request


def _read_headers(request: Request, options: list[tuple[str, str]]) -> None:
    last = dict(options)
    for name, value in options:
        if name == "header":
            request.add_header(value)
    for name, header in ("user-agent", "User-Agent"), ("referer", "Referer"):
        if name in last:
            if not last[name] or last[name].endswith(";auto"):
                raise NotPlain(f"an HTTP job has nothing like its --{name}")
            request.default_header(header, last[name])
    if cookies := [value for name, value in options if name == "cookie"]:
        if len(cookies) > 1 or "=" not in cookies[0]:
            raise NotPlain("it reads cookies from a file, or from several options")
        request.add_header(f"Cookie: {cookies[0]}")
    if "oauth2-bearer" in last:
        request.default_header("Authorization", f"Bearer {last['oauth2-bearer']}")
    if "user" in last:
        if ":" not in last["user"]:
            raise NotPlain("curl would ask for a password")
        request.log_in(last["user"].encode())


def _read_body(options: list[tuple[str, str]]) -> str | None:
    body = None
    for name, value in options:
        if name != "json" and not name.startswith("data"):
            continue
        if name == "data-urlencode":
            value = _encoded(value)
        elif name != "data-raw" and value.startswith("@"):
            raise NotPlain("it reads a file")
        body = value if not body else body + ("" if name == "json" else "&") + value
    return body


def _encoded(value: str) -> str:
    """`name=content`, `=content` or `content`, with the content escaped. `name@file` reads a file."""
    if "=" not in value and "@" in value:
        raise NotPlain("it reads a file")
    name, _, content = value.partition("=") if "=" in value else ("", "", value)
    return (f"{name}=" if name else "") + quote_plus(content)
