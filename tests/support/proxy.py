"""A bad network between Duly and its emulator."""

import random
import threading
from collections import namedtuple
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from duly import loopback

Call = namedtuple("Call", "fate request status")


@contextmanager
def lossy_proxy(upstream, loss, seed):
    """It drops a request, or the reply to one, by hanging up. Yields its URL and its log of `Call`s."""
    dice, calls = random.Random(seed), []

    class Relay(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with (
                closing(HTTPConnection(urlsplit(upstream).netloc, timeout=30)) as self.upstream,
                suppress(OSError),
            ):
                super().handle()

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            (fate,) = dice.choices(["request lost", "reply lost", "relayed"], [loss / 2, loss / 2, 1 - loss])
            self.close_connection = fate != "relayed"
            if fate == "request lost":
                calls.append(Call(fate, body, None))
                return
            self.upstream.request("POST", self.path, body, dict(self.headers))
            reply = self.upstream.getresponse()
            calls.append(Call(fate, body, reply.status))
            body = reply.read()
            if fate == "relayed":
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in ("content-length", "transfer-encoding"):
                        self.send_header(name, value)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    with Server((loopback.ADDRESS, 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield loopback.url_of(server.socket), calls
        finally:
            server.shutdown()
