// Chooses the column for each Go type.

package weirhouse

import (
	"fmt"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
)

// maxDepth is the host's limit. It also ends the description of a type that contains itself.
const maxDepth = 32

// declaration is what a field says of the values inside it.
type declaration struct {
	// place names the field in an error.
	place string
	// typeTag is its tag `type` without spaces, or empty.
	typeTag string
	depth   int
}

// describeRow gives a struct column. It may have no members, as a row that only has copied columns does.
func describeRow(rowType reflect.Type) (*column, error) {
	if rowType.Kind() != reflect.Struct {
		return nil, fmt.Errorf("a row is a %s; make it a struct, with a field for each column", rowType)
	}
	return describeStruct(rowType, 0)
}

func describeStruct(structType reflect.Type, depth int) (*column, error) {
	members, err := membersOf(structType)
	if err != nil {
		return nil, err
	}
	parent := &column{codec: structCodec(members)}
	for _, member := range members {
		typeTag := strings.ReplaceAll(member.tag.Get("type"), " ", "")
		child, err := describe(member.goType, declaration{member.place, typeTag, depth})
		if err != nil {
			return nil, err
		}
		child.name = member.name
		parent.children = append(parent.children, child)
	}
	return parent, nil
}

func describe(goType reflect.Type, field declaration) (*column, error) {
	field.depth++
	if field.depth > maxDepth {
		return nil, fmt.Errorf("%s is nested more than %d deep; a type cannot contain itself", field.place, maxDepth)
	}
	isPointer := goType.Kind() == reflect.Pointer
	if isPointer {
		goType = goType.Elem()
	}

	column, err := describeValue(goType, field)
	if err != nil {
		return nil, err
	}
	column.place = field.place
	column.isNullable = isPointer
	return column, nil
}

func describeValue(goType reflect.Type, field declaration) (*column, error) {
	if choose := codecChooser(goType); choose != nil {
		codec, err := choose(field.typeTag)
		if err != nil {
			return nil, fmt.Errorf("%s cannot have the tag `type:%q`; a %s %w", field.place, field.typeTag, goType, err)
		}
		return &column{codec: codec}, nil
	}

	switch goType.Kind() {
	case reflect.Map:
		if keyOrder(goType.Key()) == nil {
			return nil, fmt.Errorf("%s has keys that are not strings or integers; make it a weirhouse.Pairs", field.place)
		}
		return describeMap(goType.Key(), goType.Elem(), mapCodec(), field)
	case reflect.Slice:
		if goType.Implements(reflect.TypeFor[pairList]()) {
			pairType := goType.Elem()
			return describeMap(pairType.Field(0).Type, pairType.Field(1).Type, sliceCodec(kindMap), field)
		}
		item, err := describe(goType.Elem(), field)
		return &column{codec: sliceCodec(kindArray), children: []*column{item}}, err
	case reflect.Struct:
		return describeTuple(goType, field)
	}
	return nil, fmt.Errorf("%s holds a %s, which cannot be a column; `go doc weirhouse` lists the types that can",
		field.place, goType)
}

func describeTuple(structType reflect.Type, field declaration) (*column, error) {
	if field.typeTag != "" {
		return nil, fmt.Errorf("%s cannot have the tag `type:%q`; put that on a member", field.place, field.typeTag)
	}
	// Such a struct is most likely another package's, whose fields the author cannot change.
	if !slices.ContainsFunc(reflect.VisibleFields(structType), reflect.StructField.IsExported) {
		return nil, fmt.Errorf("%s holds a %s, which has no exported field, and so cannot be a column",
			field.place, structType)
	}
	return describeStruct(structType, field.depth)
}

func describeMap(keyType, valueType reflect.Type, codec codec, field declaration) (*column, error) {
	key, err := describe(keyType, declaration{place: field.place, depth: field.depth})
	if err != nil {
		return nil, err
	}
	if key.isNullable || len(key.children) > 0 {
		return nil, fmt.Errorf("%s has a %s as its key; use a string, a number or the like", field.place, keyType)
	}
	value, err := describe(valueType, field)
	if err != nil {
		return nil, err
	}

	key.name = "key"
	value.name = "value"
	pairMembers := []member{{index: 0}, {index: 1}}
	pair := &column{codec: structCodec(pairMembers), children: []*column{key, value}}
	return &column{codec: codec, children: []*column{pair}}, nil
}

// chooser gives a type's codec for a tag `type`, which may be empty. Its error says what tags the type takes.
type chooser func(typeTag string) (codec, error)

// codecChooser is nil for a type that is not a scalar.
func codecChooser(goType reflect.Type) chooser {
	switch goType {
	case reflect.TypeFor[time.Time]():
		return chooseTimeCodec
	case reflect.TypeFor[netip.Addr]():
		return chooseAddressCodec
	case reflect.TypeFor[big.Int]():
		return chooseBigIntCodec
	case reflect.TypeFor[big.Rat]():
		return chooseDecimalCodec
	case reflect.TypeFor[UUID]():
		return only(byteArrayCodec(kindUUID, uuidBytes))
	}

	switch goType.Kind() {
	case reflect.Bool:
		return only(boolCodec())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return only(intCodec(goType.Bits()))
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return only(uintCodec(goType.Bits()))
	case reflect.Float32, reflect.Float64:
		return only(floatCodec(goType.Bits()))
	case reflect.String:
		return only(textCodec())
	case reflect.Slice:
		if goType.Elem() == reflect.TypeFor[byte]() {
			return only(bytesCodec())
		}
	case reflect.Array:
		if goType.Elem() == reflect.TypeFor[byte]() && goType.Len() > 0 {
			return byteArrayChooser(goType.Len())
		}
	}
	return nil
}
