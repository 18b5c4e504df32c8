// Reference data: what the step's `files` give the plugin.

package weirhouse

import (
	"fmt"
	"io"
	"reflect"
)

// maxReadBytes bounds what the host copies at once, since the memory that it copies to is never given back.
const maxReadBytes = 1 << 20

// File is one of the step's `files`, as bytes. It is an [io.ReaderAt], an [io.Reader] and an [io.Seeker].
//
// The host holds it once for all instances, and only what is read enters the sandbox. It never changes for an
// instance, so a plugin may keep what it has read.
type File struct {
	*io.SectionReader
	name string
}

// OpenFile opens the file that has this name in the step's `files`. It need not be closed.
func OpenFile(name string) (*File, error) {
	size, err := hostFileSize(name)
	if err != nil {
		return nil, err
	}
	return &File{io.NewSectionReader(fileReader{name}, 0, size), name}, nil
}

// ReadFile copies a whole file into the instance's memory, which counts towards `max_memory`.
func ReadFile(name string) ([]byte, error) {
	file, err := OpenFile(name)
	if err != nil {
		return nil, err
	}
	content := make([]byte, file.Size())
	if _, err := io.ReadFull(file, content); err != nil {
		return nil, err
	}
	return content, nil
}

// TableColumn is one column of a file that is a table.
type TableColumn struct {
	Name string
	// Type is as ClickHouse writes it, if the file is a query's result. Otherwise it is String.
	Type string
}

// Columns lists those of a query's result, or of a .csv, .tsv or .jsonl file.
func (file *File) Columns() ([]TableColumn, error) {
	return hostColumns(file.name)
}

type fileReader struct{ name string }

func (reader fileReader) ReadAt(into []byte, offset int64) (int, error) {
	total := 0
	for total < len(into) {
		end := min(total+maxReadBytes, len(into))
		count, err := hostReadFile(reader.name, offset+int64(total), into[total:end])
		if err != nil {
			return total, err
		}
		if count == 0 {
			return total, io.EOF
		}
		total += count
	}
	return total, nil
}

// Table looks up the rows of a query's result, or of a .csv, .tsv, .jsonl or .mmdb file. The host holds its index.
type Table[Row any] struct {
	file   string
	number uint32
}

// OpenTable prepares to look rows up by the column key. It fails if two rows have the same key.
//
// Row is a struct with a field for each column that is wanted, or a map[string]any for all of them. A field that may
// be null must be a pointer. Text is parsed if its field is a number, a bool or a time.
//
// In an .mmdb file the key is an IP address, so key is ignored. Its columns are paths, as in the tag
// `column:"country.iso_code"`.
func OpenTable[Row any](file, key string) (*Table[Row], error) {
	wanted, err := wantedColumns(reflect.TypeFor[Row]())
	if err != nil {
		return nil, err
	}
	number, err := hostOpenTable(file, key, wanted)
	if err != nil {
		return nil, err
	}
	return &Table[Row]{file, number}, nil
}

func wantedColumns(rowType reflect.Type) ([]string, error) {
	switch rowType.Kind() {
	case reflect.Map:
		return nil, nil
	case reflect.Struct:
		members, err := membersOf(rowType)
		return namesOf(members), err
	}
	return nil, fmt.Errorf("a table's row is a %s; make it a struct, with a field for each column", rowType)
}

// Find gives the row whose key has this text, or nil if there is none.
func (table *Table[Row]) Find(key string) (*Row, error) {
	text, isFound, err := hostFind(table.number, key)
	if err != nil || !isFound {
		return nil, err
	}

	row := new(Row)
	decoder := jsonDecoder{isForTable: true}
	if err := decoder.decode(text, reflect.ValueOf(row).Elem(), table.file); err != nil {
		return nil, fmt.Errorf("in the row with the key %q, %w", key, err)
	}
	return row, nil
}
