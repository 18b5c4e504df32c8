//! Random numbers that differ for each input row, and are the same whenever that row is run again.
//!
//! They can be guessed, and so make no secret.
//!
//! # Examples
//!
//! A view that takes one row just draws them:
//!
//! ```
//! use weirhouse_sdk::prelude::*;
//!
//! #[derive(Input)]
//! struct Hit {
//!     status: u16,
//! }
//!
//! #[derive(Output)]
//! #[output(copy(url))]
//! struct Sampled {
//!     id: Uuid,
//! }
//!
//! /// Keeps every error, and a tenth of the rest.
//! #[view]
//! fn view(hit: Hit, sample: &mut Rows<Sampled>) -> Result<(), Reject> {
//!     if hit.status >= 500 || random::fraction() < 0.1 {
//!         sample.push(Sampled { id: random::uuid() });
//!     }
//!     Ok(())
//! }
//!
//! # fn main() {
//! let mut sample = Rows::new();
//! for _ in 0..1000 {
//!     view(Hit { status: 200 }, &mut sample).unwrap();
//! }
//! assert!((50..150).contains(&sample.len()));
//! # }
//! ```
//!
//! One that takes a [`Batch`](crate::Batch), or a [`raw::View`](crate::raw::View), calls
//! [`start_row`] first.

use std::cell::Cell;

use crate::imports;
use crate::values::Uuid;

thread_local! {
    /// The row that has been started, until it draws a number. The host is told of it only then, so
    /// a row that draws none costs no call.
    static UNSEEDED_ROW: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Says which row of the batch the next numbers are for. `#[view]` does so for a view that takes one row.
///
/// Call it once for a row, since a second call starts the same numbers again. A plugin that draws
/// without it is given its rows one at a time, which is far slower. A draw for a row past the end of
/// the batch fails the call.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Clone, Input)]
/// struct Hit {}
///
/// #[derive(Output)]
/// struct Tagged {
///     id: u64,
/// }
///
/// #[view]
/// fn view(hits: Batch<Hit>, tagged: &mut Rows<Tagged>) -> Result<(), Error> {
///     for row in 0..hits.len() {
///         random::start_row(row);
///         tagged.push_from(row, Tagged { id: random::next_u64() });
///     }
///     Ok(())
/// }
///
/// # fn main() {
/// let mut tagged = Rows::new();
/// view(Batch::new(&[Hit {}, Hit {}]), &mut tagged).unwrap();
///
/// let ids: Vec<u64> = tagged.iter().map(|row| row.id).collect();
/// assert_ne!(ids[0], ids[1]);
/// # }
/// ```
#[inline(always)]
pub fn start_row(row: usize) {
    UNSEEDED_ROW.set(Some(row as u32));
}

/// Forgets a row of the previous batch that was started and drew nothing.
#[doc(hidden)]
#[inline]
pub fn start_batch() {
    UNSEEDED_ROW.set(None);
}

/// The row's next 64 random bits.
pub fn next_u64() -> u64 {
    if let Some(row) = UNSEEDED_ROW.take() {
        imports::seed_random(row);
    }
    imports::random()
}

/// A number that is at least 0 and less than 1.
pub fn fraction() -> f64 {
    // With more bits than a float holds, the greatest values would round up to 1.
    let bits = next_u64() >> (u64::BITS - f64::MANTISSA_DIGITS);
    bits as f64 / (1u64 << f64::MANTISSA_DIGITS) as f64
}

/// A UUID of version 4.
pub fn uuid() -> Uuid {
    let mut bytes = [0; 16];
    bytes[..8].copy_from_slice(&next_u64().to_le_bytes());
    bytes[8..].copy_from_slice(&next_u64().to_le_bytes());

    // The version and the variant, as RFC 9562 places them.
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    Uuid(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_draws_of(row: usize) -> [u64; 2] {
        start_row(row);
        [next_u64(), next_u64()]
    }

    #[test]
    fn a_row_is_seeded_once_and_gives_the_same_numbers_when_run_again() {
        let first_run = two_draws_of(3);
        let other_row = two_draws_of(4);

        assert_ne!(first_run[0], first_run[1]);
        assert_ne!(first_run, other_row);
        assert_eq!(first_run, two_draws_of(3));
    }

    #[test]
    fn a_row_that_drew_nothing_is_not_seeded_in_the_next_batch() {
        let of_stale_row = two_draws_of(9)[0];
        start_row(9);

        start_batch();

        assert_ne!(next_u64(), of_stale_row);
    }

    #[test]
    fn a_uuid_has_its_version_and_variant() {
        for _ in 0..100 {
            let Uuid(bytes) = uuid();

            assert_eq!(bytes[6] >> 4, 4);
            assert_eq!(bytes[8] >> 6, 0b10);
        }
    }
}
