"""A table that icefs writes and PyIceberg opens."""

import json

from harness import conf
from pyiceberg.table import StaticTable


def write_schema(folder, columns):
    """Save an Iceberg schema whose first column is required, and return its path."""
    fields = [{"id": i + 1, "name": name, "type": kind, "required": i == 0} for i, (name, kind) in enumerate(columns.items())]
    path = folder / "schema.json"
    path.write_text(json.dumps({"type": "struct", "fields": fields}))
    return path


class Place:
    """A table's folder, local or on SeaweedFS."""

    def __init__(self, icefs, seaweed=None):
        self.icefs, self.seaweed = icefs, seaweed
        self.location = seaweed.location() if seaweed else str(icefs.home / "table")
        self.properties = seaweed.properties if seaweed else {}
        self.flags = conf(self.properties)

    def create(self, like, *flags, properties=None):
        settings = [f"--property={key}={value}" for key, value in (properties or {}).items()]
        self.icefs("create", self.location, "--like", like, *flags, *settings, *self.flags)

    def commit(self, *args):
        self.icefs("commit", self.location, *args, *self.flags)

    def metadata_files(self):
        if not self.seaweed:
            return [str(path) for path in (self.icefs.home / "table/metadata").glob("*.metadata.json")]
        listing = self.seaweed.client.list_objects_v2(Bucket="lake", Prefix=self.location.removeprefix("s3://lake/") + "/metadata/")
        return [f"s3://lake/{entry['Key']}" for entry in listing["Contents"] if entry["Key"].endswith(".metadata.json")]

    def metadata(self):
        """The newest metadata file that icefs wrote."""
        return max(self.metadata_files(), key=lambda path: int(path.rpartition("/v")[2].partition(".")[0]))

    def load(self):
        return StaticTable.from_metadata(self.metadata(), self.properties)
