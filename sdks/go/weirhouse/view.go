// How a plugin declares its function.

package weirhouse

import (
	"errors"
	"fmt"
	"reflect"
)

// Func is a plugin's function, which is called once for each row. It is a plain function, so a test can call it.
//
// Each field of the struct In reads the stream's column of that name, and no other column enters the sandbox.
//
// Each field of the struct Out is an output: a slice of structs, which is empty at each call. Its tag `copy:"a,b"`
// names columns that the host adds from the input row. That is cheaper than passing their values through.
//
// An error makes the row a dead letter, with the error's text as the reason. What was appended for the row is dropped,
// and the other rows go on. A panic fails the whole batch, which the host then halves until it finds the row. That
// costs far more.
type Func[In, Out any] = func(row In, outputs *Out) error

// View declares the plugin's function. Call it once, from an init function, since main never runs.
//
// Such a plugin takes no config. If its types cannot be columns, it does not start, and `go test` panics.
func View[In, Out any](function Func[In, Out]) {
	ViewWithSetup(func(struct{}) (Func[In, Out], error) {
		return function, nil
	})
}

// ViewWithSetup is like [View], for a plugin that has a config or opens files. Each instance calls setup once, before
// any row, and an error from that refuses the config.
//
// Config is a struct, or a map with string keys. A key that the struct has no field for is refused. A field whose key
// is missing stays zero, unless it has the tag `required:"true"`.
func ViewWithSetup[Config, In, Out any](setup func(config Config) (Func[In, Out], error)) {
	if declared != nil {
		refuseDeclaration(errors.New("the plugin declares two views; call weirhouse.View only once"))
		return
	}
	view, err := newView(setup)
	if err != nil {
		refuseDeclaration(err)
		return
	}
	declared = view
}

var (
	declared *view
	// declarationError is why the plugin cannot start, if it has declared something wrong.
	declarationError error
)

// refuseDeclaration keeps the error for the host, which shows it better than it could a panic at start-up.
func refuseDeclaration(err error) {
	if !isInSandbox {
		panic(err)
	}
	declarationError = err
}

// declaredView gives the plugin's view, or why it has none.
func declaredView() (*view, error) {
	if declarationError != nil {
		return nil, declarationError
	}
	if declared == nil {
		return nil, errors.New("the plugin declares no view; call weirhouse.View from an init function, and not from main")
	}
	return declared, nil
}

// newView hides the author's types behind reflection, so that the rest of the package has no type parameters.
func newView[Config, In, Out any](setup func(Config) (Func[In, Out], error)) (*view, error) {
	var row In
	var outputs Out
	view, err := describeView(reflect.ValueOf(&row).Elem(), reflect.ValueOf(&outputs).Elem())
	if err != nil {
		return nil, err
	}

	view.setup = func(configJSON string) (func() error, error) {
		var config Config
		if err := decodeConfig([]byte(configJSON), reflect.ValueOf(&config).Elem()); err != nil {
			return nil, fmt.Errorf("its `config` is wrong: %w", err)
		}
		function, err := setup(config)
		if err != nil {
			return nil, err
		}
		if function == nil {
			return nil, errors.New("its setup returned neither a function nor an error")
		}
		return func() error { return function(row, &outputs) }, nil
	}
	return view, nil
}
