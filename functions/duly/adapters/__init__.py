"""The ports, on AWS and the real clock."""
