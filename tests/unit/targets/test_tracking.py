"""Tracking through the real engine and SDK. AWS's replies are scripted from its API reference."""

from datetime import UTC, datetime

import pytest
from botocore.awsrequest import AWSResponse

from duly.core.model.flow import Flow
from duly.core.model.spec import Payload, Retry
from duly.targets.aws.calls import Aws
from duly.targets.router import Router
from tests.support.world import START, World
from tests.unit.targets.kit import OPEN, Clock, arn

MACHINE = {"type": "stepfunctions", "arn": arn("states", "stateMachine:close:live")}
RUN_TASK = {"type": "aws", "service": "ecs", "action": "RunTask"}
TASKS = [arn("ecs", f"task/batch/{name}") for name in "ab"]
DEFINITION = {"containerDefinitions": [{"name": "app"}, {"name": "logs", "essential": False}]}


class Cloud:
    """`answers` has, for each action, a reply, an error's code, or a function that gives either."""

    def __init__(self):
        self.world, self.calls, aws = World(), [], Aws(OPEN, Clock())
        router = Router(aws)
        self.world.answer, self.world.look = router.deliver, router.look
        self.answers = {
            "StartExecution": {
                "executionArn": arn("states", "execution:close:x"),
                "startDate": datetime.now(UTC),
            },
            "DescribeExecution": {"status": "RUNNING"},
            "DescribeTaskDefinition": {"taskDefinition": DEFINITION},
        }
        for service, region in (("stepfunctions", "us-east-1"), ("ecs", "us-east-1"), ("ecs", None)):
            events = aws.client("default", service, region).meta.events
            events.register("before-parameter-build", self._note)
            events.register("before-call", self._answer)

    def _note(self, params, model, **_):
        self.calls.append((model.name, dict(params)))

    def _answer(self, model, **_):
        answer = self.answers[model.name]
        answer = answer(self.calls[-1][1]) if callable(answer) else answer
        if isinstance(answer, str):
            error = {"Error": {"Code": answer}, "ResponseMetadata": {"HTTPStatusCode": 400}}
            return AWSResponse("", 400, {}, None), error
        return AWSResponse("", 200, {}, None), answer

    def asked(self, action, name):
        return [parameters[name] for each, parameters in self.calls if each == action]

    def start(self, target=MACHINE, **fields):
        self.world.put(**{"delay": 0, "target": target, "completion": "track", "timeout": 43200} | fields)
        return self.after(15)

    def run_tasks(self, count=1, **fields):
        self.answers["RunTask"] = {"tasks": [{"taskArn": each} for each in TASKS[:count]]}
        self.answers.setdefault("DescribeTasks", {"tasks": []})
        return self.start(RUN_TASK, payload=Payload('{"cluster":"batch","taskDefinition":"t"}'), **fields)

    def after(self, seconds, **answers):
        self.answers |= answers
        self.world.advance(seconds)
        return self.world.history()[0]


@pytest.fixture
def cloud():
    return Cloud()


def stopped(task=0, stop="EssentialContainerExited", **codes):
    containers = [
        {"name": name} | ({} if code is None else {"exitCode": code}) for name, code in codes.items()
    ]
    facts = {"taskArn": TASKS[task], "taskDefinitionArn": "t:1", "lastStatus": "STOPPED", "stopCode": stop}
    return facts | {"containers": containers}


def ending(run):
    return run.state, run.reason, run.attempts[-1].outcome


def test_a_failed_execution_fails_the_run_with_its_error_and_is_not_started_again(cloud):
    assert cloud.start().state == "running"
    assert "following its work" in cloud.world.why().summary
    run = cloud.after(600, DescribeExecution={"status": "FAILED", "error": "NoStock", "cause": "none left"})
    assert ending(run) == ("failed", "work_failed", "error")
    assert run.attempts[0].detail == f"execution {run.id} ended as FAILED: NoStock: none left"
    assert cloud.asked("StartExecution", "name") == [run.id]
    assert set(cloud.asked("DescribeExecution", "executionArn")) == {
        arn("states", f"execution:close:{run.id}")
    }
    assert "the work failed" in cloud.world.why().summary
    assert cloud.world.timers() == []


