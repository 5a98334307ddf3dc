"""Reads through the ports, lets the core decide, and commits."""
