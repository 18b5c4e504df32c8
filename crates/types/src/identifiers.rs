//! UUIDs and IP addresses from text.

use std::net::{Ipv4Addr, Ipv6Addr};

/// A hexadecimal digit's value, or 0xff.
const HEX: [u8; 256] = {
    let mut table = [0xff; 256];
    let mut digit = 0;
    while digit < 16 {
        table[b"0123456789abcdef"[digit] as usize] = digit as u8;
        table[b"0123456789ABCDEF"[digit] as usize] = digit as u8;
        digit += 1;
    }
    table
};

#[inline(always)]
fn hex_pairs<const N: usize>(text: &[u8; N], places: [usize; 16]) -> Option<[u8; 16]> {
    let (mut seen, mut bytes) = (0, [0; 16]);
    for (byte, at) in bytes.iter_mut().zip(places) {
        let (high, low) = (HEX[usize::from(text[at])], HEX[usize::from(text[at + 1])]);
        seen |= high | low;
        *byte = high << 4 | low;
    }
    (seen < 16).then_some(bytes)
}

#[inline]
pub(crate) fn uuid(text: &[u8]) -> Option<[u8; 16]> {
    let text = match text {
        [b'{', inner @ .., b'}'] => inner,
        _ if text.len() == 45 && text[..9].eq_ignore_ascii_case(b"urn:uuid:") => &text[9..],
        _ => text,
    };
    match <&[u8; 36]>::try_from(text) {
        Ok(text) if [8, 13, 18, 23].iter().all(|at| text[*at] == b'-') => hex_pairs(
            text,
            [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34],
        ),
        _ => hex_pairs(
            <&[u8; 32]>::try_from(text).ok()?,
            std::array::from_fn(|at| at * 2),
        ),
    }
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
