"""Segment's tracking API and webhooks, which RudderStack shares."""

from thawline.rpc.segment.endpoint import SegmentEndpoint

__all__ = ["SegmentEndpoint"]
