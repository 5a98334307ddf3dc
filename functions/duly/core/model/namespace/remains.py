"""What is left of a job that has gone: a way to find its history, and after a purge only a tombstone."""

import hashlib
from dataclasses import dataclass, field

from duly.core.model.job import Job, JobRef
from duly.core.storage.record import Record
from duly.core.storage.rows import ANY, Key


@dataclass(frozen=True, kw_only=True)
class Remains(Record):
    """Lists by id a job whose history outlasts its row. It stays if the job comes back, so readers check."""

    job: JobRef
    uid: str = ""
    tags: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, until: int | None) -> "Remains":
        listed_in = remains_index(job.index.partition)
        return cls(
            job=job.ref, uid=job.uid, tags=job.spec.tags, listed_in=listed_in, expires_at=until, revision=ANY
        )

    @property
    def key(self) -> Key:
        return Key(self.job.partition, "remains")

    @property
    def index(self) -> Key:
        return Key(self.listed_in or f"remains#{self.job.namespace}", self.job.id)


def remains_index(jobs_partition: str) -> str:
    """They are spread over the index as their jobs were."""
    return "remains" + jobs_partition.removeprefix("jobs")


def digest_of(job: JobRef) -> str:
    """Stands for a job in a row that outlasts a purge, as its id can name a person."""
    return hashlib.sha256(job.partition.encode()).hexdigest()[:32]


@dataclass(frozen=True, kw_only=True)
class Tombstone(Record):
    """Keeps a backup from bringing back a purged job. It never expires, since a backup need not."""

    digest: str
    uid: str = ""
    at: float = 0

    @classmethod
    def of(cls, job: JobRef) -> "Tombstone":
        return cls(digest=digest_of(job))

    @property
    def key(self) -> Key:
        return Key(f"purged#{self.digest}", "purged")

    def covers(self, uid: str, created_at: float) -> bool:
        """The job that was purged, and any that had its id before."""
        return bool(self.revision) and (uid == self.uid or created_at < self.at)
