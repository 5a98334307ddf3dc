"""The console as on-call uses it, in headless Chromium. The engine starts at 10:00 in the browser's zone."""

import json
import re
import threading

from playwright.sync_api import expect

from duly.console import mount
from duly.loopback import Response, problem
from tests.console.browsing import ONCE, YEARLY, confirm, follow, jump, press, rows, why
from tests.console.kit import BUSY, REJECTED, TIMEOUT
from tests.support.dev import wait_until
from tests.support.served import serving


def test_one_click_from_the_list_says_why_a_run_failed(site, page, visit):
    site.put("report", {"cron": "* * * * *", "timezone": "Europe/Berlin"}, description="Sends the report.")
    site.advance(130)
    site.answers["report"] = REJECTED
    site.advance(60)
    visit("default/jobs")

    row = rows(page, "Jobs")
    expect(row).to_contain_text(re.compile(r"Sends the report.*in \d\d s.*Tue 1 Jun, 10:04:00.*Failed"))
    expect(row.locator(".mark")).to_have_class(["mark good", "mark good", "mark bad"])
    follow(page, "report")
    expect(why(page)).to_contain_text("The 10:03 Europe/Berlin run failed because the target rejected it")
    expect(why(page)).to_contain_text("Safe to run again")
    expect(page.get_by_role("list", name="Attempts")).to_contain_text(
        re.compile("status 404.*No such report")
    )
    expect(rows(page, "Runs")).to_contain_text(["Failed", "Succeeded", "Succeeded"])
    press(page, "Copy the command")
    expect(page.locator(".toast")).to_contain_text("Copied")
    command = f"duly redrive report {site.runs('report')[0]['id']} --url {site.url}"
    assert page.evaluate("navigator.clipboard.readText()") == command


def test_named_and_aws_targets_are_shown_by_what_they_call(site, page, visit):
    site.call("PUT", "targets/crm", {"type": "http", "url": "https://crm.example.com"})
    site.put("remind", YEARLY, target={"type": "named", "name": "crm", "path": "/remind"})
    call = {"type": "aws", "service": "ecs", "action": "RunTask", "region": "eu-west-1"}
    site.put("task", YEARLY, target=call, payload={"taskDefinition": "export"})
    visit("default/jobs")
    expect(rows(page, "Jobs")).to_contain_text(["target:crm /remind", "aws:ecs:RunTask"])
    follow(page, "task")
    expect(page.get_by_text("aws · eu-west-1")).to_be_visible()


def test_any_run_or_time_is_explained_at_a_link_that_can_be_shared(site, page, visit):
    site.put("sync", answer=BUSY, namespace="billing", overlap="skip", retry={"backoff": "10m"})
    site.advance(190)
    visit("billing/jobs/sync")

    page.get_by_role("figure", name="Timeline").get_by_role("link", name="10:02:00: skipped").click()
    page.reload()
    expect(why(page)).to_contain_text("Skipped at 08:02 UTC because the 08:01 run was still going")
    page.get_by_label("Zone of").select_option("Europe/Berlin")
    page.get_by_label("Time to explain", exact=True).fill("2027-06-01T10:01")
    press(page, "Explain")
    expect(why(page)).to_contain_text("The 08:01 UTC run will be tried again")
    assert page.url.endswith("#/billing/jobs/sync?at=2027-06-01T08%3A01Z")
    press(page, "Cancel run")
    confirm(page, "Cancel run")
    expect(why(page)).to_contain_text("was cancelled")
    follow(page, "Show the latest")
    expect(why(page)).to_contain_text("Skipped at 08:03")


def test_a_run_is_not_explained_by_another_that_was_due_in_the_same_second(site, page, visit):
    site.put("twice")
    site.advance(60)
    site.answers["twice"] = REJECTED
    triggered = site.call("POST", "jobs/twice/trigger")
    site.advance(10)
    assert len({run["due_at"] for run in site.runs("twice")}) == 1
    visit(f"default/jobs/twice?run={triggered['id']}")
    expect(why(page)).to_contain_text(re.compile(f"failed.*No such report.*{triggered['id']}"))


def test_search_filters_and_namespaces_narrow_the_list(site, page, visit):
    site.put("daily-invoices", owner="billing", tags={"tier": "gold"})
    site.put("export", description="Copies INVOICES away.", paused=True)
    site.put("purge")
    site.put("elsewhere", namespace="other")
    visit("default/jobs")
    names = page.locator("a.name")
    expect(names).to_have_count(3)

    page.keyboard.type("/invoices")
    expect(names).to_have_text(["daily-invoices", "export"])
    page.get_by_label("State").select_option("Paused")
    expect(names).to_have_text(["export"])
    for query in ["tag:tier=gold", "owner:billing", "prefix:da"]:
        visit("default/jobs?q=purged")
        expect(page.get_by_text("No job matches")).to_be_visible()
        visit(f"default/jobs?q={query}")
        expect(names).to_have_text(["daily-invoices"])
        expect(page.get_by_label("Search jobs")).to_have_value(query)
    page.get_by_label("Namespace").fill("other")
    page.keyboard.press("Enter")
    expect(names).to_have_text(["elsewhere"])


