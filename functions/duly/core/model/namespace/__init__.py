"""Rows that a namespace's jobs share."""
