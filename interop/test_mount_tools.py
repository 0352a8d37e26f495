"""Ordinary programs read every row from a cold mount, and commit exactly once through staging/."""

import io
import mmap
import os
import shutil
import subprocess
import sys

import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest
from harness import PATIENCE, Icefs, current_metadata, duck
from pyiceberg.table import StaticTable

ROWS = 60_000
LIVE = [(i, f"r{i % 3}", f"note {i * 2654435761:x}") for i in range(ROWS) if i % 7]


def shell(icefs, script, **variables):
    env = icefs.env | {"LC_ALL": "C"} | {k: str(v) for k, v in variables.items()}
    done = subprocess.run(["bash", "-ec", script], env=env, cwd=icefs.home, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


@pytest.fixture(scope="module")
def table(binary, tmp_path_factory):
    """Three partitions, with position deletes in each."""
    icefs = Icefs(binary, tmp_path_factory.mktemp("owner"))
    (icefs.home / "rows.csv").write_text("id,region,note\n" + "".join(f"{i},r{i % 3},note {i * 2654435761:x}\n" for i in range(ROWS)))
    (icefs.home / "gone.csv").write_text("id\n" + "".join(f"{i}\n" for i in range(0, ROWS, 7)))
    icefs("create", "t", "--like", "rows.csv", "--partition-by", "region", "--key", "id")
    icefs("commit", "t", "rows.csv")
    icefs("commit", "t", "gone.csv", "--mode", "delete")
    files = StaticTable.from_metadata(str(current_metadata(icefs.home / "t"))).scan().plan_files()
    assert all(task.delete_files for task in files)
    return icefs.home / "t"


def csv_rows(text):
    lines = [line.split(",") for line in text.splitlines() if line != "id,region,note"]
    return sorted((int(i), region, note) for i, region, note in lines)


CSV_BYTES = len("id,region,note\n") + sum(len(f"{i},{region},{note}\n") for i, region, note in LIVE)


@pytest.mark.parametrize(
    "script",
    [
        "cat $M/current/all.csv",
        "head -n 1000000 $M/current/all.csv",
        "tail -n 1000000 $M/current/all.csv",
        f"tail -c 1000 $M/current/all.csv > end; head -c {CSV_BYTES - 1000} $M/current/all.csv; cat end",
        f"[ $(wc -c < $M/current/all.csv) = {CSV_BYTES} ]; cat $M/current/all.csv",
        "grep -Rh note $M/csv/current/",
        "awk -F'\\t' -v OFS=, '{ print $1, $2, $3 }' $M/current/all.tsv",
        "cp $M/current/all.csv copy; cat copy",
        "cp -r $M/csv/current/ copy; cat copy/*/data.csv",
        "tar cf x.tar -C $M/csv/current/ .; tar xOf x.tar",
        "rsync -a $M/csv/current/ copy; cat copy/*/data.csv",
        "sqlite3 :memory: \".import --csv $M/current/all.csv t\" '.separator ,' 'select * from t'",
    ],
)
def test_shell_tools_see_every_row_on_a_cold_mount(icefs, table, script):
    with icefs.mount(table) as mount:
        assert csv_rows(shell(icefs, script, M=mount)) == LIVE


def mapped(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as pages:
        return bytes(pages)


def arrow_rows(rows):
    return list(zip(*(rows[name].to_pylist() for name in ("id", "region", "note"))))


READERS = {
    "mmap of text": lambda m: csv_rows(mapped(m / "current/all.csv").decode()),
    "mmap of parquet": lambda m: arrow_rows(pyarrow.parquet.read_table(io.BytesIO(mapped(m / "current/all.parquet")))),
    "sendfile": lambda m: csv_rows(shutil.copyfile(m / "current/all.csv", m.parent / "copy").read_text()),
    "duckdb parquet": lambda m: duck().sql(f"select id, region, note from '{m}/current/**/*.parquet'").fetchall(),
    "duckdb csv": lambda m: duck().sql(f"select id, region, note from '{m}/csv/current/**/*.csv'").fetchall(),
    "duckdb jsonl": lambda m: duck().sql(f"select id, region, note from '{m}/current/all.jsonl'").fetchall(),
    "pandas parquet": lambda m: pandas.read_parquet(m / "current/all.parquet").itertuples(index=False),
    "pandas csv": lambda m: pandas.read_csv(m / "current/all.csv").itertuples(index=False),
    "polars parquet": lambda m: polars.scan_parquet(f"{m}/current/**/*.parquet").collect().rows(),
    "polars csv": lambda m: polars.read_csv(m / "current/all.csv").rows(),
}


@pytest.mark.parametrize("reader", READERS)
def test_libraries_see_every_row_on_a_cold_mount(icefs, table, reader):
    with icefs.mount(table) as mount:
        assert sorted(map(tuple, READERS[reader](mount))) == LIVE


def test_pandas_reads_a_directory_with_plain_partition_names(icefs, table):
    with icefs.mount(table, "--partition-dirs", "plain") as mount:
        assert sorted(map(tuple, pandas.read_parquet(mount / "current").itertuples(index=False))) == LIVE


ONE = {"id": [1, 2], "name": ["a", "b"]}
TWO = {"id": [3, 4], "name": ["c", "d"]}


def by_shell(script):
    def write(icefs, rows, target):
        (icefs.home / "src").mkdir(exist_ok=True)
        pandas.DataFrame(rows).to_csv(icefs.home / "src/x.csv", index=False)
        os.utime(icefs.home / "src/x.csv", (rows["id"][0], rows["id"][0]))
        shell(icefs, script, T=target, PYTHON=sys.executable)

    return write


def by_duckdb(_, rows, target):
    connection = duck()
    connection.register("given", pyarrow.table(rows))
    connection.sql(f"copy given to '{target}'")


WRITERS = {
    "cp.csv": by_shell("cp src/x.csv $T"),
    "cp-p.csv": by_shell("cp -p src/x.csv $T"),
    "dd.csv": by_shell("dd if=src/x.csv of=$T bs=5"),
    "tee.csv": by_shell("tee $T < src/x.csv"),
    "mv.csv": by_shell("mv src/x.csv $T"),
    "install.csv": by_shell("install src/x.csv $T"),
    "copy2.csv": by_shell("$PYTHON -c 'import shutil, sys; shutil.copy2(*sys.argv[1:])' src/x.csv $T"),
    "rsync.csv": by_shell("rsync -a src/x.csv $T"),
    "group.csv": by_shell("(head -n 2 src/x.csv; tail -n 1 src/x.csv) > $T"),
    "sqlite3.csv": by_shell("sqlite3 :memory: '.import --csv src/x.csv t' '.mode csv' '.headers on' \".once $T\" 'select * from t'"),
    "duckdb.csv": by_duckdb,
    "duckdb.parquet": by_duckdb,
    "pandas.csv": lambda _, rows, target: pandas.DataFrame(rows).to_csv(target, index=False),
    "pandas.csv.gz": lambda _, rows, target: pandas.DataFrame(rows).to_csv(target, index=False),
    "pandas.parquet": lambda _, rows, target: pandas.DataFrame(rows).to_parquet(target),
    "polars.csv": lambda _, rows, target: polars.DataFrame(rows).write_csv(target),
    "polars.parquet": lambda _, rows, target: polars.DataFrame(rows).write_parquet(target),
    "polars-sink.parquet": lambda _, rows, target: polars.LazyFrame(rows).sink_parquet(target),
}


def committed(icefs):
    """The ids in the table and its number of snapshots, by PyIceberg."""
    found = StaticTable.from_metadata(str(current_metadata(icefs.home / "t")))
    return sorted(found.scan().to_arrow()["id"].to_pylist()), len(found.snapshots())


@pytest.fixture
def staging(icefs):
    (icefs.home / "like.csv").write_text("id,name\n1,a\n")
    icefs("create", "t", "--like", "like.csv")
    with icefs.mount(icefs.home / "t") as mount:
        yield mount / "staging"


@pytest.mark.parametrize("name", WRITERS)
def test_each_tool_commits_exactly_once(icefs, staging, name):
    WRITERS[name](icefs, ONE, staging / name)
    assert committed(icefs) == ([1, 2], 1)
    # Over an existing name, several of them do something else.
    WRITERS[name](icefs, TWO, staging / name)
    assert committed(icefs) == ([1, 2, 3, 4], 2)
    assert [path.name for path in staging.iterdir() if path.is_file()] == [name]
    assert not list((staging.parent / "rejected").iterdir())


def test_rsync_twice_adds_nothing(icefs, staging):
    shell(icefs, "mkdir src; for i in 1 2 3; do printf 'id,name\\n%d,x\\n' $i > src/$i.csv; done; rsync -a src/ $S/", S=staging)
    assert ".csv" not in shell(icefs, "rsync -ai src/ $S/", S=staging)
    assert committed(icefs) == ([1, 2, 3], 3)
    # A new time makes rsync send the file, and its bytes are then a duplicate.
    assert "1.csv" in shell(icefs, "touch -d 2020-01-01 src/1.csv; rsync -ai src/ $S/", S=staging)
    assert ".csv" not in shell(icefs, "rsync -ai src/ $S/", S=staging)
    assert committed(icefs) == ([1, 2, 3], 3)


def test_duckdb_writes_a_partitioned_batch(icefs, staging):
    duck().sql(f"copy (select range as id, 'n ' || range % 2 as name from range(4)) to '{staging}/batch/b' (format parquet, partition_by name)")
    shutil.move(staging / "batch/b", staging / "commit")
    assert committed(icefs) == ([0, 1, 2, 3], 1)
    assert sorted((staging.parent / "current/all.csv").read_text().splitlines()[1:]) == ["0,n 0", "1,n 1", "2,n 0", "3,n 1"]


def test_a_killed_writer_with_threads_commits_nothing(icefs, staging):
    program = """
import os, sys, threading, time
threading.Thread(target=time.sleep, args=[60]).start()
file = open(sys.argv[1], "w")
file.write("id,name\\n1,a\\n")
file.flush()
os.kill(os.getpid(), int(sys.argv[2]))
"""
    for number in (9, 15):
        done = subprocess.run([sys.executable, "-c", program, staging / "x.csv", str(number)], timeout=PATIENCE)
        assert done.returncode == -number
        assert "killed" in (staging.parent / "rejected/x.csv.error").read_text()
    assert committed(icefs) == ([], 0)
