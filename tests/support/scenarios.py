"""Tests that spend most of their time waiting, and therefore run side by side on one node."""

import inspect
from concurrent.futures import ThreadPoolExecutor


def scenario(play):
    """Makes a test of `play`. The module's `outcomes` fixture plays it, and the test reports how it went."""

    def test(outcomes):
        outcomes[play].result()

    test.play, test.__doc__ = play, play.__doc__
    return test


def play_together(request, *arguments, interval=None):
    """Plays the module's selected scenarios at once, and gives the outcome of each.

    One that yields waits there for the others. Then `interval()` runs, and its result is sent to them all.
    """
    tests = [item.obj for item in request.session.items if item.module is request.module]
    plays = [test.play for test in tests if hasattr(test, "play")]
    with ThreadPoolExecutor(len(plays)) as pool:
        acts = {play: play(*arguments) for play in plays if inspect.isgeneratorfunction(play)}
        outcomes = {
            play: pool.submit(next, acts[play]) if play in acts else pool.submit(play, *arguments)
            for play in plays
        }
        waiting = [play for play in acts if outcomes[play].exception() is None]
        news = interval() if waiting else None
        outcomes |= {play: pool.submit(_finish, acts[play], news) for play in waiting}
    return outcomes


def _finish(act, news):
    try:
        act.send(news)
    except StopIteration:
        return
    raise AssertionError("a scenario yields only once")
