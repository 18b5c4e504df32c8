//go:build !wasip1

package weirhouse

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"
	"time"
)

func TestAFileIsReadInParts(t *testing.T) {
	content := bytes.Repeat([]byte("abc"), maxReadBytes)
	FakeFile("large", content)
	FakeFile("empty", nil)

	large, largeErr := ReadFile("large")
	empty, emptyErr := ReadFile("empty")

	if largeErr != nil || !bytes.Equal(large, content) {
		t.Errorf("got %d bytes and the error %v", len(large), largeErr)
	}
	if emptyErr != nil || len(empty) != 0 {
		t.Errorf("got %d bytes and the error %v", len(empty), emptyErr)
	}
}

type plan struct {
	Seats uint64
	Price big.Rat
	Ratio float64
	Since time.Time
	Note  *string
}

func TestATablesRowIsParsedIntoItsFields(t *testing.T) {
	FakeTable("plans",
		map[string]any{"id": 1, "seats": "18446744073709551615", "price": "0.10", "ratio": "-inf", "since": "2026-01-05"},
		map[string]any{"id": 2, "seats": "many"},
		map[string]any{"id": 3},
	)
	plans, err := OpenTable[plan]("plans", "id")
	if err != nil {
		t.Fatal(err)
	}

	found, err := plans.Find("1")
	if err != nil {
		t.Fatal(err)
	}
	text := fmt.Sprintln(found.Seats, &found.Price, found.Ratio, found.Since, found.Note)
	if text != "18446744073709551615 1/10 -Inf 2026-01-05 00:00:00 +0000 UTC <nil>\n" {
		t.Errorf("got %s", text)
	}

	_, err = plans.Find("2")
	assertErrorHas(t, err, `with the key "2", plans.seats does not fit`)
	_, err = plans.Find("3")
	assertErrorHas(t, err, "plans.seats is null")
	if absent, err := plans.Find("4"); absent != nil || err != nil {
		t.Errorf("got %v and the error %v", absent, err)
	}
}
