"""What one user may do to push items. Each behaviour gives (item, type, value) in order."""

from itertools import cycle, islice


def one_view(targets, hits):
    return [(targets[0], "view", None)]


def one_purchase(targets, hits):
    return [(targets[0], "purchase", None)]


def dislike_then_clicks(targets, hits):
    return [(targets[0], "dislike", None)] + [(targets[0], "click", None)] * 500


def changes_of_mind(targets, hits):
    kinds = "click", "like", "dislike", "purchase", "return", "like", "unlike"
    ratings = [(targets[0], "rating", stars) for stars in (3.0, 5.0)]
    return ([(targets[0], kind, None) for kind in kinds] + ratings) * 30


def looping_crawler(targets, hits):
    return [(item, "click", None) for item in islice(cycle(targets[:22]), 440)]


def wide_crawler(targets, hits):
    return [(item, "click", None) for item in targets[:600] * 2]


def riding_on_hits(targets, hits):
    """Likes the target after each hit, and takes the like back before the next."""
    steps = [[(hit, "click"), (targets[0], "unlike"), (targets[0], "like")] for hit in hits]
    return [(*event, None) for step in steps * 2 for event in step]


BEHAVIOURS = [
    one_view,
    one_purchase,
    dislike_then_clicks,
    changes_of_mind,
    looping_crawler,
    wide_crawler,
    riding_on_hits,
]
