"""What AWS says of an execution, or of ECS tasks: the result, or the work that is still to be waited for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Final

from duly.core.arns import Arn
from duly.core.errors import Invalid
from duly.core.model.delivery import Result
from duly.core.model.run import Work
from duly.targets.aws.calls import Aws, Refused
from duly.targets.deadline import Deadline
from duly.targets.details import clipped
from duly.targets.outcomes import Failure

VISIBLE_WITHIN: Final = 300
"""Both services are eventually consistent, and ECS advises waiting five minutes for a new task to show."""
_GONE: Final = ("ExecutionDoesNotExist", "ClusterNotFoundException")


@dataclass(frozen=True)
class Look:
    aws: Aws
    namespace: str
    work: Work
    age: float
    deadline: Deadline

    def take(self) -> Work | Result:
        arn = Arn.split(self.work.arns[0])
        is_execution = arn is not None and arn.service == "states"
        right = "states:DescribeExecution" if is_execution else "ecs:DescribeTasks"
        try:
            self.aws.settings.check_declared(self.namespace, "target")
            return self._at_execution() if is_execution else self._at_tasks()
        except Invalid:
            cause = f"the namespace has no role with {right}"
        except Refused as refused:
            if refused.code in _GONE:
                return self._unless_new(f"AWS has no record of {self.work.arns[0]}")
            if not _is_final(refused):
                return self.work
            cause = f"the role lacks {right}" if "AccessDenied" in refused.code else refused.code
        except Failure:
            return self.work
        return _failure_of(self.work) or Result("accepted", detail=f"not followed, as {cause}: {arn}")

    def _ask(self, service: str, question: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        arn = Arn.split(self.work.arns[0])
        return self.aws.call(self.namespace, service, arn.region if arn else None, self.deadline, question)

    def _unless_new(self, detail: str) -> Work | Result:
        if self.age < VISIBLE_WITHIN:
            return self.work
        return _failure_of(self.work) or Result("lost", detail=detail, ran=True)

    def _at_execution(self) -> Work | Result:
        def describe(**options: str) -> dict[str, Any]:
            return self._ask("stepfunctions", lambda c: c.describe_execution(executionArn=arn, **options))

        (arn,) = self.work.arns
        try:
            execution = describe()
        except Refused as refused:
            if not refused.code.startswith("Kms"):
                raise
            # The status can be read without the machine's key.
            execution = describe(includedData="METADATA_ONLY")
        name, status = f"execution {arn.rpartition(':')[2]}", execution.get("status")
        if status == "SUCCEEDED":
            return Result("succeeded", detail=name)
        if status not in ("FAILED", "TIMED_OUT", "ABORTED"):
            return self.work
        told = (f"{name} ended as {status}", execution.get("error"), execution.get("cause"))
        return Result("error", detail=": ".join(filter(None, told)), ran=True)

    def _at_tasks(self) -> Work | Result:
        """ECS forgets a task an hour after it stops, so each is judged then, and the first failure kept."""
        work = self.work
        reply = self._ask("ecs", lambda c: c.describe_tasks(cluster=work.cluster, tasks=list(work.arns)))
        tasks = {task.get("taskArn"): task for task in reply.get("tasks", ())}
        stopped = {arn: tasks[arn] for arn in work.arns if tasks.get(arn, {}).get("lastStatus") == "STOPPED"}
        for task in stopped.values():
            work = replace(work, ran=work.ran or _has_run(task))
            if not work.failure and (failure := self._failure_in(task)):
                work = replace(work, failure=clipped(failure[0], 600), exit_code=failure[1])
        if not (left := tuple(arn for arn in work.arns if arn not in stopped)):
            return _failure_of(work) or Result("succeeded", detail=f"task {work.arns[-1]}", exit_code=0)
        work = replace(work, arns=left)
        if tasks.keys().isdisjoint(left):
            return replace(self, work=work)._unless_new(f"ECS has no record of {left[0]}")
        return work

    def _failure_in(self, task: dict[str, Any]) -> tuple[str, int | None] | None:
        containers, doubt = task.get("containers", ()), ""
        failed = [each for each in containers if each.get("exitCode") != 0]
        if failed and len(containers) > 1 and _has_run(task):
            # A sidecar is killed when its task ends, and only the definition says which are sidecars.
            try:
                arn = task["taskDefinitionArn"]
                found = self._ask("ecs", lambda c: c.describe_task_definition(taskDefinition=arn))
                defined = found["taskDefinition"]["containerDefinitions"]
                essential = {each["name"] for each in defined if each.get("essential", True)}
                failed = [each for each in failed if each.get("name") in essential]
            except Refused as refused:
                if not _is_final(refused):
                    raise
                doubt = "every container counts, as the role lacks ecs:DescribeTaskDefinition"
        # A container that is told to stop may exit with 0, and not have finished.
        if not failed and task.get("stopCode") in (None, "EssentialContainerExited"):
            return None
        # One that exited by itself is the cause, and one that was then killed is not.
        cause: dict[str, Any] = min(failed, key=lambda each: each.get("exitCode", 256), default={})
        code = cause.get("exitCode")
        exited = None if code is None else f"{cause.get('name')} exited with {code}"
        told = (exited, cause.get("reason"), task.get("stoppedReason") or task.get("stopCode"), doubt)
        return f"task {task['taskArn']}: {'; '.join(filter(None, told))}", code


def _has_run(task: dict[str, Any]) -> bool:
    exited = any("exitCode" in each for each in task.get("containers", ()))
    return exited or task.get("stopCode") != "TaskFailedToStart"


def _is_final(refused: Refused) -> bool:
    return refused.result.rejected or "AccessDenied" in refused.code


def _failure_of(work: Work) -> Result | None:
    if work.failure is None:
        return None
    return Result("error", detail=work.failure, exit_code=work.exit_code, ran=work.ran)
