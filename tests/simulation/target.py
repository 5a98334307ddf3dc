"""The users' service: it takes deliveries, keeps a log of them, and has workers that call back."""

from dataclasses import replace
from functools import partial

from duly.core.errors import BadToken, WrongState
from duly.core.model.delivery import Result
from duly.core.model.failures import failure_outcome
from duly.core.model.job import JobRef
from duly.core.model.run import Work
from duly.engine.operations.callbacks import Callbacks
from tests.simulation.cluster import FORESEEN
from tests.simulation.evidence import Arrival, Execution
from tests.simulation.subscribers import take_notice

HEARTBEAT_EVERY = 6


class Target:
    """`work_time(delivery)` is the longest that a healthy delivery takes."""

    def __init__(self, evidence, work_time):
        self.evidence, self.work_time = evidence, work_time
        self.cluster = None
        self.at_work_until = {}
        """By idempotency key, for work that goes on after its caller has stopped waiting."""
        self.executions, self.tracked = {}, []
        """By the name under which AWS drops duplicates; and the arrivals that a `Work` names by position."""

    def port(self, process):
        return _Port(self, process)


class _Port:
    def __init__(self, target, process):
        self._target, self._process = target, process

    def check(self, namespace, spec):
        pass

    def deliver(self, delivery):
        if "subscriber" in delivery.target:
            return take_notice(self._process, self._target.evidence, delivery)
        process, scheduler = self._process, self._process.scheduler
        deadline = scheduler.now + delivery.timeout
        process.send("deliver")
        if scheduler.now >= deadline or process.weather.strikes("target_unreachable"):
            return Result("unreachable")
        evidence = self._target.evidence
        name = evidence.name(JobRef(delivery.namespace, delivery.job_id), delivery.run_id)
        arrival = Arrival(scheduler.now, replace(delivery, run_id=name))
        evidence.arrivals.append(arrival)
        seconds, result = self._handle(arrival)
        if seconds >= deadline - scheduler.now:
            seconds, result = deadline - scheduler.now, Result("timeout", detail=arrival.label)
        if not delivery.callback_token:
            arrival.work.append([scheduler.now, scheduler.now + seconds])
        arrival.said.append(result.outcome)
        scheduler.sleep(seconds)
        process.receive()
        return result

    def look(self, namespace, work, age):
        process, arrival = self._process, self._target.tracked[int(work.arns[0])]
        process.send("look")
        now, execution, believed = process.scheduler.now, arrival.execution, arrival.work[0]
        # A look that comes late may find that the lease, and the flow's slot with it, has run out.
        if process.weather.is_sound and now < believed[1] + 100:
            believed[1] = max(believed[1], min(now, execution.ends_at))
        seen = work
        if process.weather.strikes("target_unreachable"):
            arrival.unanswered_at = now
        elif now >= execution.ends_at:
            seen = Result(execution.outcome, detail=arrival.label, ran=execution.outcome == "error")
        process.receive()
        return seen

    def _start_execution(self, arrival):
        target, weather, delivery = self._target, self._process.weather, arrival.delivery
        seconds = weather.random.random() * target.work_time(delivery)
        seconds += weather.random.uniform(20, 300) if weather.strikes("worker_stalls") else 0
        new = Execution(arrival.at + seconds, "error" if weather.strikes("target_error") else "succeeded")
        name = arrival.job, delivery.run_id, delivery.redrives, delivery.last_declined
        arrival.execution = target.executions.setdefault(name, new)
        arrival.said.append(arrival.execution.outcome)
        arrival.took_effect = arrival.execution.outcome == "succeeded"
        target.tracked.append(arrival)
        return Work(arns=(str(len(target.tracked) - 1),))

    def _handle(self, arrival):
        weather, delivery = self._process.weather, arrival.delivery
        random = weather.random
        is_later, work = delivery.callback_token or delivery.track, None
        # A host that is dead takes for ever.
        seconds = random.random() * (0.5 if is_later else self._target.work_time(delivery))
        key = delivery.run_id
        if arrival.at < self._target.at_work_until.get(key, 0):
            weather.struck["still_at_work"] += 1
            return 0.01, Result("error", 409, arrival.label, rejected=True)
        if self._target.evidence.targets_down[0] <= arrival.at < self._target.evidence.targets_down[1]:
            weather.struck["target_down"] += 1
            status = 502 if weather.strikes("gateway_fails") else 503
            return 0.01, Result(failure_outcome(status), status, arrival.label)
        if weather.strikes("target_rejects"):
            return seconds, Result("error", 404, arrival.label, rejected=True)
        if weather.strikes("target_error"):
            return seconds, Result("error", 503, arrival.label, retry_after=random.choice((None, None, 20)))

        if delivery.callback_token:
            for name in ("first", "second")[: 1 + weather.strikes("worker_doubled")]:
                self._process.scheduler.spawn(
                    partial(_Worker(self._target, arrival).run, name), random.random()
                )
        elif delivery.track:
            work = self._start_execution(arrival)
        else:
            arrival.took_effect = True
        hangs = weather.strikes("target_hangs")
        if hangs or weather.strikes("gateway_fails"):
            seconds, status = delivery.timeout if hangs else seconds, random.choice((502, 504))
            # Half of the time, it honours the key. A worker has no request to answer.
            if not is_later and random.random() < 0.5:
                self._target.at_work_until[key] = arrival.at + seconds + random.uniform(0, 30)
            return seconds, None if hangs else Result(failure_outcome(status), status, arrival.label)
        if weather.strikes("target_reply_lost"):
            return seconds, Result("lost", detail=arrival.label)
        return seconds, Result("accepted" if is_later else "succeeded", 200, arrival.label, work=work)


class _Worker:
    """Works only under a lease that Duly has acknowledged. One that stalls reports its result regardless."""

    def __init__(self, target, arrival):
        self._cluster, self._arrival = target.cluster, arrival
        self._seconds = target.work_time(arrival.delivery)

    def run(self, name):
        arrival, scheduler, weather = self._arrival, self._cluster.scheduler, self._cluster.weather
        if weather.strikes("no_worker_free"):
            scheduler.sleep(weather.random.uniform(5, 120))
        if not (run := self._call("start", worker=name)):
            return
        work = [scheduler.now, scheduler.now]
        arrival.work.append(work)
        done_at = scheduler.now + weather.random.random() * self._seconds
        while scheduler.now < done_at:
            scheduler.sleep(min(HEARTBEAT_EVERY, done_at - scheduler.now + 0.001))
            # The lease was set by one of Duly's clocks, and is ended by another.
            work[1] = min(scheduler.now, run.lease.until - weather.skew)
            if weather.strikes("worker_dies"):
                return
            if weather.strikes("worker_stalls"):
                scheduler.sleep(weather.random.uniform(20, 120))
                break
            if scheduler.now < done_at and not (run := self._call("heartbeat", checkpoint='"half"')):
                return

        outcome = "error" if weather.strikes("target_error") else "succeeded"
        arrival.said.append(outcome)
        arrival.took_effect |= outcome == "succeeded"
        if self._call("fail" if outcome == "error" else "succeed", detail=arrival.label):
            arrival.heard.append(outcome)

    def _call(self, method, **arguments):
        token = self._arrival.delivery.callback_token
        for _ in range(4):
            try:
                return self._cluster.invoke(
                    "api", lambda context, _: getattr(Callbacks(context), method)(token, **arguments)
                )
            except (WrongState, BadToken):
                return None
            except FORESEEN:
                self._cluster.scheduler.sleep(1)
        return None
