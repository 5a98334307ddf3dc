"""Work that is unfinished during a deploy however long that takes, so that no check races the clock."""

import time

from duly.core.schedule.times import parse_time
from tests.infra.rehearsal.deployment import BILLING, wait_for

PERIOD = 5


class Work:
    """A recurring job, an open attempt, and a job that is due tomorrow."""

    def __init__(self, duly, name):
        self.steady, self.open, self.later = (f"{name}-{kind}" for kind in ("steady", "open", "later"))
        steady = duly.job("Billing", schedule={"every": PERIOD}, missed="all")
        stored = duly.call("manager", "PUT", f"{BILLING}/jobs/{self.steady}", steady)
        self.first_due = parse_time(stored["next_due_at"])
        callback = {"completion": "callback", "timeout": "1h", "retry": {"backoff": 1}}
        duly.put_all(
            {
                self.open: duly.job("Billing", schedule={"delay": 1}, **callback),
                self.later: duly.job("Billing", schedule={"delay": "1d"}),
            }
        )
        self.attempt = wait_for("the attempt to leave open", lambda: duly.received("Billing", self.open))[0]

    def keeps_firing(self, duly):
        """Waits for each occurrence of the recurring job up to its next one, and returns how many that is."""
        expected = set(range(self.first_due, int(time.time()) + PERIOD, PERIOD))

        def arrived():
            return {parse_time(message["Duly-Due-At"]) for message in duly.received("Billing", self.steady)}

        wait_for(f"every occurrence of {self.steady}", lambda: arrived() >= expected, seconds=150)
        return len(expected)

    def finish(self, duly):
        duly.call_back(self.attempt, "fail")
        duly.call("manager", "PATCH", f"{BILLING}/jobs/{self.later}", {"schedule": {"at": None, "delay": 1}})
        retry = wait_for("the open attempt's retry", lambda: duly.received("Billing", self.open)[1:])[-1]
        assert retry["Duly-Run-Id"] == self.attempt["Duly-Run-Id"]
        duly.call_back(retry, "succeed")
        assert duly.ended(BILLING, self.open)["state"] == "succeeded"
        wait_for("the job that was brought forward", lambda: duly.received("Billing", self.later))
        occurrences = self.keeps_firing(duly)
        duly.call("manager", "DELETE", f"{BILLING}/jobs/{self.steady}")
        return occurrences
