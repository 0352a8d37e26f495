package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// diskBlock is the usual unit of a file system.
const diskBlock = 4 << 10

// footprint is the space that a file takes.
func footprint(size int64) int64 { return (size + diskBlock - 1) &^ (diskBlock - 1) }

// makeRoom accounts for an entry about to be written, and reports whether it
// can fit at all. Other processes may write to the folder too, so it is
// measured again after every sixteenth of the limit.
func (d *disk) makeRoom(size int64) bool {
	if size > d.limit {
		return false
	}
	d.spaceMu.Lock()
	defer d.spaceMu.Unlock()
	if !d.surveyed || d.unsurveyed > d.limit/16 || d.used.Load()+size > d.limit {
		d.used.Store(d.trim(size))
		d.surveyed, d.unsurveyed = true, 0
	}
	d.unsurveyed += size
	d.used.Add(size)
	return true
}

type storedFile struct {
	path       string
	size, used int64
}

// trim measures the folder and, if it lacks the wanted room, removes the least
// recently used files. It frees an extra eighth so that the next writes need no
// survey. A temporary file left by a crash ages out like any other.
func (d *disk) trim(wanted int64) (total int64) {
	var files []storedFile
	// Files that vanish under the walk belong to another process's trim.
	_ = filepath.WalkDir(d.root, func(path string, item fs.DirEntry, err error) error {
		if err != nil || item.IsDir() {
			return nil
		}
		if info, err := item.Info(); err == nil {
			files = append(files, storedFile{path, footprint(info.Size()), info.ModTime().UnixNano()})
			total += footprint(info.Size())
		}
		return nil
	})
	if total+wanted <= d.limit {
		return total
	}
	slices.SortFunc(files, func(a, b storedFile) int { return cmp.Compare(a.used, b.used) })
	for _, file := range files {
		if total+wanted <= d.limit-d.limit/8 {
			break
		}
		if err := os.Remove(file.path); err == nil || errors.Is(err, fs.ErrNotExist) {
			total -= file.size
		}
	}
	return total
}

// Erase removes the entries of every release from a cache folder, and nothing
// else that the folder holds. Processes that use it go on working.
func Erase(dir string) error {
	items, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, item := range items {
		if strings.HasPrefix(item.Name(), folderPrefix) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, item.Name())))
		}
	}
	if err != nil {
		return fmt.Errorf("erase cache: %w", err)
	}
	return nil
}
