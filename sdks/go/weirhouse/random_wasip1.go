// Gives each row its random numbers, whichever package draws them.
//
// crypto/rand asks WASI, which the host seeds. The top-level functions of math/rand use the runtime's generator, which
// nothing can seed, so this file replaces the variables that lead to it.

package weirhouse

import (
	"errors"
	randv1 "math/rand"
	"math/rand/v2"
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

//go:linkname globalRandV1 math/rand.globalRandGenerator
var globalRandV1 atomic.Pointer[randv1.Rand]

//go:linkname globalRandV2 math/rand/v2.globalRand
var globalRandV2 *rand.Rand

var randV1 = randv1.New(rowSource{})

func init() {
	// If Go has renamed either variable, go:linkname binds ours to nothing, and it stays nil.
	// math/rand fills its own at the first draw, so draw once before checking.
	randv1.Int()
	if globalRandV1.Load() == nil || globalRandV2 == nil {
		refuseDeclaration(errors.New("this SDK cannot seed math/rand in this version of Go; " +
			"take the folder weirhouse from a new `weirhouse plugin new`, or use an older Go"))
	}
	globalRandV1.Store(randV1)
	globalRandV2 = Rand
}

// seedRandom is called for every row. Waiting for the first draw would miss those that go straight to WASI.
func seedRandom(row int) {
	wasmSeedRandom(uint32(row))
	// This only drops the bytes that Read has left over from another row.
	randV1.Seed(0)
}
