package integration

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	_ "github.com/duckdb/duckdb-go/v2"
)

// duck opens an in-memory DuckDB that downloads nothing.
func duck(t *testing.T) *sql.DB {
	t.Helper()
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// query returns DuckDB's rows in its order, each as its values joined by "|",
// with NULL for null.
func query(t *testing.T, db *sql.DB, text string, args ...any) []string {
	t.Helper()
	lines, err := tryQuery(db, text, args...)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return lines
}

func tryQuery(db *sql.DB, text string, args ...any) ([]string, error) {
	rows, err := db.Query(fmt.Sprintf("SELECT concat_ws('|', *COLUMNS(*)) FROM (SELECT coalesce(COLUMNS(*)::VARCHAR, 'NULL') FROM (%s))", text), args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var lines []string
	for rows.Next() {
		var line string
		if err := rows.Scan(&line); err != nil {
			return nil, err
		}
		lines = append(lines, line)
	}
	return lines, rows.Err()
}

// currentMetadata finds the metadata file that a local table's version hint names.
func currentMetadata(t *testing.T, folder string) string {
	t.Helper()
	hint, err := os.ReadFile(filepath.Join(folder, "metadata", "version-hint.text"))
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(folder, "metadata", "v"+strings.TrimSpace(string(hint))+".*metadata.json"))
	if len(files) != 1 {
		t.Fatalf("version %s of %s is in %q", hint, folder, files)
	}
	return files[0]
}

// icebergGoTable opens a local table folder with iceberg-go.
func icebergGoTable(t *testing.T, folder string) *table.Table {
	t.Helper()
	location := currentMetadata(t, folder)
	loaded, err := table.NewFromLocation(t.Context(), table.Identifier{"t"}, location, icebergio.LoadFSFunc(nil, location), nil)
	if err != nil {
		t.Fatalf("iceberg-go: %v", err)
	}
	return loaded
}

// icebergGoRows returns the sorted rows that iceberg-go reads, spelled like query's.
func icebergGoRows(t *testing.T, folder string, options ...table.ScanOption) []string {
	t.Helper()
	_, batches, err := icebergGoTable(t, folder).Scan(options...).ToArrowRecords(t.Context())
	if err != nil {
		t.Fatalf("iceberg-go: %v", err)
	}
	var lines []string
	for batch, err := range batches {
		if err != nil {
			t.Fatalf("iceberg-go: %v", err)
		}
		for row := range int(batch.NumRows()) {
			values := make([]string, batch.NumCols())
			for i, column := range batch.Columns() {
				values[i] = "NULL"
				if column.IsValid(row) {
					values[i] = column.ValueStr(row)
				}
			}
			lines = append(lines, strings.Join(values, "|"))
		}
	}
	slices.Sort(lines)
	return lines
}

// sameRows compares two multisets of rows.
func sameRows(t *testing.T, what string, got, want []string) {
	t.Helper()
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	if slices.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	t.Fatalf("%s: %d rows, want %d; from row %d they are %q, want %q",
		what, len(got), len(want), at, got[at:min(at+3, len(got))], want[at:min(at+3, len(want))])
}
