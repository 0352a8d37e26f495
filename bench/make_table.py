#!/usr/bin/env python3
"""Write a benchmark Iceberg v2 table, with or without merge-on-read deletes.

The output folder holds:

    catalog.db      SQLite catalog "default" with the table bench.lineitem
    lineitem/       the table; metadata/version-hint.text opens it with no catalog
    live.parquet    the live rows as one ordinary zstd file: what reading would
                    cost if deletes cost nothing

The first snapshot appends every row. Unless --deletes is none, a second one
deletes a scattered 2% of them, with one position delete file per data file or
one equality delete file (on l_id) per partition. Both kinds delete the same rows.

The same arguments and DuckDB version give the same rows; snapshot ids differ.
Iceberg metadata holds absolute paths, so generate a table where it will be
read. The version hint does not follow later commits made through the catalog.

Needs pyiceberg 0.11, pyarrow, duckdb and sqlalchemy.
"""

from __future__ import annotations

import argparse
import datetime as dt
import random
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.conversions import to_bytes
from pyiceberg.io.pyarrow import schema_to_pyarrow, write_file
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
)
from pyiceberg.partitioning import PartitionField, PartitionFieldValue, PartitionKey, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, WriteTask
from pyiceberg.table.snapshots import Operation
from pyiceberg.table.update.snapshot import _FastAppendFiles
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import TableVersion
from pyiceberg.types import (
    DateType,
    DecimalType,
    IntegerType,
    ListType,
    LongType,
    NestedField,
    StringType,
    StructType,
)

DELETE_ONE_IN = 50
FIRST_YEAR = 2024
MONEY = DecimalType(15, 2)

SCHEMA = Schema(
    NestedField(1, "l_id", LongType(), required=True),
    NestedField(2, "l_orderkey", LongType()),
    NestedField(3, "l_partkey", LongType()),
    NestedField(4, "l_linenumber", IntegerType()),
    NestedField(5, "l_quantity", MONEY),
    NestedField(6, "l_extendedprice", MONEY),
    NestedField(7, "l_discount", MONEY),
    NestedField(8, "l_tax", MONEY),
    NestedField(9, "l_returnflag", StringType()),
    NestedField(10, "l_linestatus", StringType()),
    NestedField(11, "l_shipdate", DateType()),
    NestedField(12, "l_commitdate", DateType()),
    NestedField(13, "l_shipinstruct", StringType()),
    NestedField(14, "l_shipmode", StringType()),
    NestedField(15, "l_comment", StringType()),
    NestedField(16, "l_shipmonth", StringType()),
    identifier_field_ids=[1],
)
SPEC = PartitionSpec(PartitionField(16, 1000, IdentityTransform(), "l_shipmonth"))
ARROW_SCHEMA = pa.schema(
    field.with_type(pa.string()) if pa.types.is_large_string(field.type) else field
    for field in schema_to_pyarrow(SCHEMA, include_field_ids=False)
)

# The two field ids are reserved by the Iceberg specification.
POSITION_DELETE_SCHEMA = Schema(
    NestedField(2147483546, "file_path", StringType(), required=True),
    NestedField(2147483545, "pos", LongType(), required=True),
)
EQUALITY_DELETE_SCHEMA = Schema(SCHEMA.find_field("l_id"))

# A few words end in a comma so that CSV output has fields to quote.
WORDS = """
    about above across after against along among around asymptotes beans blithely bold boldly
    braids brave busy careful carefully close courts, daring deposits dogged dolphins dugouts
    even excuses express final fluffily foxes, frays furious grouches haggle ideas idle ironic
    nag notornis packages patterns pending pinto platelets quick quickly quiet regular requests,
    sauternes sheaves silent sleep slow slyly special theodolites thin tithes unusual wake
    warhorses waters wound
""".split()

# draw(i, stream, n) is a repeatable number in [0, n) for row i.
DRAW_MACRO = "CREATE MACRO draw(i, stream, n) AS (hash(xor(i * 32 + stream, {salt})) % n::UBIGINT)::BIGINT"

