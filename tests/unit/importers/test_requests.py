"""curl and wget lines. The right request is whichever the real tool sends to a server of the test's own."""

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import pytest

from duly.cli.apply.imports import api_check
from duly.importers.crontab import Options, import_crontab

NOW = 1_811_808_000
CHECK = api_check()
VARIABLES = {"TOKEN": "a b", "QUIET": "-s -S", "EMPTY": ""}
# The tools add these by themselves.
AUTOMATIC = {"host", "content-length", "connection", "accept-encoding"}


def imported(command, above="", private_urls=False):
    text = "".join(f'{name}="{value}"\n' for name, value in VARIABLES.items()) + f"{above}\n@daily {command}"
    queue = "arn:aws:sqs:eu-central-1:111122223333:commands"
    result = import_crontab(
        text, CHECK, Options(timezone="UTC", now=NOW, queue=queue, private_urls=private_urls)
    )
    return result.verdicts[-1], result.jobs[result.verdicts[-1].job_id]


@pytest.fixture(scope="module")
def server():
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            headers = {
                name.lower(): value
                for name, value in self.headers.items()
                if name.lower() not in AUTOMATIC
                and value != "*/*"
                and not value.startswith(("curl/", "Wget/"))
            }
            self.server.requests.append((self.command, self.path, headers, body))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as found:
        threading.Thread(target=found.serve_forever, args=(0.01,), daemon=True).start()
        yield found
        found.shutdown()


