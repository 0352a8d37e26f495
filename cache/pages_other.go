//go:build !linux

package cache

func preferHugePages([]byte) {}
