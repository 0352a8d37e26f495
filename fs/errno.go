package fs

import (
	"context"
	"errors"
	iofs "io/fs"
	"syscall"

	"github.com/icefs/icefs/resolver"
)

// operation names a request in the log.
type operation string

const (
	opLookup   operation = "lookup"
	opList     operation = "list"
	opReadlink operation = "readlink"
	opOpen     operation = "open"
	opRead     operation = "read"
)

// errno is the one place where an error becomes what a program sees. The number says little, so
// the cause goes to the log, unless it is an everyday answer.
func (s *Server) errno(ctx context.Context, op operation, path string, err error) syscall.Errno {
	if err == nil {
		return 0
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return syscall.EINTR
	}
	number := classify(op, err)
	if number != syscall.ENOENT {
		s.config.Log.Error(string(op)+" failed", "path", path, "errno", number.Error(), "error", err)
	}
	return number
}

func classify(op operation, err error) syscall.Errno {
	switch {
	case errors.Is(err, resolver.ErrStale):
		return syscall.ESTALE
	// Programs pass over a name that does not exist, so a file that was found never says so.
	case errors.Is(err, iofs.ErrNotExist) && op != opOpen && op != opRead:
		return syscall.ENOENT
	case errors.Is(err, iofs.ErrPermission):
		return syscall.EACCES
	case errors.Is(err, iofs.ErrInvalid):
		return syscall.EINVAL
	case errors.Is(err, errors.ErrUnsupported):
		return syscall.ENOTSUP
	}
	return syscall.EIO
}