@pytest.mark.parametrize(
    "command",
    r"""curl HOST
curl -fsSL -m10 --retry 3 -o /dev/null http://HOST/a?b=1 >/dev/null 2>&1
curl http://HOST/a --silent --request DELETE 1>/dev/null 2>/dev/null # note
curl -sXPOST --url 'http://HOST/a?b=c%20d&e[]=1#part';
curl -sSd a=1 --data b=2 --data-ascii 'c=3 4' --data-raw @d --data-binary é http://HOST/
curl -X PUT -H'content-type:text/csv' --header "X-A:  1" -d 1,2 http://HOST/
curl --json '{"a":' --json '"$TOKEN"}' http://HOST/
curl -d "{\"a\": \"$TOKEN\", \"b\": \"\$5 \n $\"}" -H Content-Type:\ application/json http://HOST/
curl -d '' http://HOST/
curl --data-urlencode 'a=b c&d/é~*' --data-urlencode =x=y --data-urlencode 'p q' http://HOST/
curl -G -d a=1 --data-urlencode "b=$TOKEN" 'http://HOST/a?z=0'
curl -I http://HOST/a
curl -u me:pa:ss -A 'Cron 1' -e https://example.com/ -b 'a=1; b=2' http://HOST/
curl http://me:p%40ss@HOST/a
curl --oauth2-bearer abc http://HOST/a
curl $QUIET $EMPTY -H "Authorization: Bearer ${TOKEN}" http://HOST/a$EMPTY/b
curl -g 'http://HOST/a?b[0]=1' -w '%{http_code}' --compressed --connect-timeout 5
curl -d 2 >/dev/null http://HOST/a
curl -d a#b http://HOST/a
/usr/bin/curl --sil -- http://HOST/a
wget -qO- http://HOST/a
wget -q -O /dev/null -o /dev/null -t 1 -T 20 HOST/a?b=1
wget -nv --output-document=- --header='X-A: 1' --header "X-B: $TOKEN" -U cron --referer=x http://HOST/
wget -q --spider http://HOST/a
wget -q --delete-after --no-cache http://HOST/a
wget -qO - --post-data 'a=1&b=2' http://HOST/a
wget -qO - --post-data= http://HOST/a
wget -qO- --method=put --body-data='{"a":1}' --header=Content-Type:application/json http://HOST/a
wget -qO- --method DELETE http://HOST/a
wget -qO- --auth-no-challenge --http-user=me --password pass http://HOST/a""".splitlines(),
)
def test_a_job_makes_the_request_that_its_line_made(command, server, tmp_path):
    if not shutil.which(command.split()[0]):
        pytest.skip("the tool is not installed")
    command = command.replace("HOST", f"127.0.0.1:{server.server_port}")
    server.requests = []
    environment = {"PATH": "/usr/bin:/bin:/usr/local/bin", "HOME": str(tmp_path), **VARIABLES}
    subprocess.run(
        ["sh", "-c", command], env=environment, cwd=tmp_path, check=True, capture_output=True, timeout=20
    )

    verdict, job = imported(command.replace("%", r"\%"), private_urls=True)
    assert verdict.kind == "http", verdict.detail
    target, url = job["target"], urlsplit(job["target"]["url"])
    headers = {name.lower(): value for name, value in target.get("headers", {}).items()}
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    assert [(target["method"], path, headers, job.get("payload", ""))] == server.requests


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("curl URL | jq .", "piped"),
        ("curl URL && echo done", "chained"),
        ("curl URL || true", "chained"),
        ("curl URL; curl URL", "chained"),
        ("curl URL?a=1&b=2", "chained"),
        ("sleep 30; curl URL", "more than"),
        ("timeout 5 curl URL", "more than"),
        *[
            (f"curl URL {how}", "saves a file")
            for how in ("> out", ">>log 2>&1", "2>err", "&>log", "-o out", "-sO", "--output=out", "-D h")
        ],
        *[(f"wget {how} URL", "saves a file") for how in ("", "-q", "-qO out", "-O- -a log", ">/dev/null")],
        *[
            (f"curl URL {how}", "reads a file")
            for how in ("-d @f", "--json @-", "--data-urlencode a@f", "< f")
        ],
        *[
            (f"curl {how} URL", "nothing like")
            for how in (
                "-k",
                "-F a=b",
                "-T f",
                "-K f",
                "--cert c",
                "-x proxy",
                "--netrc",
                "-c jar",
                "--digest",
            )
        ],
        *[
            (f"wget -O- {how} URL", "nothing like")
            for how in ("--no-check-certificate", "--post-file=f", "-r", "-i list", "-nc")
        ],
        ('curl "URL?d=$(date)"', "each run"),
        ("curl URL?d=`date`", "each run"),
        ('curl -d "a=${A:-1}" URL', "each run"),
        ("curl -d a=$$ URL", "each run"),
        ("curl -d $'a\\n' URL", "each run"),
        ("curl URL/{a,b}", "each run"),
        ("curl URL?host=$HOSTNAME", "$HOSTNAME is not set"),
        ("curl -d * URL", "pattern"),
        ("curl 'URL/[1-3]'", "range"),
        ("curl 'URL", "quote"),
        ("curl URL URL", "one URL"),
        ("curl -H X-A:$TOKEN URL", "one URL"),
        ("curl", "one URL"),
        ("curl URL -d @-%body", "%"),
        ("curl 'URL/a b'", "not escaped"),
        ("curl URL/../b", "not a plain"),
        ("curl ftp://example.com/a", "not HTTP"),
        ("curl -H @headers URL", "header"),
        ("curl -H 'Accept:' URL", "header"),
        ("curl -H 'A: 1' -H 'a: 2' URL", "header"),
        ("curl -H 'Host: other' URL", "reserved"),
        ("curl -u me URL", "password"),
        ("curl -b cookies.txt URL", "cookies"),
        ("curl -X GET -d a URL", "GET"),
        ("curl -X PURGE URL", "method"),
        ("curl -m 3600 URL", "timeout"),
        ("wget -O- --tries=inf URL", "number"),
        ("/srv/bin/curl URL", "script of your own"),
        *[
            (f"curl http://{host}/a", "--private-urls")
            for host in ("localhost:8000", "127.0.0.1", "10.0.0.5", "[::1]", "app", "db.internal")
        ],
    ],
)
def test_a_line_that_an_http_job_could_not_match_stays_a_command(command, cause):
    verdict, _ = imported(command.replace("URL", "https://example.com/a"))
    assert verdict.kind == "shell"
    assert cause in verdict.detail


@pytest.mark.parametrize(
    "above", ["https_proxy=http://proxy.example.com", "SHELL=/usr/bin/fish", "CURL_CA_BUNDLE=/ca"]
)
def test_a_variable_that_could_change_the_request_keeps_the_line_a_command(above):
    assert imported("curl https://example.com/a", above)[0].kind == "shell"


def test_a_lines_own_time_limit_and_retries_are_kept():
    assert imported("curl https://example.com/a")[1]["timeout"] == 840
    job = imported("curl --max-time 20 --retry 2 https://example.com/a &>/dev/null")[1]
    assert (job["timeout"], job["retry"]["max_attempts"]) == (20, 3)


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("curl -H 'X-Api-Key: s3' https://example.com/", "X-Api-Key header"),
        ("curl -u me:s3 https://example.com/", "Authorization header"),
        ("curl https://example.com/?access_token=s3", "URL seems"),
        ("""curl -d '{"password": "s3"}' https://example.com/""", "payload seems"),
        ("curl -L https://example.com/", "redirects"),
        ("wget -O- https://example.com/", "redirects"),
    ],
)
def test_secrets_and_redirects_are_warned_of(command, warning):
    (text,) = imported(command)[0].warnings
    assert warning in text
    assert "s3" not in text
