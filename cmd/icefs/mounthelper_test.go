package main

import (
	"strings"
	"testing"
)

func TestMountOptionsBecomeFlags(t *testing.T) {
	for given, want := range map[string]string{
		"/lake/t /mnt -o rw,dev,suid":                                 "mount --daemon -- /lake/t /mnt",
		"/lake/t /mnt -n -o ro,allow_other,x-systemd.automount -t x":  "mount --daemon --read-only --allow-other -- /lake/t /mnt",
		"none /mnt -o catalog=glue,conf=s3.region=eu_1,state_dir=/s_": "mount --daemon --catalog=glue --conf=s3.region=eu_1 --state-dir=/s_ -- /mnt",
		"/lake/t /mnt -o misspelt":                                    "mount --daemon --misspelt -- /lake/t /mnt",
		"cat t -o x":                                                  "cat t -o x",
		"mount t m":                                                   "mount t m",
	} {
		if got := strings.Join(fromMountHelper(strings.Fields(given)), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", given, got, want)
		}
	}
}
