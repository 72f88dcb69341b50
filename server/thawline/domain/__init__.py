"""What every layer shares: records, limits, errors and time. Standard library only."""
