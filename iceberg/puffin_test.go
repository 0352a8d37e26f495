package iceberg

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

func framed(bitmaps []byte) []byte {
	body := append([]byte{0xd1, 0xd3, 0x39, 0x64}, bitmaps...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), crc32.ChecksumIEEE(body))
}

func unhex(text string) []byte { return must(hex.DecodeString(strings.ReplaceAll(text, " ", ""))) }

// spelledOut is an array of 1 and 3 at key 0, an empty bitmap at key 1, and a run of 5 to 7 at key 2.
const spelledOut = "0300000000000000 00000000 3a300000 01000000 00000100 10000000 01000300 01000000 3a300000 00000000 02000000 3b300000 01 00000200 0100 05000200"

func TestADeletionVectorSpelledOutFromTheSpecification(t *testing.T) {
	equal(t, "positions", must(DecodeDeletionVector(framed(unhex(spelledOut)))).ToArray(), []uint64{1, 3, 2<<32 + 5, 2<<32 + 6, 2<<32 + 7})
	for _, damage := range [][2]string{{"01000300", "03000100"}, {"0300000000000000", "ffffffffffffff7f"}, {"0300000000000000", "0100000000000000"}, {"05000200", "ffff0200"}, {"05000200", "05000300"}} {
		if _, err := DecodeDeletionVector(framed(unhex(strings.Replace(spelledOut, damage[0], damage[1], 1)))); err == nil {
			t.Errorf("%s in place of %s was accepted", damage[1], damage[0])
		}
	}
	blob := framed(unhex(spelledOut))
	for i := range blob {
		flipped := slices.Clone(blob)
		flipped[i] ^= 4
		if _, err := DecodeDeletionVector(flipped); err == nil {
			t.Errorf("a flipped bit in byte %d went unnoticed", i)
		}
	}
}

func TestPuffinFilesDescribeTheirBlobs(t *testing.T) {
	mixed := roaring64.BitmapOf(1<<20, 2<<20, 1<<33)
	mixed.AddRange(100_000, 150_000)
	for i := range uint64(5000) {
		mixed.Add(3 * i)
	}
	data, spans, err := WritePuffin([]DeletionVector{{"a", roaring64.BitmapOf(7)}, {"b", mixed}})
	second := must(spans, err)[1]
	equal(t, "positions", must(DecodeDeletionVector(data[second.Offset:][:second.Length])).Equals(mixed), true)
	footer := data[len(data)-12-int(binary.LittleEndian.Uint32(data[len(data)-12:])) : len(data)-12]
	equal(t, "magic", bytes.HasPrefix(data, []byte("PFA1")) && bytes.HasSuffix(data, slices.Concat([]byte("PFA1"), footer, data[len(data)-12:len(data)-8], []byte("\x00\x00\x00\x00PFA1"))), true)
	want := fmt.Sprintf(`{"type":"deletion-vector-v1","fields":[2147483645],"snapshot-id":-1,"sequence-number":-1,"offset":%d,"length":%d,"properties":{"cardinality":"55003","referenced-data-file":"b"}}`, second.Offset, second.Length)
	if generic(footer); !bytes.Contains(footer, []byte(want)) {
		t.Errorf("the footer %s lacks %s", footer, want)
	}
}

func FuzzDeletionVector(f *testing.F) {
	f.Add(unhex(spelledOut))
	f.Fuzz(func(t *testing.T, bitmaps []byte) {
		if positions, err := DecodeDeletionVector(framed(bitmaps)); err == nil && positions.GetCardinality() < 1<<20 {
			list := positions.ToArray()
			equal(t, "sorted and distinct", slices.IsSorted(list) && len(slices.Compact(list)) == int(positions.GetCardinality()), true)
		}
	})
}
