// Package weirhouse is for writing Weirhouse plugins in Go.
//
// A plugin is one function, which turns each row of a Kafka stream into any number of rows for ClickHouse. Its types
// are the whole declaration:
//
//	type Hit struct{ URL string }
//
//	type Visit struct{ Host string }
//
//	type Outputs struct {
//		Visits []Visit `copy:"ts,user_id"`
//	}
//
//	func visit(hit Hit, outputs *Outputs) error {
//		link, err := url.Parse(hit.URL)
//		if err != nil {
//			return err
//		}
//		outputs.Visits = append(outputs.Visits, Visit{Host: link.Host})
//		return nil
//	}
//
//	func init() { weirhouse.View(visit) }
//
//	func main() {}
//
// # Names
//
// A field stands for the column, output or config key that has its name in snake case, so UserID is user_id. The tag
// `column:"userId"` gives another name, as does a `json` tag. With `column:"-"` a field is left out.
//
// # Types
//
// A field of a row can have these types, or any that is defined from a number, a string, a slice or a map:
//
//	bool, int8 to uint64, floats   Bool, integers and floats; int and uint have 64 bits
//	string, []byte                 String, Enum; a string must be UTF-8
//	[N]byte                        FixedString(N), or with a tag UUID
//	UUID                           UUID
//	time.Time                      DateTime64(6) in UTC, or with a tag Date or DateTime64(N); finer digits are cut
//	netip.Addr                     IPv6, or with a tag IPv4; an IPv4 address is read as one either way
//	big.Int                        Int256, or with a tag Int128, UInt128 or UInt256
//	big.Rat                        Decimal(38, 9), or with a tag Decimal(P, S)
//	*T                             Nullable
//	[]T                            Array; write a []uint8 as a slice of a type that is defined from uint8
//	map[K]V, Pairs[K, V]           Map; a map is written in the order of its keys
//	a struct                       Tuple
//
// The tag is written as `type:"Decimal(18, 2)"`. On a pointer, a slice or a map it applies to the values inside.
//
// # The same rows after a crash
//
// Output must depend only on the config, the files and the row, since the same rows come again after a crash. The
// clock stands at 1970. The random numbers of [Rand], math/rand, math/rand/v2 and crypto/rand differ for each row, and
// are the same when it comes again.
//
// The order of a range over a map is not the same, and neither is a seed from hash/maphash. Where the order reaches
// the output, range over slices.Sorted(maps.Keys(m)).
package weirhouse
