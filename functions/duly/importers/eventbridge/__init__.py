"""EventBridge's schedules and scheduled rules, as jobs."""
