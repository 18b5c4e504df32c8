//! UUIDs and IP addresses from text.

use std::net::{Ipv4Addr, Ipv6Addr};

/// A word with this in each of its bytes.
pub(crate) const fn in_each_byte(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

/// Reads eight hexadecimal digits at once, as the bytes of one big-endian word.
///
/// Adding `0x80 - n` to an ASCII byte sets its top bit if it is at least `n`, and carries nothing into the next byte.
#[inline(always)]
fn eight_hex_digits(word: u64) -> Option<u32> {
    const TOP_BITS: u64 = in_each_byte(0x80);
    let within = |word: u64, first: u8, last: u8| {
        let from_first = word.wrapping_add(in_each_byte(0x80 - first));
        let past_last = word.wrapping_add(in_each_byte(0x7f - last));
        from_first & !past_last & TOP_BITS
    };
    let digits = within(word, b'0', b'9');
    let letters = within(word | in_each_byte(0x20), b'a', b'f');
    if (digits | letters) & !word != TOP_BITS {
        return None;
    }
    let nibbles = (word & in_each_byte(0x0f)) + (letters >> 7) * 9;
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let pairs = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    Some((pairs | pairs >> 16) as u32)
}

/// `starts` has the position of each group of four digits.
#[inline(always)]
fn hex_groups<const N: usize>(text: &[u8; N], starts: [usize; 8]) -> Option<[u8; 16]> {
    let group = |index: usize| Some(u32::from_be_bytes(*text[starts[index]..].first_chunk()?));
    let mut number = 0u128;
    for index in [0, 2, 4, 6] {
        let word = u64::from(group(index)?) << 32 | u64::from(group(index + 1)?);
        number = number << 32 | u128::from(eight_hex_digits(word)?);
    }
    Some(number.to_be_bytes())
}

#[inline]
pub(crate) fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    let text = match text {
        [b'{', inner @ .., b'}'] => inner,
        _ if text.len() == 45 && text[..9].eq_ignore_ascii_case(b"urn:uuid:") => &text[9..],
        _ => text,
    };
    if let Ok(text) = <&[u8; 36]>::try_from(text)
        && [text[8], text[13], text[18], text[23]] == *b"----"
    {
        return hex_groups(text, [0, 4, 9, 14, 19, 24, 28, 32]);
    }
    hex_groups::<32>(text.try_into().ok()?, [0, 4, 8, 12, 16, 20, 24, 28])
}

/// Reads either family. An IPv4 address comes back mapped into IPv6.
pub(crate) fn ip(text: &[u8]) -> Option<Ipv6Addr> {
    let text = std::str::from_utf8(text).ok()?;
    if text.contains(':') {
        return text.parse().ok();
    }
    // The standard parser refuses leading zeros, which ClickHouse reads as decimal.
    let mut parts = text.split('.');
    let mut octets = [0; 4];
    for octet in &mut octets {
        *octet = parts
            .next()
            .filter(|part| part.len() <= 3 && !part.starts_with('+'))?
            .parse()
            .ok()?;
    }
    parts
        .next()
        .is_none()
        .then(|| Ipv4Addr::from(octets).to_ipv6_mapped())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A digit at a time.
    fn plain_uuid(text: &[u8]) -> Option<[u8; 16]> {
        let mut number = 0u128;
        for (position, byte) in text.iter().enumerate() {
            if text.len() == 36 && [8, 13, 18, 23].contains(&position) {
                (*byte == b'-').then_some(())?;
            } else {
                number = number << 4 | u128::from(char::from(*byte).to_digit(16)?);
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
            assert!(uuid(original.as_bytes()).is_some());
            for position in 0..original.len() {
                for byte in 0..=u8::MAX {
                    let mut text = Vec::from(original);
                    text[position] = byte;
                    assert_eq!(uuid(&text), plain_uuid(&text), "{byte} at {position}");
                }
            }
        }
    }
}
