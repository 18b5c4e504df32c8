// Random numbers that differ for each row, and are the same when it comes again.

package weirhouse

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
)

// Rand gives the current row's random numbers. They can be guessed, and so make no secret.
var Rand = rand.New(rowSource{})

// rowSource is a source for both versions of math/rand. It has no state, so no row's numbers depend on another's.
type rowSource struct{}

func (rowSource) Uint64() uint64 { return hostRandom() }
func (rowSource) Int63() int64   { return int64(hostRandom() >> 1) }
func (rowSource) Seed(int64)     {}

const uuidBytes = 16

// UUID is a column of that type. Its bytes are in the order that its text shows them.
type UUID [uuidBytes]byte

// NewUUID makes one of version 4, from [Rand].
func NewUUID() UUID {
	var id UUID
	binary.LittleEndian.PutUint64(id[:8], Rand.Uint64())
	binary.LittleEndian.PutUint64(id[8:], Rand.Uint64())
	// RFC 9562 reserves four bits for the version, and two for the variant.
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return id
}

func (id UUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// MarshalText gives the same as String.
func (id UUID) MarshalText() ([]byte, error) {
	return []byte(id.String()), nil
}

// UnmarshalText reads 32 hexadecimal digits, with or without hyphens.
func (id *UUID) UnmarshalText(text []byte) error {
	decoded, err := hex.DecodeString(strings.ReplaceAll(string(text), "-", ""))
	if err != nil || len(decoded) != uuidBytes {
		return fmt.Errorf("%q is not a UUID", text)
	}
	*id = UUID(decoded)
	return nil
}
