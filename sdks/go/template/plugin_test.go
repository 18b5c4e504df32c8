package main

import (
	"slices"
	"testing"
)

func TestAURLGivesItsHost(t *testing.T) {
	var outputs Outputs

	err := visit(Hit{URL: "https://shop.example/p/1"}, &outputs)

	if err != nil || !slices.Equal(outputs.Visits, []Visit{{Host: "shop.example"}}) {
		t.Errorf("got %v and the error %v", outputs.Visits, err)
	}
}

func TestAURLWithoutAHostIsRejected(t *testing.T) {
	err := visit(Hit{URL: "nonsense"}, &Outputs{})

	if err == nil {
		t.Error("it was accepted")
	}
}
