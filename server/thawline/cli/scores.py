"""Quality figures as tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from thawline.cli.shared import console
from thawline.domain.scores import by_requests

_METRICS = (
    "ndcg",
    "mrr",
    "hit_rate",
    "precision",
    "recall",
    "f1",
    "candidate_recall",
    "coverage",
    "diversity",
    "novelty",
)


def print_metrics(strategies: Mapping[str, Any]) -> None:
    rows = [
        [name, *(_cell(groups["all"].get(metric)) for metric in _METRICS)]
        for name, groups in strategies.items()
    ]
    print_table(["", *_METRICS], rows)


def print_by_length(strategies: Mapping[str, Any]) -> None:
    for number, (requests, peers) in enumerate(by_requests(strategies)):
        rows = [
            [name, *(_cell(group["ndcg"]) for group in own.values())] for name, own in peers.items()
        ]
        sizes = ["requests", *(f"{count:,}" for count in requests.values())]
        if number:
            console.print()
        print_table(["NDCG by history length", *requests], [sizes, *rows])


def print_differences(differences: Mapping[str, Any]) -> None:
    rows = [
        [name, *(_cell(own.get(other), "+") for other in differences)]
        for name, own in differences.items()
    ]
    print_table(["NDCG of row less column, paired", *differences], rows)


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Plain columns that are never cut to the terminal's width, since every digit matters."""
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    for row in (head, *rows):
        console.print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(estimate: Mapping[str, Any] | None, sign: str = "") -> str:
    if estimate is None:
        return "-"
    value, high = estimate["value"], estimate["high"]
    digits = 4 if value < 1 else 2
    margin = "" if high is None else f"±{high - value:.{digits}f}".replace("±0.", "±.")
    return f"{value:{sign}.{digits}f}{margin}"
