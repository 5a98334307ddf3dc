"""Called by EventBridge every five minutes."""

from duly.engine.audit.auditor import Auditor
from duly.handlers import wiring


@wiring.flushing()
def handler(event: object, context: wiring.Invocation) -> None:
    # Half of the time left, so that the last page and the saved position always fit.
    Auditor(wiring.context()).audit(context.get_remaining_time_in_millis() / 2000)
