"""The job that looks up one value of a scattered column, with and without an index."""

from __future__ import annotations

import contextlib
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import tables
from timing import Figure, Icefs, Mount, Run, agree, alternate, query, times

PARTS = 200_000
LOOKUPS_PER_ROUND = 5


def look_up(mount: Mount, key: int) -> Run:
    start = time.perf_counter()
    text = (mount.point / f"current/where/l_partkey.eq.{key}/columns/l_id,l_tax/data.csv").read_text()
    return Run(time.perf_counter() - start, sorted(text.splitlines()[1:]))


def in_duckdb(table: Path, key: int) -> Run:
    run = query("l_id, l_tax", table / "live.parquet", f"WHERE l_partkey = {key}")
    return Run(run.seconds, sorted(f"{row},{tax}" for row, tax in run.answer))


def lookups(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    small, large = tables.lineitem(icefs.work, "position"), tables.large(icefs.work)
    seconds: dict[str, list[float]] = defaultdict(list)
    with contextlib.ExitStack() as stack:

        def with_index(table: Path) -> Mount:
            home = stack.enter_context(icefs.scratch())
            source = [table / "lineitem", "--index-dir", home / "indexes"]
            icefs.run(home, "index", "create", *source, "parts", "--on", "l_partkey", "--include", "l_id,l_tax")
            return stack.enter_context(icefs.mount(*source))

        indexed, indexed_large = with_index(small), with_index(large)
        plain = stack.enter_context(icefs.mount(small / "lineitem"))
        for key in random.Random(1).sample(range(1, PARTS + 1), rounds * LOOKUPS_PER_ROUND):
            runs = alternate(
                1,
                indexed=lambda: look_up(indexed, key),
                unindexed=lambda: look_up(plain, key),
                large=lambda: look_up(indexed_large, key),
                DuckDB=lambda: in_duckdb(small, key),
            )
            agree(f"key {key}", runs["indexed"].answer, runs["unindexed"].answer, runs["DuckDB"].answer)
            agree(f"key {key} of the large table", runs["large"].answer, in_duckdb(large, key).answer)
            for name, run in runs.items():
                seconds[name].append(run.seconds)

    def ratio(title: str, measure: str, over: str, under: str, bound: float, at_least: bool) -> Figure:
        pair = {name: Run(statistics.median(seconds[name])) for name in (over, under)}
        return Figure(title, measure, pair[over].seconds / pair[under].seconds, bound, at_least, times(**pair))

    yield ratio("Lookup with an index", "speed ÷ unindexed", "unindexed", "indexed", 25, True)
    yield ratio("Lookup with an index", "speed ÷ DuckDB's", "DuckDB", "indexed", 1, True)
    yield ratio("Lookup with an index, 60 million rows", "time ÷ 6 million's", "large", "indexed", 2, False)
    yield ratio("Lookup with no index", "time ÷ DuckDB's", "unindexed", "DuckDB", 1.5, False)
