// Package connect opens whatever a command was pointed at. It is the only
// package that links every catalog's client.
package connect

import (
	"context"
	"errors"
	"fmt"

	"github.com/icefs/icefs/internal/catalog"
	"github.com/icefs/icefs/internal/storage/s3store"
)

// Open returns the source that the options name. It fails now if that cannot be read.
func Open(ctx context.Context, o catalog.Options) (*catalog.Source, error) {
	if o.Catalog != "" {
		return nil, fmt.Errorf("catalogs: %w", errors.ErrUnsupported)
	}
	if o.Store == nil {
		store, err := s3store.Open(o.Conf, o.Counters)
		if err != nil {
			return nil, err
		}
		o.Store = store
	}
	return catalog.OpenFolder(ctx, o)
}
