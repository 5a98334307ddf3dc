"""The change log, and undoing what it records."""
