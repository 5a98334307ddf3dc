"""The commands that manage jobs, runs and a namespace."""
