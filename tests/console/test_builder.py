"""The controls that write a schedule, judged by what the API's preview makes of their text."""

import itertools
import re

from playwright.sync_api import expect

from tests.console.browsing import field, fill, press, title

ORDERS = {"Id": "orders", "URL": "https://example.com/orders"}
START = "2027-06-03T07:30:15"
FOLLOWED = """
    @hourly | @weekly | @YEARLY | * * * * * | */20 22-5 * * 6,0 | 5 9-17/4 * * fri-mon | 0 22-7/3 * * *
    */30 9 * * * | 15 30 9 * * 7 | 0 9 * * 0-4 | 0 9 * * 0-6 | 30 2 * * SUN
    0 9 31 * * | 0 9 L-2 * * | 0 9 * * 5L | 0 9 * 3 0#5 | 0 9 29 2 * | 0 9 1 NOV-FEB,7 *
    FREQ=DAILY;INTERVAL=3 | FREQ=WEEKLY | FREQ=MONTHLY;INTERVAL=3 | FREQ=YEARLY | FREQ=YEARLY;BYMONTH=2
    RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=SU,MO;WKST=MO;BYHOUR=6 | FREQ=MONTHLY;BYDAY=+2TU;BYSECOND=0
    FREQ=MONTHLY;INTERVAL=2;BYMONTHDAY=-2;BYSECOND=0 | FREQ=YEARLY;INTERVAL=2;BYMONTH=3,9;BYDAY=-1FR
"""
ASIDE = """
    0 9 * * | 0 25 * * * | */35 * * * * | 0 */5 * * * | 0 0-23 * * * | */5 */2 * * * | 5 * * * * *
    0 9,17 * * * | 0 9 1,15 * * | 0 9 13 * FRI | 0 9 LW * * | 0 9 * * L | 0 9 * 1 MON | 0 9 * 1 *
    0 9 * * 0-7 | 0 9 */2 * * | 0 * 1 * * | cron(0 9 ? * 2 *)
    FREQ=HOURLY | FREQ=DAILY;BYDAY=MO | FREQ=DAILY;BYHOUR=9,17 | FREQ=DAILY;INTERVAL=0
    FREQ=DAILY;FREQ=WEEKLY | FREQ=WEEKLY;INTERVAL=2;WKST=SU | FREQ=WEEKLY;BYDAY=1MO | FREQ=MONTHLY;BYDAY=MO
    FREQ=MONTHLY;BYDAY=1MO;BYMONTHDAY=1 | FREQ=MONTHLY;BYMONTHDAY=1,15 | FREQ=MONTHLY;BYDAY=MO,TU;BYSETPOS=-1
    FREQ=YEARLY;BYMONTHDAY=1 | FREQ=YEARLY;BYDAY=1MO
"""
REWRITE = """async ([texts, start]) => {
  const [{ read }, { write }, { BLANK }] = await Promise.all(
    ["reader", "writer", "plan"].map((name) => import(`/schedule/${name}.js`)));
  return texts.map((text) => read(text, start)).map((plan) => plan && write({ ...BLANK, ...plan }, start));
}"""
WRITE = """async ([plans, now]) => {
  const [{ write }, { BLANK }, { firstDay }] = await Promise.all(
    ["writer", "plan", "first-day"].map((name) => import(`/schedule/${name}.js`)));
  return plans.map((plan) => ({ ...BLANK, ...plan })).map((plan) => [write(plan, ""), firstDay(plan, now)]);
}"""


def choose(page, controls):
    """A list says which boxes of a group are ticked."""
    for label, value in controls.items():
        if isinstance(value, list):
            for box in page.get_by_role("group", name=label, exact=True).locator("label").all():
                box.set_checked(box.inner_text() in value)
        else:
            fill(page, {label: value})


def previewed(page):
    return field(page, "Preview").locator("li strong")


def written(text, business_day=""):
    return {"kind": "rrule" if "=" in text else "cron", "text": text, "businessDay": business_day}


def listed(texts):
    return [written(text.strip()) for text in re.split(r"[|\n]", texts.strip())]


def times(site, given, **more):
    schedule = {given["kind"]: given["text"], "timezone": "Europe/Berlin"} | more
    schedule |= {"business_day": int(given["businessDay"])} if given["businessDay"] else {}
    return site.call("POST", "preview", {"schedule": schedule, "count": 60})["local_times"]


