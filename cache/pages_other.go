//go:build !linux

package cache

import "os"

func preferHugePages([]byte) {}

func writeDirect(*os.File, []byte) int { return 0 }
