"""The deployed stack as its users see it: the API, the teams' queues, and the functions."""

import json
import time
from urllib.parse import urlsplit

from duly.client import Client

BILLING, REPORTS = "/v1/namespaces/billing", "/v1/namespaces/reports"


def wait_for(what, condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s for {what}"
        time.sleep(0.5)
    return found


class Deployment:
    def __init__(self, cloud, outputs):
        self.cloud, self.outputs = cloud, outputs
        self._sqs = cloud.client("sqs")
        self._received = {}
        self._callers = {}
        self.add_caller("nobody", outputs["ApiUrl"])
        for name in ("manager", "reader", "admin"):
            self.add_caller(name, outputs["ApiUrl"], session=cloud.assume(outputs[f"{name.title()}Role"]))

    def add_caller(self, name, url, **options):
        # The emulator's other address for the same API, because not every system resolves *.localhost.
        api_id = urlsplit(url).hostname.split(".")[0]
        self._callers[name] = Client(f"{self.cloud.url}/_aws/execute-api/{api_id}", timeout=60, **options)

    def request(self, caller, method, path, body=None, headers=None):
        content = None if body is None else json.dumps(body).encode()
        return self._callers[caller].request(method, path, body=content, headers=headers)

    def call(self, caller, method, path, body=None, headers=None):
        reply = self.request(caller, method, path, body, headers)
        assert reply.status < 300, f"{method} {path} as the {caller} gave {reply.status}: {reply.body!r}"
        return json.loads(reply.body)

    def job(self, queue, **fields):
        return {"target": {"type": "sqs", "arn": self.outputs[f"{queue}Arn"]}, "jitter": 0, **fields}

    def put_all(self, jobs):
        items = self.call("manager", "POST", f"{BILLING}/batch", {"put": jobs})["items"]
        assert [item["status"] for item in items] == [201] * len(jobs), items

    def call_back(self, message, action):
        assert message["Duly-Callback-Url"] == f"{self.outputs['ApiUrl']}/v1/callbacks"
        token = {"Authorization": f"Bearer {message['Duly-Callback-Token']}"}
        self.call("nobody", "POST", f"/v1/callbacks/{action}", {}, token)

    def ended(self, namespace, job):
        def run():
            runs = self.call("admin", "GET", f"{namespace}/jobs/{job}/runs")["items"]
            return runs[0] if runs and runs[0]["ended_at"] else None

        return wait_for(f"the run of {job} to end", run)

    def protected(self):
        table = self.cloud.client("dynamodb").describe_table(TableName=self.outputs["TableName"])["Table"]
        return table["DeletionProtectionEnabled"]

    def received(self, queue, job=None):
        """Everything that has reached a queue so far, each as its attributes and `body`."""
        url, seen = self.outputs[f"{queue}Url"], self._received.setdefault(queue, [])
        while batch := self._sqs.receive_message(
            QueueUrl=url, MaxNumberOfMessages=10, MessageAttributeNames=["All"], VisibilityTimeout=3600
        ).get("Messages"):
            for message in batch:
                attributes = message.get("MessageAttributes", {})
                seen.append({"body": message["Body"], **{k: v["StringValue"] for k, v in attributes.items()}})
        return [message for message in seen if job in (None, message.get("Duly-Job-Id"))]

    def invoke(self, module):
        functions = self.cloud.client("lambda")
        (name,) = [
            function["FunctionName"]
            for function in functions.list_functions()["Functions"]
            if function["Handler"] == f"duly.handlers.{module}.handler"
        ]
        reply = functions.invoke(FunctionName=name, Payload=b"{}")
        assert "FunctionError" not in reply, f"the {module} failed: {reply['Payload'].read()!r}"

    def code(self):
        """The hashes of what the functions run."""
        return {each["CodeSha256"] for each in self.cloud.client("lambda").list_functions()["Functions"]}

    def timer_shards(self):
        pages = (
            self.cloud.client("dynamodb").get_paginator("scan").paginate(TableName=self.outputs["TableName"])
        )
        partitions = [item["pk"]["S"] for page in pages for item in page["Items"]]
        return {int(name.split("#")[2]) for name in partitions if name.startswith("timer#")}

    def log_lines(self):
        logs = self.cloud.client("logs")
        return [
            event["message"]
            for group in logs.describe_log_groups()["logGroups"]
            for page in logs.get_paginator("filter_log_events").paginate(logGroupName=group["logGroupName"])
            for event in page["events"]
        ]
