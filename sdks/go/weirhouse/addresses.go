// The codecs of netip.Addr.

package weirhouse

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
)

func chooseAddressCodec(typeTag string) (codec, error) {
	switch typeTag {
	case "", "IPv6":
		return ipv6Codec(), nil
	case "IPv4":
		return ipv4Codec(), nil
	}
	return codec{}, errors.New("takes IPv4 or IPv6")
}

func ipv4Codec() codec {
	return codec{
		kind:  kindIPv4,
		width: 4,
		read: func(column *column, row int, into reflect.Value) error {
			var octets [4]byte
			binary.BigEndian.PutUint32(octets[:], uint32(column.wordAt(row)))
			*pointerTo[netip.Addr](into) = netip.AddrFrom4(octets)
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			address := pointerTo[netip.Addr](from).Unmap()
			if !address.Is4() {
				return fmt.Errorf("%s is not an IPv4 address: %v", column.place, address)
			}
			octets := address.As4()
			column.appendWord(uint64(binary.BigEndian.Uint32(octets[:])))
			return nil
		},
	}
}

func ipv6Codec() codec {
	return codec{
		kind:  kindIPv6,
		width: 16,
		read: func(column *column, row int, into reflect.Value) error {
			octets := [16]byte(column.fixedAt(row))
			*pointerTo[netip.Addr](into) = netip.AddrFrom16(octets).Unmap()
			return nil
		},
		write: func(column *column, from reflect.Value) error {
			address := pointerTo[netip.Addr](from)
			if !address.IsValid() {
				return fmt.Errorf("%s has no address; set one, or make it a pointer, which may be nil", column.place)
			}
			octets := address.As16()
			column.values = append(column.values, octets[:]...)
			return nil
		},
	}
}
