"""Starts and stops ministack for one data folder."""

import json
import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Final

from duly import loopback
from duly.core.errors import Refusal
from duly.local import children

# A table of some 100,000 jobs takes tens of seconds to save.
_SAVE_SECONDS: Final = 120


@dataclass(frozen=True)
class Emulator:
    url: str
    process: subprocess.Popen[bytes]
    log: Path

    @property
    def lifeline(self) -> int:
        """The emulator lives while any process holds this file descriptor."""
        assert self.process.stdin
        return self.process.stdin.fileno()


@contextmanager
def running(
    data: Path,
    port: int = 0,
    on_saving: Callable[[str | None], None] = lambda error: None,
    *,
    quick: bool = False,
) -> Iterator[Emulator]:
    """The emulator may still be loading: connections wait in its socket's backlog until it has.

    `on_saving` gets the error when saving stops working, and None when it works again. If the last save
    fails, leaving the block raises `Refusal`.
    """
    if not (find_spec("ministack") and find_spec("uvicorn")):
        raise Refusal(
            "duly dev needs its emulator of AWS, which is not installed. "
            "Install Duly again with the `local` extra, as in: pip install 'duly[local]'"
        )
    with ExitStack() as stack:
        owner, state, log = (
            stack.enter_context(_open(data, name)) for name in ("dev.lock", "state.lock", "emulator.log")
        )
        if not _lock(owner, patience=0.5):
            raise Refusal(
                f"The data folder {data} is in use by another duly dev. Stop that one, choose another folder "
                "with --data, or share its emulator with --aws-endpoint."
            )
        # The emulator holds this one, and may still be saving after its parent was killed.
        if not _lock(state, patience=_SAVE_SECONDS):
            raise Refusal(f"An earlier emulator is still saving to {data}. Try again when it has ended.")
        log.truncate(0)
        reading, writing = os.pipe()
        news = stack.enter_context(open(reading, "rb"))
        with open(writing, "wb"), loopback.listen(port, "--emulator-port") as listener:
            url = loopback.url_of(listener)
            process = children.spawn(
                "duly.local.emulator_main",
                *(listener.fileno(), writing, quick),
                variables=_settings(data.resolve(), listener.getsockname()[1]),
                pass_fds=(listener.fileno(), state.fileno(), writing),
                stdout=log,
                stderr=log,
                # Out of reach of a signal to our process group, so that it can save even after SIGKILL.
                start_new_session=True,
            )
        errors: list[str | None] = [None]

        def follow() -> None:
            for line in news:
                errors.append(json.loads(line)["save_error"])
                on_saving(errors[-1])

        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield Emulator(url, process, data / "emulator.log")
        finally:
            was_running = process.poll() is None
            children.stop(process, _SAVE_SECONDS)
            follower.join()
            # Also when the block is left by an error, unless that error is the emulator's own end.
            if process.returncode and (was_running or errors[-1]):
                cause = errors[-1] or f"The emulator ended (exit code {process.returncode}) before it saved."
                raise Refusal(f"{cause} Changes since the last good save are lost. That save is kept.")


def _open(data: Path, name: str) -> IO[bytes]:
    try:
        if not data.exists():
            data.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds payloads and signing keys.
            (data / ".gitignore").write_text("*\n")
        return (data / name).open("ab")
    except OSError as error:
        raise Refusal(
            f"Cannot keep data in {data} ({error.strerror}). Choose another folder with --data."
        ) from None


def _lock(file: IO[bytes], patience: float) -> bool:
    import fcntl  # Not on Windows, where importing this module must still work.

    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        else:
            return True


def _settings(data: Path, port: int) -> dict[str, str]:
    return {
        "GATEWAY_PORT": str(port),
        "BIND_HOST": loopback.ADDRESS,
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        "LOG_LEVEL": "WARNING",
        "PERSIST_STATE": "1",
        "STATE_DIR": str(data / "state"),
        "S3_DATA_DIR": str(data / "s3"),
        # Given Docker, ministack removes the containers of the user's other ministacks.
        "DOCKER_HOST": f"unix://{os.devnull}/none",
    }
