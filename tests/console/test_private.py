"""Who a private console answers."""

import json

import pytest
from playwright.sync_api import expect

from duly.console import mount
from duly.loopback import Request, Response
from tests.console.browsing import title
from tests.console.kit import Site
from tests.console.test_servers import Upstream, send
from tests.support.served import serving


@pytest.fixture
def api():
    return Upstream()


@pytest.fixture
def url(api):
    with serving(mount(api, secret="right")) as url:
        yield url


def test_without_the_secret_nothing_of_the_deployment_is_served_and_the_answer_says_what_to_do(url, api):
    for secret in ["", "wrong", "righter", "é"]:
        for path in ["/console.json", "/v1/health", "/v1/health?secret=right"]:
            reply = send(url, path, Duly_Console_Secret=secret)
            assert reply.status == 403, (secret, path)
            assert "open the whole address that `duly ui` printed" in json.loads(reply.body)["detail"]
    assert api.requests == []
    assert send(url, "/v1/health", Duly_Console_Secret="right").status == 200


def test_the_secret_does_not_let_another_ports_page_call_the_api(url, api):
    assert send(url, "/v1/health", Duly_Console_Secret="right", Sec_Fetch_Site="same-site").status == 403
    assert api.requests == []


def test_a_browser_keeps_two_consoles_open_follows_a_link_and_tells_no_other_port(browser):
    """Also the one test that loads the modules as they are shipped: the `site` fixture joins them."""
    api, place, overheard = Site().api, "/#/billing/health", []

    def chat(request):
        overheard.append(repr((request.query, request.headers)))
        return Response(200, {"Content-Type": "text/html"}, f'<a href="{first}{place}">Go</a>'.encode())

    with (
        serving(mount(api, secret="first-secret")) as first,
        serving(mount(api, secret="second-secret")) as second,
        serving(chat) as neighbour,
        browser.new_page() as page,
    ):
        page.goto(first + place)
        expect(page.get_by_text("This console is private")).to_be_visible()
        # An address that is out of date does not lock the browser out.
        for url, secret in [(first, "first-secret"), (second, "second-secret"), (first, "old")]:
            page.goto(f"{url}/?secret={secret}{place[1:]}")
            expect(title(page)).to_have_text("Health")
            assert page.url == url + place

        page.goto(neighbour)
        assert page.evaluate("document.cookie + localStorage.length") == "0"
        page.click("a")
        expect(title(page)).to_have_text("Health")
    assert overheard
    assert "-secret" not in "".join(overheard)


@pytest.mark.parametrize("name", ["LICENSE", "LICENSE.md", "library.LICENSE.txt"])
def test_a_vendored_librarys_licence_is_served_as_text(name, api, tmp_path, monkeypatch):
    (tmp_path / "static/vendor").mkdir(parents=True)
    (tmp_path / "static/index.html").touch()
    (tmp_path / "static/vendor" / name).write_text("MIT")
    monkeypatch.setattr("duly.console.site.files", lambda package: tmp_path)
    reply = mount(api)(Request("GET", f"/vendor/{name}"))
    assert (reply.headers["Content-Type"], reply.body) == ("text/plain; charset=utf-8", b"MIT")
