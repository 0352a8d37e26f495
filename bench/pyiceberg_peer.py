#!/usr/bin/env python3
"""The benchmark jobs done with PyIceberg and DuckDB, on a folder written by make_table.py.

    sum FOLDER [COLUMN]    row count and the sum of one column
    scan FOLDER            row count and an order-independent checksum of every column
    csv FOLDER FILE        write the whole table as CSV with a header
    append FOLDER FILE     commit a CSV file with a header as a new snapshot
    upsert FOLDER FILE     replace the rows that have the keys of a Parquet file
    remote-sum FOLDER      like sum, on a table in S3, through the folder's catalog

The append and upsert jobs change the table: give them a scratch one. PyIceberg 0.11 refuses
to read a table with equality deletes.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable, Table

# Hashing makes DuckDB decode every value; min and max could be answered from file statistics.
SCAN_QUERY = "SELECT count(*), bit_xor(hash(COLUMNS(*))) FROM batches"


def open_for_reading(folder: Path) -> Table:
    """Open through the version hint, which spares importing SQLAlchemy."""
    return StaticTable.from_metadata(f"file://{folder}/lineitem")


def open_in_catalog(folder: Path) -> Table:
    from pyiceberg.catalog import load_catalog

    return load_catalog("default", type="sql", uri=f"sqlite:///{folder}/catalog.db").load_table("bench.lineitem")


def run_sum(args: argparse.Namespace) -> None:
    table = open_for_reading(args.folder) if args.job == "sum" else open_in_catalog(args.folder)
    column = table.scan(selected_fields=(args.column,)).to_arrow()[0]
    print(len(column), pc.sum(column).as_py())


def run_scan(args: argparse.Namespace) -> None:
    import duckdb  # Imported here so that the other jobs do not pay for it.

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.register("batches", open_for_reading(args.folder).scan().to_arrow_batch_reader())
    (result,) = db.execute(SCAN_QUERY).fetchall()
    print(*result)


def run_csv(args: argparse.Namespace) -> None:
    # Arrow's writer quotes every string, but takes less CPU than DuckDB's COPY.
    batches = open_for_reading(args.folder).scan().to_arrow_batch_reader()
    rows = 0
    with pacsv.CSVWriter(args.file, batches.schema, write_options=pacsv.WriteOptions(batch_size=8192)) as writer:
        for batch in batches:
            writer.write_batch(batch)
            rows += batch.num_rows
    print(rows)


def run_append(args: argparse.Namespace) -> None:
    table = open_in_catalog(args.folder)
    schema = table.schema().as_arrow()
    rows = pacsv.read_csv(args.file, convert_options=pacsv.ConvertOptions(column_types=schema))
    # The CSV reader makes every column nullable; the cast restores the required ones.
    table.append(rows.cast(pa.schema(schema.field(name) for name in rows.column_names)))
    print(rows.num_rows)


def run_upsert(args: argparse.Namespace) -> None:
    print(open_in_catalog(args.folder).upsert(pq.read_table(args.file)).rows_updated)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="job", required=True)
    jobs = {"sum": run_sum, "remote-sum": run_sum, "scan": run_scan, "csv": run_csv, "append": run_append, "upsert": run_upsert}
    for name, run in jobs.items():
        command = commands.add_parser(name)
        command.set_defaults(run=run)
        command.add_argument("folder", type=lambda text: Path(text).resolve())
        if run is run_sum:
            command.add_argument("column", nargs="?", default="l_extendedprice")
        elif name != "scan":
            command.add_argument("file", type=Path)
    args = parser.parse_args()
    args.run(args)


if __name__ == "__main__":
    main()
