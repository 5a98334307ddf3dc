"""A receiver that verifies Duly's signature, and does the work of each run once.

    DULY_SIGNING_KEY=whsec_... python receiver.py --port 9000 --database runs.db

It needs the `standardwebhooks` package. The key comes from `GET /v1/namespaces/{namespace}/signing-key`.
"""

import argparse
import os
import sqlite3
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

LARGEST_BODY = 256 * 1024


def work(database: sqlite3.Connection, run_id: str, body: bytes) -> None:
    """Your job goes here. What it writes to `database` is committed together with the run's id."""
    database.execute("INSERT INTO reports VALUES (?, ?)", (run_id, body.decode()))


def run_once(path: str, run_id: str, body: bytes) -> bool:
    """False for a duplicate.

    One transaction holds both the id and the work. If the work fails, the id is rolled back and Duly's retry
    does the work. A duplicate that arrives meanwhile waits for the first to commit.
    """
    with closing(sqlite3.connect(path, timeout=20)) as database, database:
        if database.execute("INSERT OR IGNORE INTO runs VALUES (?)", (run_id,)).rowcount == 0:
            return False
        work(database, run_id, body)
        return True


def serve(port: int, path: str, webhook: Webhook) -> None:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "0")
            if not length.isdecimal() or int(length) > LARGEST_BODY:
                return self.reply(400, "bad Content-Length")
            body = self.rfile.read(int(length))
            try:
                webhook.verify(body, dict(self.headers), json_parse=False)
            except WebhookVerificationError:
                return self.reply(401, "bad signature")
            try:
                # The signature covers webhook-id, which is the run id. It does not cover Duly-Run-Id.
                is_new = run_once(path, self.headers["webhook-id"], body)
            except Exception as error:
                self.log_error("the work failed: %r", error)
                return self.reply(500, "failed")  # Duly tries again.
            # A duplicate gets a 200 too: Duly missed the first one, and would keep on trying.
            return self.reply(200, "done" if is_new else "duplicate")

        def reply(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE IF NOT EXISTS runs (id TEXT PRIMARY KEY)")
        database.execute("CREATE TABLE IF NOT EXISTS reports (run_id TEXT, body TEXT)")
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server, suppress(KeyboardInterrupt):
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Receives runs from Duly.")
    parser.add_argument("--port", type=int, default=9000)
    parser.add_argument("--database", default="runs.db")
    arguments = parser.parse_args()
    key = os.environ.get("DULY_SIGNING_KEY") or parser.error("set DULY_SIGNING_KEY to the namespace's key")
    serve(arguments.port, arguments.database, Webhook(key))
