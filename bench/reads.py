"""Jobs that read whole tables."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import tables
from timing import HERE, Figure, Icefs, Run, agree, alternate, duck, memory, polars, process, pyiceberg, query, times

SUM = "count(*), sum(l_extendedprice)"
# Hashing makes DuckDB decode every value; min and max could be answered from statistics.
SCAN = "count(*), bit_xor(hash(COLUMNS(*)))"


def words(run: Run) -> list[str]:
    """An answer in one form, whether it was returned or printed."""
    return run.answer.split() if isinstance(run.answer, str) else [str(value) for value in run.answer[0]]


def first_and_second(icefs: Icefs, rounds: int, job: str, select: str, title: str, bound: float) -> Iterator[Figure]:
    table = tables.lineitem(icefs.work, "position")
    second: list[Run] = []

    def first() -> Run:
        with icefs.mount(table / "lineitem") as mount:
            run = mount.cold(query(select, mount.parquet()))
            second.append(query(select, mount.parquet()))
            return run

    runs = alternate(
        rounds,
        icefs=first,
        again=second.pop,
        floor=lambda: query(select, table / "live.parquet"),
        polars=lambda: polars(job, table),
        PyIceberg=lambda: pyiceberg(job, table),
    )
    agree(title, *(words(run) for name, run in runs.items() if name != "polars"))
    # polars hashes differently, so of its scan only the row count compares.
    comparable = None if job == "sum" else 1
    agree(title, words(runs["polars"])[:comparable], words(runs["floor"])[:comparable])

    again = runs.pop("again")
    yield Figure(f"{title}, cold", "time ÷ polars'", runs["icefs"].seconds / runs["polars"].seconds, bound, False, times(**runs))
    detail = times(icefs=again, floor=runs["floor"])
    yield Figure(f"{title}, a second time", "time ÷ floor's", again.seconds / runs["floor"].seconds, 1.1, False, detail)


def one_column(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    return first_and_second(icefs, rounds, "sum", SUM, "Sum of one column", 2)


def all_columns(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    return first_and_second(icefs, rounds, "scan", SCAN, "Scan of all columns", 1.4)


def against_floor(icefs: Icefs, rounds: int, deletes: str, title: str, bound: float) -> Iterator[Figure]:
    table = tables.lineitem(icefs.work, deletes)
    runs = alternate(rounds, icefs=lambda: icefs.cold_query(SCAN, table / "lineitem"), floor=lambda: query(SCAN, table / "live.parquet"))
    agree(title, runs["icefs"].answer, runs["floor"].answer)
    yield Figure(title, "time ÷ floor's", runs["icefs"].seconds / runs["floor"].seconds, bound, False, times(**runs))


def no_deletes(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    return against_floor(icefs, rounds, "none", "Cold scan, no deletes", 1.3)


def equality_deletes(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    return against_floor(icefs, rounds, "equality", "Cold scan, equality deletes", 2.5)


def csv_checksum(file: Path, like: Path) -> list[object]:
    with duck() as db:
        types = {name: kind for name, kind, *_ in db.execute("DESCRIBE FROM read_parquet(?)", [str(like)]).fetchall()}
        return list(db.execute(f"SELECT {SCAN} FROM read_csv(?, header = true, columns = ?)", [str(file), types]).fetchall())


def csv(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    table = tables.lineitem(icefs.work, "position")
    live = table / "live.parquet"

    def cat(name: str, out: Path) -> Run:
        with icefs.mount(table / "lineitem") as mount:
            return mount.cold(process("sh", "-c", 'exec cat "$0" >"$1"', mount.point / "current" / name, out))

    def export(contender: str) -> Run:
        with icefs.scratch() as folder:
            out = folder / "out.csv"
            if contender == "head":
                return Run(cat("head.csv", out).seconds, len(out.read_text().splitlines()))
            run = cat("all.csv", out) if contender == "icefs" else {"polars": polars, "PyIceberg": pyiceberg}[contender]("csv", table, out)
            return Run(run.seconds, csv_checksum(out, live))

    runs = alternate(
        rounds,
        icefs=lambda: export("icefs"),
        polars=lambda: export("polars"),
        PyIceberg=lambda: export("PyIceberg"),
        head=lambda: export("head"),
    )
    head = runs.pop("head")
    agree("all.csv", query(SCAN, live).answer, *(run.answer for run in runs.values()))
    agree("lines of head.csv", head.answer, 101)
    yield Figure("`cat all.csv`, cold", "speed ÷ polars'", runs["polars"].seconds / runs["icefs"].seconds, 1.2, True, times(**runs))
    yield Figure("`cat head.csv`, cold", "time ÷ `all.csv`'s", 100 * head.seconds / runs["icefs"].seconds, 5, False, times(icefs=head), "%")


def many_files(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    folder = tables.many_files(icefs.work)

    def listing() -> Run:
        with icefs.mount(folder / "events") as mount:
            start = time.perf_counter()
            count = len(list((mount.point / "current").iterdir()))
            return mount.cold(Run(time.perf_counter() - start, str(count)))

    runs = alternate(rounds, icefs=listing, PyIceberg=lambda: process(sys.executable, HERE / "make_many_files.py", "plan", folder))
    title = "Mount and `ls`, 400,000 files"
    agree(title, runs["icefs"].answer, runs["PyIceberg"].answer)
    yield Figure(title, "speed ÷ PyIceberg's", runs["PyIceberg"].seconds / runs["icefs"].seconds, 20, True, times(**runs))
    yield memory(title, runs["icefs"], 512, f"PyIceberg {runs['PyIceberg'].mib:.0f} MiB")


def ten_times_the_rows(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    small, large = tables.lineitem(icefs.work, "position"), tables.large(icefs.work)
    runs = alternate(rounds, large=lambda: icefs.cold_query(SCAN, large / "lineitem"), small=lambda: icefs.cold_query(SCAN, small / "lineitem"))
    title = "Cold scan, 60 million rows"
    agree(title, runs["large"].answer, query(SCAN, large / "live.parquet").answer)
    yield Figure(title, "time ÷ 6 million's", runs["large"].seconds / runs["small"].seconds, 12, False, times(**runs))
    yield memory(title, runs["large"], 512)


def many_equality_deletes(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    many, tenth = tables.equality_heavy(icefs.work, 1000, 6), tables.equality_heavy(icefs.work, 100, 60)
    runs = alternate(rounds, many=lambda: icefs.cold_query(SUM, many / "lineitem"), a_tenth=lambda: icefs.cold_query(SUM, tenth / "lineitem"))
    title = "Cold sum, 1,000 equality delete files"
    every_row = tables.lineitem(icefs.work, "none") / "live.parquet"
    agree(title, runs["many"].answer, query(SUM, every_row, "WHERE l_id % 6 <> 0").answer)
    agree(title, runs["a_tenth"].answer, query(SUM, every_row, "WHERE l_id % 60 <> 0").answer)
    yield Figure(title, "time ÷ a tenth's", runs["many"].seconds / runs["a_tenth"].seconds, 12, False, times(**runs))
