package iceberg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

const (
	puffinMagic = "PFA1"
	vectorMagic = "\xd1\xd3\x39\x64"
)

// DeletionVector is the deleted positions of one data file.
type DeletionVector struct {
	DataFile  string
	Positions *roaring64.Bitmap
}

// BlobSpan is where a blob lies in a Puffin file.
type BlobSpan struct{ Offset, Length int64 }

// DecodeDeletionVector reads the bytes that a manifest entry's ContentOffset and
// ContentSize name, and verifies their checksum.
func DecodeDeletionVector(blob []byte) (*roaring64.Bitmap, error) {
	const framing = 4 + crc32.Size
	if len(blob) < framing+len(vectorMagic)+8 || int64(binary.BigEndian.Uint32(blob)) != int64(len(blob)-framing) {
		return nil, fmt.Errorf("deletion vector: its length field does not match its %d bytes", len(blob))
	}
	body := blob[4 : len(blob)-crc32.Size]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(blob[len(blob)-crc32.Size:]) {
		return nil, errors.New("deletion vector: wrong checksum")
	}
	body, ok := bytes.CutPrefix(body, []byte(vectorMagic))
	if !ok {
		return nil, errors.New("deletion vector: wrong magic bytes")
	}
	positions, err := decodeBitmaps(body)
	if err != nil {
		return nil, fmt.Errorf("deletion vector: %w", err)
	}
	return positions, nil
}

// decodeBitmaps checks each 32-bit bitmap before the library sees the whole. It
// leaves out empty ones, which Java writes and the library does not expect.
func decodeBitmaps(data []byte) (*roaring64.Bitmap, error) {
	checked := make([]byte, 8, len(data))
	count, rest := binary.LittleEndian.Uint64(data), data[8:]
	kept, previous := uint64(0), int64(-1)
	for ; count > 0; count-- {
		if len(rest) < 4 {
			return nil, errors.New("it has fewer bitmaps than it claims")
		}
		key := int64(binary.LittleEndian.Uint32(rest))
		if key <= previous || key > math.MaxInt32 {
			return nil, errors.New("its bitmaps are out of order or range")
		}
		n, empty := measureBitmap(rest[4:])
		if n == 0 {
			return nil, errors.New("a bitmap is malformed")
		}
		if !empty {
			checked, kept = append(checked, rest[:4+n]...), kept+1
		}
		rest, previous = rest[4+n:], key
	}
	if len(rest) > 0 {
		return nil, errors.New("it has more bitmaps than it claims")
	}
	binary.LittleEndian.PutUint64(checked, kept)
	positions := roaring64.New()
	return positions, positions.UnmarshalBinary(checked)
}

// WritePuffin returns a Puffin file of deletion vectors, and where each one is.
func WritePuffin(vectors []DeletionVector) (data []byte, spans []BlobSpan, err error) {
	data = []byte(puffinMagic)
	var footer jsonWriter
	footer.open()
	footer.key("blobs").raw("[")
	for _, v := range vectors {
		positions := v.Positions.Clone()
		positions.RunOptimize()
		bitmaps, err := positions.MarshalBinary()
		if err != nil {
			return nil, nil, fmt.Errorf("deletion vector of %s: %w", v.DataFile, err)
		}
		start := len(data)
		data = binary.BigEndian.AppendUint32(data, uint32(len(vectorMagic)+len(bitmaps)))
		data = append(append(data, vectorMagic...), bitmaps...)
		data = binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data[start+4:]))
		span := BlobSpan{int64(start), int64(len(data) - start)}
		spans = append(spans, span)
		writeBlobMetadata(&footer, v, span)
	}
	footer.b = append(footer.b, ']')
	footer.key("properties").strings(map[string]string{"created-by": "icefs"})
	footer.close("")
	data = append(append(data, puffinMagic...), footer.b...)
	data = binary.LittleEndian.AppendUint32(data, uint32(len(footer.b)))
	const noFlags = "\x00\x00\x00\x00"
	return append(data, noFlags+puffinMagic...), spans, nil
}

func writeBlobMetadata(w *jsonWriter, v DeletionVector, span BlobSpan) {
	w.open()
	w.key("type").string("deletion-vector-v1")
	writeEach(w.key("fields"), []int{RowPosFieldID}, (*jsonWriter).int)
	w.key("snapshot-id").int(-1)
	w.key("sequence-number").int(-1)
	w.key("offset").long(span.Offset)
	w.key("length").long(span.Length)
	w.key("properties").strings(map[string]string{
		"referenced-data-file": v.DataFile,
		"cardinality":          strconv.FormatUint(v.Positions.GetCardinality(), 10),
	})
	w.close("")
}
