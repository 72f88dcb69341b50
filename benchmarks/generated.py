"""A generated shop with a long tail: items in niches, and users who keep to a niche."""

from pathlib import Path

import duckdb

_NICHE = 200


def write(folder: Path, items: int, users: int, events: int) -> tuple[Path, Path]:
    """Items `i0`… and a month of events by users `u0`…, as CSV files."""
    folder.mkdir(parents=True, exist_ok=True)
    item_file, event_file = folder / "items.csv", folder / "interactions.csv"
    sql = duckdb.connect(config={"threads": 1})
    sql.execute("SET enable_progress_bar = false; SELECT setseed(0.5)").fetchall()
    word = "'w' || (pow(random(), 3) * 50000)::int"
    sql.sql(f"""
        SELECT 'i' || range AS item_id,
               concat_ws(' ', 'n' || range // {_NICHE}, {word}, {word}, {word}, {word}) AS title,
               'c' || range // {_NICHE} % 50 AS category, round(random() * 100, 2) AS price
        FROM range({items})
    """).write_csv(str(item_file))
    sql.sql(f"""
        WITH drawn AS (
            SELECT range, floor(pow(random(), 2) * {users})::int AS who FROM range({events}))
        SELECT 'u' || who AS user_id,
               'i' || CASE WHEN random() < 0.3 THEN floor(pow(random(), 6) * {items})::int
                      ELSE hash(who) % {items // _NICHE} * {_NICHE}
                           + floor(pow(random(), 3) * {_NICHE})::int
                      END AS item_id,
               1700000000 + range * 2592000 // {events} AS timestamp
        FROM drawn
    """).write_csv(str(event_file))
    return item_file, event_file
