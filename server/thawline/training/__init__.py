"""Fits the plugins in use, checks the result on held-out events, and publishes it."""
