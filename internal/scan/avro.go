package scan

import (
	"context"
	"errors"
	"fmt"

	"github.com/icefs/icefs/iceberg"
	"github.com/icefs/icefs/internal/parquetin"
)

func (s *source) readAvro(context.Context, *iceberg.Schema, parquetin.Rows, parquetin.Emit) error {
	return fmt.Errorf("files in Avro: %w", errors.ErrUnsupported)
}
