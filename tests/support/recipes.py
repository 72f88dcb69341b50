from thawline.config import recipe_text

# The default feed's models take long to fit, and have tests of their own.
_PLAIN_FEED = """
[strategies.bandit]
plugin = "popularity"
[strategies.personal]
plugin = "popularity"
"""


def light(trade):
    return recipe_text(trade) + _PLAIN_FEED
