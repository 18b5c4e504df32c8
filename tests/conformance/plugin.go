// The conformance plugin in Go. reference.md describes it, and plugins/go.rs asserts the line on which it crashes.
package main

import (
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	randv1 "math/rand"
	"math/rand/v2"
	"strings"
	"time"

	"weirhouse"
)

type Config struct {
	LargeCents uint64 `required:"true"`
	Reference  bool
}

type Item struct {
	SKU   string
	Cents uint64
}

type Order struct {
	At     time.Time
	Paid   bool
	Coupon *string
	Blob   []byte
	Weight float64
	Tags   weirhouse.Pairs[string, int32]
	Grid   [][]*int16
	Items  []Item
}

type Coupon struct{ Code string }

type Echo struct {
	Seconds int64
	Paid    bool
	Coupon  *Coupon
	Blob    []byte
	Weight  float64
	Tags    weirhouse.Pairs[string, int32]
	Grid    [][]*int16
}

type Outputs struct {
	Lines  []Item `copy:"id"`
	Echoes []Echo
	Large  []struct{} `copy:"id, at"`
}

func (order Order) hasCoupon(code string) bool {
	return order.Coupon != nil && *order.Coupon == code
}

func (config Config) each(order Order, outputs *Outputs) error {
	if order.hasCoupon("crash") {
		panic("told to crash")
	}
	var total uint64
	for _, item := range order.Items {
		if item.SKU == "" {
			return errors.New("an item has no sku")
		}
		outputs.Lines = append(outputs.Lines, Item{strings.ToUpper(item.SKU), item.Cents})
		total += item.Cents
	}
	weirhouse.Logf(weirhouse.Info, "saw %d items", len(order.Items))

	echo := Echo{order.At.Unix(), order.Paid, nil, order.Blob, order.Weight, order.Tags, order.Grid}
	if order.Coupon != nil {
		echo.Coupon = &Coupon{*order.Coupon}
	}
	outputs.Echoes = append(outputs.Echoes, echo)
	if total >= config.LargeCents {
		outputs.Large = append(outputs.Large, struct{}{})
	}
	return nil
}

type Product struct {
	Name string
	Pack uint64
}

type Catalog struct {
	products *weirhouse.Table[Product]
	prefix   string
}

func (catalog Catalog) each(order Order, outputs *Outputs) error {
	weirhouse.Count("orders", 1)
	for _, item := range order.Items {
		product, err := catalog.products.Find(item.SKU)
		if err != nil {
			return err
		}
		if product == nil {
			weirhouse.Count("unknown_cents", item.Cents)
		} else {
			outputs.Lines = append(outputs.Lines, Item{catalog.prefix + product.Name, item.Cents * product.Pack})
		}
	}
	if order.hasCoupon("draw") {
		outputs.Lines = append(outputs.Lines, Item{SKU: weirhouse.NewUUID().String()}, Item{SKU: drawFromEachPackage()})
	}
	return nil
}

// drawFromEachPackage gives other text on a second run if any one of them is not seeded for the row.
func drawFromEachPackage() string {
	// This leaves bytes in the generator, which must not reach the next row.
	var few [3]byte
	randv1.Read(few[:])
	return fmt.Sprint(cryptorand.Text(), few, randv1.Int63(), rand.Uint64())
}

func setup(config Config) (weirhouse.Func[Order, Outputs], error) {
	weirhouse.SuggestTable("lines", weirhouse.Replacing{Version: "cents"}, "id", "sku")
	if !config.Reference {
		return config.each, nil
	}

	products, err := weirhouse.OpenTable[Product]("products", "sku")
	if err != nil {
		return nil, err
	}
	prefix, err := weirhouse.ReadFile("prefix")
	if err != nil {
		return nil, err
	}
	return Catalog{products, string(prefix)}.each, nil
}

func init() {
	weirhouse.SuggestTable("large", weirhouse.KeepAll{}, "at", "id")
	weirhouse.ViewWithSetup(setup)
}

func main() {}
