// The codecs of time.Time.

package weirhouse

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"
)

const (
	secondsInDay  = 24 * 60 * 60
	defaultDigits = 6
	maxDigits     = 9
)

func chooseTimeCodec(typeTag string) (codec, error) {
	switch typeTag {
	case "":
		return timestampCodec(defaultDigits), nil
	case "Date", "Date32":
		return dateCodec(), nil
	case "DateTime":
		return timestampCodec(0), nil
	}
	for digits := range maxDigits + 1 {
		if typeTag == fmt.Sprintf("DateTime64(%d)", digits) {
			return timestampCodec(digits), nil
		}
	}
	return codec{}, errors.New("takes Date, DateTime, or DateTime64(0) to DateTime64(9)")
}

// pointerTo gives the address of a value, which spares the allocation that a copy through an interface would need.
func pointerTo[T any](value reflect.Value) *T {
	return value.Addr().Interface().(*T)
}

func timestampCodec(digits int) codec {
	ticksInSecond := int64(math.Pow10(digits))
	nanosInTick := int64(time.Second) / ticksInSecond
	return codec{
		kind:    kindTimestamp,
		payload: uint32(digits),
		width:   8,
		read: func(column *column, row int, into reflect.Value) error {
			ticks := int64(column.wordAt(row))
			*pointerTo[time.Time](into) = time.Unix(ticks/ticksInSecond, ticks%ticksInSecond*nanosInTick).UTC()
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			instant := pointerTo[time.Time](from)
			seconds := instant.Unix()
			if seconds >= math.MaxInt64/ticksInSecond || seconds < math.MinInt64/ticksInSecond {
				return fmt.Errorf("%s is %v, which does not fit a DateTime64(%d)", column.place, instant, digits)
			}
			column.appendWord(uint64(seconds*ticksInSecond + int64(instant.Nanosecond())/nanosInTick))
			return nil
		},
	}
}

// dateCodec reads a day as its midnight in UTC, and writes the day that a time has in its own zone.
func dateCodec() codec {
	return codec{
		kind:  kindDate,
		width: 4,
		read: func(column *column, row int, into reflect.Value) error {
			days := int32(column.wordAt(row))
			*pointerTo[time.Time](into) = time.Unix(int64(days)*secondsInDay, 0).UTC()
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			instant := pointerTo[time.Time](from)
			year, month, day := instant.Date()
			days := time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay
			if days > math.MaxInt32 || days < math.MinInt32 {
				return fmt.Errorf("%s is %v, which does not fit a Date", column.place, instant)
			}
			column.appendWord(uint64(days))
			return nil
		},
	}
}
