"""Thawline without a server: frames in, rows out, through the pipeline that serves.

    with Workspace() as site:
        site.import_events(clicks)  # a pandas or Polars frame
        site.train()
        pandas.DataFrame(site.recommend("u1"))

Results are lists of named tuples, which `pandas.DataFrame` and `polars.DataFrame` both take.
Bad input raises `ThawlineError`.
"""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, NamedTuple, ParamSpec, Self, TypedDict, TypeVar, Unpack

from thawline import config as configs
from thawline import files
from thawline.domain.errors import InvalidInput, ThawlineError
from thawline.evaluation.splits import Kind, Protocol
from thawline.files import Report
from thawline.files.frames import Frame, as_file
from thawline.pipeline import Request
from thawline.pipeline.request import default_count
from thawline.service import bulk
from thawline.service.bulk import Prospect, Recommendation
from thawline.service.embedded import EmbeddedService
from thawline.store import ModelStore, Store
from thawline.training import trainer, trial
from thawline.training.reading import read_affordable

__all__ = ["Prospect", "Recommendation", "Report", "Score", "ThawlineError", "Workspace"]

Id = str | int | float
_P = ParamSpec("_P")
_Options = TypeVar("_Options")


class Score(NamedTuple):
    """One metric of one strategy, with its 95% confidence interval."""

    strategy: str
    group: str
    """Users by their number of interactions, or "all"."""
    metric: str
    value: float
    low: float | None
    high: float | None


class RequestFields(TypedDict, total=False):
    """As in `RecommendRequest`."""

    placement: str
    filter: str
    exclude_item_ids: Iterable[Id]
    candidate_ids: Iterable[Id]
    recent_item_ids: Iterable[Id]
    interests: Sequence[str]
    context: Mapping[str, str]
    diversity: float
    variant: str


def _importer(
    options_type: Callable[_P, _Options], run: Callable[[Store, Path, _Options], Report]
) -> Callable[Concatenate["Workspace", Frame | Path | str, _P], Report]:
    def import_rows(
        self: "Workspace", data: Frame | Path | str, /, *args: _P.args, **keywords: _P.kwargs
    ) -> Report:
        """Store a frame or a file. The keywords are the flags of `thawline import`."""
        options = options_type(*args, **keywords)
        with as_file(data) as path, self._changing() as store:
            try:
                report = run(store, path, options)
                report.require_rows()
            except InvalidInput as error:
                raise InvalidInput(_in_python_terms(str(error), path, data)) from None
        rejected = (f"Rejected {line}" for line in report.rejections())
        for line in (*rejected, *report.advice(self.config.events)):
            warnings.warn(_in_python_terms(line, path, data), stacklevel=2)
        return report

    return import_rows


def _in_python_terms(message: str, path: Path, data: object) -> str:
    if not isinstance(data, Path | str):
        message = re.sub(f"({re.escape(str(path.parent))}/)?{path.name}", "the frame", message)
    return re.sub(r"(?<= )--([a-z-]+)", lambda flag: flag[1].replace("-", "_"), message)


