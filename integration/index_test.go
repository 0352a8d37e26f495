package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/icefs/icefs/internal/storage/storagetest/s3test"
)

const customer42 = "current/where/customer_id.eq.42/columns/id/"

// purchases makes a table in which customer 42 has the orders 6, 106, 206 and so on.
func purchases(u *user, rows int) {
	u.sh(fmt.Sprintf(`(echo id,customer_id; seq 0 %d | awk '{ print $1 "," $1 * 7 %% 100 }') > orders.csv
		icefs create orders --like orders.csv --key id --partition-by 'bucket(4,id)'
		icefs commit orders orders.csv`, rows-1))
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("no %q in:\n%s", part, got)
		}
	}
}

func TestAnIndexServesAMountAsTheTableChanges(t *testing.T) {
	u := newUser(t)
	purchases(u, 40_000)
	m := u.mount("orders")
	same := func(rows int, explained string) {
		t.Helper()
		got := u.sh("cat " + m.path(customer42, "data.csv"))
		if want := u.icefs("cat", "--no-index", "orders", customer42+"data.csv"); got != want || strings.Count(got, "\n") != 1+rows {
			t.Fatalf("got %d lines, and %d without the index", strings.Count(got, "\n"), strings.Count(want, "\n"))
		}
		wantText(t, u.sh("cat "+m.path(customer42, "explain.txt")), explained)
	}
	u.icefs("index", "create", "orders", "by_customer", "--on", "customer_id", "--include", "id")
	same(400, "by_customer: it covers the columns")
	wantText(t, u.icefs("cat", "--no-index", "orders", customer42+"explain.txt"), "none used")
	sameRows(t, "the index as DuckDB reads it", query(t, duck(t), "SELECT count(*), count(*) FILTER (customer_id = id * 7 % 100) FROM read_parquet(?)",
		u.stateDir()+"/indexes/*/by_customer/*.parquet"), []string{"40000|40000"})

	u.sh(fmt.Sprintf(`printf 'id\n6\n106\n' > gone.csv; cp gone.csv %[1]s/delete/
		printf 'id,customer_id\n-1,42\n' > new.csv; cp new.csv %[1]s/`, m.path("staging")))
	same(399, "and 1 are scanned")
	wantText(t, u.icefs("index", "list", "orders"), "stale: lacks 1 of 5 data files")
	wantText(t, u.icefs("index", "refresh", "orders"), "added 1 row of 1 data file,")
	wantText(t, u.icefs("index", "list", "orders", "--json"), `"lacking_files":0`)
	u.icefs("index", "drop", "orders", "by_customer")
	same(399, "none used")
}

func TestAnIndexOnS3IsShared(t *testing.T) {
	shared := "--index-dir s3://" + s3test.Bucket + "/indexes"
	for key, value := range s3test.Start(t).Conf() {
		shared += fmt.Sprintf(" --conf %s=%s", key, value)
	}
	author, colleague := newUser(t), newUser(t)
	purchases(author, 300)
	author.sh("icefs index create orders by_customer --on customer_id --include id " + shared)
	read := "icefs cat " + shared + " " + author.path("orders") + " " + customer42
	sameRows(t, "rows", strings.Fields(colleague.sh(read+"data.csv")), []string{"id", "6", "106", "206"})
	wantText(t, colleague.sh(read+"explain.txt"), "by_customer: it covers the columns")
	wantText(t, author.sh("icefs index list orders --verify "+shared), "by_customer", "fresh")
	author.sh("icefs index drop orders by_customer " + shared)
	wantText(t, colleague.sh(read+"explain.txt"), "none used")
}