def test_every_two_weeks_on_tuesday_ten_times_is_made_by_keyboard_and_runs_ten_times(site, page, visit):
    site.advance(3600)  # Tuesday at 11:00, so today's is past.
    visit("default/new")
    fill(page, ORDERS)
    field(page, "Repeat").focus()
    for key in ["W", "Tab", "ArrowUp", "Tab", "1", "0"]:
        page.keyboard.press(key)
    page.get_by_role("checkbox", name="Mon").focus()
    page.keyboard.press("Space")
    expect(page.get_by_role("group", name="On", exact=True)).to_have_accessible_description(
        re.compile("Tick")
    )
    expect(field(page, "Preview")).to_contain_text("Enter a schedule")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    fill(page, {"Number of runs": "10"})
    expect(previewed(page)).to_have_count(5)
    press(page, "Show more")
    expect(previewed(page)).to_have_count(10)
    expect(page.get_by_role("button", name="Show more")).to_have_count(0)

    page.reload()
    expect(field(page, "Every how many weeks")).to_have_value("2")
    press(page, "Create job")
    expect(title(page)).to_have_text("orders Active")
    job = site.call("GET", "jobs/orders")
    assert job["schedule"]["rrule"] == "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=10;BYMINUTE=0"
    assert (job["next_due_at"], job["last_due_at"]) == ("2027-06-08T08:00:00Z", "2027-10-12T08:00:00Z")


def test_each_choice_runs_when_it_says_and_leaves_nothing_of_the_one_before(page, visit):
    visit("default/new")  # On Tuesday 1 June 2027 at 10:00 in Berlin.
    for controls, runs in [
        ({}, "06-02 09:00, 06-03 09:00"),
        ({"Repeat": "Monday to Friday"}, "06-02 09:00, 06-03 09:00, 06-04 09:00, 06-07 09:00"),
        ({"Repeat": "Monthly", "Which": "15th"}, "06-15 09:00, 07-15 09:00"),
        ({"Every how many months": "3"}, "06-15 09:00, 09-15 09:00"),
        ({"On": "A business day", "Which": "3rd"}, "06-03 09:00, 07-05 09:00, 08-04 09:00"),
        ({"Which": "Last"}, "06-30 09:00, 07-30 09:00, 08-31 09:00"),
        (
            {"On": "A day of the week", "Every how many months": "1", "Which": "Last", "Day": "Friday"},
            "06-25 09:00, 07-30 09:00",
        ),
        ({"Repeat": "years", "In": ["Nov"], "Which": "4th", "Day": "Thursday"}, "11-25 09:00, 2028-11-23"),
        ({"Repeat": "Hourly", "How often": "6", "Minutes past the hour": "5"}, "06-01 12:05, 06-01 18:05"),
        (
            {
                "Repeat": "minutes",
                "How often": "30",
                "Each day from": "9",
                "Each day until": "9",
                "On": ["Sat"],
            },
            "06-05 09:00, 06-05 09:30, 06-12 09:00",
        ),
        ({"Repeat": "At any interval", "How many": "7", "Unit": "Hours"}, "06-01 17:00, 06-02 00:00"),
        ({"Repeat": "Daily", "At": "18:30", "End": "2027-06-02"}, "06-01 18:30, 06-02 18:30"),
        ({"Repeat": "Once, at a time", "Date and time": "2027-12-24 8:00"}, "12-24 08:00"),
    ]:
        choose(page, controls)
        expect(previewed(page)).to_contain_text(runs.split(", "))
        expect(previewed(page).first).to_contain_text(runs.split(", ")[0])


def test_controls_follow_text_or_step_aside_and_saving_leaves_it_as_it_was(site, page, visit):
    odd = "0  9,17 1-7 * *"
    for id, schedule, repeat in [
        ("numbers", {"cron": "00 09 * * 1-5"}, "weekdays"),
        ("rule", {"rrule": "freq=weekly;interval=2", "start": "2027-03-02T09:00:15Z", "count": 50}, "weeks"),
        ("odd", {"cron": odd, "short_month": "last"}, "cron"),
    ]:
        before = site.put(id, schedule)["schedule"]
        visit(f"default/edit/{id}")
        expect(title(page)).to_have_text(f"Edit {id}")
        expect(field(page, "Repeat")).to_have_value(repeat)
        fill(page, {"Owner": "billing"})
        press(page, "Save changes")
        expect(title(page)).to_have_text(f"{id} Active")
        assert site.call("GET", f"jobs/{id}")["schedule"] == before

    visit("default/edit/odd")
    text = field(page, "Cron expression")
    expect(page.get_by_text("cannot express this text")).to_be_visible()
    fill(page, {"Repeat": "Daily"})
    expect(text).to_have_value("0 9 * * *")
    fill(page, {"Repeat": "By a cron expression"})
    expect(text).to_have_value(odd)
    text.clear()
    text.press_sequentially("30 7 * * tue#2")
    for label, value in {"Repeat": "months", "At": "07:30", "Which": "2", "Day": "TUE"}.items():
        expect(field(page, label)).to_have_value(value)
    expect(text).to_have_value("30 7 * * tue#2")


