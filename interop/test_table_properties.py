"""Each table property takes effect, as pyarrow, DuckDB and PyIceberg see the written files."""

import gzip
import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import duck
from pyiceberg.conversions import from_bytes
from pyiceberg.types import LongType
from written import Place, write_schema

COLUMNS = {"id": "long", "region": "string", "note": "string"}
NOTE = "a note that is longer than sixteen characters "


def rows(count):
    """Rows with the even ids below twice the count, in no order."""
    rng = random.Random(count)
    ids = rng.sample(range(0, 2 * count, 2), count)
    return pa.table({"id": ids, "region": [f"r{i // 2 % 3}" for i in ids], "note": [f"{NOTE}{rng.getrandbits(40):010x}" for _ in ids]})


@pytest.fixture
def written(icefs):
    def write(properties, *flags, count=100, commits=1):
        place = Place(icefs)
        place.create(write_schema(icefs.home, COLUMNS), "--key", "id", *flags, properties=properties)
        pq.write_table(rows(count), icefs.home / "rows.parquet", row_group_size=2000)
        for _ in range(commits):
            place.commit("rows.parquet")
        table = place.load()
        assert table.scan().to_arrow().sort_by("id")["note"].to_pylist() == pa.concat_tables([rows(count)] * commits).sort_by("id")["note"].to_pylist()
        return place, [task.file for task in table.scan().plan_files()]

    return write


def local(file):
    return file.file_path.removeprefix("file://")


def row_groups(file):
    footer = pq.read_metadata(local(file))
    return [footer.row_group(i) for i in range(footer.num_row_groups)]


@pytest.mark.parametrize(("properties", "counted", "note_bounds"), [
    ({}, {1, 2, 3}, (b"a note that is l", b"a note that is m")),
    ({"default": "none"}, set(), None),
    ({"default": "counts"}, {1, 2, 3}, None),
    ({"default": "truncate(3)"}, {1, 2, 3}, (b"a n", b"a o")),
    ({"default": "none", "column.note": "full"}, {3}, "whole"),
    ({"column.note": "none"}, {1, 2}, None),
])
def test_metrics_modes(written, properties, counted, note_bounds):
    _, (file,) = written({f"write.metadata.metrics.{key}": value for key, value in properties.items()})
    assert dict(file.value_counts or {}) == dict.fromkeys(counted, 100)
    assert dict(file.null_value_counts or {}) == dict.fromkeys(counted, 0)
    notes = sorted(note.encode() for note in rows(100)["note"].to_pylist())
    want = (notes[0], notes[-1]) if note_bounds == "whole" else note_bounds or (None, None)
    assert ((file.lower_bounds or {}).get(3), (file.upper_bounds or {}).get(3)) == want


@pytest.mark.parametrize("codec", ["", "zstd", "gzip", "snappy", "lz4", "brotli", "uncompressed"])
def test_codec(written, codec):
    _, (file,) = written({"write.parquet.compression-codec": codec} if codec else {})
    assert row_groups(file)[0].column(2).compression == (codec or "zstd").upper()
    assert pq.read_table(local(file), page_checksum_verification=True).num_rows == 100


def test_compression_level(written, icefs):
    sizes = []
    for level in (1, 9):
        _, (file,) = written({"write.parquet.compression-codec": "gzip", "write.parquet.compression-level": level}, count=5000)
        sizes.append(file.file_size_in_bytes)
        (icefs.home / "table").rename(icefs.home / f"level{level}")
    assert sizes[1] < sizes[0]


def test_bloom_filter(written):
    _, (file,) = written({"write.parquet.bloom-filter-enabled.column.id": "true"}, count=2000)
    with duck() as db:
        def excluded(column, value):
            return db.execute("SELECT bloom_filter_excludes FROM parquet_bloom_probe(?, ?, ?)", [local(file), column, value]).fetchone()[0]

        assert not any(excluded("id", i) for i in range(0, 200, 2))
        assert sum(excluded("id", i) for i in range(1, 200, 2)) > 90
        assert not excluded("region", "r1x")


def test_row_group_size(written):
    _, (file,) = written({"write.parquet.row-group-size-bytes": 50_000}, count=40_000)
    groups = row_groups(file)
    sizes = [sum(group.column(i).total_compressed_size for i in range(3)) for group in groups]
    assert len(sizes) > 4 and all(35_000 < size < 60_000 for size in sizes[1:-1]) and sizes[0] < 60_000, sizes
    assert list(file.split_offsets) == [group.column(0).dictionary_page_offset or group.column(0).data_page_offset for group in groups]


def test_row_group_limit_dictionaries_and_statistics_by_column(written):
    _, (file,) = written({
        "write.parquet.row-group-limit": 40,
        "write.parquet.dict-encoding-enabled.column.region": "false",
        "write.parquet.stats-enabled.column.note": "false",
        "write.parquet.page-version": "v2",
    })
    first, *_ = groups = row_groups(file)
    assert [group.num_rows for group in groups] == [40, 40, 20]
    assert not first.column(1).has_dictionary_page
    assert first.column(1).statistics.has_min_max and not first.column(2).statistics.has_min_max


