//! A fast path for the commonest spelling of a time. It gives what `date_text` gives, or declines.

use super::calendar::day_number;
use super::units::{SECONDS_PER_DAY, total_seconds};
use crate::number::digits::{in_each_byte, parse_digits};

/// By the digits after the second. With up to six, no time in the calendar overflows.
const TICKS_PER_SECOND: [i64; 7] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000];
const BYTES_BEFORE_FRACTION: usize = "2024-03-10T12:00:00".len();

/// The ticks of `2024-03-10T12:00:00.123Z` in UTC, if it has exactly `digits` places, up to six.
///
/// The `T` may be a space, and the `Z` may be left out.
pub(crate) fn parse_ticks(text: &[u8], digits: u8) -> Option<i64> {
    let text = text.strip_suffix(b"Z").unwrap_or(text);
    let (head, tail) = text.split_first_chunk::<BYTES_BEFORE_FRACTION>()?;
    let fraction = match tail {
        [] if digits == 0 => 0,
        [b'.', places @ ..] if places.len() == usize::from(digits) && (1..=6).contains(&digits) => {
            parse_digits(places)?
        }
        _ => return None,
    };

    let [century, _, year_of_century, _, _, month, ..] =
        digit_pairs(head.first_chunk()?, b"0000-00-")?;
    let year = i64::from(century) * 100 + i64::from(year_of_century);
    let day_of_month = parse_digits(&head[8..10])?;
    let day = day_number(year, month.into(), day_of_month).ok()?;

    let [hour, _, _, minute, _, _, second, _] = digit_pairs(head.last_chunk()?, b"00:00:00")?;
    if !matches!(head[10], b'T' | b' ') || hour > 23 || minute > 59 || second > 59 {
        return None;
    }

    let seconds = day * SECONDS_PER_DAY + total_seconds(hour.into(), minute.into(), second.into());
    Some(seconds * TICKS_PER_SECOND[usize::from(digits)] + fraction)
}

/// Checks eight bytes at once against a pattern in which `0` stands for any digit.
///
/// Each byte of the result is the two-digit number that starts in its place.
#[inline(always)]
fn digit_pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    // A digit becomes its value, and the right separator becomes zero.
    let values = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);

    // Adding the headroom sets the top bit of any byte that is more than its place allows.
    let headroom = pattern.map(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f });
    let raised = values.wrapping_add(u64::from_le_bytes(headroom));
    if (values | raised) & in_each_byte(0x80) != 0 {
        return None;
    }

    let next_values = values >> 8;
    Some((values * 10 + next_values).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::date_text;
    use crate::time::units::{NANOS_PER_SECOND, ticks_per_second};

    fn ticks_by_the_parser(text: &[u8], digits: u8) -> i64 {
        let reading = date_text::parse(text, None).unwrap();
        let per_second = ticks_per_second(digits);
        let fraction = i64::from(reading.nanos) * per_second / NANOS_PER_SECOND;
        reading.unix_seconds(None).unwrap() * per_second + fraction
    }

    #[test]
    fn the_fast_path_agrees_with_the_parser_whichever_byte_is_changed() {
        for (usual, digits) in [
            ("2024-02-29T23:59:59.123Z", 3),
            ("0001-01-01 00:00:00", 0),
            ("1969-12-31 10:20:30.000001", 6),
        ] {
            assert!(parse_ticks(usual.as_bytes(), digits).is_some());
            for position in 0..usual.len() {
                for byte in 0..=u8::MAX {
                    let mut text = Vec::from(usual);
                    text[position] = byte;

                    if let Some(ticks) = parse_ticks(&text, digits) {
                        assert_eq!(ticks, ticks_by_the_parser(&text, digits));
                    }
                }
            }
        }
    }
}
