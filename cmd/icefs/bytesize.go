package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// byteSize is a flag value such as 512MiB or 2GB.
type byteSize int64

func (s *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("want a size such as 512MiB or 20GB")
	}
	*s = byteSize(n)
	return nil
}

// String is exact, so that the value can be passed to another process.
func (s byteSize) String() string {
	for i, unit := range strings.Fields("GiB MiB KiB") {
		if size := byteSize(1) << (30 - 10*i); s > 0 && s%size == 0 {
			return fmt.Sprintf("%d%s", s/size, unit)
		}
	}
	return fmt.Sprintf("%dB", int64(s))
}

func (*byteSize) Type() string { return "size" }
