// The contract's `suggest-table`, in the canonical ABI.

package weirhouse

import (
	"maps"
	"slices"
)

//go:wasmimport weirhouse:plugin/host@1.1.0 suggest-table
func wasmSuggestTable(output string, engine, word0, word1, word2, word3, word4, word5, keyAddress, keyLength uint32)

// The cases of the variant `table-engine`.
const (
	engineKeepAll = iota
	engineReplacing
	engineAggregating
)

// The cases of the enum `merge-function`.
const (
	mergeSum = iota
	mergeMin
	mergeMax
)

type wireMergedColumn struct {
	name     list
	function uint32
}

// suggestions has the latest for each output. They wait for `configure`, since init functions run before that.
var suggestions = map[string]suggestion{}

type suggestion struct {
	engine Engine
	key    []string
}

func hostSuggestTable(output string, engine Engine, key []string) {
	suggestions[output] = suggestion{engine, key}
}

func sendSuggestions() {
	for _, output := range slices.Sorted(maps.Keys(suggestions)) {
		engine, words := flattenEngine(suggestions[output].engine)
		key := callOutbox.lendStrings(suggestions[output].key)
		wasmSuggestTable(validText(output), engine, words[0], words[1], words[2], words[3], words[4], words[5],
			key.address, key.length)
	}
}

// flattenEngine gives the variant's case, and what that carries.
func flattenEngine(engine Engine) (uint32, [6]uint32) {
	switch engine := engine.(type) {
	case *Replacing:
		return flattenEngine(*engine)
	case *Aggregating:
		return flattenEngine(*engine)
	case Replacing:
		words := append(flattenOption(engine.Version), flattenOption(engine.IsDeleted)...)
		return engineReplacing, [6]uint32(words)
	case Aggregating:
		columns := lend(&callOutbox, slices.Concat(
			mergedColumns(engine.Sum, mergeSum),
			mergedColumns(engine.Min, mergeMin),
			mergedColumns(engine.Max, mergeMax),
		))
		return engineAggregating, [6]uint32{columns.address, columns.length}
	}
	return engineKeepAll, [6]uint32{}
}

// flattenOption takes an empty name to be none.
func flattenOption(name string) []uint32 {
	if name == "" {
		return []uint32{0, 0, 0}
	}
	text := callOutbox.lendString(name)
	return []uint32{1, text.address, text.length}
}

func mergedColumns(names []string, function uint32) []wireMergedColumn {
	var columns []wireMergedColumn
	for _, name := range names {
		columns = append(columns, wireMergedColumn{callOutbox.lendString(name), function})
	}
	return columns
}