@pytest.mark.parametrize("takes", [16, 47, 99, 101, 333, 601, 4000])
def test_the_end_is_noticed_within_10_s_or_a_tenth_of_the_time_and_at_most_a_minute(cloud, takes):
    cloud.answers["DescribeExecution"] = lambda _: {
        "status": "SUCCEEDED" if cloud.world.now >= START + takes else "RUNNING"
    }
    cloud.start()
    run = cloud.after(takes + 60)
    assert ending(run) == ("succeeded", None, "succeeded")
    assert 0 <= run.ended_at - START - takes <= min(max(10, takes / 10), 60)


def test_failed_work_is_retried_under_a_new_name_if_the_job_asks(cloud):
    cloud.start(retry=Retry(on_failed_work="retry", max_attempts=3))
    run = cloud.after(300, DescribeExecution={"status": "ABORTED"})
    assert ending(run) == ("failed", "attempts_exhausted", "error")
    assert cloud.asked("StartExecution", "name") == [run.id, f"{run.id}-f1", f"{run.id}-f2"]


def test_an_execution_that_an_earlier_attempt_started_is_followed(cloud):
    cloud.answers["StartExecution"] = "ExecutionAlreadyExists"
    cloud.start()
    assert ending(cloud.after(15, DescribeExecution={"status": "TIMED_OUT"})) == (
        "failed",
        "work_failed",
        "error",
    )


@pytest.mark.parametrize(
    "answer", ["ExecutionDoesNotExist", "ThrottlingException", {"status": "PENDING_REDRIVE"}]
)
def test_a_look_that_settles_nothing_is_made_again(cloud, answer):
    cloud.start()
    assert cloud.after(200, DescribeExecution=answer).state == "running"
    assert cloud.after(30, DescribeExecution={"status": "SUCCEEDED"}).state == "succeeded"


def test_work_that_outlives_the_timeout_is_not_started_again(cloud):
    cloud.start(timeout=100)
    run = cloud.after(500)
    assert (*ending(run), run.attempt_count, run.uncertain) == ("failed", "work_failed", "timeout", 1, True)
    assert run.ended_at == run.started_at + 100


def test_work_that_ended_while_duly_was_down_past_the_timeout_gets_its_real_result(cloud):
    cloud.start(timeout=100)
    cloud.world.outage(1000)
    assert cloud.after(120, DescribeExecution={"status": "SUCCEEDED"}).state == "succeeded"


def test_an_encrypted_execution_is_judged_by_its_status_alone(cloud):
    cloud.answers["DescribeExecution"] = lambda asked: (
        {"status": "FAILED"} if asked.get("includedData") == "METADATA_ONLY" else "KmsAccessDeniedException"
    )
    assert cloud.start().reason == "work_failed"


@pytest.mark.parametrize("look", [{"tasks": [stopped(app=0)]}, "AccessDeniedException"])
def test_tasks_that_were_placed_are_followed_though_others_were_not_and_the_run_then_fails(cloud, look):
    cloud.answers["RunTask"] = {"tasks": [{"taskArn": TASKS[0]}], "failures": [{"reason": "RESOURCE:CPU"}]}
    cloud.answers["DescribeTasks"] = {"tasks": [{"taskArn": TASKS[0], "lastStatus": "RUNNING"}]}
    assert cloud.start(RUN_TASK, payload=Payload('{"taskDefinition":"t","count":2}')).state == "running"
    run = cloud.after(120, DescribeTasks=look)
    assert ending(run) == ("failed", "work_failed", "error")
    assert "RESOURCE:CPU" in run.attempts[0].detail
    assert len(cloud.asked("RunTask", "count")) == 1


def test_an_express_execution_is_only_accepted(cloud):
    cloud.answers["StartExecution"]["executionArn"] = arn("states", "express:close:x:1")
    run = cloud.start()
    assert ending(run) == ("succeeded", None, "accepted")
    assert "Express" in run.attempts[0].detail
    assert not cloud.asked("DescribeExecution", "executionArn")


