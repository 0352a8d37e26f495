package iceberg

// Content is what a file holds.
type Content uint8

// The kinds of content. A deletion vector is PositionDeletes in format Puffin.
const (
	Data Content = iota
	PositionDeletes
	EqualityDeletes
)

// String names the content for people.
func (c Content) String() string {
	switch c {
	case Data:
		return "data"
	case PositionDeletes:
		return "position-deletes"
	}
	return "equality-deletes"
}

// FileFormat is the format of a data or delete file, in upper case.
type FileFormat string

// The formats of the specification.
const (
	Parquet FileFormat = "PARQUET"
	Avro    FileFormat = "AVRO"
	ORC     FileFormat = "ORC"
	Puffin  FileFormat = "PUFFIN"
)

// FieldSummary describes the values of one partition field in a manifest.
type FieldSummary struct {
	ContainsNull bool
	ContainsNaN  *bool  // nil if not recorded
	Lower, Upper []byte // nil if every value is null or NaN
}

// ManifestFile is one line of a manifest list.
type ManifestFile struct {
	Path              string
	Length            int64
	SpecID            int
	Deletes           bool // it lists delete files, not data files
	SequenceNumber    int64
	MinSequenceNumber int64
	AddedSnapshotID   int64

	// Counts are -1 where a version 1 writer left them out.
	AddedFiles, ExistingFiles, DeletedFiles int
	AddedRows, ExistingRows, DeletedRows    int64

	Partitions  []FieldSummary // one for each field of the spec, or none
	KeyMetadata []byte
	FirstRowID  *int64
}

// DataFile describes a data file, a delete file or a deletion vector.
type DataFile struct {
	Content   Content
	Path      string
	Format    FileFormat
	SpecID    int
	Partition []any // one value for each field of the spec
	Records   int64
	Size      int64

	// Metrics, by field id.
	ColumnSizes, ValueCounts, NullCounts, NaNCounts map[int]int64
	Lower, Upper                                    map[int][]byte

	KeyMetadata  []byte
	SplitOffsets []int64
	EqualityIDs  []int
	SortOrderID  *int
	FirstRowID   *int64

	ReferencedDataFile         string // the one data file that position deletes apply to, if recorded
	ContentOffset, ContentSize int64  // where a deletion vector lies in its Puffin file
}

// EntryStatus says what the snapshot that wrote a manifest did with a file.
type EntryStatus uint8

// The statuses. A Deleted entry is history and no part of the snapshot.
const (
	Existing EntryStatus = iota
	Added
	Deleted
)

// Inherit is a sequence number of a new entry or manifest that stands for that of
// the snapshot that will commit it.
const Inherit = -1

// ManifestEntry is one line of a manifest. Reading resolves inheritance.
type ManifestEntry struct {
	Status             EntryStatus
	SnapshotID         int64
	SequenceNumber     int64 // the data sequence number, which decides what deletes apply
	FileSequenceNumber int64
	File               DataFile
}

// ManifestOptions says how much of each entry to decode. The zero value gives
// everything but metrics. Entries that will be written again need AllMetrics.
type ManifestOptions struct {
	PartitionsOnly bool  // only status, content, format and partition
	NoPartitions   bool  // no partitions, whose types may be those of a table since replaced
	AllMetrics     bool  // the metrics of every column
	MetricsOf      []int // the metrics of these columns
}
