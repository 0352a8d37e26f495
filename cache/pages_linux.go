package cache

import "golang.org/x/sys/unix"

// preferHugePages spares a fault for every 4 KiB first written. It is advice,
// and the kernel may refuse it.
func preferHugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