@pytest.mark.parametrize("right", ["states:DescribeExecution", "ecs:DescribeTasks"])
def test_a_role_that_may_not_look_leaves_the_run_accepted_and_names_the_right(cloud, right):
    cloud.answers[right.partition(":")[2]] = "AccessDeniedException"
    run = cloud.run_tasks() if right.startswith("ecs") else cloud.start()
    assert ending(run) == ("succeeded", None, "accepted")
    assert right in run.attempts[0].detail


def test_overlap_and_a_flow_count_the_work_until_it_ends(cloud):
    world = cloud.world
    world.named.put(Flow(namespace="default", name="one", concurrency=1))
    cloud.start(delay=None, every=100, start=START + 5, overlap="skip", flow="one")
    world.put("other", delay=0, flow="one", target={"type": "noop"})
    cloud.after(400)
    assert {run.reason for run in world.history()[1:]} == {"overlap"}
    assert world.delivered("other") == []
    cloud.after(60, DescribeExecution={"status": "SUCCEEDED"})
    assert world.delivered("other") != []


def test_a_cancelled_run_is_looked_at_no_more_and_soon_frees_its_slot(cloud):
    world = cloud.world
    world.named.put(Flow(namespace="default", name="one", concurrency=1))
    run = cloud.start(flow="one")
    world.put("other", delay=0, flow="one", target={"type": "noop"})
    world.runs.cancel(run.job, run.id)
    calls = len(cloud.calls)
    assert cloud.after(200).state == "cancelled"
    assert len(cloud.calls) == calls
    assert world.delivered("other") != []


@pytest.mark.parametrize(
    ("task", "state", "exit_code"),
    [
        (stopped(app=0), "succeeded", 0),
        (stopped(app=3), "failed", 3),
        (stopped(logs=137, app=0), "succeeded", 0),
        (stopped(logs=1, app=3), "failed", 3),
        (stopped(stop="SpotInterruption", app=0), "failed", None),
        (stopped(stop="UserInitiated", app=None), "failed", None),
    ],
)
def test_a_task_is_judged_by_its_essential_containers_and_by_why_it_stopped(cloud, task, state, exit_code):
    cloud.run_tasks()
    run = cloud.after(100, DescribeTasks={"tasks": [task]})
    assert (run.state, run.attempts[-1].exit_code, run.attempt_count) == (state, exit_code, 1)
    assert set(cloud.asked("DescribeTasks", "cluster")) == {"batch"}


def test_without_the_definition_every_container_counts(cloud):
    cloud.run_tasks()
    tasks = {"tasks": [stopped(logs=137, app=0)]}
    run = cloud.after(15, DescribeTasks=tasks, DescribeTaskDefinition="AccessDeniedException")
    assert run.state == "failed"
    assert "ecs:DescribeTaskDefinition" in run.attempts[0].detail


@pytest.mark.parametrize(("first", "state"), [(0, "succeeded"), (2, "failed")])
def test_a_task_that_ecs_forgets_while_another_runs_keeps_its_result(cloud, first, state):
    cloud.run_tasks(2)
    running = {"taskArn": TASKS[1], "lastStatus": "RUNNING"}
    assert cloud.after(30, DescribeTasks={"tasks": [stopped(app=first), running]}).state == "running"
    assert cloud.after(600, DescribeTasks={"tasks": [running]}).state == "running"
    run = cloud.after(60, DescribeTasks={"tasks": [stopped(1, app=0)]})
    assert (run.state, run.attempts[0].exit_code) == (state, first)


def test_a_task_that_never_shows_is_lost_after_five_minutes_and_not_started_again(cloud):
    cloud.run_tasks()
    assert cloud.after(270).state == "running"
    assert ending(cloud.after(60)) == ("failed", "work_failed", "lost")


def test_a_task_that_could_not_start_is_retried_with_a_new_token(cloud):
    cloud.answers["DescribeTasks"] = {"tasks": [stopped(stop="TaskFailedToStart", app=None)]}
    cloud.run_tasks(retry=Retry(max_attempts=2))
    assert cloud.after(60).reason == "attempts_exhausted"
    assert len(set(cloud.asked("RunTask", "clientToken"))) == 2
