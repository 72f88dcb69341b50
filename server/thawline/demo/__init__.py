"""A small synthetic news site, from import to serving."""
