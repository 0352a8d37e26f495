package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// modeRow is an id, a region that may be null (""), and a small number.
type modeRow [3]string

// modeModel is a table as a plain list of rows.
type modeModel struct {
	random *rand.Rand
	rows   []modeRow
}

// next returns a random mode's folder and a CSV file for it, and applies them.
func (m *modeModel) next() (folder, csv string) {
	modes := []struct {
		folder string
		lines  int
		on     []int // the columns on which a line removes rows
	}{
		{"", 20, nil}, {"", 20, nil}, {"upsert", 10, []int{0}}, {"upsert", 10, []int{0}}, {"delete", 6, []int{0}},
		{"delete-matching", 3, []int{1, 2}}, {"replace-partitions", 2, []int{1}}, {"replace-table", 20, []int{}},
	}
	mode := modes[m.random.IntN(len(modes))]
	columns, adds := mode.on, !strings.HasPrefix(mode.folder, "delete")
	if adds {
		columns = []int{0, 1, 2}
	}
	spell := func(row modeRow) string {
		var values []string
		for _, c := range columns {
			values = append(values, row[c])
		}
		return strings.Join(values, ",") + "\n"
	}
	csv = spell(modeRow{"id", "region", "n"})
	var added []modeRow
	for range mode.lines {
		line := modeRow{fmt.Sprint(m.random.IntN(30)), []string{"eu", "us", "asia", ""}[m.random.IntN(4)], fmt.Sprint(m.random.IntN(4))}
		csv += spell(line)
		matches := func(row modeRow) bool {
			return mode.on != nil && !slices.ContainsFunc(mode.on, func(c int) bool { return row[c] != line[c] })
		}
		if m.rows = slices.DeleteFunc(m.rows, matches); mode.folder == "upsert" {
			m.rows = append(m.rows, line)
		} else if adds {
			added = append(added, line)
		}
	}
	m.rows = append(m.rows, added...)
	return mode.folder, csv
}

func (m *modeModel) spelled(keep func(modeRow) bool) (lines []string) {
	for _, row := range m.rows {
		if keep(row) {
			lines = append(lines, strings.Replace(strings.Join(row[:], "|"), "||", "|NULL|", 1))
		}
	}
	return lines
}

func TestEveryModeAgreesWithAModelAndWithIcebergGo(t *testing.T) {
	steps := 16
	if os.Getenv("ICEFS_LONG") != "" {
		steps = 150
	}
	for seed, layout := range []string{"1 copy-on-write", "2 copy-on-write", "2 merge-on-read", "3 copy-on-write", "3 merge-on-read"} {
		t.Run(layout, func(t *testing.T) {
			u, db := newUser(t), duck(t)
			version, mode, _ := strings.Cut(layout, " ")
			u.icefs("create", "table", "--like", u.write("like.csv", "id,region,n\n1,eu,1\n"), "--key", "id", "--partition-by", "region",
				"--property", "format-version="+version, "--property", "commit.manifest.min-count-to-merge=4",
				"--property", "write.delete.mode="+mode, "--property", "write.merge.mode="+mode)
			mount, model := u.mount("table"), &modeModel{random: rand.New(rand.NewPCG(5, uint64(seed)))}
			every := func(modeRow) bool { return true }
			for step := range steps {
				folder, csv := model.next()
				if err := os.WriteFile(mount.path("staging", folder, fmt.Sprint(step, ".csv")), []byte(csv), 0o644); err != nil {
					t.Fatal(err)
				}
				what := fmt.Sprintf("step %d (%s)", step, folder)
				sameRows(t, what, query(t, db, "FROM read_parquet(?)", mount.path("current", "all.parquet")), model.spelled(every))
				if step%4 == 3 {
					sameRows(t, what+" by iceberg-go", icebergGoRows(t, u.path("table")), model.spelled(every))
				}
			}
			inEU := table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("region"), "eu"))
			sameRows(t, "iceberg-go's filtered scan", icebergGoRows(t, u.path("table"), inEU), model.spelled(func(row modeRow) bool { return row[1] == "eu" }))
		})
	}
}

func TestIcebergGoSeesRowLineageSurviveUpdates(t *testing.T) {
	for _, mode := range []string{"copy-on-write", "merge-on-read"} {
		u := newUser(t)
		u.write("rows.csv", "id,note\n10,a\n11,b\n12,c\n")
		u.write("change.csv", "id,note\n11,B\n")
		u.icefs("create", "table", "--like", "rows.csv", "--key", "id", "--property", "format-version=3", "--property", "write.merge.mode="+mode)
		u.icefs("commit", "table", "rows.csv")
		u.icefs("commit", "table", "change.csv", "--mode", "upsert")
		sameRows(t, mode, icebergGoRows(t, u.path("table"), table.WithRowLineage()), []string{"10|a|0|1", "11|B|1|2", "12|c|2|1"})
	}
}
