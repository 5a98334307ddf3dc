"""The API over the in-memory world, called as API Gateway calls it."""

import base64
import json
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote, urlencode

from duly.api import Api
from duly.targets import TargetSettings, build_targets
from tests.support.world import START, TARGET, VirtualClock, World

NS = "/v1/namespaces/default"
CALLER = "arn:aws:sts::123456789012:assumed-role/deployer/session"
# The namespace `default` is declared, so it may use AWS targets. Only `check` is ever called.
_CHECKS = build_targets(
    TargetSettings(namespace_roles={"default": "arn:aws:iam::123456789012:role/default"}), VirtualClock(START)
)


def job(**fields):
    """A job's document: hourly with no jitter, unless `fields` say otherwise."""
    return {"schedule": {"cron": "0 * * * *"}, "target": TARGET, "jitter": 0} | fields


@dataclass(frozen=True)
class Answer:
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    def __getitem__(self, name):
        assert self.status < 300, self.text
        return self.json[name]


def event(method, url, body=b"", headers=None):
    path, _, query = url.partition("?")
    parameters = {name: ",".join(values) for name, values in parse_qs(query, keep_blank_values=True).items()}
    return {
        "version": "2.0",
        "rawPath": unquote(path),
        "rawQueryString": query,
        "headers": {name.lower(): value for name, value in (headers or {}).items()},
        "requestContext": {
            "stage": "$default",
            "http": {"method": method, "path": unquote(path)},
            "authorizer": {"iam": {"userArn": CALLER}},
        },
        "body": base64.b64encode(body).decode(),
        "isBase64Encoded": True,
    } | ({"queryStringParameters": parameters} if parameters else {})


class Service:
    """A path that does not start with a slash is in the namespace `default`. Bytes are sent as they are."""

    def __init__(self, world=None):
        self.world = world or World(targets=_CHECKS)
        self.api = Api(self.world.context, self.world)

    def resolve(self, event):
        reply = self.api.resolve(event, None)
        return Answer(reply["statusCode"], reply["headers"], reply["body"])

    def request(self, method, path, body=None, headers=None, **query):
        url = (path if path.startswith("/") else f"{NS}/{path}") + (f"?{urlencode(query)}" if query else "")
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.resolve(event(method, url, data, headers))

    def get(self, path, **query):
        return self.request("GET", path, **query)

    def put(self, path, body, headers=None, **query):
        return self.request("PUT", path, body, headers, **query)

    def post(self, path, body=None, headers=None, **query):
        return self.request("POST", path, body, headers, **query)

    def patch(self, path, body, headers=None):
        return self.request("PATCH", path, body, headers)

    def delete(self, path, headers=None, **query):
        return self.request("DELETE", path, None, headers, **query)

    def pages(self, path, **query):
        pages = [self.get(path, **query)]
        while cursor := pages[-1]["next_cursor"]:
            assert len(pages) < 1000, "the list does not end"
            pages.append(self.get(path, cursor=cursor, **query))
        return pages

    def items(self, path, **query):
        return [item for page in self.pages(path, **query) for item in page["items"]]

    def refused(self, status, field, method, path, body=None, headers=None, **query):
        """Checks that the request is refused, names `field`, and stores nothing. Returns the detail."""
        before = self._stored()
        answer = self.request(method, path, body, headers, **query)
        assert answer.status == status, answer.text
        assert answer.headers["Content-Type"] == "application/problem+json"
        problem = answer.json
        assert problem["status"] == status
        assert [error["field"] for error in problem["errors"]] == ([field] if field else []), answer.text
        assert problem["detail"].startswith(f"{field}: " if field else "")
        assert self._stored() == before
        return problem["detail"]

    def _stored(self):
        # The engine's first draft opens shard 0 and marks a new table, whatever becomes of the request.
        return {
            key: row
            for key, row in self.world.store.rows.items()
            if key.partition not in ("shards", "migration")
        }
