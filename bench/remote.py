"""The job that reads one column from S3, with a delay added to every request."""

from __future__ import annotations

import contextlib
import json
import subprocess
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import make_table
import pyarrow.parquet as pq
import tables
from pyiceberg.table import Table
from reads import SUM, words
from servers import Seaweed
from timing import HERE, MIB, Figure, Icefs, Run, agree, alternate, pyiceberg, query, times

COLUMN = "l_extendedprice"
DELAY = "30ms"


def go_tool(work: Path, name: str) -> Path:
    subprocess.run(["go", "build", "-C", HERE.parent / "integration", "-o", work / name, f"./cmd/{name}"], check=True)
    return work / name


@contextlib.contextmanager
def slow_proxy(work: Path, target: str) -> Iterator[str]:
    with subprocess.Popen([go_tool(work, "slowproxy"), target, DELAY], stdout=subprocess.PIPE, text=True) as proxy:
        try:
            assert proxy.stdout
            yield proxy.stdout.readline().strip()
        finally:
            proxy.kill()


def take_counts(proxy: str) -> dict[str, int]:
    """The bytes served for each path since the last call."""
    with urllib.request.urlopen(f"{proxy}/_counts") as reply:
        return dict(json.load(reply))


def data_files(table: Table) -> Iterator[tuple[str, int, int]]:
    """Each data file's path on the server, the bytes of its footer, and those of the column."""
    for task in table.scan().plan_files():
        with table.io.new_input(task.file.file_path).open() as stream:
            footer = pq.read_metadata(stream)
        column = footer.schema.names.index(COLUMN)
        size = sum(footer.row_group(n).column(column).total_compressed_size for n in range(footer.num_row_groups))
        yield task.file.file_path.removeprefix("s3:/"), footer.serialized_size + 8, size


def one_column(icefs: Icefs, rounds: int) -> Iterator[Figure]:
    with icefs.scratch() as folder, contextlib.ExitStack() as stack:
        server = Seaweed(folder)
        stack.callback(server.stop)
        server.start()
        table = make_table.create_table(folder, server.location(), **server.properties)
        make_table.fill_table(table, folder, make_table.generate(tables.ROWS, tables.MONTHS, 2, 1), "position", 1)
        files = list(data_files(table))
        proxy = stack.enter_context(slow_proxy(icefs.work, server.endpoint))
        fetched: list[int] = []

        def through_icefs() -> Run:
            take_counts(proxy)
            run = icefs.cold_query(SUM, table.metadata_location, "--conf", f"s3.endpoint={proxy}")
            counts = take_counts(proxy)
            fetched.append(sum(counts[path] - footer for path, footer, _ in files))
            return run

        # With no region PyIceberg would ask AWS for the bucket's, whatever the endpoint.
        peer = {"PYICEBERG_CATALOG__DEFAULT__S3__ENDPOINT": proxy, "PYICEBERG_CATALOG__DEFAULT__S3__REGION": server.properties["s3.region"]}
        runs = alternate(rounds, icefs=through_icefs, PyIceberg=lambda: pyiceberg("remote-sum", folder, env=peer))
        title = "One column from S3, cold"
        agree(title, words(query(SUM, folder / "live.parquet")), *map(words, runs.values()))

    needed = sum(size for _, _, size in files)
    detail = f"{max(fetched) / MIB:.1f} MiB for {needed / MIB:.1f} MiB"
    yield Figure(title, "bytes ÷ the column's", max(fetched) / needed, 1.5, False, detail)
    yield Figure(title, "speed ÷ PyIceberg's", runs["PyIceberg"].seconds / runs["icefs"].seconds, 3, True, times(**runs))
