package iceberg

// MainBranch is the ref that holds a table's current snapshot.
const MainBranch = "main"

// The types of [SnapshotRef].
const (
	Branch = "branch"
	Tag    = "tag"
)

// Snapshot is the state of a table at one commit.
type Snapshot struct {
	ID             int64
	ParentID       *int64
	SequenceNumber int64
	TimestampMs    int64
	ManifestList   string
	Manifests      []string // in version 1, instead of a manifest list
	Summary        map[string]string
	SchemaID       *int
	FirstRowID     *int64
	AddedRows      *int64
	KeyID          string // set if the manifest list is encrypted

	extra members
	// text is the JSON of the snapshot at address owner, so that a commit copies
	// old snapshots instead of encoding them. A copy of the struct, which may
	// have been changed, has another address.
	text  string
	owner *Snapshot
}

// Operation returns append, replace, overwrite or delete. A snapshot that does
// not say counts as an overwrite, which promises nothing.
func (s *Snapshot) Operation() string {
	if op := s.Summary["operation"]; op != "" {
		return op
	}
	return "overwrite"
}

// SnapshotRef is a branch or a tag, with its retention.
type SnapshotRef struct {
	SnapshotID         int64
	Type               string // Branch or Tag
	MinSnapshotsToKeep *int
	MaxSnapshotAgeMs   *int64
	MaxRefAgeMs        *int64

	extra members
}

// SnapshotLogEntry records when a snapshot became the current one.
type SnapshotLogEntry struct {
	TimestampMs int64
	SnapshotID  int64

	extra members
}

// MetadataLogEntry names an earlier metadata file.
type MetadataLogEntry struct {
	TimestampMs int64
	File        string

	extra members
}

// StatisticsFile is a file of table or partition statistics for one snapshot.
type StatisticsFile struct {
	SnapshotID int64
	Path       string

	extra members
}

func parseSnapshot(raw []byte) (*Snapshot, error) {
	o, s := splitObject(raw), &Snapshot{text: string(raw)}
	s.owner = s
	o.need("snapshot-id", &s.ID)
	o.need("timestamp-ms", &s.TimestampMs)
	o.get("sequence-number", &s.SequenceNumber)
	o.get("summary", &s.Summary)
	o.get("key-id", &s.KeyID)
	if s.ParentID = optional[int64](o, "parent-snapshot-id"); s.ParentID != nil && *s.ParentID == noSnapshot {
		s.ParentID = nil
	}
	s.SchemaID = optional[int](o, "schema-id")
	s.FirstRowID = optional[int64](o, "first-row-id")
	s.AddedRows = optional[int64](o, "added-rows")
	// With neither, the snapshot would read as an empty table.
	if o.get("manifest-list", &s.ManifestList); s.ManifestList == "" && !o.get("manifests", &s.Manifests) {
		o.fail("manifest-list", errMissing)
	}
	s.extra = o.rest()
	return s, o.err
}

func writeSnapshot(w *jsonWriter, s *Snapshot) {
	if s.owner == s {
		w.raw(s.text)
		return
	}
	w.open()
	if s.SequenceNumber > 0 {
		w.key("sequence-number").long(s.SequenceNumber)
	}
	w.key("snapshot-id").long(s.ID)
	writeOptional(w, "parent-snapshot-id", s.ParentID)
	w.key("timestamp-ms").long(s.TimestampMs)
	if s.Summary != nil {
		w.key("summary").strings(s.Summary)
	}
	if s.ManifestList != "" {
		w.key("manifest-list").string(s.ManifestList)
	} else {
		writeEach(w.key("manifests"), s.Manifests, (*jsonWriter).string)
	}
	writeOptional(w, "schema-id", s.SchemaID)
	writeOptional(w, "first-row-id", s.FirstRowID)
	writeOptional(w, "added-rows", s.AddedRows)
	if s.KeyID != "" {
		w.key("key-id").string(s.KeyID)
	}
	w.close(s.extra)
}

// noSnapshot is how writers before version 3 spell a missing snapshot id.
const noSnapshot = -1

func parseRef(raw []byte) (SnapshotRef, error) {
	o := splitObject(raw)
	var r SnapshotRef
	o.need("snapshot-id", &r.SnapshotID)
	o.need("type", &r.Type)
	r.MinSnapshotsToKeep = optional[int](o, "min-snapshots-to-keep")
	r.MaxSnapshotAgeMs = optional[int64](o, "max-snapshot-age-ms")
	r.MaxRefAgeMs = optional[int64](o, "max-ref-age-ms")
	r.extra = o.rest()
	return r, o.err
}

func writeRefMembers(w *jsonWriter, r SnapshotRef) {
	w.key("snapshot-id").long(r.SnapshotID)
	w.key("type").string(r.Type)
	writeOptional(w, "min-snapshots-to-keep", r.MinSnapshotsToKeep)
	writeOptional(w, "max-snapshot-age-ms", r.MaxSnapshotAgeMs)
	writeOptional(w, "max-ref-age-ms", r.MaxRefAgeMs)
}
