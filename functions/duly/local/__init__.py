"""`duly dev`: the production handlers and adapters on this machine, against an emulator of AWS."""

from duly.local.node import serve

__all__ = ["serve"]
