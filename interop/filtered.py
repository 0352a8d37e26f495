"""A table whose every data file has deleted rows, with one partition for each way of writing Parquet."""

import datetime as dt
import random
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from harness import duck
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record

ROWS = 6000
GROUP_ROWS = 2048
POINT = pa.struct([("x", pa.float64()), ("tag", pa.string())])
SCHEMA = pa.schema([
    ("writer", pa.string()), ("id", pa.int64()), ("small", pa.int32()), ("flag", pa.bool_()), ("ratio", pa.float64()),
    ("price", pa.decimal128(12, 2)), ("day", pa.date32()), ("at", pa.timestamp("us")), ("word", pa.string()),
    ("note", pa.string()), ("blank", pa.string()), ("numbers", pa.list_(pa.int32())), ("point", POINT),
    ("path", pa.list_(POINT)), ("scores", pa.map_(pa.string(), pa.int64())),
])


def by_pyarrow(**options):
    return lambda rows, path: pq.write_table(rows, path, row_group_size=GROUP_ROWS, store_schema=False, **options)


def by_duckdb(version):
    def write(rows, path):
        with duck() as db:
            db.register("rows", rows)
            db.execute(f"COPY rows TO '{path}' (ROW_GROUP_SIZE {GROUP_ROWS}, PARQUET_VERSION {version})")

    return write


def by_polars(rows, path):
    # polars has no map type, so that column is missing from its file.
    pl.from_arrow(rows.drop_columns("scores")).write_parquet(path, row_group_size=GROUP_ROWS, data_page_size=500)


SMALL_PAGES = {"data_page_size": 700, "write_batch_size": 50}
WRITERS = {
    "dictionary": by_pyarrow(compression="zstd", store_decimal_as_integer=True),
    "large_dictionary": by_pyarrow(compression="zstd", dictionary_pagesize_limit=150_000, write_page_checksum=True, **SMALL_PAGES),
    "fallback": by_pyarrow(compression="snappy", dictionary_pagesize_limit=900, write_page_checksum=True, **SMALL_PAGES),
    "plain_v2": by_pyarrow(compression="gzip", use_dictionary=False, data_page_version="2.0", **SMALL_PAGES),
    "dictionary_v2": by_pyarrow(compression="lz4", data_page_version="2.0", write_page_index=True, **SMALL_PAGES),
    "format_1": by_pyarrow(compression="none", version="1.0", use_compliant_nested_type=False),
    "delta": by_pyarrow(
        compression="snappy", use_dictionary=False,
        column_encoding={"id": "DELTA_BINARY_PACKED", "note": "DELTA_BYTE_ARRAY", "ratio": "BYTE_STREAM_SPLIT"},
    ),
    "duckdb": by_duckdb("V1"),
    "duckdb_v2": by_duckdb("V2"),
    "polars": by_polars,
}


def make_row(dice, writer, number):
    def maybe(value):
        # Nulls come singly, and in a stretch longer than a page.
        return None if dice.random() < 0.1 or 700 <= number % ROWS < 1100 else value

    def point():
        return maybe({"x": maybe(dice.random()), "tag": maybe(dice.choice("abc"))})

    # Noise makes a dictionary large enough to be passed on compressed.
    noise = dice.randbytes(40).hex() if writer == "large_dictionary" else ""
    return {
        "writer": writer, "id": number, "small": maybe(number % ROWS // 100), "flag": maybe(dice.random() < 0.3),
        "ratio": maybe(number / 8), "price": maybe(Decimal(number - 3000) / 100),
        "day": maybe(dt.date(1969, 6, 1) + dt.timedelta(number % ROWS // 10)),
        "at": maybe(dt.datetime(2024, 1, 1) + dt.timedelta(microseconds=number * 1_000_003)),
        "word": maybe(dice.choice(["ash", "birch", "", "žalvarinis"])), "blank": None,
        "note": f"note {number:06}" * (1 + number % 3) + noise,
        "numbers": maybe([maybe(dice.randrange(9)) for _ in range(dice.randrange(4))]), "point": point(),
        "path": maybe([point() for _ in range(dice.randrange(3))]),
        "scores": None if writer == "polars" else maybe([(key, maybe(number)) for key in "xyz"[: dice.randrange(4)]]),
    }


def is_deleted(dice, number):
    """The first group loses both ends, the second all but a few rows, and the third none in every other file."""
    group, row = divmod(number % ROWS, GROUP_ROWS)
    if group == 0:
        return row < 150 or row > GROUP_ROWS - 3 or dice.random() < 0.02
    return row % 400 != 7 if group == 1 else number // ROWS % 2 == 0 and dice.random() < 0.5


@dataclass
class Filtered:
    source: list[str]
    """The arguments that name the table to icefs."""
    live: Path
    """The live rows, as an ordinary Parquet file."""


def make_table(icefs, folder):
    dice = random.Random(3)
    uri = f"sqlite:///{folder}/catalog.db"
    catalog = SqlCatalog("default", uri=uri, warehouse=f"file://{folder}")
    catalog.create_namespace("test")
    table = catalog.create_table("test.filtered", SCHEMA, properties={"write.delete.mode": "merge-on-read"})
    with table.update_spec() as spec:
        spec.add_identity("writer")
    rows = []
    with table.transaction() as transaction:
        transaction.set_properties({"schema.name-mapping.default": table.schema().name_mapping.model_dump_json()})
        # add_files would do, if it took every writer's lists and statistics.
        with transaction.update_snapshot().fast_append() as append:
            for n, (writer, write) in enumerate(WRITERS.items()):
                rows += [make_row(dice, writer, number) for number in range(n * ROWS, (n + 1) * ROWS)]
                path = folder / f"{writer}.parquet"
                write(pa.Table.from_pylist(rows[-ROWS:], SCHEMA), path)
                append.append_data_file(DataFile.from_args(
                    content=DataFileContent.DATA, file_path=f"file://{path}", file_format=FileFormat.PARQUET,
                    partition=Record(writer), record_count=ROWS, file_size_in_bytes=path.stat().st_size,
                ))

    deleted = {row["id"] for row in rows if is_deleted(dice, row["id"])}
    pq.write_table(pa.table({"id": sorted(deleted)}), folder / "deleted.parquet")
    source = ["--catalog", uri, "test.filtered"]
    icefs("commit", *source, folder / "deleted.parquet", "--mode", "delete-matching")
    summary = table.refresh().current_snapshot().summary
    assert (summary["total-data-files"], summary["total-position-deletes"]) == (str(len(WRITERS)), str(len(deleted)))

    pq.write_table(pa.Table.from_pylist([row for row in rows if row["id"] not in deleted], SCHEMA), folder / "live.parquet")
    return Filtered(source, folder / "live.parquet")


BOUNDED = ["id", "small", "ratio", "price", "day", "at", "word", "note", "blank"]
# Engines answer these from the footer if they can, so a stale statistic shows.
AGGREGATES = "count(*) AS n, " + ", ".join(f'{f}("{column}") AS {f}_{column}' for column in BOUNDED for f in ("min", "max", "count"))
# These prune row groups by bounds, null counts and dictionaries.
FILTERS = [
    "true", "id < 150", "id BETWEEN 8000 AND 14500", "small = 0", "small IS NULL", "small IS NOT NULL AND flag", "word = 'birch'",
    "word = 'oak'", "note > 'note 050000'", "price < -28", "ratio >= 6700", "blank IS NULL", "writer = 'fallback'",
]
