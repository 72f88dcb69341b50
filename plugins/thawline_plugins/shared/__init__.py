"""Parts that several built-ins use."""

SEVERAL_USERS = 3
"""How many must have chosen two items together before that is shown, as similar or in a reason."""
