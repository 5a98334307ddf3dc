import json
import random
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duly.cli.apply.imports import api_check
from duly.core.errors import Invalid
from duly.formats import jobsfile
from duly.importers.crontab import Options, import_crontab
from duly.importers.crontab_syntax import decode_crontab

CASES = Path(__file__).parents[2] / "cases"
SAMPLE = (CASES / "crontab.txt").read_text()
QUEUE = "arn:aws:sqs:eu-central-1:111122223333:commands"
NOW = 1_811_808_000  # 2027-06-01T00:00:00Z
CHECK = api_check()


def imported(text, **options):
    return import_crontab(
        text, CHECK, Options(**{"timezone": "Europe/Berlin", "now": NOW, "queue": QUEUE, **options})
    )


def last(text, **options):
    """The last line's verdict, job and command."""
    result = imported(text, **options)
    verdict = result.verdicts[-1]
    return verdict, result.jobs.get(verdict.job_id), result.commands.get(verdict.job_id)


def by_line(result):
    return {int(verdict.source.split()[1]): verdict for verdict in result.verdicts}


def test_the_sample_gives_the_expected_answers():
    result = imported(SAMPLE)
    found = []
    for line, verdict in by_line(result).items():
        if verdict.kind in ("http", "shell", "refused"):
            job = result.jobs.get(verdict.job_id, {"schedule": {}})
            row = {"line": line, "kind": verdict.kind}
            row |= {name: job["schedule"].get(name) for name in ("cron", "timezone")}
            if verdict.kind == "http":
                row |= {name: job["target"][name] for name in ("url", "method")}
            found.append(row)
    assert found == json.loads((CASES / "crontab.expect.json").read_text())
    assert not result.complete


def test_every_line_that_is_not_blank_or_prose_gets_a_verdict():
    lines = enumerate(SAMPLE.splitlines(), 1)
    assert set(by_line(imported(SAMPLE))) == {n for n, line in lines if line and not line.startswith("# ")}


def test_the_sample_keeps_crons_habits_and_its_commands_go_to_the_queue():
    result = imported(SAMPLE)
    for job_id, job in result.jobs.items():
        CHECK(job)
        assert (job["jitter"], job["retry"]) == (0, {"max_attempts": 1})
        assert (job_id in result.commands) == (job["target"] == {"type": "sqs", "arn": QUEUE})
        assert (job_id in result.commands) == (job.get("completion") == "callback" and job["timeout"] == "7d")


def test_the_samples_comments_owners_and_input_are_carried_over():
    result = imported(SAMPLE)
    jobs = {line: result.jobs[each.job_id] for line, each in by_line(result).items() if each.job_id}
    assert {line: job["description"] for line, job in jobs.items() if "description" in job} == {
        9: "Nightly dump; the upload below relies on it being finished",
        13: "The stock sync is slow on Mondays and must not run twice at once",
        17: "Invoices",
        31: "finance asked for Fridays too",
    }
    assert [line for line, job in jobs.items() if job.get("owner") == "ops@example.com"] == [
        9,
        10,
        13,
        17,
        18,
        19,
        20,
        22,
    ]
    assert [line for line, job in jobs.items() if "owner" not in job] == [27, 28, 29, 30, 31]
    assert [line for line, job in jobs.items() if "overlap" in job] == [13]
    assert jobs[17]["target"]["headers"]["Authorization"] == "Bearer not-a-real-token"
    assert jobs[29]["payload"] == "scope=carts&older_than=30"
    mail = result.commands[by_line(result)[22].job_id]
    assert mail.run == 'mail -s "Rota" team@example.com'
    assert mail.stdin == "Hello all,\nplease check the on-call rota for this week.\n"
    assert mail.env["SHELL"] == "/bin/bash"


def test_a_secret_header_is_warned_of_and_its_value_is_in_no_verdict():
    verdicts = by_line(imported(SAMPLE))
    assert "Authorization header looks like a secret" in verdicts[17].warnings[0]
    assert "not-a-real-token" not in repr(verdicts)