def test_target_file_size(written):
    _, files = written({"write.target-file-size-bytes": 100_000}, count=60_000)
    sizes = sorted(file.file_size_in_bytes for file in files)
    assert len(sizes) > 3 and all(70_000 < size < 120_000 for size in sizes[1:]), sizes
    assert all(Path(local(file)).stat().st_size == file.file_size_in_bytes for file in files)


@pytest.mark.parametrize("mode", ["none", "hash", "range"])
def test_sort_order_and_distribution(written, mode):
    properties = {"write.distribution-mode": mode, "write.target-file-size-bytes": 60_000}
    place, files = written(properties, "--partition-by", "region", "--sort-by", "id desc", count=40_000)
    for file in files:
        ids = pq.ParquetFile(local(file)).read()["id"].to_pylist()
        assert ids == sorted(ids, reverse=True)
        assert file.sort_order_id == place.load().sort_order().order_id
    ranges = sorted([from_bytes(LongType(), bounds[1]) for bounds in (file.lower_bounds, file.upper_bounds)] for file in files if file.partition[0] == "r0")
    assert len(ranges) > 1
    assert all(low[1] < high[0] for low, high in pairwise(ranges)) == (mode != "none")


HASH = r"[01]{4}/[01]{4}/[01]{4}/[01]{8}"


@pytest.mark.parametrize(("properties", "pattern"), [
    ({}, rf"table/data/{HASH}/region=r\d/[^/]+"),
    ({"write.object-storage.enabled": "false"}, r"table/data/region=r\d/[^/]+"),
    ({"write.object-storage.partitioned-paths": "false"}, rf"table/data/{HASH}-[^/]+"),
    ({"write.data.path": "{home}/bucket"}, rf"bucket/{HASH}/home/table/region=r\d/[^/]+"),
    ({"write.data.path": "{home}/bucket", "write.object-storage.enabled": "false"}, r"bucket/region=r\d/[^/]+"),
])
def test_layouts_of_data_and_delete_files(written, icefs, properties, pattern):
    place, _ = written({key: value.format(home=icefs.home) for key, value in properties.items()}, "--partition-by", "region")
    (icefs.home / "keys.csv").write_text("id\n0\n")
    place.commit("keys.csv", "--mode", "delete")
    files = [file for task in place.load().scan().plan_files() for file in (task.file, *task.delete_files)]
    assert len(files) == 4
    for file in files:
        assert re.fullmatch(pattern, str(Path(local(file)).relative_to(icefs.home)))


@pytest.mark.parametrize(("granularity", "delete_files"), [("partition", 1), ("file", 2)])
def test_delete_granularity_and_codec(written, icefs, granularity, delete_files):
    place, _ = written({"write.delete.granularity": granularity, "write.delete.parquet.compression-codec": "snappy"}, commits=2)
    (icefs.home / "keys.csv").write_text("id\n0\n")
    place.commit("keys.csv", "--mode", "delete")
    table = place.load()
    files = {file.file_path: file for task in table.scan().plan_files() for file in task.delete_files}
    assert [row_groups(file)[0].column(0).compression for file in files.values()] == ["SNAPPY"] * delete_files
    assert table.scan().to_arrow().num_rows == 198


@pytest.mark.parametrize(("enabled", "manifests"), [("true", 1), ("false", 5)])
def test_manifest_merging(written, enabled, manifests):
    place, _ = written({"commit.manifest-merge.enabled": enabled, "commit.manifest.min-count-to-merge": 3}, commits=5)
    table = place.load()
    assert len(table.current_snapshot().manifests(table.io)) == manifests


@pytest.mark.parametrize(("delete", "kept"), [("true", 3), ("false", 5)])
def test_metadata_clean_up_and_compression(written, delete, kept):
    properties = {"delete-after-commit.enabled": delete, "previous-versions-max": 2, "compression-codec": "gzip"}
    place, _ = written({f"write.metadata.{key}": value for key, value in properties.items()}, commits=4)
    assert len(place.metadata_files()) == kept
    assert len(json.loads(gzip.decompress(Path(place.metadata()).read_bytes()))["metadata-log"]) == 2


def test_a_large_file_goes_to_s3_in_parts(icefs, seaweed):
    place, rng = Place(icefs, seaweed), random.Random(1)
    place.create(write_schema(icefs.home, {"id": "long", "blob": "binary"}))
    want = pa.table({"id": range(400), "blob": [rng.randbytes(100_000) for _ in range(400)]})
    pq.write_table(want, icefs.home / "rows.parquet", compression="none", write_batch_size=16)
    place.commit("rows.parquet")
    table = place.load()
    (task,) = table.scan().plan_files()
    tag = seaweed.client.head_object(Bucket="lake", Key=task.file.file_path.removeprefix("s3://lake/"))["ETag"]
    assert int(tag.strip('"').partition("-")[2]) > 1
    assert table.scan().to_arrow()["blob"].to_pylist() == want["blob"].to_pylist()
