// Lists the fields of a struct, by the names that they have outside Go.

package weirhouse

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"unicode"
)

// member is a field of a row, a tuple, a config or the outputs.
type member struct {
	// name is that of its column, key or output.
	name string
	// place names it in an error, as in Hit.URL.
	place  string
	index  int
	goType reflect.Type
	tag    reflect.StructTag
}

// knownMembers has a []member for each struct type, since a table's rows ask for them at each look-up.
var knownMembers sync.Map

func membersOf(structType reflect.Type) ([]member, error) {
	if members, isKnown := knownMembers.Load(structType); isKnown {
		return members.([]member), nil
	}
	members, err := listMembers(structType)
	if err != nil {
		return nil, err
	}
	knownMembers.Store(structType, members)
	return members, nil
}

func listMembers(structType reflect.Type) ([]member, error) {
	var members []member
	for index := range structType.NumField() {
		field := structType.Field(index)
		name := outsideName(field)
		if name == "-" {
			continue
		}

		place := strings.TrimPrefix(structType.Name()+"."+field.Name, ".")
		if field.Anonymous {
			return nil, fmt.Errorf("%s is embedded; give it a name, or list its fields", place)
		}
		if !field.IsExported() {
			return nil, fmt.Errorf("%s is not exported; begin it with a capital, or tag it `column:\"-\"`", place)
		}
		for _, earlier := range members {
			if earlier.name == name {
				return nil, fmt.Errorf("%s and %s are both named %s; rename one", earlier.place, place, name)
			}
		}
		members = append(members, member{name, place, index, field.Type, field.Tag})
	}
	return members, nil
}

func namesOf(members []member) []string {
	var names []string
	for _, member := range members {
		names = append(names, member.name)
	}
	return names
}

func outsideName(field reflect.StructField) string {
	if name := field.Tag.Get("column"); name != "" {
		return name
	}
	if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
		return name
	}
	return snakeCase(field.Name)
}

// snakeCase keeps an initialism as one word, so HTTPStatus is http_status, and UserIDs is user_ids.
func snakeCase(name string) string {
	letters := []rune(name)
	var snake strings.Builder
	for index, letter := range letters {
		if index > 0 && beginsWord(letters, index) {
			snake.WriteByte('_')
		}
		snake.WriteRune(unicode.ToLower(letter))
	}
	return snake.String()
}

func beginsWord(letters []rune, index int) bool {
	previous := letters[index-1]
	if !unicode.IsUpper(letters[index]) || previous == '_' {
		return false
	}
	if !unicode.IsUpper(previous) {
		return true
	}
	// The capital before a small letter begins the word after an initialism, except in the likes of IDs and IPv4.
	rest := letters[index+1:]
	if len(rest) == 0 || !unicode.IsLower(rest[0]) {
		return false
	}
	isOneLetter := len(rest) == 1 || !unicode.IsLower(rest[1])
	isSuffix := isOneLetter && (rest[0] == 's' || rest[0] == 'v')
	return !isSuffix
}
