"""One request, from start to end. Nothing here knows gRPC or SQL."""

from thawline.pipeline.engine import Engine
from thawline.pipeline.request import Answer, Request

__all__ = ["Answer", "Engine", "Request"]