def test_a_long_list_is_paged_and_searched_with_a_bounded_number_of_requests(site, page, visit):
    for number in range(530):
        site.world.put(f"job-{number:03}", cron="0 0 1 1 *")
    ids = [f"job-{number:03}" for number in range(530)]
    names = page.locator("a.name")
    visit("default/jobs")
    expect(page.get_by_text("No runs yet")).to_have_count(25)
    assert len(site.asked("/runs")) == 25
    jump(page, 70)
    wait_until(lambda: page.title() and len(site.asked("/runs")) >= 33, every=0.02)
    follow(page, "Health")
    assert len(site.asked("/runs")) == 33

    visit("default/jobs?q=b-0")
    expect(names).to_have_text(ids[:25])
    follow(page, "Next")
    expect(names).to_have_text(ids[25:50])
    follow(page, "Previous")
    expect(names).to_have_text(ids[:25])
    visit("default/jobs?q=job-529")
    expect(names).to_have_text(["job-529"])
    visit("default/jobs?q=-528")
    expect(page.get_by_text("No match so far")).to_be_visible()
    follow(page, "Next")
    expect(names).to_have_text(["job-528"])


def test_polling_brings_news_without_disturbing_typing_or_focus(site, page, visit):
    site.put("tick")
    site.advance(70)
    visit("default/jobs/tick")
    rows(page, "Runs").get_by_role("link").focus()
    site.advance(60)
    jump(page, 60)
    expect(rows(page, "Runs")).to_have_count(2)
    expect(page.locator(":focus")).to_contain_text("10:01:00")

    press(page, "Pause")
    page.keyboard.type("Half a ")
    site.advance(60)
    jump(page, 60)
    expect(page.locator("tbody tr")).to_have_count(3)
    page.keyboard.type("thought\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("tick Paused")
    expect(page.locator("blockquote")).to_have_text("Half a thought")
    press(page, "Resume")
    confirm(page, "Resume")
    expect(page.get_by_role("heading", level=1)).to_have_text("tick Active")
    assert site.call("GET", "jobs/tick")["state"] == "active"


def test_a_trigger_repeated_after_a_lost_reply_makes_one_run(site, page, visit):
    site.put("rare", YEARLY)
    site.lose_next_reply("POST", "/trigger")
    visit("default/jobs/rare")
    press(page, "Run now")
    confirm(page, "Run now")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("no reply")
    confirm(page, "Run now")
    expect(why(page)).to_contain_text("Chosen run")
    assert [run["origin"] for run in site.runs("rare")] == ["trigger"]


def test_a_restart_repeated_after_a_lost_reply_happens_once(site, page, visit):
    site.put("later", {"delay": "3d"}, payload={"order": 12345678901234567891})
    site.lose_next_reply("PUT", "/later")
    visit("default/jobs/later")
    press(page, "Restart")
    confirm(page, "Restart")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("no reply")
    confirm(page, "Restart")
    expect(page.get_by_text("Restarted later.")).to_be_visible()
    job = site.call("GET", "jobs/later")
    assert (job["version"], job["payload"]) == (2, {"order": 12345678901234567891})


def test_a_failed_run_that_may_have_taken_effect_is_redriven_only_after_a_confirmation(site, page, visit):
    site.put("safe", ONCE, REJECTED)
    site.put("doubtful", ONCE, TIMEOUT, retry={"max_attempts": 1})
    site.advance(10)
    visit("default/failed")

    page.get_by_role("button", name="Redrive safe").click()
    expect(page.locator("a.name")).to_have_text(["doubtful"])
    page.get_by_role("button", name="Redrive doubtful").click()
    expect(page.get_by_role("dialog")).to_contain_text("could do the work twice")
    page.keyboard.press("Enter")  # The harmless button has the focus.
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [site.runs(id)[0]["redrives"] for id in ("safe", "doubtful")] == [1, 0]

    page.get_by_role("button", name="Redrive doubtful").click()
    confirm(page, "Force redrive")
    expect(page.get_by_text("No failed runs")).to_be_visible()
    assert site.runs("doubtful")[0]["redrives"] == 1


def test_redrive_all_takes_every_page_that_matches_and_forces_none(site, page, visit):
    site.put("a-often", {"every": 5, "end": "2027-06-01T08:08:45Z"}, REJECTED)
    site.put("a-doubtful", ONCE, TIMEOUT, retry={"max_attempts": 1})
    site.put("b-other", ONCE, REJECTED)
    site.advance(530)
    visit("default/failed?prefix=a-&within=hour")
    expect(rows(page, "Failed runs")).to_have_count(25)
    expect(rows(page, "Failed runs").first).to_contain_text("10:08:45")
    follow(page, "Next")
    expect(rows(page, "Failed runs").first).to_contain_text("10:06:40")

    press(page, "Redrive all")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Redrive 105 runs.*1 run will be left"))
    assert len(site.call("GET", "failed-runs?limit=200")["items"]) == 107
    confirm(page, "Redrive")
    expect(page.locator(".toast")).to_contain_text("Redriving 105 runs; 1 left.")
    assert {run["job_id"] for run in site.call("GET", "failed-runs")["items"]} == {"a-doubtful", "b-other"}


def test_health_shows_a_shard_that_has_gone_silent_and_a_hidden_tab_asks_nothing(site, page, visit):
    site.advance(20)
    visit("default/health")
    expect(rows(page, "Shards")).to_contain_text("Being swept")
    site.world.outage(300)
    jump(page, 300)
    expect(rows(page, "Shards")).to_contain_text(re.compile("Silent.*5 min"))
    expect(page.get_by_role("banner")).to_contain_text("Degraded")

    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")
    asked = len(site.requests)
    jump(page, 600)
    site.advance(20)
    page.evaluate("delete document.hidden; document.dispatchEvent(new Event('visibilitychange'))")
    expect(rows(page, "Shards")).to_contain_text("Being swept")
    since = sorted(request.path.rpartition("/")[2] for request in site.requests[asked:])
    assert since in (["health"], ["health", "maintenance"])


def test_loading_failure_and_emptiness_are_told_apart(site, page, visit):
    released, forbidden = threading.Event(), Response(403, {}, b'{"message": "Forbidden"}')
    site.intercept = lambda request: released.wait(30) and forbidden
    visit("default/jobs")
    expect(page.get_by_role("status")).to_have_text("Loading")
    released.set()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("could not be loaded.*AWS credentials"))
    site.intercept = lambda request: None
    press(page, "Try again")
    expect(page.get_by_text("No jobs yet")).to_be_visible()

    site.put("kept")
    jump(page, 10)
    expect(page.get_by_text("No runs yet")).to_be_visible()
    site.intercept = lambda request: problem(429, "the store is busy")
    jump(page, 10)
    expect(page.get_by_role("alert")).to_contain_text("out of date. the store is busy")
    expect(page.locator("a.name")).to_have_text("kept")


