"""A standalone Spark cluster with no Iceberg jars reads through a mount what it reads from a plain file."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import filtered
import pytest
from harness import PATIENCE, TOOLS
from servers import Server, free_ports

SPARK = TOOLS / "spark"


class SparkProcess(Server):
    """A master or a worker, in a process group of its own so that its executors end with it."""

    def start(self, kind, *args):
        port, ui = free_ports(2)
        self.folder.mkdir()
        command = [SPARK / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", "127.0.0.1", "--port", port, "--webui-port", ui]
        self.spawn([*command, *args], env=environment(self.folder), start_new_session=True)
        self.wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close())
        return f"spark://127.0.0.1:{port}"

    def stop(self):
        if self.process:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def environment(folder):
    return os.environ | {
        "PATH": f"{SPARK / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "JAVA_HOME": str(SPARK / "lib/jvm"),
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": str(SPARK / "bin/python"),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
    }


@pytest.fixture
def cluster(tmp_path):
    master, worker = SparkProcess(tmp_path / "master"), SparkProcess(tmp_path / "worker")
    try:
        url = master.start("master.Master")
        worker.start("worker.Worker", "--cores", 2, "--memory", "2g", "--work-dir", worker.folder, url)
        yield url
    finally:
        worker.stop()
        master.stop()


def test_two_executors_agree_with_a_plain_file(icefs, cluster, tmp_path):
    table = filtered.make_table(icefs, tmp_path)
    # Spark cannot hash a map, so that goes through JSON.
    checksum = ", ".join(f"bit_xor(xxhash64(id, to_json(array({name}))))" for name in filtered.SCHEMA.names)
    queries = [
        f"SELECT writer, {checksum}, {filtered.AGGREGATES} FROM t GROUP BY writer",
        " UNION ALL ".join(f"SELECT {n} AS test, id FROM t WHERE {test}" for n, test in enumerate(filtered.FILTERS)).join(
            ["SELECT test, count(*), min(id), max(id), sum(id) FROM (", ") GROUP BY test"]
        ),
    ]
    with icefs.mount(*table.source) as mount:
        # Executors must all read one snapshot, so the link is resolved once.
        snapshot = (mount / "current").resolve()
        jobs = [(str(path), query) for path in (table.live, snapshot) for query in queries]
        done = subprocess.run(
            [SPARK / "bin/python", Path(__file__).with_name("spark_queries.py"), cluster],
            input=json.dumps(jobs), capture_output=True, text=True, env=environment(tmp_path), cwd=tmp_path, timeout=5 * PATIENCE,
        )
    assert done.returncode == 0, done.stderr[-5000:]
    result = json.loads(done.stdout.splitlines()[-1])
    plain, mounted = result["answers"][: len(queries)], result["answers"][len(queries) :]
    assert result["executors"] == 2
    assert len(plain[0]) == len(filtered.WRITERS)
    assert mounted == plain
