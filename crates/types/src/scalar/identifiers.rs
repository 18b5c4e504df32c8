//! What UUID, IPv4 and IPv6 make of each kind of value.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::number::digits::in_each_byte;
use crate::rule_error::RuleError;
use crate::value::Value;
use crate::value::numeric::whole_number;

const URN_PREFIX: &[u8] = b"urn:uuid:";
const HYPHENATED_BYTES: usize = 36;
const UNHYPHENATED_BYTES: usize = 32;

#[inline]
pub(super) fn read_uuid(value: Value<'_>) -> Result<[u8; 16], RuleError> {
    let uuid = match value {
        Value::Text(text) => parse_uuid(text),
        Value::Uuid(bytes) => Some(*bytes),
        Value::Bytes(bytes) if let Ok(uuid) = bytes.try_into() => Some(uuid),
        Value::Bytes(text) => parse_uuid(text),
        _ => None,
    };
    uuid.ok_or(RuleError::NotAUuid)
}

/// Reads 32 hex digits, with or without the four hyphens, and perhaps in braces or as a URN.
#[inline]
pub(crate) fn parse_uuid(text: &[u8]) -> Option<[u8; 16]> {
    let text = without_wrapping(text);
    if let Ok(text) = <&[u8; HYPHENATED_BYTES]>::try_from(text)
        && [text[8], text[13], text[18], text[23]] == *b"----"
    {
        return parse_hex_groups(text, [0, 4, 9, 14, 19, 24, 28, 32]);
    }
    let text = <&[u8; UNHYPHENATED_BYTES]>::try_from(text).ok()?;
    parse_hex_groups(text, [0, 4, 8, 12, 16, 20, 24, 28])
}

#[inline(always)]
fn without_wrapping(text: &[u8]) -> &[u8] {
    if let [b'{', inside @ .., b'}'] = text {
        return inside;
    }
    if text.len() == URN_PREFIX.len() + HYPHENATED_BYTES {
        let (prefix, uuid) = text.split_at(URN_PREFIX.len());
        if prefix.eq_ignore_ascii_case(URN_PREFIX) {
            return uuid;
        }
    }
    text
}

/// Reads eight groups of four digits, two groups at a time. `starts` has the position of each.
#[inline(always)]
fn parse_hex_groups<const N: usize>(text: &[u8; N], starts: [usize; 8]) -> Option<[u8; 16]> {
    let mut number = 0u128;
    for group in [0, 2, 4, 6] {
        let high = u32::from_be_bytes(*text[starts[group]..].first_chunk()?);
        let low = u32::from_be_bytes(*text[starts[group + 1]..].first_chunk()?);
        let digits = u64::from(high) << 32 | u64::from(low);
        number = number << 32 | u128::from(parse_eight_hex_digits(digits)?);
    }
    Some(number.to_be_bytes())
}

const TOP_BITS: u64 = in_each_byte(0x80);

/// Reads eight hexadecimal digits at once, which are the bytes of one big-endian word.
#[inline(always)]
fn parse_eight_hex_digits(word: u64) -> Option<u32> {
    let lowercase = word | in_each_byte(0x20);
    let is_digit = flag_bytes_within(word, b'0', b'9');
    let is_letter = flag_bytes_within(lowercase, b'a', b'f');
    let is_ascii = !word;
    if (is_digit | is_letter) & is_ascii != TOP_BITS {
        return None;
    }

    // The low four bits of `a` and `A` are 1, so a letter is worth nine more than those.
    let nibbles = (word & in_each_byte(0x0f)) + (is_letter >> 7) * 9;

    // Each step joins neighbours, and halves their number.
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let byte_pairs = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    Some((byte_pairs | byte_pairs >> 16) as u32)
}

/// Sets the top bit of each byte that is from `first` to `last`, if all are ASCII.
///
/// Adding `0x80 - n` to an ASCII byte sets its top bit if it is at least `n`, and carries nothing
/// into the next byte.
#[inline(always)]
fn flag_bytes_within(word: u64, first: u8, last: u8) -> u64 {
    let is_from_first = word.wrapping_add(in_each_byte(0x80 - first));
    let is_past_last = word.wrapping_add(in_each_byte(0x7f - last));
    is_from_first & !is_past_last & TOP_BITS
}

pub(super) fn read_ipv4(value: Value<'_>) -> Result<Ipv4Addr, RuleError> {
    let address = read_address(value).ok_or(RuleError::NotAnIpv4Address)?;
    address.to_ipv4_mapped().ok_or(RuleError::NotAnIpv4Address)
}