ROWS_QUERY = """
    SELECT
        i AS l_id,
        i // 4 + 1 AS l_orderkey,
        1 + draw(i, 0, 200000) AS l_partkey,
        1 + i % 4 AS l_linenumber,
        (1 + draw(i, 1, 50))::DECIMAL(15, 2) AS l_quantity,
        ((1 + draw(i, 1, 50)) * (90000 + l_partkey % 120000))::DECIMAL(13) * 0.01 AS l_extendedprice,
        draw(i, 2, 11)::DECIMAL(13) * 0.01 AS l_discount,
        draw(i, 3, 9)::DECIMAL(13) * 0.01 AS l_tax,
        ['A', 'N', 'N', 'R'][1 + draw(i, 4, 4)] AS l_returnflag,
        ['F', 'O'][1 + draw(i, 5, 2)] AS l_linestatus,
        $month::DATE + draw(i, 6, 28)::INTEGER AS l_shipdate,
        l_shipdate + (draw(i, 7, 121) - 60)::INTEGER AS l_commitdate,
        ['COLLECT COD', 'DELIVER IN PERSON', 'NONE', 'TAKE BACK RETURN'][1 + draw(i, 8, 4)] AS l_shipinstruct,
        ['AIR', 'FOB', 'MAIL', 'RAIL', 'REG AIR', 'SHIP', 'TRUCK'][1 + draw(i, 9, 7)] AS l_shipmode,
        concat_ws(' ', word(i, 10), word(i, 11), word(i, 12), word(i, 13), word(i, 14), word(i, 15),
                  word(i, 16))[1 : 10 + draw(i, 17, 34)] AS l_comment,
        strftime($month::DATE, '%Y-%m') AS l_shipmonth,
        draw(i, 18, $delete_one_in) = 0 AS doomed
    FROM range($start, $stop) AS t(i)
    ORDER BY i
"""


@dataclass(frozen=True)
class Chunk:
    """The rows of one data file, and a mask of those that the second snapshot deletes."""

    month: str
    rows: pa.Table
    doomed: pa.BooleanArray


@dataclass(frozen=True)
class Victims:
    """The rows to delete from one data file."""

    month: str
    path: str
    positions: pa.Array
    keys: pa.Array


class DeleteManifestWriter(ManifestWriterV2):
    """Writes a manifest of delete files; PyIceberg's own writer does only data files."""

    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}

    def _with_partition(self, format_version: TableVersion) -> Schema:
        # PyIceberg declares equality_ids as list<long>; the specification says list<int>.
        def corrected(field: NestedField) -> NestedField:
            if field.name == "equality_ids":
                return field.model_copy(update={"field_type": ListType(136, IntegerType(), True)})
            if field.name == "data_file":
                return field.model_copy(update={"field_type": StructType(*map(corrected, field.field_type.fields))})
            return field

        return Schema(*map(corrected, super()._with_partition(format_version).fields))


class AddDeleteFiles(_FastAppendFiles):
    """Commits a snapshot that keeps every existing manifest and adds one of delete files."""

    def _manifests(self) -> list[ManifestFile]:
        metadata = self._transaction.table_metadata
        with DeleteManifestWriter(
            metadata.spec(), metadata.schema(), self.new_manifest_output(), self.snapshot_id, self._compression
        ) as writer:
            for file in self._added_data_files:
                writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
        return [writer.to_manifest_file(), *self._existing_manifests()]


