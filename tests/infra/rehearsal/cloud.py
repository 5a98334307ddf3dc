"""An emulated AWS account, and the real CDK CLI pointed at it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import boto3

from duly import loopback
from duly.local import children

ACCOUNT = "000000000000"
ROOT_KEY = "rehearsal"


class Cloud:
    def __init__(self, folder):
        self.folder = folder
        with loopback.listen(0) as listener:
            self.port = listener.getsockname()[1]
        self.url = f"http://{loopback.ADDRESS}:{self.port}"
        self.root = self.session(ROOT_KEY, ROOT_KEY)

    @staticmethod
    def session(key, secret, token=None):
        return boto3.Session(key, secret, token, region_name=children.REGION)

    def client(self, service):
        return self.root.client(service, endpoint_url=self.url)

    def assume(self, role):
        granted = self.client("sts").assume_role(RoleArn=role, RoleSessionName="rehearsal")["Credentials"]
        return self.session(granted["AccessKeyId"], granted["SecretAccessKey"], granted["SessionToken"])

    @contextmanager
    def running(self):
        """With IAM enforced."""
        scratch = self.folder / "tmp"
        scratch.mkdir(exist_ok=True)
        variables = {
            "AUTH": "true",
            "PYTHONPATH": str(Path(__file__).parents[3]),
            "AWS_ACCESS_KEY_ID": ROOT_KEY,
            "AWS_SECRET_ACCESS_KEY": ROOT_KEY,
            "GATEWAY_PORT": str(self.port),
            "BIND_HOST": loopback.ADDRESS,
            "IOT_MTLS_ENABLED": "0",
            "SFTP_ENABLED": "0",
            "STATE_DIR": str(self.folder / "state"),
            "S3_DATA_DIR": str(self.folder / "s3"),
            "TMPDIR": str(scratch),
            "DOCKER_HOST": f"unix://{os.devnull}/none",
            # What a new account has.
            "LAMBDA_ACCOUNT_CONCURRENCY": "10",
        }
        with loopback.listen(self.port) as listener, (self.folder / "emulator.log").open("ab") as log:
            process = children.spawn(
                "tests.infra.rehearsal.emulator",
                listener.fileno(),
                log.fileno(),  # Where it says that it cannot save.
                variables=variables,
                pass_fds=(listener.fileno(), log.fileno()),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self.client("sts").get_caller_identity()
            yield
        finally:
            children.stop(process, patience=60)

    def cdk(self, *arguments, succeeds=True):
        return self._run(["cdk", "--no-notices", "--no-color", *arguments], succeeds)

    def duly(self, *arguments):
        return self._run([sys.executable, "-P", Path(__file__).with_name("cli.py"), *arguments], True)

    def _run(self, command, succeeds):
        """Only these variables reach the command, so it cannot find a real account."""
        variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "CDK_HOME": str(self.folder / "cdk"),
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": ROOT_KEY,
            "AWS_SECRET_ACCESS_KEY": ROOT_KEY,
            "AWS_REGION": children.REGION,
            "AWS_DEFAULT_REGION": children.REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_S3_FORCE_PATH_STYLE": "true",
            "CDK_DISABLE_CLI_TELEMETRY": "true",
            "CDK_DISABLE_VERSION_CHECK": "true",
        }
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        with (self.folder / "commands.log").open("a") as log:
            log.write(result.stdout)
        assert (result.returncode == 0) == succeeds, (
            f"{command} gave {result.returncode}:\n{result.stdout[-4000:]}"
        )
        return result.stdout

    def deploy(self, assembly):
        outputs = self.folder / "outputs.json"
        self.cdk("deploy", "--app", assembly, "--require-approval", "never", "--outputs-file", outputs)
        return json.loads(outputs.read_text())["Duly"]

    def status(self, stack):
        return self.client("cloudformation").describe_stacks(StackName=stack)["Stacks"][0]["StackStatus"]
