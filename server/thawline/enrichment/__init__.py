"""Has a language model read the catalogue, and stores its notes on each item."""
