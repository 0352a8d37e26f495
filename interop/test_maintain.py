"""Maintenance, judged by a plain model, PyIceberg and Trino."""

import datetime as dt
import gzip
import json
import random
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import conf, current_metadata, rounds
from pyiceberg.avro.file import AvroFile
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import StaticTable

HEADER = "id,name,day\n"


class Lake:
    """A table in a SQLite catalog that icefs and PyIceberg both write, with a model of its rows."""

    def __init__(self, icefs, folder, seed, warehouse=None, properties=None):
        self.icefs, self.folder, self.random = icefs, folder, random.Random(seed)
        properties = {"warehouse": warehouse or f"file://{folder}/warehouse", **(properties or {})}
        uri = f"sqlite:///{folder}/catalog.db"
        self.catalog = SqlCatalog("default", uri=uri, **properties)
        self.catalog.create_namespace("db")
        self.source = ["--catalog", uri, *conf(properties), "db.t"]
        self.rows, self.saved, self.log, self.next_id = {}, {}, [], 0
        self.run("create", "--like", self.file("1,a,2024-01-01\n"), "--key", "id", "--partition-by", "month(day)")
        self.append()

    def run(self, command, *args):
        self.log.append((command, *args))
        return self.icefs(command, *self.source, *args)

    def file(self, lines, header=HEADER):
        path = self.folder / f"{len(self.log)}.csv"
        path.write_text(header + lines)
        return path

    def make(self, ids):
        rows = {i: (i, f"n{self.random.randrange(99)}", dt.date(1969, 11, 1) + dt.timedelta(self.random.randrange(90))) for i in ids}
        self.rows |= rows
        return list(rows.values())

    def fresh(self):
        self.next_id += 6
        return self.make(range(self.next_id - 6, self.next_id))

    def commit(self, rows, mode):
        names = [field.name for field in self.table().schema().fields]
        lines = "".join(f"{i},{name},{day}{',' * (len(names) - 3)}\n" for i, name, day in rows)
        self.run("commit", self.file(lines, ",".join(names) + "\n"), "--mode", mode)

    def some(self):
        return self.random.sample(range(self.next_id), 3)

    def append(self):
        self.commit(self.fresh(), "append")

    def upsert(self):
        self.commit(self.make(self.some()), "upsert")

    def forget(self):
        ids = self.some()
        self.rows = {i: row for i, row in self.rows.items() if i not in ids}
        return ids

    def delete(self):
        self.run("commit", self.file("".join(f"{i}\n" for i in self.forget()), "id\n"), "--mode", "delete")

    def rival_append(self):
        table = self.table()
        rows = [dict(zip(("id", "name", "day"), row)) for row in self.fresh()]
        # Its writer needs another package for the other transforms.
        if any(str(field.transform) != "identity" for field in table.spec().fields):
            with table.update_spec() as spec:
                for field in table.spec().fields:
                    spec.remove_field(field.name)
        table.append(pa.Table.from_pylist(rows, schema=table.schema().as_arrow()))

    def purge(self):
        self.run("purge", "--where", "id.in." + ",".join(map(str, self.forget())), "--drop-refs", "--yes")

    def compact(self):
        self.run("compact", *self.random.choice([[], [], ["--sort", "name desc"], ["--zorder", "id,day"], ["--where", "id.gt.9"]]))

    def rewrite_manifests(self):
        self.run("rewrite-manifests")

    def alter(self):
        self.run("alter", "--add-column", f"c{len(self.log)}:string", "--partition-by", self.random.choice(["", "name", "bucket(3,id)", "year(day)"]))

    def clean(self):
        self.run("expire-snapshots", "--older-than", "0s", "--yes")
        self.run("remove-orphans", "--older-than", "0s", "--yes")

    def tag(self):
        self.run("tag", "saved", "--replace")
        self.saved = dict(self.rows)

    def rollback(self):
        if "saved" in self.table().metadata.refs:
            self.run("rollback", "--to", "saved")
            self.rows = dict(self.saved)

    def table(self):
        return self.catalog.load_table("db.t")

    def wander(self, laps):
        """Take every step in a random order, checking the rows after each."""
        steps = [self.append, self.delete, self.rival_append, self.purge, self.compact, self.compact]
        steps += [self.rewrite_manifests, self.alter, self.clean, self.tag, self.rollback, self.upsert]
        for _ in range(laps):
            for step in self.random.sample(steps, len(steps)):
                step()
                self.check()

    def check(self):
        # The filter makes it rely on bounds and partition summaries.
        for test, passes in (("true", lambda row: True), ("day < '1970-01-01'", lambda row: row[2].year < 1970)):
            got = self.table().scan(row_filter=test, selected_fields=("id", "name", "day")).to_arrow().to_pylist()
            assert sorted(tuple(row.values()) for row in got) == sorted(filter(passes, self.rows.values())), self.log


@pytest.mark.parametrize("seed", range(rounds(1, 12)))
def test_random_maintenance_keeps_the_rows(icefs, tmp_path, seed):
    lake = Lake(icefs, tmp_path, seed)
    lake.wander(2)
    assert json.loads(lake.run("doctor", "--json"))["problems"] == []


