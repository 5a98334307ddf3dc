"""The process that loads the engine once, and forks one for each role. It passes on what they print."""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from duly.local import children


class _Fork:
    def __init__(self, role: str, arguments: Sequence[str]) -> None:
        self.role, self.has_ended = role, False
        self._output, writing = os.pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=_run, args=[role, arguments, writing]
        )
        self.process.start()
        os.close(writing)

    def relay(self, stopping: threading.Event) -> None:
        with open(self._output, "rb") as output:
            for line in output:
                with suppress(BrokenPipeError):  # The parent was killed, and attempts are still to end.
                    sys.stdout.buffer.write(line)
                    sys.stdout.buffer.flush()
        self.has_ended = not stopping.is_set()
        stopping.set()


def _run(role: str, arguments: Sequence[str], output: int) -> None:
    from duly.local import roles

    # The other roles keep the lifeline that they inherit, and so stop together. The API watches a pipe that
    # its parent and the later forks hold open, and so stops after them.
    if role == "api" and (parent := multiprocessing.parent_process()):
        os.dup2(parent.sentinel, 0)
    for stream in (1, 2):
        os.dup2(output, stream)
    roles.run(role, *arguments)


def _stop(forks: Sequence[_Fork]) -> None:
    for fork in forks:
        fork.process.terminate()
    for fork in forks:
        fork.process.join(children.STOP_SECONDS)
        fork.process.kill()
        fork.process.join()


def main() -> None:
    children.ignore_the_terminal()
    names, *arguments = sys.argv[1:]
    gc.disable()
    from duly.local import roles

    roles.load()
    gc.freeze()  # Or each fork's collections would copy the memory that they share.
    gc.enable()

    # No thread starts before the last fork, which would inherit the locks that it holds.
    forks = [_Fork(role, arguments) for role in names.split(",")]
    stopping = children.become_child()
    relays = [threading.Thread(target=fork.relay, args=[stopping]) for fork in forks]
    for relay in relays:
        relay.start()
    stopping.wait()
    # The API stops last: an attempt in flight may call back, or have it as target.
    _stop([fork for fork in forks if fork.role != "api"])
    _stop(forks)
    for relay in relays:
        relay.join()
    with suppress(BrokenPipeError):
        for fork in forks:
            if fork.has_ended:
                roles.report("refused", detail=children.ended(fork.role, fork.process.exitcode))
    os._exit(0)  # Taking the engine apart would only cost time.


if __name__ == "__main__":
    main()
