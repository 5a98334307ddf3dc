"""Reads and checks what a caller sends. It needs no store."""
