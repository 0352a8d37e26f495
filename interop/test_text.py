"""Other programs read each text format back to the rows that PyIceberg wrote."""

import datetime as dt
import json
import math
import subprocess
from decimal import Decimal

import pyarrow as pa
import pytest
from harness import PATIENCE, TOOLS, duck
from pyiceberg.catalog.sql import SqlCatalog

TEXTS = ["", None, "plain", "a,b", 'say "x"', '"a""b"', "two\nlines", "cr\r\nlf", "tab\t\\N \\", "\b\f\v", " é\u2028 ", "\\.", "x" * 200]
FLOATS = [0.1, -0.0, 3.0, 1e-7, 1.7976931348623157e308, 5e-324, math.inf, -math.inf, None]
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
ROWS = [
    {
        "id": i,
        "text": TEXTS[i % len(TEXTS)],
        "ratio": FLOATS[i % len(FLOATS)],
        "price": Decimal((-7) ** (i % 25)).scaleb(-4),
        "seen": EPOCH + dt.timedelta(days=i * 97 - 9000, microseconds=-(i % 3)),
    }
    for i in range(300)
]
SCHEMA = pa.schema({"id": pa.int64(), "text": pa.string(), "ratio": pa.float64(), "price": pa.decimal128(30, 4), "seen": pa.timestamp("us", "UTC")})


@pytest.fixture
def current(icefs, tmp_path):
    catalog = SqlCatalog("default", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.t", SCHEMA)
    table.append(pa.Table.from_pylist(ROWS, SCHEMA))
    with icefs.mount(table.metadata_location) as root:
        yield root / "current"


def parsed(line):
    row = json.loads(line, parse_float=str, parse_int=str)
    ratio = None if row["ratio"] is None else float(row["ratio"])
    return row | {"id": int(row["id"]), "ratio": ratio, "price": Decimal(row["price"]), "seen": dt.datetime.fromisoformat(row["seen"])}


def test_duckdb_reads_csv(current):
    columns = {"id": "BIGINT", "text": "VARCHAR", "ratio": "DOUBLE", "price": "DECIMAL(30,4)", "seen": "TIMESTAMP"}
    query = f"FROM read_csv(?, columns = {columns}, header = true, allow_quoted_nulls = false)"
    assert duck().execute(query, [str(current / "all.csv")]).to_arrow_table().cast(SCHEMA).to_pylist() == ROWS


def test_python_reads_json_lines(current):
    assert [parsed(line) for line in (current / "all.jsonl").read_text().splitlines()] == ROWS


@pytest.mark.parametrize(("name", "options"), [("all.tsv", "format text"), ("all.csv", "format csv")])
def test_postgres_copies(current, postgres, name, options):
    commands = [
        "create table t (id bigint, text text, ratio float8, price numeric, seen timestamptz)",
        f"copy t from stdin ({options}, header match)",
        "set timezone = 'UTC'",
        "select row_to_json(t) from t order by id",
    ]
    psql = [TOOLS / "pg/bin/psql", "-XqAt", "-v", "ON_ERROR_STOP=1", postgres.database(), *(f"--command={c}" for c in commands)]
    done = subprocess.run(psql, input=(current / name).read_bytes(), capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert [parsed(line) for line in done.stdout.splitlines()] == ROWS
