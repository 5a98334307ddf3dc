"""The real `duly ui`, in front of a stand-in for CloudFormation and API Gateway on loopback."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from duly.loopback import Response
from tests.console.test_servers import send
from tests.support.served import serving
from tests.support.sigv4 import signature_of

KEYS = {"AKIDFIRST": "first-secret", "AKIDSECOND": "second-secret"}
STACK = """<DescribeStacksResponse><DescribeStacksResult><Stacks><member><Outputs><member>
<OutputKey>ApiUrl</OutputKey><OutputValue>{}</OutputValue>
</member></Outputs></member></Stacks></DescribeStacksResult></DescribeStacksResponse>"""


class Cloud:
    """Lets a request through only if one of `KEYS` signed it as it arrived."""

    def __init__(self):
        self.requests, self.signers, self.reply = [], [], Response(200, {}, b"{}")

    def __call__(self, request):
        if b"Action=DescribeStacks" in request.body:
            return Response(200, {}, STACK.format(self.url).encode())
        self.requests.append(request)
        given = request.headers.get("authorization", "")
        signed = re.search(r"Credential=(\w+)/\d{8}/eu-west-2/execute-api/.*Signature=(\w+)", given)
        query = "&".join(sorted(request.query.split("&")))
        if not signed or signed[2] != signature_of(request, query, KEYS[signed[1]]):
            return Response(403, {}, b'{"message":"Forbidden"}')
        self.signers.append(signed[1])
        return self.reply


@pytest.fixture
def cloud():
    cloud = Cloud()
    with serving(cloud) as cloud.url:
        yield cloud


@pytest.fixture
def start(cloud, tmp_path):
    """Runs the command with a profile. Gives the process, with the line that it printed as `said`."""

    def start(*flags, profile="aws_access_key_id=AKIDFIRST\naws_secret_access_key=first-secret"):
        (tmp_path / "config").write_text(f"[profile me]\nregion=eu-west-2\n{profile}\n")
        env = os.environ | {"AWS_CONFIG_FILE": str(tmp_path / "config"), "AWS_ENDPOINT_URL": cloud.url}
        del env["AWS_DEFAULT_REGION"]
        command = [sys.executable, "-m", "duly", "ui", "--port", "0", "--stack", "Duly", "--profile", "me"]
        process = running.enter_context(
            subprocess.Popen(
                [*command, "--json", *flags], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
            )
        )
        running.callback(process.kill)
        process.said = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read().decode()))
        process.url = process.said["url"].partition("/?")[0]
        return process

    with ExitStack() as running:
        yield start


def stop(process):
    """What it wrote after its first line: to standard output, and to standard error."""
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=30)
    assert process.returncode == 0
    return out.decode(), err.decode()


def detail(reply):
    return json.loads(reply.body)["detail"]


def test_requests_are_signed_and_the_open_port_is_announced(start, cloud):
    ui = start("--no-private")
    assert ui.said == {"url": ui.url, "api_url": cloud.url}
    assert send(ui.url, "/v1/namespaces/a/jobs?owner=Zo%C3%AB+Q%2BA&limit=5").status == 200
    assert send(ui.url, "/v1/namespaces/a/jobs/b", "PUT", '{"é":1}'.encode(), If_Match='"3"').status == 200
    assert cloud.signers == ["AKIDFIRST"] * 2

    out, err = stop(ui)
    assert out == ""
    assert re.fullmatch(r"warning: .*open to every user of this machine.*\n", err)


def test_it_can_be_interrupted_as_a_background_job(start):
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        ui = start()
    finally:
        signal.signal(signal.SIGINT, before)
    assert stop(ui) == ("", "")


def test_a_refusal_says_who_refused_and_what_to_do(start, cloud):
    ui = start("--no-private")
    for status, message, advice in [
        (403, "Forbidden", "may call execute-api:Invoke"),
        (403, "The security token included in the request is expired", "aws sts get-caller-identity"),
        (401, "Unauthorized", "the kind that this API takes"),
    ]:
        cloud.reply = Response(status, {}, json.dumps({"message": message}).encode())
        reply = send(ui.url, "/v1/health")
        assert reply.status == status
        assert detail(reply).startswith(f"{cloud.url} answered {status} {message}; ")
        assert advice in detail(reply)
        assert "restart `duly ui`" in detail(reply)

    cloud.reply = Response(403, {}, b'{"detail":"this key may only read"}')
    assert detail(send(ui.url, "/v1/health")) == "this key may only read"


def test_expired_credentials_are_explained_and_renewed_ones_are_picked_up(start, cloud, tmp_path):
    issued = tmp_path / "issued.json"

    def issue(key, minutes):
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        keys = {"AccessKeyId": key, "SecretAccessKey": KEYS[key], "SessionToken": f"token-of-{key}"}
        issued.write_text(json.dumps({"Version": 1, "Expiration": expiry} | keys))

    # With under ten minutes left, botocore asks the provider before each request.
    issue("AKIDFIRST", 5)
    ui = start("--no-private", profile=f"credential_process=cat {issued}")
    assert send(ui.url, "/v1/health").status == 200

    for expire in (lambda: issue("AKIDFIRST", -1), issued.unlink):
        expire()
        reply = send(ui.url, "/v1/health")
        assert reply.status == 502
        assert re.fullmatch(r"cannot refresh the AWS credentials: .+; sign in again, .+", detail(reply))

    issue("AKIDSECOND", 60)
    assert send(ui.url, "/v1/health").status == 200
    assert cloud.signers == ["AKIDFIRST", "AKIDSECOND"]
    assert cloud.requests[-1].headers["x-amz-security-token"] == "token-of-AKIDSECOND"
    assert "Traceback" not in stop(ui)[1]


def test_the_console_is_private_and_its_secret_reaches_neither_its_log_nor_the_api(start, cloud):
    ui = start()
    secret = re.fullmatch(rf"{ui.url}/\?secret=([\w-]{{43}})", ui.said["url"])[1]
    assert send(ui.url, "/v1/health").status == 403
    assert send(ui.url, "/v1/health", Duly_Console_Secret=secret, Referer=ui.said["url"]).status == 200

    (sent,) = cloud.requests
    assert secret not in repr((sent.path, sent.query, sent.headers, sent.body))
    assert stop(ui) == ("", "")


def test_a_namespace_that_cannot_exist_is_refused_before_anything_is_served(cloud):
    command = [
        sys.executable,
        "-m",
        "duly",
        "ui",
        "--port",
        "0",
        "--url",
        cloud.url,
        "--namespace",
        "Billing",
    ]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (ended.returncode, ended.stdout, "a-z 0-9 -" in ended.stderr) == (1, "", True)