def test_maintenance_on_s3_leaves_only_live_files(icefs, tmp_path, seaweed):
    warehouse = seaweed.location()
    lake = Lake(icefs, tmp_path, 99, warehouse, seaweed.properties)
    lake.wander(1)
    prefix = lake.table().location().removeprefix("s3://lake/")
    seaweed.client.put_object(Bucket="lake", Key=f"{prefix}/data/orphan.parquet", Body=b"x")
    seaweed.client.put_object(Bucket="lake", Key=f"{prefix}2/data/neighbour.parquet", Body=b"x")
    lake.tag()
    lake.run("tag", "saved", "--delete")
    lake.run("compact")
    lake.clean()
    lake.check()
    listed = {f"s3://lake/{o['Key']}" for o in seaweed.client.list_objects_v2(Bucket="lake", Prefix=prefix)["Contents"] if "/data/" in o["Key"]}
    assert listed == {task.file.file_path for task in lake.table().scan().plan_files()} | {f"s3://lake/{prefix}2/data/neighbour.parquet"}


@pytest.mark.trino
@pytest.mark.parametrize("seed", range(2))
def test_trino_reads_a_maintained_table(icefs, tmp_path, trino, seed):
    lake = Lake(icefs, tmp_path, seed)
    for _ in range(3):
        lake.wander(1)
        name = trino.register(lake.table().metadata_location)
        want = [[i, text, str(day)] for i, text, day in sorted(lake.rows.values())]
        assert trino.sql(f"SELECT id, name, day FROM {name} ORDER BY id") == want, lake.log
        assert trino.sql(f"SELECT id, name, day FROM {name} WHERE day < DATE '1970-01-01' ORDER BY id") == [row for row in want if row[2] < "1970"]


def decoded(path):
    data = path.read_bytes()
    if data.startswith(b"PAR1") and data.endswith(b"PAR1"):
        return data + str(pq.ParquetFile(path).read().to_pylist()).encode()
    if data.startswith(b"Obj\x01"):
        with AvroFile(PyArrowFileIO().new_input(str(path))) as records:
            return data + str(list(records)).encode()
    return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data


def holders(text, *folders):
    return [path for folder in folders for path in Path(folder).rglob("*") if text in path.name or path.is_file() and text.encode() in decoded(path)]


def test_a_purge_erases_what_a_delete_leaves(icefs, tmp_path):
    secret, table = "zz@example.com", tmp_path / "people"
    (tmp_path / "a.csv").write_text("id,email\n" + "".join(f"{i},p{i}@example.com\n" for i in range(500)) + f"500,{secret}\n")
    (tmp_path / "gone.csv").write_text("id\n500\n")
    icefs("create", table, "--like", tmp_path / "a.csv", "--key", "id")
    icefs("commit", table, tmp_path / "a.csv")
    icefs("index", "create", table, "by_email", "--on", "email", "--include", "id")
    with icefs.mount(table) as point:
        assert secret in (point / "current/all.csv").read_text()
        assert secret in (point / f"current/where/email.eq.{secret}/data.csv").read_text()
        assert pq.read_table(point / "current/where/id.gt.1/data.parquet").num_rows == 499
        with pytest.raises(OSError):
            (point / "staging/bad.csv").write_text(f"id,email\n{secret},{secret}\n")
        icefs("commit", table, tmp_path / "gone.csv", "--mode", "delete")
        for folder in (table / "data", table / "metadata", icefs.state_dir):
            assert holders(secret, folder), f"a delete should leave the value in {folder}"
        cached = {path for path in icefs.cache_dir.rglob("*") if path.is_file() and path.stat().st_size > 100}

        done = icefs.attempt("purge", table, "--where", f"email.eq.{secret}", "--yes")
        assert done.returncode == 0 and "found no trace" in done.stdout and secret not in done.stdout + done.stderr, done
        assert holders(secret, table, icefs.cache_dir, icefs.state_dir) == []
        assert cached and not any(path.exists() for path in cached)
    assert holders(secret, table, icefs.cache_dir, icefs.state_dir) == []
    assert StaticTable.from_metadata(str(current_metadata(table))).scan().to_arrow().num_rows == 500


def test_explain_shows_the_pruning_that_sorting_adds(icefs, tmp_path):
    draw, table = random.Random(1).randrange, tmp_path / "t"
    (tmp_path / "a.csv").write_text("x,y\n" + "".join(f"{draw(10_000)},{draw(10_000)}\n" for _ in range(40_000)))
    icefs("create", table, "--like", tmp_path / "a.csv", "--property", "write.target-file-size-bytes=4000")
    icefs("commit", table, tmp_path / "a.csv")

    def files_read(test):
        return icefs("cat", table, f"current/where/{test}/explain.txt").count(".parquet")

    unsorted = files_read("x.lt.500")
    assert unsorted >= 8 and files_read("y.lt.500") == unsorted
    icefs("compact", table, "--sort", "x")
    assert files_read("x.lt.500") <= unsorted / 8 and files_read("y.lt.500") >= 8
    icefs("compact", table, "--zorder", "x,y")
    assert max(files_read("x.lt.500"), files_read("y.lt.500")) <= unsorted / 2


@pytest.mark.parametrize("command", [["compact", "--sort", "name"], ["expire-snapshots", "--older-than", "0s", "--yes"], ["purge", "--where", "id.eq.-1", "--yes"]])
def test_a_killed_command_leaves_every_snapshot_readable(icefs, tmp_path, command):
    lake = Lake(icefs, tmp_path, 0)
    for delay in range(10, 130, rounds(40, 5)):
        lake.commit([(-1, "erased", dt.date(1970, 1, 1))], "append")
        lake.run("commit", lake.file("-1\n", "id\n"), "--mode", "delete")
        with subprocess.Popen([icefs.binary, command[0], *lake.source, *command[1:]], env=icefs.env, stdout=subprocess.DEVNULL) as process:
            time.sleep(delay / 1000)
            process.kill()
        lake.check()
        assert json.loads(lake.run("doctor", "--json"))["problems"] == []
