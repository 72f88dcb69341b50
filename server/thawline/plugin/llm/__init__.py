"""The one client for language models, on any OpenAI-compatible server."""
