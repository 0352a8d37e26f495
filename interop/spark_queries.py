"""Run by test_spark.py under Spark's own Python: MASTER, then a JSON list of [path, query] on standard input.

Prints one line of JSON: the rows of each query as text, and the number of executors.
"""

import json
import sys

from pyspark.sql import SparkSession

settings = {
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.executor.cores": "1",
    "spark.executor.memory": "512m",
    "spark.cores.max": "2",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    # Small enough that files are split between tasks.
    "spark.sql.files.maxPartitionBytes": "1m",
    "spark.sql.files.openCostInBytes": "1",
    "spark.sql.codegen.wholeStage": "false",
}
spark = SparkSession.builder.master(sys.argv[1]).config(map=settings).getOrCreate()
answers, viewed = [], None
for path, query in json.load(sys.stdin):
    if path != viewed:
        spark.read.option("recursiveFileLookup", "true").parquet(path).createOrReplaceTempView("t")
        viewed = path
    answers.append(sorted(str(row) for row in spark.sql(query).collect()))
executors = spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() - 1  # less the driver
print(json.dumps({"answers": answers, "executors": executors}))
spark.stop()
