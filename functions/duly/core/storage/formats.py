"""The stored formats."""

from typing import Final

FORMAT: Final = 3
"""The newest format that this release reads. It leaves a row or message of a newer one alone."""
