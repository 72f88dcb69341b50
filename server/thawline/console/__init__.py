"""A read-only web console, rendered on the server."""

from thawline.console.app import create_app

__all__ = ["create_app"]
