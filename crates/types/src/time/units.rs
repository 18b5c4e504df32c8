//! Converts between units of time.

pub(crate) const SECONDS_PER_MINUTE: i64 = 60;
pub(crate) const SECONDS_PER_HOUR: i64 = 3_600;
pub(crate) const SECONDS_PER_DAY: i64 = 86_400;
pub(crate) const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The digits after the second that nanoseconds have. No time has more.
pub(crate) const NANO_DIGITS: u8 = 9;

#[inline]
pub(crate) fn ticks_per_second(digits: u8) -> i64 {
    10i64.pow(digits.into())
}

#[inline]
pub(crate) fn nanos_per_tick(digits: u8) -> u32 {
    10u32.pow(u32::from(NANO_DIGITS - digits))
}

#[inline]
pub(crate) fn total_seconds(hours: i64, minutes: i64, seconds: i64) -> i64 {
    hours * SECONDS_PER_HOUR + minutes * SECONDS_PER_MINUTE + seconds
}

/// Splits ticks into whole seconds, rounded down, and the nanoseconds after them.
// Always inlined, so that a constant `per_second` needs no division.
#[inline(always)]
pub(crate) fn split_ticks(ticks: i64, per_second: i64) -> (i64, u32) {
    let seconds = ticks.div_euclid(per_second);
    let nanos = ticks.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second);
    (seconds, nanos as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nanoseconds_count_forward_even_before_the_epoch() {
        assert_eq!(split_ticks(1_250, 1_000), (1, 250_000_000));
        assert_eq!(split_ticks(-1_250, 1_000), (-2, 750_000_000));
    }
}
