"""The HTTP APIs in front of the functions."""
