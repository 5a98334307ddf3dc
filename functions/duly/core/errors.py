"""What a caller can get wrong. Each message says what was wrong and what to do about it."""


class Refusal(Exception):
    """A request that changes nothing, for a reason that its sender can act on."""


class Invalid(Refusal, ValueError):
    """Input that can never be accepted. `field` is a dotted path such as `schedule.cron`."""

    def __init__(self, cause: str, field: str = "") -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.cause = cause
        self.field = field


class TooLarge(Invalid):
    """Input beyond a size limit."""


class BareSecret(Invalid):
    """A target that would send a secret unencrypted. Its attempts send nothing."""


class NotFound(Refusal):
    """No such job, run, flow or calendar."""


class WrongState(Refusal):
    """The request does not apply to the job or run as it stands."""


class Retired(Refusal):
    """A change that was sent to a deployment whose jobs have moved."""


class StaleVersion(Refusal):
    """An `If-Match` or `If-None-Match` condition does not hold."""


class BadToken(Refusal):
    """A callback token or an API key that is missing, or that Duly does not accept."""


class Forbidden(Refusal):
    """The caller is known, and may not make this request."""
