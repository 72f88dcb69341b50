"""A pandas or Polars frame is imported as a Parquet file, so that the same rules apply."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from thawline.domain.errors import InvalidInput
from thawline.files import scratch


class Frame(Protocol):
    """A pandas or Polars frame. Thawline depends on neither."""

    @property
    def columns(self) -> Any: ...


@contextmanager
def as_file(data: Frame | Path | str) -> Iterator[Path]:
    if isinstance(data, Path | str):
        yield Path(data)
        return
    frame: Any = data
    library = type(frame).__module__.partition(".")[0]
    with scratch.database() as (db, folder):
        path = folder / "frame.parquet"
        if library == "polars":
            frame.lazy().sink_parquet(path)
        elif hasattr(frame, "columns") and hasattr(frame, "reset_index"):
            # A named index is a column to its owner. DuckDB writes Parquet without pyarrow.
            named = [name for name in frame.index.names if name and name not in frame.columns]
            db.from_df(frame.reset_index(named) if named else frame).write_parquet(str(path))
        else:
            raise InvalidInput(f"a {type(data).__name__} is not a pandas or Polars frame or a path")
        yield path
