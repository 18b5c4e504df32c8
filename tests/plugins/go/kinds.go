// A plugin that gives back a value of each kind, and shows as text how Go saw it. plugins/go.rs runs it.
package main

import (
	"fmt"
	"io"
	"math/big"
	"net/netip"
	"strings"
	"time"

	"weirhouse"
)

type Point struct {
	Flag bool
	Tags []string
	At   *time.Time `type:"DateTime"`
}

type Values struct {
	I8     int8
	I64    int
	U8     uint8
	U64    uint64
	F32    float32
	I128   big.Int   `type:"Int128"`
	U256   big.Int   `type:"UInt256"`
	Price  big.Rat   `type:"Decimal(18, 2)"`
	Wide   big.Rat   `type:"Decimal(76, 30)"`
	Day    time.Time `type:"Date"`
	At     time.Time `type:"DateTime64(9)"`
	Code   [2]byte
	ID     weirhouse.UUID
	V4     netip.Addr `type:"IPv4"`
	V6     netip.Addr
	Counts map[string][]*int16
	Point  Point
}

type Seen struct {
	Text  string
	Point *Point
}

type Total struct{ Key, Total, Least, Most int64 }

type Outputs struct {
	Values []Values
	Seen   []Seen
	Totals []Total
}

// describeFiles calls the functions for files that the conformance plugin does not, and makes each of them fail.
func describeFiles() (string, error) {
	file, err := weirhouse.OpenFile("names")
	if err != nil {
		return "", err
	}
	columns, err := file.Columns()
	if err != nil {
		return "", err
	}
	tail := make([]byte, 10)
	count, endErr := file.ReadAt(tail, 10)

	_, fileErr := weirhouse.OpenFile("absent")
	_, tableErr := weirhouse.OpenTable[map[string]any]("names", "absent")
	bothFail := mentionsAbsent(fileErr) && mentionsAbsent(tableErr)
	return fmt.Sprintf("%v %q %v %v", columns, tail[:count], endErr == io.EOF, bothFail), nil
}

func mentionsAbsent(err error) bool {
	return err != nil && strings.Contains(err.Error(), "absent")
}

func setup(struct{}) (weirhouse.Func[Values, Outputs], error) {
	weirhouse.SuggestTable("values", weirhouse.Replacing{Version: "u64", IsDeleted: "u8"}, "id")
	combined := weirhouse.Aggregating{Sum: []string{"total"}, Min: []string{"least"}, Max: []string{"most"}}
	weirhouse.SuggestTable("totals", combined, "key")

	zone, err := time.LoadLocation("Asia/Kathmandu")
	if err != nil {
		return nil, err
	}
	files, err := describeFiles()
	if err != nil {
		return nil, err
	}

	return func(row Values, outputs *Outputs) error {
		text := fmt.Sprintln(row.I8, row.I64, row.U64, row.F32, &row.I128, &row.U256, &row.Price, &row.Wide,
			row.Day, row.At.In(zone), row.ID, row.V4, row.V6)
		outputs.Values = append(outputs.Values, row)
		outputs.Seen = append(outputs.Seen, Seen{text, &row.Point}, Seen{files, nil})
		return nil
	}, nil
}

func init() { weirhouse.ViewWithSetup(setup) }

func main() {}