def generate(rows: int, partitions: int, files_per_partition: int, seed: int) -> Iterator[Chunk]:
    """Yield the table one data file at a time."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute(DRAW_MACRO.format(salt=random.Random(seed).getrandbits(62)))
    db.execute(f"CREATE MACRO word(i, stream) AS {WORDS}[1 + draw(i, stream, {len(WORDS)})]")
    files = partitions * files_per_partition
    for n in range(files):
        years, months = divmod(n // files_per_partition, 12)
        month = dt.date(FIRST_YEAR + years, months + 1, 1)
        parameters = {
            "month": month,
            "start": rows * n // files,
            "stop": rows * (n + 1) // files,
            "delete_one_in": DELETE_ONE_IN,
        }
        result = db.execute(ROWS_QUERY, parameters).to_arrow_table().combine_chunks()
        yield Chunk(f"{month:%Y-%m}", result.drop_columns("doomed").cast(ARROW_SCHEMA), result["doomed"].chunk(0))


def partition_key(month: str) -> PartitionKey:
    return PartitionKey([PartitionFieldValue(SPEC.fields[0], month)], SPEC, SCHEMA)


def write_data_file(table: Table, chunk: Chunk, write_id: uuid.UUID, number: int) -> DataFile:
    task = WriteTask(
        write_uuid=write_id,
        task_id=number,
        schema=SCHEMA,
        record_batches=chunk.rows.to_batches(),
        partition_key=partition_key(chunk.month),
    )
    (file,) = write_file(table.io, table.metadata, iter([task]))
    return file


def write_delete_file(table: Table, name: str, month: str, schema: Schema, columns: list[pa.Array]) -> DataFile:
    """Write a position or equality delete file, as the schema says, with untruncated bounds."""
    key = partition_key(month)
    output = table.io.new_output(table.location_provider().new_data_location(name, key))
    rows = pa.table(columns, names=schema.column_names).cast(schema_to_pyarrow(schema))
    with output.create() as stream:
        pq.write_table(rows, stream, compression="zstd", store_schema=False)

    def bounds(extreme: Any) -> dict[int, bytes]:
        return {f.field_id: to_bytes(f.field_type, extreme(rows[f.name]).as_py()) for f in schema.fields}

    by_position = schema is POSITION_DELETE_SCHEMA
    field_ids = [field.field_id for field in schema.fields]
    return DataFile.from_args(
        content=DataFileContent.POSITION_DELETES if by_position else DataFileContent.EQUALITY_DELETES,
        file_path=output.location,
        file_format=FileFormat.PARQUET,
        partition=key.partition,
        record_count=rows.num_rows,
        file_size_in_bytes=len(output),
        value_counts=dict.fromkeys(field_ids, rows.num_rows),
        null_value_counts=dict.fromkeys(field_ids, 0),
        lower_bounds=bounds(pc.min),
        upper_bounds=bounds(pc.max),
        equality_ids=None if by_position else field_ids,
    )


def position_deletes(table: Table, victims: list[Victims]) -> Iterator[DataFile]:
    for n, v in enumerate(victims):
        columns = [pa.repeat(v.path, len(v.positions)), v.positions]
        yield write_delete_file(table, f"{n:05}-position-deletes.parquet", v.month, POSITION_DELETE_SCHEMA, columns)


def equality_deletes(table: Table, victims: list[Victims]) -> Iterator[DataFile]:
    for n, month in enumerate(sorted({v.month for v in victims})):
        columns = [pa.concat_arrays([v.keys for v in victims if v.month == month])]
        yield write_delete_file(table, f"{n:05}-equality-deletes.parquet", month, EQUALITY_DELETE_SCHEMA, columns)


def write_version_hint(table: Table, folder: Path) -> None:
    """Publish the current metadata as vN.metadata.json, the name catalog-less readers expect."""
    current = folder / table.metadata_location.rpartition("/")[2]
    version = len(table.metadata.metadata_log) + 1
    shutil.copyfile(current, folder / f"v{version}.metadata.json")
    (folder / "version-hint.text").write_text(str(version))  # PyIceberg rejects a trailing newline.


def create_table(out: Path, location: str | None = None, **properties: str) -> Table:
    """Make the catalog in `out`, and the empty table there too unless `location` says where."""
    catalog = SqlCatalog("default", uri=f"sqlite:///{out}/catalog.db", warehouse=f"file://{out}", **properties)
    catalog.create_namespace("bench")
    return catalog.create_table(
        "bench.lineitem",
        SCHEMA,
        location=location or f"file://{out}/lineitem",
        partition_spec=SPEC,
        properties={"format-version": "2", "write.parquet.compression-codec": "zstd"},
    )


def fill_table(table: Table, out: Path, chunks: Iterator[Chunk], deletes: str, seed: int) -> int:
    """Write the table's snapshots and live.parquet; return the number of live rows."""
    write_id = uuid.UUID(int=random.Random(seed).getrandbits(128), version=4)
    victims: list[Victims] = []
    live_rows = 0
    with (
        pq.ParquetWriter(out / "live.parquet", ARROW_SCHEMA, compression="zstd", store_decimal_as_integer=True) as live,
        table.transaction() as transaction,
        transaction.update_snapshot().fast_append() as append,
    ):
        for number, chunk in enumerate(chunks):
            file = write_data_file(table, chunk, write_id, number)
            append.append_data_file(file)
            rows = chunk.rows
            if deletes != "none" and chunk.doomed.true_count:
                keys = rows["l_id"].filter(chunk.doomed).combine_chunks()
                victims.append(Victims(chunk.month, file.file_path, pc.indices_nonzero(chunk.doomed), keys))
                rows = rows.filter(pc.invert(chunk.doomed))
            live.write_table(rows)
            live_rows += rows.num_rows

    if victims:
        delete_files = position_deletes if deletes == "position" else equality_deletes
        with table.transaction() as transaction, AddDeleteFiles(Operation.DELETE, transaction, table.io) as snapshot:
            for file in delete_files(table, victims):
                snapshot.append_data_file(file)

    return live_rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="output folder; must be empty or absent")
    parser.add_argument("--rows", type=int, default=6_000_000, help="rows before deletes (default: %(default)s)")
    parser.add_argument(
        "--deletes", choices=["none", "position", "equality"], default="position", help="default: %(default)s"
    )
    parser.add_argument("--partitions", type=int, default=12, help="months (default: %(default)s)")
    parser.add_argument("--files-per-partition", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    args = parser.parse_args()

    if args.partitions < 1 or args.files_per_partition < 1:
        parser.error("--partitions and --files-per-partition must be at least 1")
    if args.rows < args.partitions * args.files_per_partition:
        parser.error("--rows must give every data file at least one row")
    out: Path = args.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        parser.error(f"{out} is not an empty folder")
    out.mkdir(parents=True, exist_ok=True)

    chunks = generate(args.rows, args.partitions, args.files_per_partition, args.seed)
    table = create_table(out)
    live_rows = fill_table(table, out, chunks, args.deletes, args.seed)
    write_version_hint(table, out / "lineitem" / "metadata")
    print(f"{out / 'lineitem'}: {live_rows} live rows, {args.rows - live_rows} deleted")


if __name__ == "__main__":
    main()