@pytest.mark.parametrize(
    ("text", "run", "stdin"),
    [
        (r"date +\%F", "date +%F", None),
        ("cat%a%b", "cat", "a\nb\n"),
        ("cat%a%", "cat", "a\n"),
        (r"cat%a\\%b", "cat", "a\\%b\n"),
        ("cat% a  ", "cat", " a  \n"),
        ("cat \t", "cat", None),
        (r"cat%100\% \n", "cat", "100% \\n\n"),
        (r"echo '\%s' \n", r"echo '%s' \n", None),
        (r"echo \\%in", "echo \\", "in\n"),
        ("echo 'a%b'", "echo 'a", "b'\n"),
        ("echo  'a \t b'", "echo  'a \t b'", None),
        ("-n backup", "backup", None),
    ],
)
def test_a_command_is_cut_at_percent_as_cron_cuts_it(text, run, stdin):
    command = last(f"@daily {text}")[2]
    assert (command.run, command.stdin) == (run, stdin)


@pytest.mark.parametrize(
    "text", ["tar cf x-$(date +%F).tar .", "echo `date +%F`", "curl https://example.com/a%20b"]
)
def test_a_percent_that_was_probably_meant_literally_is_warned_of(text):
    assert "first %" in last(f"@daily {text}")[0].warnings[0]


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=1", "1"),
        ("  A = b c  ", "b c"),
        ("A=' b '", " b "),
        ('"A"="x=y"', "x=y"),
        ("A=$B:c", "$B:c"),
        ("A=", ""),
    ],
)
def test_a_variable_reaches_only_the_commands_below_it(line, value):
    first, second = imported(f"@daily one\n{line}\n@daily two").commands.values()
    assert (first.env, second.env) == ({}, {"A": value})


def test_cron_tz_holds_until_it_is_reset_and_tz_moves_no_schedule():
    result = imported("TZ=Asia/Tokyo\n@daily a\nCRON_TZ=UTC\n@daily b\nCRON_TZ=\n@daily c")
    assert [job["schedule"]["timezone"] for job in result.jobs.values()] == [
        "Europe/Berlin",
        "UTC",
        "Europe/Berlin",
    ]


def test_random_delay_becomes_jitter():
    assert last("RANDOM_DELAY=30\n@daily a")[1]["jitter"] == "30m"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@reboot tunnel", "systemd"),
        ("@fortnightly a", "names no time"),
        ("61 * * * * a", "minute field"),
        ("0 0 30 2 * a", "never fire"),
        ("* * * * backup now", "day-of-week"),
        ("* * * * *", "too short"),
        ("* * *", "too short"),
        ("0 0 12 * * * a", "more than five"),
        ("0 0 9 * * MON-FRI a", "more than five"),
        ("0 0 * * * root run-parts /etc/cron.daily", "--system"),
        ("0 0 * * * backup \\", "does not join lines"),
        ("0 0 * * * # nothing", "no command"),
        ("export A=1", "not a job"),
        ("0\xa00 * * * * a", "plain ASCII"),
        ("@daily a\0b", "not UTF-8"),
        ("CRON_TZ=Berlin\n@daily a", "did you mean Europe/Berlin"),
    ],
)
def test_a_line_that_cannot_be_a_job_is_refused_with_its_cause(text, cause):
    result = imported(f"@hourly fine\n{text}")
    assert result.verdicts[-1].kind == "refused"
    assert cause in result.verdicts[-1].detail
    assert len(result.jobs) == len(result.commands) == 1


def test_without_a_queue_only_the_lines_that_need_a_host_are_refused():
    http, shell = imported("@daily curl https://example.com/a\n@daily backup", queue=None).verdicts
    assert (http.kind, shell.kind) == ("http", "refused")
    assert "--queue" in shell.detail


def test_a_bad_queue_stops_the_import():
    with pytest.raises(Invalid, match="--queue"):
        imported("@daily a", queue="commands")


def test_the_user_column_is_kept_apart_from_the_command():
    command = last("17 * * * *\twww-data   cd / && php cron.php", system=True)[2]
    assert (command.user, command.run) == ("www-data", "cd / && php cron.php")
    assert "leave out --system" in last("@daily /bin/backup now", system=True)[0].detail


def test_start_holds_every_job_back_until_the_cutover():
    result = imported(SAMPLE, start=NOW + 150)
    assert {job["schedule"]["start"] for job in result.jobs.values()} == {"2027-06-01T00:02:30Z"}


