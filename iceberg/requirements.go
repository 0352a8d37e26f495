package iceberg

import (
	"errors"
	"fmt"
)

// ErrConflict means that a commit was prepared for an older version of the table.
var ErrConflict = errors.New("the table has changed")

// Requirement is what a commit assumes of the table. Each marshals to the JSON
// of the REST catalog's requirement of the same name.
type Requirement interface {
	check(m *Metadata) error
}

// The requirements of the REST catalog specification.
type (
	// AssertTableUUID requires that the table was not dropped and made again.
	AssertTableUUID struct{ UUID string }
	// AssertRefSnapshotID requires a ref to be at a snapshot or, with nil, not to exist.
	AssertRefSnapshotID struct {
		Ref        string
		SnapshotID *int64
	}
	// AssertLastAssignedFieldID requires that no column was added.
	AssertLastAssignedFieldID struct{ ID int }
	// AssertCurrentSchemaID requires the current schema to be unchanged.
	AssertCurrentSchemaID struct{ ID int }
	// AssertLastAssignedPartitionID requires that no partition field was added.
	AssertLastAssignedPartitionID struct{ ID int }
	// AssertDefaultSpecID requires the partition spec to be unchanged.
	AssertDefaultSpecID struct{ ID int }
	// AssertDefaultSortOrderID requires the sort order to be unchanged.
	AssertDefaultSortOrderID struct{ ID int }
)

// Check returns an error that matches [ErrConflict] if a requirement does not hold.
func (m *Metadata) Check(requirements []Requirement) error {
	for _, r := range requirements {
		if err := r.check(m); err != nil {
			return err
		}
	}
	return nil
}

func unchanged[T comparable](what string, have, want T) error {
	if have != want {
		return fmt.Errorf("%w: %s is %v, not %v", ErrConflict, what, have, want)
	}
	return nil
}

func (r AssertTableUUID) check(m *Metadata) error { return unchanged("its uuid", m.UUID, r.UUID) }

func (r AssertRefSnapshotID) check(m *Metadata) error {
	have, want := "absent", "absent"
	if ref, ok := m.Refs[r.Ref]; ok {
		have = fmt.Sprint("at ", ref.SnapshotID)
	}
	if r.SnapshotID != nil {
		want = fmt.Sprint("at ", *r.SnapshotID)
	}
	return unchanged("ref "+r.Ref, have, want)
}

func (r AssertLastAssignedFieldID) check(m *Metadata) error {
	return unchanged("the last column id", m.LastColumnID, r.ID)
}

func (r AssertCurrentSchemaID) check(m *Metadata) error {
	return unchanged("the current schema", m.CurrentSchemaID, r.ID)
}

func (r AssertLastAssignedPartitionID) check(m *Metadata) error {
	return unchanged("the last partition field id", m.LastPartitionID, r.ID)
}

func (r AssertDefaultSpecID) check(m *Metadata) error {
	return unchanged("the partition spec", m.DefaultSpecID, r.ID)
}

func (r AssertDefaultSortOrderID) check(m *Metadata) error {
	return unchanged("the sort order", m.DefaultSortOrderID, r.ID)
}
