// Runs a declared view: the contract's two calls, apart from how their data lies in memory.

package weirhouse

import (
	"fmt"
	"reflect"
	"strings"
)

// view is a plugin's function, with the columns that it reads and writes.
type view struct {
	// input is the struct column whose members the view reads.
	input *column
	// row is the variable that is passed to the function.
	row     reflect.Value
	outputs []*output
	// setup makes call from the config.
	setup func(configJSON string) (func() error, error)
	call  func() error
}

// output is one field of the function's outputs, and what it has been given during a batch.
type output struct {
	name   string
	copied []string
	// slice is the field that the function appends to.
	slice reflect.Value
	// computed is the struct column that the rows are written to.
	computed *column
	// origins has the input row behind each of them.
	origins []uint32
}

type reject struct {
	row    int
	reason string
}

// describeView checks the types of the function's two variables.
func describeView(row, outputs reflect.Value) (*view, error) {
	input, err := describeRow(row.Type())
	if err != nil {
		return nil, err
	}
	if outputs.Kind() != reflect.Struct {
		return nil, fmt.Errorf("the outputs are a %s; make them a struct, with a slice of rows for each", outputs.Type())
	}
	members, err := membersOf(outputs.Type())
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, fmt.Errorf("%s has no outputs; give it a field that is a slice of rows", outputs.Type())
	}

	view := &view{input: input, row: row}
	for _, member := range members {
		output, err := describeOutput(member, outputs.Field(member.index))
		if err != nil {
			return nil, err
		}
		view.outputs = append(view.outputs, output)
	}
	return view, nil
}

func describeOutput(member member, slice reflect.Value) (*output, error) {
	if slice.Kind() != reflect.Slice || slice.Type().Elem().Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is a %s; an output must be a slice of structs", member.place, slice.Type())
	}
	computed, err := describeRow(slice.Type().Elem())
	if err != nil {
		return nil, err
	}

	output := &output{name: member.name, slice: slice, computed: computed}
	for name := range strings.SplitSeq(member.tag.Get("copy"), ",") {
		if trimmed := strings.TrimSpace(name); trimmed != "" {
			output.copied = append(output.copied, trimmed)
		}
	}
	return output, nil
}

func (view *view) configure(configJSON string) (err error) {
	defer recoverAsError(&err)
	view.call, err = view.setup(configJSON)
	return err
}

// transform calls the function for each row in view.input, and leaves what it gave in view.outputs.
func (view *view) transform(rowCount int) (rejects []reject, err error) {
	defer recoverAsError(&err)
	for _, output := range view.outputs {
		output.computed.clear()
		output.origins = output.origins[:0]
	}

	for row := range rowCount {
		if reason := view.callForRow(row); reason != nil {
			rejects = append(rejects, reject{row, reason.Error()})
			continue
		}
		for _, output := range view.outputs {
			if err := output.writeAppended(row); err != nil {
				return nil, fmt.Errorf("in the output %s, %w", output.name, err)
			}
		}
	}
	return rejects, nil
}

// callForRow returns why the row is rejected, if it is.
func (view *view) callForRow(row int) error {
	for _, output := range view.outputs {
		// Its array is not used again, since the function may have assigned a slice that it keeps.
		output.slice.SetZero()
	}
	view.row.SetZero()
	if err := view.input.read(row, view.row); err != nil {
		return err
	}
	seedRandom(row)
	return view.call()
}

func (output *output) writeAppended(origin int) error {
	for index := range output.slice.Len() {
		if err := output.computed.write(output.slice.Index(index)); err != nil {
			return err
		}
		output.origins = append(output.origins, uint32(origin))
	}
	return nil
}
