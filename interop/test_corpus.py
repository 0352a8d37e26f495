"""Every snapshot of tables written by other implementations, judged by the corpus's own checker."""

import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
from harness import CORPUS, PATIENCE, corpus_cases, corpus_metadata

pytestmark = pytest.mark.corpus


def with_null_apart(case, folder):
    """The case, with null and the text "null" counted as the two partitions that they are.

    case.json counts rows by Java's partition path, which is `k=null` for both. icefs gives distinct
    values distinct directories, so that one count is split as the expected rows say.
    """
    about = json.loads((case / "case.json").read_text())
    counts, expected = about.get("partitions", {}), pq.ParquetFile(case / "expected/current.parquet")
    for path in [path for path in counts if path.endswith("=null") and path.removesuffix("=null") in expected.schema_arrow.names]:
        column = path.removesuffix("=null")
        values = expected.read([column])[column].to_pylist()
        if "null" in values:
            assert counts[path] == values.count("null") + values.count(None)
            counts[path], counts[f"{column} is null"] = values.count("null"), values.count(None)
    folder.mkdir()
    (folder / "case.json").write_text(json.dumps(about))
    for name in ("table", "expected"):
        (folder / name).symlink_to(case / name)
    return folder


@pytest.mark.parametrize("case", corpus_cases())
def test_every_snapshot_has_the_expected_rows(binary, tmp_path, case):
    command = [sys.executable, CORPUS.parent / "check/corpus.py", "--one", binary, with_null_apart(CORPUS / case, tmp_path / case)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert done.returncode == 0, done.stderr


def test_orc_is_refused_by_name_and_only_where_it_is(icefs):
    table = corpus_metadata("orc_data")
    assert "kind=a" in icefs("ls", table, "current")
    done = icefs.attempt("cat", table, "current/kind=a/data.parquet")
    assert (done.returncode, done.stdout) == (1, "")
    assert "ORC" in done.stderr
    assert icefs("cat", table, "current/where/kind.eq.absent/data.csv").count("\n") == 1