def test_an_open_page_says_what_to_do_once_its_private_console_has_restarted(site, page, visit):
    consoles = [mount(site.api, secret="first")]
    with serving(lambda request: consoles[-1](request)) as site.url:
        page.goto(f"{site.url}/?secret=first#/default/flows")
        expect(page.get_by_text("No flows yet")).to_be_visible()
        consoles.append(mount(site.api, secret="second"))
        follow(page, "Calendars")
        expect(page.get_by_role("alert")).to_contain_text("This console is private. In this browser, open")


def test_a_deleted_job_keeps_its_page_and_a_wrong_link_says_so(site, page, visit):
    site.put("gone")
    site.advance(70)
    site.call("DELETE", "jobs/gone")
    visit("default/jobs/gone")
    expect(why(page)).to_contain_text("deleted the job")
    expect(rows(page, "Runs")).to_contain_text("Succeeded")
    expect(page.get_by_role("heading", level=1)).to_have_text("gone Deleted")
    visit("default/jobs/never")
    expect(why(page)).to_contain_text("There is no job never")
    visit("default/jobs/gone?run=../../../signing-key")
    expect(page.get_by_role("alert")).to_contain_text("use a run's id")
    for place in ["default/jobs/../signing-key", "../admin", "default/constructor", "default/jobs/%"]:
        visit(place)
        expect(page.get_by_text("No such page")).to_be_visible()
    assert not site.asked("signing-key")


