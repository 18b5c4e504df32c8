//go:build !wasip1

// Stands in for the host under `go test`.

package weirhouse

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
)

const isInSandbox = false

// fakeHost is shared by all of a package's tests.
var fakeHost = struct {
	sync.Mutex
	files    map[string][]byte
	tables   map[string][]map[string]any
	indexes  []map[string][]byte
	counters map[string]uint64
}{
	files:    map[string][]byte{},
	tables:   map[string][]map[string]any{},
	counters: map[string]uint64{},
}

// FakeFile gives a test a file for [OpenFile] and [ReadFile]. It does not exist in the sandbox.
func FakeFile(name string, content []byte) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	fakeHost.files[name] = content
}

// FakeTable gives a test a file for [OpenTable]. It does not exist in the sandbox.
//
// To stand in for an .mmdb file, give each row its address under the key that the plugin passes to OpenTable.
func FakeTable(name string, rows ...map[string]any) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	fakeHost.tables[name] = rows
	fakeHost.files[name] = nil
}

// TakeCount gives a test what has been added to a counter, and sets that to zero. It does not exist in the sandbox.
func TakeCount(name string) uint64 {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	count := fakeHost.counters[name]
	delete(fakeHost.counters, name)
	return count
}

func hostLog(_ Level, message string) {
	fmt.Fprintln(os.Stderr, message)
}

func hostCount(name string, amount uint64) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	fakeHost.counters[name] += amount
}

func hostSuggestTable(string, Engine, []string) {}

func seedRandom(int) {}

func hostRandom() uint64 {
	return rand.Uint64()
}

func fakeFile(name string) ([]byte, error) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	content, exists := fakeHost.files[name]
	if !exists {
		return nil, fmt.Errorf("there is no file named %q; give the test one with weirhouse.FakeFile", name)
	}
	return content, nil
}

func fakeTable(name string) ([]map[string]any, error) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	rows, exists := fakeHost.tables[name]
	if !exists {
		return nil, fmt.Errorf("there is no table named %q; give the test one with weirhouse.FakeTable", name)
	}
	return rows, nil
}

func hostFileSize(file string) (int64, error) {
	content, err := fakeFile(file)
	return int64(len(content)), err
}

func hostReadFile(file string, offset int64, into []byte) (int, error) {
	content, err := fakeFile(file)
	start := min(offset, int64(len(content)))
	return copy(into, content[start:]), err
}

// hostColumns gives those of the first row, in the order of their names.
func hostColumns(file string) ([]TableColumn, error) {
	rows, err := fakeTable(file)
	if len(rows) == 0 {
		return nil, err
	}
	var columns []TableColumn
	for _, name := range slices.Sorted(maps.Keys(rows[0])) {
		columns = append(columns, TableColumn{name, "String"})
	}
	return columns, nil
}

func hostOpenTable(file, key string, wanted []string) (uint32, error) {
	rows, err := fakeTable(file)
	if err != nil {
		return 0, err
	}
	index := map[string][]byte{}
	for _, row := range rows {
		keyValue, hasKey := row[key]
		if !hasKey {
			return 0, fmt.Errorf("a row of %s lacks the column %q", file, key)
		}
		keyText := fmt.Sprint(keyValue)
		if index[keyText] != nil {
			return 0, fmt.Errorf("two rows of %s have the key %q", file, keyText)
		}
		index[keyText], err = json.Marshal(pick(row, wanted))
		if err != nil {
			return 0, err
		}
	}

	fakeHost.Lock()
	defer fakeHost.Unlock()
	fakeHost.indexes = append(fakeHost.indexes, index)
	return uint32(len(fakeHost.indexes) - 1), nil
}

// pick gives nil for a column that the row lacks, as the host gives null.
func pick(row map[string]any, wanted []string) map[string]any {
	if len(wanted) == 0 {
		return row
	}
	picked := map[string]any{}
	for _, name := range wanted {
		picked[name] = row[name]
	}
	return picked
}

func hostFind(table uint32, key string) (row []byte, isFound bool, err error) {
	fakeHost.Lock()
	defer fakeHost.Unlock()
	row, isFound = fakeHost.indexes[table][key]
	return row, isFound, nil
}
