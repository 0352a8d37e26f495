package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
)

// descriptor is a local file that is open for reading. An os.File would double the cost
// of opening one, which every ranged read pays.
type descriptor int

// uninterrupted repeats a system call that a signal has cut short.
func uninterrupted(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); !errors.Is(err, syscall.EINTR) {
			return n, err
		}
	}
}

// open refuses anything but a regular file: a named pipe would block for ever.
func (l local) open(ctx context.Context, location string) (descriptor, int64, error) {
	path, err := l.begin(ctx, location)
	if err != nil {
		return 0, 0, err
	}
	fd, err := uninterrupted(func() (int, error) {
		return syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	})
	if err != nil {
		return 0, 0, missingIfNotDir(err)
	}
	var info syscall.Stat_t
	if _, err = uninterrupted(func() (int, error) { return 0, syscall.Fstat(fd, &info) }); err == nil && info.Mode&syscall.S_IFMT != syscall.S_IFREG {
		err = errors.New("not a regular file")
	}
	if err != nil {
		descriptor(fd).close()
		return 0, 0, err
	}
	return descriptor(fd), info.Size, nil
}

func (d descriptor) close() { _ = syscall.Close(int(d)) } // Nothing was written.

func (l local) ReadAll(ctx context.Context, location string, limit int64) (data []byte, err error) {
	defer describe(&err, "read", location)
	file, size, err := l.open(ctx, location)
	if err != nil {
		return nil, err
	}
	defer file.close()
	if size > limit {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", ErrTooLarge, size, limit)
	}
	data = make([]byte, size)
	if err := l.fill(file, data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

func (l local) ReadAt(ctx context.Context, location string, p []byte, off int64) (err error) {
	defer describe(&err, "read", location)
	file, _, err := l.open(ctx, location)
	if err != nil {
		return err
	}
	defer file.close()
	return l.fill(file, p, off)
}

func (l local) fill(file descriptor, p []byte, off int64) error {
	const mostAtOnce = 1 << 30 // macOS refuses 2 GiB
	for end := off + int64(len(p)); len(p) > 0; {
		n, err := uninterrupted(func() (int, error) { return syscall.Pread(int(file), p[:min(len(p), mostAtOnce)], off) })
		switch {
		case err != nil:
			return err
		case n == 0:
			return fmt.Errorf("the file ends before byte %d: %w", end, io.ErrUnexpectedEOF)
		}
		l.counters.Add(0, int64(n), 0)
		p, off = p[n:], off+int64(n)
	}
	return nil
}
