"""Whichever file of a table is cut short or missing, a mount gives the right rows or an error."""

import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import CORPUS, corpus_metadata, rounds

pytestmark = pytest.mark.corpus

CASES = ["pos_row_groups", "eq_upserts", "v3_deletion_vectors"]
MORE_CASES = ["avro_data", "pos_update_merge", "eq_global", "v1_copy_on_write", "duckdb_eq_partitioned", "compacted_expired"]


def damages(data):
    """What may be left of a file, where None is nothing at all."""
    sizes = {len(data) // 2, *rounds([], [0, len(data) - 1])}
    if data.startswith(b"Obj\x01"):
        # Cut after its header or a block, an Avro file is still a valid one.
        sizes.add(data.index(data[-16:]) + 16)
    return [None, *(data[:size] for size in sorted(sizes) if size < len(data))]


def ordered(tables):
    return sorted(repr(row) for table in tables for row in table.to_pylist())


def read_listed(folder):
    """Unlike os.walk and glob, this lets no error pass for an empty directory."""
    for entry in os.scandir(folder):
        if entry.is_dir():
            yield from read_listed(entry.path)
        else:
            with open(entry.path, "rb") as file:
                yield file.read()


def attempt(read):
    try:
        return read()
    except OSError:
        return None


@pytest.mark.parametrize("case", rounds(CASES, CASES + MORE_CASES))
def test_each_damaged_file_gives_right_rows_or_an_error(icefs, tmp_path, case):
    # Every damaged copy is a table of one warehouse, with only the current metadata file to go by.
    source, current = CORPUS / case / "table", corpus_metadata(case)
    files = [p for p in sorted(source.rglob("*")) if p.is_file() and (p == current or ".metadata.json" not in p.name)]
    files = [p.relative_to(source) for p in files if not p.name.startswith(".") and p.name != "version-hint.text"]
    contents = {file: (source / file).read_bytes() for file in files}
    copies = {"intact": (None, None)}
    for file, data in contents.items():
        copies |= {f"copy{len(copies):04}-{i}": (file, left) for i, left in enumerate(damages(data))}
    for name, (damaged, left) in copies.items():
        for file, data in (contents | {damaged: left}).items():
            if data is not None:
                (tmp_path / "lake" / name / file).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / "lake" / name / file).write_bytes(data)

    expected = pq.read_table(CORPUS / case / "expected/current.parquet")
    want, refused, verified = ordered([expected]), 0, []
    with icefs.mount(tmp_path / "lake") as root:
        want_text = (root / "intact/current/all.jsonl").read_bytes()
        assert len(want_text.splitlines()) == expected.num_rows
        for name, (damaged, left) in copies.items():
            what = f"{damaged} {'removed' if left is None else f'cut to {len(left)} bytes'}"
            listed = attempt(lambda: list(read_listed(root / name / "current")))
            text = attempt((root / name / "current/all.jsonl").read_bytes)
            if listed is not None and listed not in verified:
                assert ordered(pq.ParquetFile(pa.BufferReader(data)).read() for data in listed) == want, what
                verified.append(listed)
            assert text is None or sorted(text.splitlines()) == sorted(want_text.splitlines()), what
            if listed is None or text is None:
                refused += 1
                assert damaged is not None
                if damaged.name != current.name or left is not None:
                    report = json.loads(icefs("status", "--json", root))
                    assert any(name in e.get("path", "") + e.get("table", "") and damaged.name in e["cause"] for e in report["recent_errors"]), what
        assert (root / "intact/current/all.jsonl").read_bytes() == want_text
    print(f"{case}: {len(copies) - 1} damaged copies, {refused} refused")
    assert refused > 0
    shutil.rmtree(tmp_path / "lake")
