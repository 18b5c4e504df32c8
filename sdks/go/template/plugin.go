package main

import (
	"errors"
	"strings"

	"weirhouse"
)

type Hit struct{ URL string }

type Visit struct{ Host string }

type Outputs struct {
	Visits []Visit `copy:"ts,user_id"` // gathered by the host; these never enter the sandbox
}

func visit(hit Hit, outputs *Outputs) error {
	if !strings.Contains(hit.URL, "://") {
		return errors.New("url has no host")
	}
	outputs.Visits = append(outputs.Visits, Visit{Host: strings.Split(hit.URL, "/")[2]})
	return nil
}

func init() { weirhouse.View(visit) }

func main() {} // Go needs it, and it never runs
