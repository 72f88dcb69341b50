"""Cells as ids, numbers, times and lists. Where a spelling has two readings, nothing guesses."""
