"""Three plugins to copy from."""
