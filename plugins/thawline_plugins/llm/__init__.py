"""Reranks a shortlist with a language model, on any OpenAI-compatible server."""

from thawline_plugins.llm.strategy import Llm

__all__ = ["Llm"]
