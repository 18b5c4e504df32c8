// The memory through which data passes to and from the host. wit/README.md has the layout of each record.

package weirhouse

import (
	"strings"
	"unsafe"
)

// sbrk takes memory that Go's heap will never use. It calls neither the collector nor the host.
//
//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

const (
	minChunkBytes = 256 << 10
	// maxChunks cannot be reached, since each chunk adds a quarter or more to the total, which ends at 4 GiB.
	maxChunks = 64
	// alignment is the most that any of the contract's types needs.
	alignment = 8
)

// inbox holds what the host writes into the plugin: the arguments of a call, and the results of the host's functions.
//
// It is outside Go's heap, because cabi_realloc may not call the host, and a heap allocation can run the collector,
// which reads the host's clocks. It is used as a stack, so the same chunks serve every call.
var inbox struct {
	chunks     [maxChunks][]byte
	totalBytes int
	top        inboxPosition
}

type inboxPosition struct {
	chunk  int
	offset int
}

// hasStarted is false while the WASI adapter allocates its stack and its state, which it keeps for good.
var hasStarted bool

func init() {
	hasStarted = true
}

//go:wasmexport cabi_realloc
func reallocate(old unsafe.Pointer, oldSize, _, size uint32) unsafe.Pointer {
	if !hasStarted {
		return sbrk(uintptr(size))
	}
	memory := allocateInInbox(int(size))
	if oldSize > 0 {
		copy(unsafe.Slice((*byte)(memory), size), unsafe.Slice((*byte)(old), oldSize))
	}
	return memory
}

func allocateInInbox(size int) unsafe.Pointer {
	size = (size + alignment - 1) / alignment * alignment
	for {
		if inbox.chunks[inbox.top.chunk] == nil {
			// The spare half takes the next batches, which may be a little larger.
			chunkBytes := max(size+size/2, inbox.totalBytes/4, minChunkBytes)
			inbox.chunks[inbox.top.chunk] = unsafe.Slice((*byte)(sbrk(uintptr(chunkBytes))), chunkBytes)
			inbox.totalBytes += chunkBytes
		}
		free := inbox.chunks[inbox.top.chunk][inbox.top.offset:]
		if size < len(free) {
			inbox.top.offset += size
			return unsafe.Pointer(&free[0])
		}
		inbox.top = inboxPosition{chunk: inbox.top.chunk + 1}
	}
}

// releaseInbox frees all that the host has written since the top was at this position.
func releaseInbox(position inboxPosition) {
	inbox.top = position
}

// list is the canonical ABI's list or string.
type list struct {
	address uint32
	length  uint32
}

// itemsOf gives a list that the host wrote, without copying it.
func itemsOf[T any](items list) []T {
	if items.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, items.address)), items.length)
}

func copyString(text list) string {
	return string(itemsOf[byte](text))
}

// outbox keeps the collector from freeing what the host is to read, since it does not see an address in a list.
type outbox struct {
	kept []unsafe.Pointer
}

// lend gives the host a slice, without copying it.
func lend[T any](box *outbox, items []T) list {
	if len(items) == 0 {
		return list{}
	}
	start := unsafe.Pointer(&items[0])
	box.kept = append(box.kept, start)
	return list{uint32(uintptr(start)), uint32(len(items))}
}

func (box *outbox) lendString(text string) list {
	return lend(box, []byte(validText(text)))
}

func (box *outbox) lendStrings(texts []string) list {
	var lists []list
	for _, text := range texts {
		lists = append(lists, box.lendString(text))
	}
	return lend(box, lists)
}

// validText mends a name or a message, since a string that is not UTF-8 would trap.
func validText(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}
