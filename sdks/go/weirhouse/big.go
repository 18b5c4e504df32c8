// The codecs of wide integers and decimals.

package weirhouse

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"
)

const (
	maxPrecision = 76
	// maxNarrowPrecision is the most digits of a decimal that is stored in 16 bytes.
	maxNarrowPrecision = 38
	defaultScale       = 9
)

func chooseBigIntCodec(typeTag string) (codec, error) {
	switch typeTag {
	case "Int128":
		return bigIntCodec(kindInt, 128), nil
	case "", "Int256":
		return bigIntCodec(kindInt, 256), nil
	case "UInt128":
		return bigIntCodec(kindUint, 128), nil
	case "UInt256":
		return bigIntCodec(kindUint, 256), nil
	}
	return codec{}, errors.New("takes Int128, Int256, UInt128 or UInt256")
}

func chooseDecimalCodec(typeTag string) (codec, error) {
	if typeTag == "" {
		return decimalCodec(maxNarrowPrecision, defaultScale), nil
	}
	var precision, scale uint8
	_, err := fmt.Sscanf(typeTag+"\n", "Decimal(%d,%d)\n", &precision, &scale)
	if err != nil || precision < 1 || precision > maxPrecision || scale > precision {
		return codec{}, fmt.Errorf("takes Decimal(P, S), with P from 1 to %d and S up to P", maxPrecision)
	}
	return decimalCodec(precision, scale), nil
}

func bigIntCodec(kind kindCase, bits int) codec {
	// A value fits if least <= value < limit.
	least := new(big.Int)
	limit := power(2, bits)
	if kind == kindInt {
		limit = power(2, bits-1)
		least.Neg(limit)
	}
	return codec{
		kind:    kind,
		payload: uint32(bits),
		width:   bits / 8,
		read: func(column *column, row int, into reflect.Value) error {
			pointerTo[big.Int](into).Set(column.bigAt(row))
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			number := pointerTo[big.Int](from)
			if number.Cmp(least) < 0 || number.Cmp(limit) >= 0 {
				return fmt.Errorf("%s is %v, which does not fit its type of %d bits", column.place, number, bits)
			}
			column.appendBig(number)
			return nil
		},
	}
}

func decimalCodec(precision, scale uint8) codec {
	width := 16
	if precision > maxNarrowPrecision {
		width = 32
	}
	unitsInOne := power(10, int(scale))
	limit := power(10, int(precision))
	return codec{
		kind:    kindDecimal,
		payload: uint32(precision) | uint32(scale)<<8,
		width:   width,
		read: func(column *column, row int, into reflect.Value) error {
			pointerTo[big.Rat](into).SetFrac(column.bigAt(row), unitsInOne)
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			number := pointerTo[big.Rat](from)
			units := new(big.Int).Mul(number.Num(), unitsInOne)
			remainder := new(big.Int)
			units.QuoRem(units, number.Denom(), remainder)
			if remainder.Sign() != 0 || units.CmpAbs(limit) >= 0 {
				return fmt.Errorf("%s is %s, which does not fit a Decimal(%d, %d); round it, or change its tag `type`",
					column.place, number.RatString(), precision, scale)
			}
			column.appendBig(units)
			return nil
		},
	}
}

func power(base, exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(int64(base)), big.NewInt(int64(exponent)), nil)
}

// bigAt reads a little-endian row. In two's complement, a negative number n has the inverted bits of ^n, which is not
// negative.
func (column *column) bigAt(row int) *big.Int {
	bigEndian := bytes.Clone(column.fixedAt(row))
	slices.Reverse(bigEndian)

	number := new(big.Int)
	isNegative := column.codec.kind != kindUint && bigEndian[0] >= 0x80
	if !isNegative {
		return number.SetBytes(bigEndian)
	}
	invert(bigEndian)
	return number.Not(number.SetBytes(bigEndian))
}

// appendBig is the inverse of bigAt. The number must fit.
func (column *column) appendBig(number *big.Int) {
	added := column.appendFixed()
	if number.Sign() >= 0 {
		number.FillBytes(added)
	} else {
		new(big.Int).Not(number).FillBytes(added)
		invert(added)
	}
	slices.Reverse(added)
}

func invert(bits []byte) {
	for index := range bits {
		bits[index] = ^bits[index]
	}
}
