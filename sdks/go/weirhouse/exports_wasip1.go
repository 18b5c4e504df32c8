// The contract's `view`, in the canonical ABI. Each record here has the layout that wit/README.md gives.

package weirhouse

import "unsafe"

type wireField struct {
	name       list
	kind       uint32
	payload    uint32
	isNullable uint32
}

type wireColumn struct {
	length   uint32
	validity list
	offsets  list
	values   list
}

type wireOutput struct {
	name     list
	computed list
	copied   list
}

type wireRows struct {
	length     uint32
	columns    list
	hasOrigins uint32
	origins    list
}

type wireReject struct {
	row    uint32
	reason list
}

// wireResult is the result of both calls, since a plan and an outcome are each two lists. An error is in first.
type wireResult struct {
	isError uint32
	first   list
	second  list
}

// The host reads these after a call has returned, so they stay until the next one.
var (
	callResult wireResult
	callOutbox outbox
)

func beginCall() {
	callOutbox = outbox{}
}

func endCall(result wireResult) unsafe.Pointer {
	releaseInbox(inboxPosition{})
	callResult = result
	return unsafe.Pointer(&callResult)
}

func failCall(err error) unsafe.Pointer {
	return endCall(wireResult{isError: 1, first: callOutbox.lendString(err.Error())})
}

//go:wasmexport weirhouse:plugin/view@1.1.0#configure
func configure(configAddress, configLength, _, _ uint32) unsafe.Pointer {
	beginCall()
	view, err := declaredView()
	if err != nil {
		return failCall(err)
	}
	if err := view.configure(copyString(list{configAddress, configLength})); err != nil {
		return failCall(err)
	}
	sendSuggestions()

	var outputs []wireOutput
	for _, output := range view.outputs {
		outputs = append(outputs, wireOutput{
			name:     callOutbox.lendString(output.name),
			computed: lendSchema(output.computed),
			copied:   callOutbox.lendStrings(output.copied),
		})
	}
	return endCall(wireResult{first: lendSchema(view.input), second: lend(&callOutbox, outputs)})
}

func lendSchema(row *column) list {
	var fields []wireField
	for _, column := range row.descendants() {
		field := wireField{
			name:    callOutbox.lendString(column.name),
			kind:    uint32(column.codec.kind),
			payload: column.codec.payload,
		}
		if column.isNullable {
			field.isNullable = 1
		}
		fields = append(fields, field)
	}
	return lend(&callOutbox, fields)
}

//go:wasmexport weirhouse:plugin/view@1.1.0#transform
func transform(rowCount, columnsAddress, columnCount uint32) unsafe.Pointer {
	beginCall()
	given := itemsOf[wireColumn](list{columnsAddress, columnCount})
	for index, column := range declared.input.descendants() {
		column.validity = itemsOf[byte](given[index].validity)
		column.offsets = itemsOf[byte](given[index].offsets)
		column.values = itemsOf[byte](given[index].values)
	}

	rejects, err := declared.transform(int(rowCount))
	if err != nil {
		return failCall(err)
	}
	return endCall(wireResult{first: lendOutputs(declared.outputs), second: lendRejects(rejects)})
}

func lendOutputs(outputs []*output) list {
	var rows []wireRows
	for _, output := range outputs {
		rows = append(rows, wireRows{
			length:     uint32(len(output.origins)),
			columns:    lendColumns(output.computed),
			hasOrigins: 1,
			origins:    lend(&callOutbox, output.origins),
		})
	}
	return lend(&callOutbox, rows)
}

func lendColumns(row *column) list {
	var columns []wireColumn
	for _, column := range row.descendants() {
		columns = append(columns, wireColumn{
			length:   uint32(column.length),
			validity: lend(&callOutbox, column.validity),
			offsets:  lend(&callOutbox, column.offsets),
			values:   lend(&callOutbox, column.values),
		})
	}
	return lend(&callOutbox, columns)
}

func lendRejects(rejects []reject) list {
	var records []wireReject
	for _, reject := range rejects {
		records = append(records, wireReject{uint32(reject.row), callOutbox.lendString(reject.reason)})
	}
	return lend(&callOutbox, records)
}
