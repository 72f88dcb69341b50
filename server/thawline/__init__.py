"""Thawline: a recommendation server that routes each request by user maturity."""