def test_a_control_changes_nothing_else_of_a_stored_schedule(site, page, visit):
    site.call("PUT", "calendars/days", {"weekdays": ["SAT", "SUN"]})
    # Made on a Tuesday, it counts from that week, so the nearest Monday is in a week in between.
    rule = site.put("rule", {"rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO;BYHOUR=10;BYMINUTE=0"})
    assert rule["next_due_at"] == "2027-06-14T10:00:00Z"
    every = site.put("every", {"every": "1d", "exclude": "days", "business_day": 3})
    site.advance(60)
    for id, controls in {"rule": {"At": "11:00"}, "every": {"How many": "24", "Unit": "Hours"}}.items():
        visit(f"default/edit/{id}")
        expect(title(page)).to_have_text(f"Edit {id}")
        fill(page, controls)
        press(page, "Save changes")
        expect(title(page)).to_have_text(f"{id} Active")
    assert site.call("GET", "jobs/rule")["next_due_at"] == "2027-06-14T11:00:00Z"
    assert site.call("GET", "jobs/every")["schedule"] == every["schedule"]


def test_a_rules_own_start_end_and_count_move_to_their_fields_only_when_a_control_changes(site, page, visit):
    rule = "DTSTART;TZID=America/New_York:20270518T090000\nRRULE:FREQ=WEEKLY;COUNT=10;INTERVAL=2;BYDAY=TU"
    site.put("job", {"rrule": rule})
    visit("default/edit/job")
    expect(field(page, "At")).to_have_value("09:00")
    expect(field(page, "Rule")).to_have_value(rule)
    expect(field(page, "Number of runs")).to_have_attribute("placeholder", "10")
    fill(page, {"At": "11:00"})
    press(page, "Save changes")
    expect(title(page)).to_have_text("job Active")
    job = site.call("GET", "jobs/job")
    assert (job["next_due_at"], job["last_due_at"]) == ("2027-06-01T15:00:00Z", "2027-09-21T15:00:00Z")

    visit("default/new")
    fill(page, {"Repeat": "rrule", "Rule": "FREQ=DAILY;BYHOUR=12;UNTIL=20270602"})
    fill(page, {"At": "23:30"})
    expect(previewed(page)).to_have_text(["Tue 2027-06-01 23:30:00", "Wed 2027-06-02 23:30:00"])


def test_text_that_the_controls_follow_means_the_same_once_they_write_it_again(site, page, visit):
    followed = [*listed(FOLLOWED), written("0 9 * * *", "-2"), written("0 9 * 1,7 *", "3")]
    followed += [written("FREQ=DAILY", "1")]
    aside = [*listed(ASIDE), written("0 9 * * MON-FRI", "1"), written("FREQ=DAILY;INTERVAL=2", "1")]
    visit()
    assert [
        text for text, again in zip(aside, page.evaluate(REWRITE, [aside, START]), strict=True) if again
    ] == []
    for text, again in zip(followed, page.evaluate(REWRITE, [followed, START]), strict=True):
        assert again, text
        assert times(site, again, start=START) == times(site, text, start=START), (text, again)


def test_a_longer_interval_starts_with_the_nearest_run_and_keeps_every_nth(site, page, visit):
    in_month = [{"on": "date", "date": each} for each in ("1", "28", "-1", "-3")]
    in_month += [{"on": "weekday", "nth": each, "weekday": "TUE"} for each in ("1", "4", "-1")]
    days = [{"repeat": "days"}, *({"repeat": "weeks", "weekdays": each} for each in ("MON", "TUE", "SUN"))]
    days += [
        each | {"repeat": repeat, "months": "FEB"} for each in in_month for repeat in ("months", "years")
    ]
    plans = [each | {"time": time} for each, time in itertools.product(days, ["09:59", "10:00:30"])]
    visit()
    plain, third = (
        page.evaluate(WRITE, [[plan | {"interval": n} for plan in plans], "2027-06-01T10:00:00"])
        for n in "13"
    )
    for (cron, _), (rule, day) in zip(plain, third, strict=True):
        assert (cron["kind"], rule["kind"]) == ("cron", "rrule")
        assert times(site, rule, start=f"{day} 00:00")[:20] == times(site, cron)[::3], rule
