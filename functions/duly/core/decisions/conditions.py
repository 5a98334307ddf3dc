"""When a write to a job is refused because of the job as it stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from duly.core.errors import StaleVersion, WrongState
from duly.core.model.credentials import hidden
from duly.core.model.job import Job, JobRef
from duly.core.model.spec import JobSpec
from duly.core.schedule.times import format_time
from duly.core.storage.frozen import replace


@dataclass(frozen=True)
class Conditions:
    """What the writer expects to find."""

    version: int | None = None
    absent: bool = False
    present: bool = False
    as_read: Mapping[str, object] = field(default_factory=dict)
    """A reply's own fields, such as `version`, if the writer has sent a reply back."""

    def check(self, ref: JobRef, job: Job | None, spec: JobSpec, paused: bool | None) -> None:
        if self.absent and job:
            raise StaleVersion(f"The job {ref.id} already exists. Leave out If-None-Match to replace it.")
        if self.present and not job:
            raise StaleVersion(f"The job {ref.id} does not exist. Leave out If-Match to create it.")
        check_version(job, self.version)
        # A job that is created again starts at version 1, so its version alone may match.
        if job and self.version is not None and self._is_of_an_earlier(job):
            raise StaleVersion("The job was deleted and created again after it was read. Read it again.")
        if self._is_copy_of(ref) and (change := self._change_undone(job, spec, paused)):
            raise StaleVersion(
                f"The job was {change} after this copy of it was read. Read it again and retry, "
                "or leave out version to overwrite it."
            )

    def check_repeat(self, job: Job | None, spec: JobSpec) -> None:
        """Another `delay` may be a late copy of the first request, or a request for another run.

        A writer who names a version means neither, but an edit of the job that they have read.
        """
        if not (job and job.has_spent_its_delay and spec.schedule.delay is not None):
            return
        if self.version is None and not self._is_copy_of(job.ref):
            raise WrongState(
                f"The job {job.id} has already come due. To run it again after its delay, add ?restart=true "
                "(restart=True, --restart). To run it once only, send If-None-Match: * (if_absent=True)."
            )

    def _is_copy_of(self, ref: JobRef) -> bool:
        named = self.as_read.get("namespace", ref.namespace), self.as_read.get("id")
        return named == ref and type(self.as_read.get("version")) is int

    def _is_of_an_earlier(self, job: Job) -> bool:
        return self.as_read.get("created_at") not in (None, format_time(job.created_at))

    def _change_undone(self, job: Job | None, spec: JobSpec, paused: bool | None) -> str | None:
        if job is None:
            return "deleted"
        toggles = paused not in (None, job.paused)
        if spec in (job.spec, replace(job.spec, target=hidden(job.spec.target))) and not toggles:
            return None  # As when a request is sent twice.
        if self._is_of_an_earlier(job):
            return "deleted and created again"
        if self.as_read["version"] != job.version:
            return "edited"
        # A pause raises no version. A writer who means to undo one has seen it in `state`.
        seen = self.as_read.get("state", job.state)
        if toggles and seen != job.state and (job.paused or seen == "paused"):
            return "paused" if job.paused else "resumed"
        return None


def check_version(job: Job | None, wanted: int | None) -> None:
    if wanted is not None and (job is None or job.version != wanted):
        found = f"is at version {job.version}" if job else "does not exist"
        raise StaleVersion(
            f"The request is for version {wanted}, but the job {found}. Read it again and retry."
        )