@pytest.mark.parametrize(
    ("text", "skips"),
    [
        *[
            (f"flock {how} /run/l sync", True)
            for how in ("-n", "-xn", "-n -E 0", "--nb", "--nonblock", "-w 0", "-w0", "--timeout=0")
        ],
        ("/usr/bin/flock -n /run/l -c 'sync --all' >> log 2>&1", True),
        ("cd /srv && A=1 nice -n 10 timeout 1h flock -n l sync", True),
        ("bash -lc 'flock -n /run/l sync'", True),
        ("( flock -n 9 || exit 1; sync ) 9>/run/l", True),
        ("LOCK=flock -n /run/l\n@daily $LOCK sync", True),
        ("flock -n /run/l curl https://example.com/a", True),
        ("flock /run/l sync -n", False),
        ("flock -w 30 /run/l sync", False),
        ("flock -sn /run/l sync", False),
        ("echo flock -n /run/l", False),
        ("report; flock -n /run/l sync", False),
    ],
)
def test_only_a_flock_that_gives_up_skips_overlaps_and_the_lock_stays(text, skips):
    _, job, command = last(text if "\n" in text else f"@daily {text}")
    assert job.get("overlap") == ("skip" if skips else None)
    assert text.endswith(command.run)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("cd /srv && ./bin/send_digest.sh >> log", "send-digest"),
        ("flock -n /run/l /usr/bin/python3 -u /srv/manage.py clearsessions", "manage-clearsessions"),
        ("mysqldump -pHunter2 shop", "mysqldump"),
        ("curl https://hc-ping.example.com/ping/0f8e1c2a-77aa-4b1e-9c3d-5a6b7c8d9e0f", "hc-ping-ping"),
        ("python3 -c 'login(\"hunter\")'", "python3"),
        (r"sleep $((RANDOM \% 60)); if [ -x $BIN/sync ]; then $BIN/sync; fi", "sync"),
        ("curl https://rates.example.com/usd.json | load", "rates-usd"),
        ("/opt/prüfe", "prufe"),
        ("/opt/備份", "job"),
    ],
)
def test_an_id_names_the_program_and_none_of_its_secrets(text, name):
    assert last(f"@daily {text}")[0].job_id.rpartition("-")[0] == name


def test_a_lines_id_does_not_depend_on_the_other_lines():
    lines = [f"{hour} 8 * * * report {word}" for hour in range(3) for word in ("-a", "-b")]
    alone = {line: last(line)[0].job_id for line in lines}
    random.Random(1).shuffle(lines)
    assert list(imported("\n".join(["# new", "A=1", *lines]), start=NOW + 60).jobs) == [
        alone[line] for line in lines
    ]
    assert len(set(alone.values())) == len(lines)


def test_a_repeated_line_is_two_jobs_as_it_is_two_runs_in_cron():
    first, second = imported("@daily a\n@daily a").jobs
    assert second == f"{first}-2"


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-16-le", "\n"), ("utf-32", "\n"), ("utf-8", "\r")],
)
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    text = SAMPLE.replace("# Invoices", "# Rechnungen für Köln")
    assert imported(decode_crontab(text.replace("\n", newline).encode(encoding))) == imported(text)


def test_a_comment_in_an_old_encoding_loses_its_accents_and_nothing_else():
    saved = SAMPLE.replace("# Invoices", "# Rechnungen für Köln").replace("\n", "\r").encode("cp1252")
    expected = SAMPLE.replace("# Invoices", "# Rechnungen f\ufffdr K\ufffdln")
    assert imported(decode_crontab(saved)) == imported(expected)


def test_a_utf16_file_that_was_cut_short_is_refused_with_the_cause():
    with pytest.raises(Invalid, match="line 2 is not UTF-16"):
        decode_crontab("@daily a\n@daily b".encode("utf-16")[:-1])


def test_blanks_at_the_ends_of_lines_change_nothing_but_a_commands_input():
    expected = imported(SAMPLE)
    name = by_line(expected)[22].job_id
    stdin = "Hello all,\nplease check the on-call rota for this week. \t\n"
    expected.commands[name] = replace(expected.commands[name], stdin=stdin)
    assert imported(SAMPLE.replace("\n", " \t\n")) == expected


def test_an_empty_crontab_is_an_error_and_not_a_file_that_would_prune_everything():
    with pytest.raises(Invalid, match="empty"):
        imported("\n")


def test_a_command_in_an_unknown_encoding_is_refused_not_guessed():
    result = imported(decode_crontab("@daily ls /köln\n@daily ls /bonn".encode("cp1252")))
    assert [verdict.kind for verdict in result.verdicts] == ["refused", "shell"]


