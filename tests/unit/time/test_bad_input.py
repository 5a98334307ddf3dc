"""Whatever comes in, the answer is a usable value or `Invalid`, with a message that is safe to print."""

from hypothesis import given, settings
from hypothesis import strategies as st

from duly.core.errors import Invalid
from duly.core.schedule.checks import check_schedule
from duly.core.schedule.definition import Schedule
from duly.core.schedule.preview import preview
from duly.core.schedule.times import LATEST, LONGEST_DURATION, format_time, parse_duration, parse_time, zone

NOW = 1_800_000_000
seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)

junk = st.one_of(
    st.sampled_from([None, True, b"1", [], {}, "\0", "\ud800", "\u0663", "9" * 5000, 1e308, 10**400]),
    st.integers(),
    st.floats(),
    st.text(max_size=12),
)
zones = st.sampled_from(["UTC", "America/New_York", "Pacific/Kiritimati", "Etc/GMT+12", "Africa/Monrovia"])


def joined(*choices: str) -> st.SearchStrategy[str]:
    """One piece from each `|`-separated choice, so that most inputs are nearly right."""
    return st.tuples(*(st.sampled_from(choice.split("|")) for choice in choices)).map("".join)


times = joined(
    "2027|1970|1969|2199|2200|0000|0001|9999",
    "-01-01|-12-31|-03-14|-02-30|0101",
    "T| ",
    "00:00:00|23:59:59|02:30|24:00|23:59:60",
    "||.5|.",
    "|Z|+14:00|-23:59|+99",
)
durations = joined("||-|P|PT", "1|0|.5|1e9|" + "9" * 40, "s|h|D| days|M|", "||30m|T|,")
fields = st.one_of(
    st.sampled_from(["*", "1", "2-5", "*/7"]),
    joined("*|?|0|7|31|60|L|LW|MON|FEB|2199|", "||-1|-SUN|W|L|#5|#0|,L|-", "||/2|/0|/" + "9" * 30),
)
crons = st.builds(
    lambda wrapper, base, index, field: wrapper.format(" ".join([*base[:index], field, *base[index + 1 :]])),
    st.sampled_from(["{}", "{}", "cron({})"]),
    st.sampled_from(["0 2 * * *", "0 0 30 2 1", "0 2 ? * 1 *", "0 2 1 * ? *", "0 0 2 * * *"]).map(str.split),
    st.integers(0, 5),
    fields,
)


def attempt(function, *arguments):
    """The result, or None for a refusal. Any other exception fails the test."""
    try:
        return function(*arguments)
    except Invalid as refusal:
        message = str(refusal)
    assert message.isprintable()
    assert len(message) < 400
    assert "; " in message, "a refusal gives the cause, then the fix"
    return None


@seeded
@given(times | junk, st.none() | zones | junk)
def test_a_time_is_refused_or_survives_a_round_trip(value, timezone):
    t = attempt(parse_time, value, timezone)
    assert t is None or parse_time(format_time(t)) == t


@seeded
@given(durations | junk)
def test_a_duration_is_refused_or_in_range(value):
    seconds = attempt(parse_duration, value)
    assert seconds is None or 0 <= seconds <= LONGEST_DURATION


@seeded
@given(zones | junk)
def test_a_zone_is_refused_or_is_the_one_named(name):
    rules = attempt(zone, name)
    assert rules is None or rules.key == name


def accepted(schedule: Schedule) -> bool:
    check_schedule(schedule, NOW)
    return True


@seeded
@given(st.one_of(crons, crons.map(str.lower), junk), zones)
def test_a_cron_expression_is_refused_or_fires(cron, timezone):
    schedule = Schedule(cron=cron, timezone=timezone)
    assert not attempt(accepted, schedule) or preview(schedule, NOW - 1, 2).times[0] >= NOW


@seeded
@given(
    st.dictionaries(
        st.sampled_from(["at", "delay", "every", "start", "end", "timezone", "dst_gap"]),
        st.sampled_from([0, 60, NOW, LATEST, LONGEST_DURATION]) | junk,
        max_size=3,
    )
)
def test_any_other_schedule_is_refused_or_fires(values):
    schedule = Schedule(**values)
    assert not attempt(accepted, schedule) or preview(schedule, NOW - 1, 1).times
