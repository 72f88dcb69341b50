"""Replays a log through the pipeline that serves, and measures the lists. It knows no SQL."""
