"""`thawline tune`: better options, and whether the routes divide users at the right place."""