pub(super) fn read_ipv6(value: Value<'_>) -> Result<Ipv6Addr, RuleError> {
    read_address(value).ok_or(RuleError::NotAnIpAddress)
}

/// Reads either family. An IPv4 address, which a number is too, comes back mapped into IPv6.
fn read_address(value: Value<'_>) -> Option<Ipv6Addr> {
    match value {
        Value::Ipv4(bits) => Some(Ipv4Addr::from_bits(bits).to_ipv6_mapped()),
        Value::Ipv6(octets) => Some(Ipv6Addr::from(*octets)),
        Value::Bytes(bytes) if let Ok(octets) = <[u8; 4]>::try_from(bytes) => {
            Some(Ipv4Addr::from(octets).to_ipv6_mapped())
        }
        Value::Bytes(bytes) => <[u8; 16]>::try_from(bytes).ok().map(Ipv6Addr::from),
        Value::Text(text) if !text.iter().all(u8::is_ascii_digit) => parse_address(text),
        Value::Bool(_) | Value::Symbol(..) => None,
        _ => {
            let bits = u32::try_from(whole_number(value)?).ok()?;
            Some(Ipv4Addr::from_bits(bits).to_ipv6_mapped())
        }
    }
}

fn parse_address(text: &[u8]) -> Option<Ipv6Addr> {
    let text = std::str::from_utf8(text).ok()?;
    if text.contains(':') {
        return text.parse().ok();
    }
    Some(parse_ipv4(text)?.to_ipv6_mapped())
}

/// The standard parser refuses leading zeros, which ClickHouse reads as decimal.
fn parse_ipv4(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.');
    let mut octets = [0; 4];
    for octet in &mut octets {
        let part = parts.next()?;
        if part.len() > 3 || part.starts_with('+') {
            return None;
        }
        *octet = part.parse().ok()?;
    }
    if parts.next().is_some() {
        return None;
    }
    Some(Ipv4Addr::from(octets))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_uuid_digit_by_digit(text: &[u8]) -> Option<[u8; 16]> {
        let mut number = 0u128;
        for (position, byte) in text.iter().enumerate() {
            let is_place_of_hyphen = text.len() == 36 && [8, 13, 18, 23].contains(&position);
            if !is_place_of_hyphen {
                let digit = char::from(*byte).to_digit(16)?;
                number = number << 4 | u128::from(digit);
            } else if *byte != b'-' {
                return None;
            }
        }
        Some(number.to_be_bytes())
    }

    #[test]
    fn a_uuid_with_any_one_byte_changed_reads_as_it_does_digit_by_digit() {
        for original in [
            "01234567-89ab-cdef-ABCD-EF09afAF09af",
            "0123456789abcdefABCDEF09afAF09af",
        ] {
            assert!(parse_uuid(original.as_bytes()).is_some());
            for position in 0..original.len() {
                for byte in 0..=u8::MAX {
                    let mut text = Vec::from(original);
                    text[position] = byte;

                    let expected = parse_uuid_digit_by_digit(&text);
                    assert_eq!(parse_uuid(&text), expected, "{byte} at {position}");
                }
            }
        }
    }

    #[test]
    fn a_uuid_may_be_wrapped_or_sent_as_bytes() {
        let seven = 7u128.to_be_bytes();
        for value in [
            Value::Text(b"{00000000-0000-0000-0000-000000000007}"),
            Value::Text(b"URN:uuid:00000000-0000-0000-0000-000000000007"),
            Value::Bytes(b"00000000000000000000000000000007"),
            Value::Bytes(&seven),
        ] {
            assert_eq!(read_uuid(value), Ok(seven), "{value:?}");
        }
    }

    #[test]
    fn spellings_of_one_ipv4_address_agree() {
        for value in [
            Value::Text(b"192.0.2.10"),
            Value::Text(b"192.000.002.010"),
            Value::Text(b"::ffff:192.0.2.10"),
            Value::Text(b"3221225994"),
            Value::Int(3_221_225_994),
            Value::Bytes(&[192, 0, 2, 10]),
        ] {
            assert_eq!(
                read_ipv4(value),
                Ok(Ipv4Addr::new(192, 0, 2, 10)),
                "{value:?}"
            );
        }
    }

    #[test]
    fn what_is_no_ipv4_address_is_refused() {
        for text in [
            "",
            "1.2.3",
            "1.2.3.4.5",
            "1.2.3.256",
            "+1.2.3.4",
            "0001.2.3.4",
            "::1",
        ] {
            let address = read_ipv4(Value::Text(text.as_bytes()));

            assert_eq!(address, Err(RuleError::NotAnIpv4Address), "{text}");
        }
    }
}
