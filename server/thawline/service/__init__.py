"""A running recommender: writes, the log's tail, model swaps and config reloads."""

from thawline.service.service import Service

__all__ = ["Service"]
