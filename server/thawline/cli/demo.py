import sys

from thawline.cli.shared import console


def demo() -> None:
    """Import, train and serve a small synthetic news site, in a temporary folder.

    At a terminal it then keeps serving, with the console and a running experiment.
    """
    from thawline.demo import tour

    tour.run(console, stay=sys.stdin.isatty() and sys.stdout.isatty())
