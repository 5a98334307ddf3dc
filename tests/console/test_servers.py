"""What the two local servers answer and refuse, without a browser."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

import duly.console
from duly import Client
from duly.console import mount
from duly.console.proxy import forward
from duly.loopback import Response, listen, url_of
from tests.support.served import serving


def send(url, path, method="GET", body=None, **headers):
    """Sends the path exactly as it is written."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    try:
        connection.request(method, path, body, {name.replace("_", "-"): headers[name] for name in headers})
        reply = connection.getresponse()
        return Response(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


class Upstream:
    def __init__(self):
        self.requests, self.reply = [], Response(200, {"Content-Type": "application/json"}, b"{}")

    def __call__(self, request):
        self.requests.append(request)
        return self.reply


@pytest.fixture
def upstream():
    upstream = Upstream()
    with serving(upstream) as upstream.url:
        yield upstream


@pytest.fixture
def ui(upstream):
    with Client(upstream.url, session=boto3.Session()) as client, serving(mount(forward(client))) as url:
        yield url


@pytest.fixture(params=["dev", "ui"])
def either(request, upstream):
    if request.param == "ui":
        yield request.getfixturevalue("ui")
    else:
        with serving(mount(upstream)) as url:
            yield url


def test_another_sites_request_never_reaches_the_api(either, upstream):
    foreign = [
        {"Host": "rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec_Fetch_Site": "same-origin"},
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": upstream.url},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"},
    ]
    for headers in foreign:
        for method, path in [("GET", "/v1/health"), ("POST", "/v1/preview"), ("GET", "/console.json")]:
            assert send(either, path, method, **headers).status == 403, (headers, path)
    assert upstream.requests == []

    assert send(either, "/v1/preview", "POST", Origin=either, Sec_Fetch_Site="same-origin").status == 200
    assert send(either, "/v1/health").status == 200
    assert len(upstream.requests) == 2


def test_another_site_may_link_to_the_console_but_not_frame_it(either):
    assert send(either, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
    assert send(either, "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="iframe").status == 403


def test_every_reply_carries_the_strict_policy(either, upstream):
    upstream.reply = Response(200, {"content-security-policy": "default-src *"}, b"<p>")
    for path in ["/", "/app.js", "/missing", "/v1/health"]:
        headers = send(either, path).headers
        (policy,) = headers.get_all("Content-Security-Policy")
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(
            policy.split("; ")
        )
        assert "unsafe" not in policy
        assert headers["X-Content-Type-Options"] == "nosniff"


def test_only_the_consoles_own_files_are_served(either):
    assert send(either, "/pages/jobs.js").headers["Content-Type"].startswith("text/javascript")
    for path in ["/../site.py", "/%2e%2e/site.py", "/pages/../../proxy.py", "/pages", "/static/app.js"]:
        assert send(either, path).status == 404, path
    assert send(either, "/", "POST").status == 405


def test_ui_forwards_only_plain_paths_under_v1(ui, upstream):
    paths = ["/", "/other", "/v1", "/v1/", "/v1/../other", "/v1/%2e%2e/other", "/v1/a/./b", "/v1//health"]
    for path in [*paths, "/v1/a%2fb", "/v1/a\\..\\..", "/v1/a;b", f"{upstream.url}/v1/health"]:
        assert send(ui, path).status == (200 if path == "/" else 404), path
    assert upstream.requests == []


def test_ui_signs_with_the_users_credentials_and_passes_on_nothing_else_of_the_browsers(ui, upstream):
    upstream.reply = Response(
        412, {"ETag": '"3"', "Set-Cookie": "a=b", "Access-Control-Allow-Origin": "*"}, b"{}"
    )
    extra = {"Cookie": "session=1", "Authorization": "Bearer other", "X_Amz_Target": "other"}
    reply = send(ui, "/v1/namespaces/a/jobs/b.c?owner=x+y", "PUT", b'{"a":1}', If_None_Match="*", **extra)

    (sent,) = upstream.requests
    assert (sent.method, sent.path, sent.query) == ("PUT", "/v1/namespaces/a/jobs/b.c", "owner=x%20y")
    assert (sent.body, sent.headers["if-none-match"]) == (b'{"a":1}', "*")
    assert sent.headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=testing/")
    assert not {"cookie", "x-amz-target"} & set(sent.headers)
    assert (reply.status, reply.headers["ETag"]) == (412, '"3"')
    assert not {"set-cookie", "access-control-allow-origin"} & {name.lower() for name in reply.headers}


def test_ui_neither_follows_a_redirect_nor_lets_the_browser(ui, upstream):
    upstream.reply = Response(307, {"Location": f"{upstream.url}/elsewhere"})
    assert "Location" not in send(ui, "/v1/health").headers
    assert len(upstream.requests) == 1


def test_ui_names_an_api_that_does_not_answer():
    with listen(0) as listener, serving(mount(forward(Client(url_of(listener), timeout=0.05)))) as url:
        reply = send(url, "/v1/health")
        assert reply.status == 502
        assert url_of(listener) in json.loads(reply.body)["detail"]


def test_the_ui_command_serves_its_namespace_until_interrupted(upstream):
    command = [sys.executable, "-m", "duly", "ui", "--port", "0", "--url", upstream.url, "-n", "billing"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            url, secret = re.search(
                r"is at (http://127\.0\.0\.1:\d+)/\?secret=(.+)", process.stdout.readline()
            ).groups()
            settings = json.loads(send(url, "/console.json", Duly_Console_Secret=secret).body)
            assert (settings["namespace"], settings["api_url"]) == ("billing", upstream.url)
            assert send(url, "/v1/health", Duly_Console_Secret=secret).status == 200
            os.kill(process.pid, signal.SIGINT)
            assert process.wait(30) == 0
            assert "Traceback" not in process.stdout.read()
        finally:
            process.kill()


def test_no_script_parses_text_as_html_or_code():
    # The libraries have such code for callers that pass text. The browser's policy would refuse to run it.
    static = Path(duly.console.__file__).parent / "static"
    scripts = [script for script in static.rglob("*.js") if script.parent.name != "vendor"]
    sink = re.compile(
        r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser|\beval\(|new Function"
    )
    assert scripts
    assert [script.name for script in scripts if sink.search(script.read_text())] == []
