"""What is done with the record of the past: undoing a change, and archiving."""
