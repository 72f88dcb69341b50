"""From requests to answers. Nothing here knows gRPC or SQL."""

from thawline.pipeline.context import RequestContext
from thawline.pipeline.engine import Engine
from thawline.pipeline.recommend import recommend
from thawline.pipeline.request import Answer, Request

__all__ = ["Answer", "Engine", "Request", "RequestContext", "recommend"]
