"""Times that are typed, pasted or picked."""

import re

from playwright.sync_api import expect

from tests.console.browsing import confirm, field, fill, press, rows, title
from tests.support.dev import wait_until

READ = """async ([texts, zone]) => {
  const { readTime, writeTime } = await import("/times/time-text.js");
  const times = texts.map((text) => readTime(text, zone));
  return times.map((time) => [new Date(time).toISOString().replace(".000", ""), writeTime(time, zone)]);
}"""


def test_the_browser_reads_and_writes_a_time_as_the_api_does_across_clock_changes(site, page, visit):
    visit()
    for zone, texts in {
        "Europe/Berlin": ["2028-03-26 02:30:15", "2027-10-31T02:30", "2027-10-31t01:30:05z"],
        "America/St_Johns": ["2027-11-07 01:30-03:30", "2027-11-07 01:30 -0230", "2027-07-01 09:00 UTC"],
        "Australia/Lord_Howe": ["2027-10-03 02:15", "2028-04-02 01:45", "2028-04-02 01:45+10:30"],
    }.items():
        for text, (time, written) in zip(texts, page.evaluate(READ, [texts, zone]), strict=True):
            for each in (text, written):
                preview = site.call("POST", "preview", {"schedule": {"at": each, "timezone": zone}})
                assert preview["times"] == [time], (zone, each)


def test_a_time_in_the_form_names_its_zone_and_says_what_an_offset_or_a_clock_change_makes_of_it(
    site, page, visit
):
    visit("default/new")
    fill(page, {"Id": "job", "URL": "https://example.com/", "Time zone": "America/New_York"})
    for label in ["At", "Start", "End"]:
        expect(field(page, label)).to_have_accessible_description("America/New_York")
    form = page.locator("form.editor")
    fill(page, {"Start": "2027-07-01T07:00:15.000Z", "End": "2028-03-12 02:30"})
    expect(form).to_contain_text("That is 2027-07-01 03:00:15 in America/New_York")
    expect(form).to_contain_text("jump over this time, so it means 2028-03-12 03:00")

    page.get_by_role("button", name="Pick from a calendar").first.press("Enter")
    page.wait_for_function("document.querySelector('[type=datetime-local]:open')")
    # An open picker ignores keys until it has drawn itself. Pressed again, this one moves no further.
    wait_until(lambda: page.keyboard.press("End") or "07-31" in field(page, "Start").input_value())
    page.keyboard.press("Enter")
    expect(field(page, "Start")).to_have_value("2027-07-31 03:00:15")

    fill(page, {"End": "2027-11-07 01:30"})
    press(page, "Use the second")
    expect(form).to_contain_text(re.compile("twice, and this is the second"))
    press(page, "Create job")
    expect(title(page)).to_have_text("job Active")
    schedule = site.call("GET", "jobs/job")["schedule"]
    assert (schedule["start"], schedule["end"]) == ("2027-07-31T07:00:15Z", "2027-11-07T06:30:00Z")


def test_maintenance_ends_at_a_chosen_time_in_the_named_zone(site, page, visit):
    visit()
    press(page, "Start maintenance")
    page.get_by_label("Ends").select_option("At a time")
    expect(page.get_by_label("Zone of")).to_have_value("Europe/Berlin")
    fill(page, {"Until": "01.06.2027 18:00"})
    confirm(page, "Start maintenance")
    advice = field(page, "Until").evaluate("box => box.validationMessage")
    assert "like 2027-03-14 09:30, which is read in Europe/Berlin" in advice
    fill(page, {"Until": "2027-06-01 18:00"})
    confirm(page, "Start maintenance")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert site.call("GET", "maintenance")["until"] == "2027-06-01T16:00:00Z"


def test_runs_are_narrowed_to_chosen_times(site, page, visit):
    site.put("job")
    site.advance(310)
    visit("default/runs")
    press(page, "Choose times")
    fill(page, {"From": "2027-06-01T08:02:00Z", "To": "2027-06-01 10:01"})
    confirm(page, "Show runs")
    expect(page.get_by_role("alert")).to_contain_text("To is before From")
    fill(page, {"To": "2027-06-01 10:03"})
    confirm(page, "Show runs")
    expect(rows(page, "Runs")).to_contain_text(["10:03:00", "10:02:00"])
    expect(rows(page, "Runs")).to_have_count(2)
    press(page, "Choose times")
    expect(field(page, "From")).to_have_value("2027-06-01 10:02")

    visit("default/upcoming")
    press(page, "Choose times")
    fill(page, {"From": "2027-06-02", "To": "2027-06-02 00:01"})
    confirm(page, "Show runs")
    expect(rows(page, "Upcoming runs")).to_have_text([re.compile("00:00:00"), re.compile("00:01:00")])
