// The contract's `host` and `files`, in the canonical ABI. host_native.go has the same functions for tests.

package weirhouse

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
	"unsafe"
)

const isInSandbox = true

//go:wasmimport weirhouse:plugin/host@1.1.0 log
func wasmLog(level Level, message string)

//go:wasmimport weirhouse:plugin/host@1.1.0 count
func hostCount(name string, amount uint64)

//go:wasmimport weirhouse:plugin/host@1.1.0 seed-random
func wasmSeedRandom(row uint32)

//go:wasmimport weirhouse:plugin/host@1.1.0 random
func hostRandom() uint64

//go:wasmimport weirhouse:plugin/files@1.1.0 size
func wasmSize(file string, reply unsafe.Pointer)

//go:wasmimport weirhouse:plugin/files@1.1.0 read
func wasmRead(file string, offset uint64, length uint32, reply unsafe.Pointer)

//go:wasmimport weirhouse:plugin/files@1.1.0 columns
func wasmColumns(file string, reply unsafe.Pointer)

//go:wasmimport weirhouse:plugin/files@1.1.0 open-table
func wasmOpenTable(file, key string, wantedAddress, wantedLength uint32, reply unsafe.Pointer)

//go:wasmimport weirhouse:plugin/files@1.1.0 find
func wasmFind(table uint32, key string, reply unsafe.Pointer)

func hostLog(level Level, message string) {
	wasmLog(level, validText(message))
}

// reply is where a function of `files` puts its result. It is not on the stack, which can move while the host is
// calling cabi_realloc.
var reply struct {
	_       [0]uint64
	isError uint8
	// words begins at offset 4.
	words [3]uint32
}

func replyList(firstWord int) list {
	return list{reply.words[firstWord], reply.words[firstWord+1]}
}

func replyError(firstWord int) error {
	return errors.New(copyString(replyList(firstWord)))
}

func hostFileSize(file string) (int64, error) {
	defer releaseInbox(inbox.top)
	wasmSize(validText(file), unsafe.Pointer(&reply))
	// A u64 is aligned to 8 bytes, so both the size and the error start at words[1].
	if reply.isError != 0 {
		return 0, replyError(1)
	}
	return int64(reply.words[1]) | int64(reply.words[2])<<32, nil
}

func hostReadFile(file string, offset int64, into []byte) (int, error) {
	defer releaseInbox(inbox.top)
	wasmRead(validText(file), uint64(offset), uint32(len(into)), unsafe.Pointer(&reply))
	if reply.isError != 0 {
		return 0, replyError(0)
	}
	return copy(into, itemsOf[byte](replyList(0))), nil
}

type wireTableColumn struct {
	name     list
	typeName list
}

func hostColumns(file string) ([]TableColumn, error) {
	defer releaseInbox(inbox.top)
	wasmColumns(validText(file), unsafe.Pointer(&reply))
	if reply.isError != 0 {
		return nil, replyError(0)
	}
	var columns []TableColumn
	for _, column := range itemsOf[wireTableColumn](replyList(0)) {
		columns = append(columns, TableColumn{copyString(column.name), copyString(column.typeName)})
	}
	return columns, nil
}

func hostOpenTable(file, key string, wanted []string) (uint32, error) {
	defer releaseInbox(inbox.top)
	names := callOutbox.lendStrings(wanted)
	wasmOpenTable(validText(file), validText(key), names.address, names.length, unsafe.Pointer(&reply))
	if reply.isError != 0 {
		return 0, replyError(0)
	}
	return reply.words[0], nil
}

func hostFind(table uint32, key string) (row []byte, isFound bool, err error) {
	if !utf8.ValidString(key) {
		return nil, false, fmt.Errorf("the key %q is not UTF-8, and so cannot be looked up", key)
	}
	defer releaseInbox(inbox.top)
	wasmFind(table, key, unsafe.Pointer(&reply))
	if reply.isError != 0 {
		return nil, false, replyError(0)
	}
	isSome := uint8(reply.words[0]) != 0
	if !isSome {
		return nil, false, nil
	}
	return bytes.Clone(itemsOf[byte](replyList(1))), true, nil
}
