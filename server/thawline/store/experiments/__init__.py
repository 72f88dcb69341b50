"""The SQL behind experiments. What the figures mean is in `thawline.experiments`."""