class Workspace:
    """A database and its models."""

    def __init__(self, folder: Path | str | None = None, *, config: str | None = None) -> None:
        """Without a `folder`, everything is temporary. With one, it is as `thawline` sees it there.

        `config` is TOML, in place of the folder's thawline.toml.
        """
        self._scratch = TemporaryDirectory(prefix="thawline-")
        self.folder = Path(folder or self._scratch.name).expanduser().resolve()
        file = self.folder / configs.DEFAULT_FILE
        stated = configs.parse(config or "") if config or not file.exists() else configs.load(file)
        # A temporary workspace never reaches the database that a config or the environment names.
        storage = stated.storage.under(self.folder) if folder else stated.storage.only(self.folder)
        self.config = stated.model_copy(update={"storage": storage})
        self._embedded: EmbeddedService | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free the memory, and delete a temporary workspace."""
        self._unload()
        self._scratch.cleanup()

    import_items = _importer(files.ItemOptions, files.import_items)
    import_events = _importer(files.EventOptions, files.import_events)
    import_users = _importer(files.UserOptions, files.import_users)

    def train(self, budget: float | None = None) -> dict[str, Any]:
        """Fit and publish a model within `budget` seconds, and return its report."""
        with self._changing() as store:
            models = ModelStore(self.config.storage, store)
            version = trainer.train(self.config, store, models, budget)
        trainer.require_success(version)
        return dict(version.report)

    def evaluate(
        self,
        split: Kind = "replay",
        *,
        strategies: Sequence[str] = (),
        placement: str = "default",
        count: int = 10,
        validation: bool = False,
        sample: int | None = None,
        budget: float | None = None,
    ) -> list[Score]:
        """Train on the older events and score the newer ones, as `thawline evaluate` does."""
        config, protocol = self.config, Protocol(split, validation=validation)
        placements = trial.placements_to_score(config, placement, strategies, False, bool(sample))
        with Store.open(config.storage) as store:
            log = read_affordable(store, config, budget or config.training.budget)
        report = trial.run(config, log, protocol, placements, budget, sample, count).report()
        return [
            Score(strategy, group, metric, estimate["value"], estimate["low"], estimate["high"])
            for strategy, groups in report["strategies"].items()
            for group, metrics in groups.items()
            for metric, estimate in metrics.items()
            if isinstance(estimate, dict)
        ]

    def recommend(
        self,
        users: Id | Iterable[Id] = "",
        count: int | None = None,
        **fields: Unpack[RequestFields],
    ) -> list[Recommendation]:
        """A list for one user, for each of several, or for an anonymous session."""
        user_ids = _ids(users)
        request = _request(count or 0, fields)
        if count is None:
            candidates = len(request.candidate_ids)
            request.count = default_count(self.config, request.placement, candidates)
        return list(bulk.lists(self._loaded(), request, user_ids))

    def recommend_all(
        self, count: int = 10, **fields: Unpack[RequestFields]
    ) -> Iterator[Recommendation]:
        """A list for every user, made as the rows are read."""
        return bulk.lists(self._loaded(), _request(count, fields))

    def similar_items(
        self, item: Id, count: int = 10, **fields: Unpack[RequestFields]
    ) -> list[Recommendation]:
        """Items that go with one item."""
        request = _request(count, {"placement": "similar", **fields, "similar_to": _id(item)})
        return list(bulk.lists(self._loaded(), request, [""]))

    def audience(self, item: Id, count: int = 100, placement: str = "default") -> list[Prospect]:
        """The users most likely to choose an item, best first."""
        return bulk.audience(self._loaded(), _id(item), count, placement)

    def _changing(self) -> Store:
        self._unload()
        return Store.open(self.config.storage)

    def _loaded(self) -> EmbeddedService:
        self._embedded = self._embedded or EmbeddedService(self.config)
        return self._embedded

    def _unload(self) -> None:
        if self._embedded:
            self._embedded.close()
        self._embedded = None


def _id(given: Id) -> str:
    """pandas makes 7.0 of 7 in a row that has floats, and in a column that has gaps."""
    return str(given) if isinstance(given, str) else str(given).removesuffix(".0")


def _ids(ids: Id | Iterable[Id]) -> list[str]:
    if hasattr(ids, "columns"):  # pandas would give their names
        raise InvalidInput("give one column of ids, and not a frame")
    return [_id(ids)] if isinstance(ids, str) or not isinstance(ids, Iterable) else [*map(_id, ids)]


def _request(count: int, fields: Mapping[str, Any]) -> Request:
    lists = [name for name in fields if name.endswith("_ids") or name == "interests"]
    return Request(count=count, dry_run=True, **{**fields, **{n: _ids(fields[n]) for n in lists}})
