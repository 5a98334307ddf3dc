"""What one request may hold. Durations are seconds. Most fields state their own limits in `duly.wire`."""

from typing import Final

KIB: Final = 1024
MIB: Final = 1024 * KIB

BODY_BYTES: Final = MIB
BATCH_BYTES: Final = 4 * MIB
"""In base64 this still fits Lambda's 6 MB event."""
PAGE_BYTES: Final = 4 * MIB
"""As escaped inside Lambda's 6 MB reply."""
PAYLOAD_BYTES: Final = 240 * KIB
CHECKPOINT_BYTES: Final = 2 * KIB
BODY_DEPTH: Final = 100
PAYLOAD_DEPTH: Final = 64

BATCH_ITEMS: Final = 100
PAGE_ITEMS: Final = 1000
DEFAULT_PAGE_ITEMS: Final = 100
CALENDAR_DATES: Final = 3660
CALENDAR_HOLIDAYS: Final = 10

TAGS: Final = 50
TAG_KEY: Final = 128
TAG_VALUE: Final = 256
NOTE: Final = 1000
IDEMPOTENCY_KEY: Final = 256
WORKER: Final = 256

TIMEOUT: Final = 14 * 60
"""An executor lives for 15 minutes, and needs time to record the outcome."""
