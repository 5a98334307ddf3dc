"""What holds a run back, and wakes it again."""
