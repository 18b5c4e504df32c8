// What a plugin tells the host besides its rows: log lines, counts, and the tables that it wants.

package weirhouse

import (
	"fmt"
)

// Level is how much a log line matters.
type Level uint32

// The levels, in the contract's order. Logging an Error fails nothing.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf writes a line to the host's log. So do stdout, at Info, and stderr and the package log, at Warn.
func Logf(level Level, format string, arguments ...any) {
	hostLog(min(level, Error), fmt.Sprintf(format, arguments...))
}

// Count adds to a counter, which appears in the host's metrics once the batch is stored.
//
// It panics unless the name has 1 to 64 ASCII letters, digits and '_'. A step has at most 64 counters.
func Count(name string, amount uint64) {
	if !isCounterName(name) {
		panic(fmt.Sprintf("%q cannot name a counter; use 1 to %d ASCII letters, digits and '_'", name, maxNameBytes))
	}
	hostCount(name, amount)
}

const maxNameBytes = 64

func isCounterName(name string) bool {
	for _, character := range name {
		isLetter := 'a' <= character && character <= 'z' || 'A' <= character && character <= 'Z'
		isDigit := '0' <= character && character <= '9'
		if !isLetter && !isDigit && character != '_' {
			return false
		}
	}
	return name != "" && len(name) <= maxNameBytes
}

// Engine is what a table does with rows that have the same key: [KeepAll], [Replacing] or [Aggregating].
type Engine interface{ isEngine() }

// KeepAll is a MergeTree.
type KeepAll struct{}

// Replacing is a ReplacingMergeTree, which keeps one row of each key.
type Replacing struct {
	// Version names the column whose highest value is kept. If it is empty, the last row is.
	Version string
	// IsDeleted names the column in which a 1 deletes the key. It may be empty, and needs a Version.
	IsDeleted string
}

// Aggregating is an AggregatingMergeTree. Each column must be in the key, or in the list for how it is combined.
type Aggregating struct {
	Sum, Min, Max []string
}

func (KeepAll) isEngine()     {}
func (Replacing) isEngine()   {}
func (Aggregating) isEngine() {}

// SuggestTable tells `weirhouse ddl` what table to make for an output. The key is the columns of its ORDER BY.
//
// Call it from an init function, or from the setup of [ViewWithSetup]. Later it does nothing.
func SuggestTable(output string, engine Engine, key ...string) {
	hostSuggestTable(output, engine, key)
}
