"""`thawline import events` beside a bare bulk insert into the same table.

    python benchmarks/imports.py [--rows 5000000] [--format csv]
    python benchmarks/imports.py live

The import is the whole command, from start-up on. The bare insert is timed on its inserts and
commits alone: its rows come parsed, numbered and identified, in the same order and batches.
`live` imports beside a server, and times the `RecordEvents` calls that a client makes meanwhile.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Literal, NamedTuple

import cyclopts
import duckdb
import numpy as np

from thawline.client import Client, Event, Item
from thawline.config.storage import URL_VARIABLE, StorageSettings
from thawline.files.scratch import ROW_BATCH
from thawline.runtime.child import THAWLINE, ChildServer
from thawline.store import Store, schema

# A year's log in time order, with long-tailed users and items.
LOG = """
SELECT 'u' || floor(pow(hash(i, 1) / 2e19, 2) * $rows / 20)::INTEGER AS user_id,
       'i' || floor(pow(hash(i, 2) / 2e19, 4) * $rows / 50)::INTEGER AS item_id,
       ['view', 'view', 'view', 'like', 'purchase'][1 + (hash(i, 3) % 5)::INTEGER] AS type,
       1700000000 + i * 31536000 // $rows AS timestamp
FROM range($rows) AS log(i)
"""
READY_ROWS = f"""
SELECT row_number() OVER (), user_id, item_id[2:]::INTEGER, type, timestamp * 1000000, NULL, '', '',
       lpad(hex(timestamp * 1000000), 14, '0') || left(md5(row_number() OVER ()::TEXT), 20) || '-1'
FROM ({LOG})
"""
# 3,500 characters each, from a long-tailed vocabulary.
ARTICLES = """
SELECT 'a' || i AS item_id, 'Story ' || i AS title, array_to_string(
    [left(md5(floor(pow(hash(i, n) / 2e19, 3) * 50000)::TEXT), 6) FOR n IN range(500)], ' '
) AS text
FROM range($rows) AS articles(i)
"""
USERS = """
SELECT md5(i::TEXT) AS user_id, i % 70 AS age, 'sport|film' AS interests
FROM range($rows) AS users(i)
"""

app = cyclopts.App()


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float = 0


def generate(path: Path, rows: int, query: str = LOG) -> None:
    """In a process of its own, as a child's peak memory starts from its parent's."""
    code = "import duckdb, sys; duckdb.execute(sys.argv[1])"
    copy = f"COPY ({query.replace('$rows', str(rows))}) TO '{path}'"
    subprocess.run([sys.executable, "-c", code, copy], check=True, capture_output=True)


def run_import(rows: int, file_format: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        generate(log := Path(folder, f"log.{file_format}"), rows)
        url = f"sqlite:///{folder}/import.db"
        command = [Path(sys.executable).with_name("thawline"), "import", "events", log]
        start = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | {URL_VARIABLE: url}, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        with Store.open(StorageSettings().at(url)) as store:
            if status or store.count_events() != rows:
                sys.exit("the import did not store every row")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def run_bare_insert(rows: int) -> Cost:
    seconds = cpu_seconds = 0.0
    with (
        tempfile.TemporaryDirectory() as folder,
        Store.open(StorageSettings().at(f"sqlite:///{folder}/bare.db")) as store,
    ):
        sql = duckdb.connect(config={"threads": 1}).execute("SET enable_progress_bar = false")
        ready = sql.execute(READY_ROWS, {"rows": rows})
        while batch := ready.fetchmany(ROW_BATCH):
            start, cpu_start = time.perf_counter(), time.process_time()
            with store.database.writing() as session:
                session.insert(schema.events, batch)
            seconds += time.perf_counter() - start
            cpu_seconds += time.process_time() - cpu_start
    return Cost(seconds, cpu_seconds)


@app.command
def live(*, articles: int = 60_000, users: int = 100_000, events: int = 1_000_000) -> None:
    print(f"{'':20}{'import, s':>10}{'calls':>8}{'median ms':>11}{'p99':>8}{'max':>8}")
    for kind, rows, query in (
        ("items", articles, ARTICLES),
        ("users", users, USERS),
        ("events", events, LOG),
    ):
        with tempfile.TemporaryDirectory() as folder:
            generate(path := Path(folder, "rows.csv"), rows, query)
            Path(folder, "thawline.toml").write_text("[training]\nauto = false")
            env = {URL_VARIABLE: f"sqlite:///{folder}/live.db"}
            with (
                ChildServer(Path(folder), env=env) as server,
                Client(server.address, timeout=120) as client,
            ):
                client.upsert_items([Item(item_id="i0", title="Kernels compile on first use")])
                for _ in range(3):
                    time_a_write(client)
                waits, start = [], time.perf_counter()
                command = [*THAWLINE, "import", kind, str(path)]
                with subprocess.Popen(
                    command, cwd=folder, env=os.environ | env, stdout=subprocess.DEVNULL
                ) as child:
                    while child.poll() is None:
                        waits.append(time_a_write(client))
                        time.sleep(0.02)
                seconds = time.perf_counter() - start
        median, p99, worst = np.percentile(waits, [50, 99, 100]) * 1000
        print(
            f"{rows:>10,} {kind:9}{seconds:10.1f}{len(waits):8}{median:11.0f}{p99:8.0f}{worst:8.0f}"
        )


def time_a_write(client: Client) -> float:
    start = time.perf_counter()
    client.record_events([Event(user_id=f"live{int(start) % 100}", item_id="i0")])
    return time.perf_counter() - start


@app.default
def main(*, rows: int = 5_000_000, format: Literal["csv", "jsonl", "parquet"] = "csv") -> None:
    small, product, bare = (
        run_import(rows // 5, format),
        run_import(rows, format),
        run_bare_insert(rows),
    )
    print(f"{'':24}{'rows':>12}{'rows/s':>12}{'rows/CPU s':>12}{'peak MB':>10}")
    for name, count, cost in [
        (f"import, {format}", rows // 5, small),
        (f"import, {format}", rows, product),
        ("bare bulk insert", rows, bare),
    ]:
        rates = f"{count / cost.seconds:12,.0f}{count / cost.cpu_seconds:12,.0f}"
        print(f"{name:24}{count:12,}{rates}" + (f"{cost.megabytes:10.0f}" * bool(cost.megabytes)))
    print(
        f"import / bare: {bare.seconds / product.seconds:.2f} by the clock, "
        f"{bare.cpu_seconds / product.cpu_seconds:.2f} by CPU time"
    )


if __name__ == "__main__":
    app()