def test_long_comments_and_owners_are_cut_to_what_the_api_takes():
    job = last(f"MAILTO={'a@example.com,' * 200}\n# {'wörd ' * 2000}\n@daily a")[1]
    CHECK(job)
    assert job["description"].endswith("...")


WORDS = "curl wget -O- -d -H -X -u -m -G flock -n sh -c https://example.com/ http://[ $A ${ $( A:b"
PIECES = st.sampled_from([*WORDS.split(), *")\"'`%\\#>&|;=@é\x85\x0c    ", "\n@daily ", "\nA=", "\n# "])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["", "curl https://example.com/ ", "wget -O- https://example.com/ "]),
    st.lists(PIECES, max_size=14),
)
def test_any_text_gives_only_jobs_that_the_api_takes_and_a_file_that_reads_back(start, pieces):
    result = imported(f"@daily {start}{''.join(pieces)}")
    assert result.verdicts
    for job in result.jobs.values():
        CHECK(job)
    file = jobsfile.JobsFile(result.jobs, commands=result.commands)
    assert jobsfile.parse(jobsfile.dump(file)) == file


@pytest.mark.parametrize("text", ["/opt/check -w 80% -c 90%", "df | grep 100%", "mail me%Hello"])
def test_every_command_that_is_cut_at_a_percent_is_warned_of(text):
    assert "first %" in last(f"0 4 * * * {text}")[0].warnings[0]
    assert not last("0 4 * * * " + text.replace("%", r"\%"))[0].warnings


COMMANDS = [
    "/opt/app/nightly.sh",
    "cd /srv && ./run",
    "php /var/www/cron.php",
    "python3.11 /srv/job.py",
    "find /tmp -delete",
    "nice /opt/report",
    "test -x /opt/a && /opt/a",
    "curl https://example.com/a",
    "nightly.sh /srv",
]


@pytest.mark.parametrize("queue", [QUEUE, None])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_user_that_was_taken_for_the_command_is_warned_of(command, queue):
    assert "pass --system" in last(f"0 4 * * * deploy {command}", queue=queue)[0].warnings[0]
    assert not last(f"0 4 * * * deploy {command}", queue=queue, system=True)[0].warnings


@pytest.mark.parametrize("command", [*COMMANDS[1:], "backup --all", "report > /tmp/out"])
def test_a_command_that_was_taken_for_the_user_is_warned_of(command):
    verdict = last(f"0 4 * * * {command}", system=True)[0]
    # What is left cannot run at all if it starts with an option.
    assert "leave out --system" in (verdict.detail if command.split()[1][0] == "-" else verdict.warnings[0])
    assert not last(f"0 4 * * * {command}")[0].warnings


@pytest.mark.parametrize(
    ("url", "doubt"),
    [
        ("https://example.com/update?host=a&ip=", "caller's address"),
        ("https://example.com/nic/update?hostname=a", "caller's address"),
        ("https://example.com/heartbeat/a", "this host is alive"),
        ("https://app.localhost/tick", "own machine"),
    ],
)
def test_a_request_that_is_about_its_caller_is_warned_of(url, doubt):
    assert doubt in last(f"@daily curl '{url}'", private_urls=True)[0].warnings[0]


def test_a_crontabs_logname_reaches_neither_a_command_nor_a_request():
    result = imported("LOGNAME=other\nA=b\n@daily backup\n@daily curl https://example.com/$LOGNAME\n")
    assert "LOGNAME" in result.verdicts[0].warnings[0]
    assert [command.env for command in result.commands.values()] == [{"A": "b"}] * 2


@pytest.mark.parametrize("command", ["/usr/local/bin/refresh", "curl https://example.com/refresh"])
@pytest.mark.parametrize(("flags", "overlap"), [("-ns", "skip"), ("-q -s", "skip"), ("-nq", None)])
def test_bsds_flags_are_no_part_of_the_command_and_s_skips_overlaps(flags, overlap, command):
    verdict, job, kept = last(f"0 * * * * {flags} {command}")
    assert job.get("overlap") == overlap
    assert verdict.kind == "http" if command.startswith("curl") else kept.run == command


@pytest.mark.parametrize("text", ["-x refresh", "-ns", "-n --all"])
def test_a_command_that_starts_with_another_flag_is_refused(text):
    verdict = last(f"0 * * * * {text}")[0]
    assert (verdict.kind, "cron knows -n, -q and -s" in verdict.detail) == ("refused", True)
