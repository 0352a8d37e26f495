// Package resolver turns paths into the directories, links and virtual files of an icefs tree. It
// needs no FUSE: the mount, icefs ls and icefs cat all go through it.
//
// A listing opens no data file, and a lookup measures nothing. Nodes hold names and ids only; what
// is large (layouts, manifests, merged data) lives in the bounded cache, so a caller may keep any
// number of nodes for any length of time.
//
// Errors match, under errors.Is:
//
//   - fs.ErrNotExist for a name that is not in the tree, and never for a missing data file;
//   - fs.ErrInvalid for a bad test or column list;
//   - fs.ErrPermission when the catalog or the store refuses;
//   - errors.ErrUnsupported for a type or file format that cannot be served;
//   - ErrStale when the snapshot has expired.
//
// Any other error is a failure to read.
package resolver