def test_hostile_text_in_every_user_field_stays_text(site, page, visit):
    def hostile(name):
        return f"""{name}"'></pre><img src=x onerror=alert(1)><script>alert(1)</script>&amp;"""

    fields = {name: hostile(name) for name in ("description", "owner", "managed_by", "payload")}
    target = {"type": "http", "url": "https://example.com/?q='onclick=alert(1)&lt;img"}
    site.put("job", ONCE, tags={"<img>key": hostile("value")}, target=target, completion="callback", **fields)
    site.advance(10)
    token = site.world.arrivals[0].delivery.callback_token
    site.report("heartbeat", token, {"checkpoint": "<img src=checkpoint>"})
    site.report("fail", token, {"detail": hostile("detail"), "retry": False})
    site.caller = hostile("caller")
    site.call("PATCH", "jobs/job", {"schedule": YEARLY})
    site.call("POST", "jobs/job/pause", {"note": hostile("note")})

    def shows(*texts):
        for text in texts:
            expect(page.locator("main")).to_contain_text(text)
        expect(
            page.locator("main :is(img, script, [onerror], [onclick], a:not([href^='#/']))")
        ).to_have_count(0)

    visit("default/jobs/job")
    shows(*fields.values(), *map(hostile, ["value", "detail", "note", "caller"]))
    shows(target["url"], "<img>key", "<img src=checkpoint>")
    page.locator(".chip", has_text="key=").click()
    expect(page.get_by_label("Search jobs")).to_have_value(f"tag:<img>key={hostile('value')}")
    visit("default/jobs")
    shows(hostile("description"), hostile("owner"), hostile("value"))
    for place in ["failed", "runs", "overview"]:
        visit(f"default/{place}")
        expect(page).to_have_title(re.compile(f"^{place}", re.I))
        shows(hostile("detail"))
    visit("default/edit/job")
    shows(hostile("managed_by"))
    visit("default/jobs/job?at=<img src=at>")
    shows("<img src=at>")
    visit("default/new")
    page.get_by_label("Cron expression").fill("<IMG> * * * *")
    shows("<IMG>")


def test_another_sites_page_can_link_to_the_console_but_not_drive_read_or_frame_it(site, page):
    site.put("job", YEARLY)
    api = f"{site.url}/v1/namespaces/default/jobs/job"
    html = f"""
        <img src="{api}"><script src="{api}"></script>
        <iframe name="console" src="{site.url}/"></iframe><iframe name="sink"></iframe>
        <form method="post" action="{api}/trigger" target="sink" enctype="text/plain"></form>
        <a href="{site.url}/#/default/jobs/job">A shared link</a>"""
    attack = """async (api) => {
        const sent = new Promise((resolve) => document.querySelector("[name=sink]").onload = resolve);
        document.forms[0].submit();
        const tries = [[api + "/pause", {method: "POST", mode: "no-cors"}], [api, {method: "DELETE"}], [api]];
        const results = await Promise.allSettled([...tries.map((each) => fetch(...each)), sent]);
        return results.slice(0, -1).map((each) => each.value?.type ?? "blocked");
    }"""
    with serving(lambda request: Response(200, {"Content-Type": "text/html"}, html.encode())) as other:
        # Another port of the same host is "same-site"; another name is "cross-site".
        for url in (other, other.replace("127.0.0.1", "localhost")):
            page.goto(url)
            assert page.evaluate(attack, api) == ["opaque", "blocked", "blocked"]
            assert page.frame_locator("[name=console]").locator("main").count() == 0
        assert site.requests == []
        follow(page, "A shared link")
        expect(page.get_by_role("heading", level=1)).to_have_text("job Active")


def test_a_deleted_jobs_failed_run_is_marked_and_not_offered_for_redrive(site, page, visit):
    site.put("gone", ONCE, REJECTED)
    site.put("kept", ONCE, REJECTED)
    site.advance(10)
    site.call("DELETE", "jobs/gone")
    visit("default/failed")
    gone, kept = (rows(page, "Failed runs").filter(has_text=name) for name in ("gone", "kept"))
    expect(gone).to_contain_text("Job deleted")
    expect(gone.get_by_role("button")).to_have_count(0)
    expect(kept.get_by_role("button", name="Redrive")).to_be_visible()


def test_a_next_run_that_its_calendar_excludes_is_marked_in_the_list_and_on_its_page(site, page, visit):
    site.call("PUT", "calendars/off", {"dates": ["2028-01-01"]})
    site.put("excluded", YEARLY | {"exclude": "off"})
    site.put("usual", YEARLY)
    visit("default/jobs")
    expect(page.locator("tbody tr").filter(has_text="Will be skipped").locator("a.name")).to_have_text(
        ["excluded"]
    )
    follow(page, "excluded")
    expect(page.locator("dd").filter(has_text="Will be skipped")).to_be_visible()


def test_health_says_that_duly_dev_cannot_save_and_does_not_blame_the_shards(site, page, visit):
    site.advance(20)

    def cannot_save(request):
        if request.path.endswith("/health"):
            trouble = {"status": "degraded", "problems": {"saving": "The disk is full."}}
            return Response(503, {}, json.dumps(json.loads(site.answer(request).body) | trouble).encode())
        return None

    site.intercept = cannot_save
    visit("default/health")
    expect(page.locator(".verdict .summary")).to_have_text("The disk is full.")
    expect(page.locator(".verdict")).to_contain_text("Changes are only in memory.")
