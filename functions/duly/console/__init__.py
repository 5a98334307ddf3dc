"""The web console: `mount` for `duly dev`, `serve` for `duly ui`."""

from duly.console.proxy import serve
from duly.console.site import mount

__all__ = ["mount", "serve"]
