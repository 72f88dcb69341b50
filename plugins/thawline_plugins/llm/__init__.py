"""A language model's opinion of a shortlist, from any OpenAI-compatible server."""

from thawline_plugins.llm.strategy import Llm

__all__ = ["Llm"]
