"""The emulator's process: ministack on an inherited socket, saved now and then and at the end."""

import asyncio
import gc
import json
import os
import signal
import socket
import sys
import threading
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Final, NoReturn

from duly import loopback
from duly.local import children, shortcuts
from duly.local.health import SAVING_PATH
from duly.local.saving import TABLE, Saver

_SAVE_EVERY: Final = 10
_SAVE_SOON: Final = 2
"""After the start, to find out early whether saving works, and after a failure."""
_SAVING_SHARE: Final = 0.05
"""Of one core. A large table is saved less often."""


def main() -> None:
    stopping = children.become_child()
    gc.set_threshold(100_000)  # Its modules and its table are many objects and no garbage.
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)  # Its hazard is handled where we fork.
    asyncio.run(_serve(int(sys.argv[1]), Saver(int(sys.argv[2])), stopping))


async def _serve(listener: int, saver: Saver, stopping: threading.Event) -> None:
    import uvicorn
    from ministack import app as ministack  # type: ignore[import-untyped]

    _refuse_damaged_table(ministack)
    shortcuts.take(in_queries="True" in sys.argv[3:])

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        # ministack answers any web page, and whoever can write to the table can make Duly send requests.
        headers = {name: value.decode("latin-1") for name, value in scope.get("headers", [])}
        if scope["type"] == "lifespan" or not loopback.is_foreign(
            headers.get(b"host", ""), headers.get(b"origin")
        ):
            if scope["type"] == "http" and scope["path"] == SAVING_PATH:
                body = json.dumps({"save_error": saver.error}).encode()
                await send({"type": "http.response.start", "status": 200, "headers": []})
                await send({"type": "http.response.body", "body": body})
            else:
                await ministack.app(scope, receive, send)
        elif scope["type"] == "http":
            await send({"type": "http.response.start", "status": 403, "headers": []})
            await send({"type": "http.response.body"})

    async def save_until_stopped(_: object) -> None:
        pause: float = _SAVE_SOON
        while not await asyncio.to_thread(stopping.wait, pause):
            began = time.monotonic()
            await saver.save_in_background(stopping)
            pause = max(
                _SAVE_SOON if saver.error else _SAVE_EVERY, (time.monotonic() - began) / _SAVING_SHARE
            )
        # What ministack does at an ASGI shutdown, but at once: the server would first wait for its
        # clients, and one of those may be in a long poll. No request is answered after this save.
        saver.save()
        _exit_with_group(1 if saver.error else 0)

    # Not ministack's own server, which parses HTTP in Python and takes half as much CPU again for a call.
    class Server(uvicorn.Server):
        capture_signals = nullcontext  # type: ignore[assignment]
        main_loop = save_until_stopped

    quiet: dict[str, Any] = dict.fromkeys(
        ("access_log", "proxy_headers", "server_header", "date_header"), False
    )
    config = uvicorn.Config(guarded, lifespan="on", log_level="warning", timeout_keep_alive=3600, **quiet)
    try:
        await Server(config).serve([socket.socket(fileno=listener)])
    finally:
        stopping.set()  # After a failure, so that the thread that waits for it lets the process end.


def _exit_with_group(code: int) -> NoReturn:
    """This process leads its own group, whose other members run the emulated Lambda functions."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGTERM)
    os._exit(code)


def _refuse_damaged_table(ministack: Any) -> None:
    """ministack would start empty, and then save over what could still be rescued."""
    from ministack.core.responses import AccountRegionScopedDict  # type: ignore[import-untyped]
    from ministack.services import dynamodb  # type: ignore[import-untyped]

    load, restore = ministack.load_state, dynamodb.load_persisted_state
    path = Path(os.environ["STATE_DIR"], f"{TABLE}.json")

    def refuse() -> NoReturn:
        try:
            print(f"{path} cannot be read. Restore it, or move it away to start with no jobs.", flush=True)
        finally:
            os._exit(1)

    def load_or_exit(service: str) -> Any:
        state = load(service)
        tables = state.get("tables") if isinstance(state, dict) else None
        if service == TABLE and path.exists() and not isinstance(tables, AccountRegionScopedDict):
            refuse()
        return state

    def restore_or_exit(state: Any) -> None:
        try:
            restore(state)
        except Exception:
            refuse()

    ministack.load_state, dynamodb.load_persisted_state = load_or_exit, restore_or_exit


if __name__ == "__main__":
    main()
