package weirhouse

import (
	"errors"
	"math/big"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

func assertErrorHas(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error %q lacks %q", err, part)
	}
}

func viewOf[In, Out any](function Func[In, Out]) (*view, error) {
	return newView(func(struct{}) (Func[In, Out], error) { return function, nil })
}

// run calls a function that reads no columns for this many rows.
func run[Out any](t *testing.T, rowCount int, function func(outputs *Out) error) (*view, []reject, error) {
	t.Helper()
	view, err := viewOf(func(_ struct{}, outputs *Out) error { return function(outputs) })
	if err != nil {
		t.Fatal(err)
	}
	if err := view.configure("{}"); err != nil {
		t.Fatal(err)
	}
	rejects, err := view.transform(rowCount)
	return view, rejects, err
}

type oneOutput[Row any] struct{ Rows []Row }

func errorOfTypes[In, Out any]() error {
	_, err := viewOf[In, Out](nil)
	return err
}

func errorOfRow[Row any]() error {
	return errorOfTypes[Row, oneOutput[struct{}]]()
}

func TestAWrongDeclarationNamesItsField(t *testing.T) {
	type Hit struct{ Done chan int }
	type Hidden struct{ url string }
	type Embedding struct{ Hit }
	type Twice struct {
		ID    int
		Other int `column:"id"`
	}
	type Tree struct{ Children []Tree }
	type Foreign struct{ User url.Userinfo }
	type Price struct {
		Net big.Rat `type:"Decimal(5, 6)"`
	}
	type Tagged struct {
		Count int `type:"UInt8"`
	}
	type Keys struct{ Seen map[netip.Addr]int }
	type Outputs struct{ Visits Hit }

	assertErrorHas(t, errorOfRow[Hit](), "Hit.Done holds a chan int")
	assertErrorHas(t, errorOfRow[Hidden](), "Hidden.url is not exported")
	assertErrorHas(t, errorOfRow[Embedding](), "Embedding.Hit is embedded")
	assertErrorHas(t, errorOfRow[Twice](), "Twice.ID and Twice.Other are both named id")
	assertErrorHas(t, errorOfRow[Tree](), "Tree.Children is nested more than")
	assertErrorHas(t, errorOfRow[Foreign](), "Foreign.User holds a url.Userinfo")
	assertErrorHas(t, errorOfRow[Price](), "Price.Net cannot have the tag")
	assertErrorHas(t, errorOfRow[Tagged](), "Tagged.Count cannot have the tag")
	assertErrorHas(t, errorOfRow[Keys](), "Keys.Seen has keys")
	assertErrorHas(t, errorOfRow[string](), "a row is a string")
	assertErrorHas(t, errorOfTypes[struct{}, Outputs](), "Outputs.Visits is a weirhouse.Hit")
	assertErrorHas(t, errorOfTypes[struct{}, []Hit](), "the outputs are a []weirhouse.Hit")
}

func errorOfWriting[Row any](t *testing.T, row Row) error {
	_, _, err := run(t, 1, func(outputs *oneOutput[Row]) error {
		outputs.Rows = []Row{row}
		return nil
	})
	return err
}

func TestAValueThatDoesNotFitFailsAndNamesItsField(t *testing.T) {
	type Price struct {
		Net big.Rat `type:"Decimal(4, 2)"`
	}
	type Signed struct {
		N big.Int `type:"Int128"`
	}
	type Unsigned struct {
		N big.Int `type:"UInt128"`
	}
	type Event struct {
		At time.Time `type:"DateTime64(9)"`
	}
	type Client struct {
		IP netip.Addr `type:"IPv4"`
	}
	type Server struct{ IP netip.Addr }
	type Page struct{ Title string }

	assertErrorHas(t, errorOfWriting(t, Price{*big.NewRat(1, 3)}), "Price.Net is 1/3")
	assertErrorHas(t, errorOfWriting(t, Price{*big.NewRat(-100, 1)}), "Price.Net is -100")
	assertErrorHas(t, errorOfWriting(t, Signed{*power(2, 127)}), "Signed.N is 1701")
	assertErrorHas(t, errorOfWriting(t, Unsigned{*big.NewInt(-1)}), "Unsigned.N is -1")
	assertErrorHas(t, errorOfWriting(t, Event{}), "Event.At is 0001-01-01")
	assertErrorHas(t, errorOfWriting(t, Client{netip.IPv6Loopback()}), "Client.IP is not an IPv4 address")
	assertErrorHas(t, errorOfWriting(t, Server{}), "Server.IP has no address")
	assertErrorHas(t, errorOfWriting(t, Page{"é"[:1]}), "Page.Title is not UTF-8")
}

func TestARejectedRowGivesNothing(t *testing.T) {
	type Row struct{ N uint8 }
	calls := uint8(0)

	view, rejects, err := run(t, 3, func(outputs *oneOutput[Row]) error {
		calls++
		outputs.Rows = append(outputs.Rows, Row{calls}, Row{calls})
		if calls == 2 {
			return errors.New("the second")
		}
		return nil
	})

	if err != nil || !slices.Equal(rejects, []reject{{1, "the second"}}) {
		t.Fatalf("got the rejects %v and the error %v", rejects, err)
	}
	origins := view.outputs[0].origins
	values := view.outputs[0].computed.children[0].values
	if !slices.Equal(origins, []uint32{0, 0, 2, 2}) || !slices.Equal(values, []byte{1, 1, 3, 3}) {
		t.Errorf("got the origins %v and the values %v", origins, values)
	}
}
