//! The column types that Rust has no type for.

/// Ticks from the Unix epoch, with `DIGITS` digits after the second: by default milliseconds.
///
/// As an input it reads any DateTime or DateTime64, and finer digits are cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp<const DIGITS: u8 = 3>(pub i64);

impl<const DIGITS: u8> Timestamp<DIGITS> {
    /// Whole seconds from the epoch.
    pub fn seconds(self) -> i64 {
        self.0.div_euclid(10i64.pow(DIGITS.into()))
    }

    /// The start of the bucket that holds it. Panics if `seconds` is zero.
    ///
    /// ```
    /// # use weirhouse_sdk::Timestamp;
    /// assert_eq!(Timestamp::<3>(125_500).bucket(60), Timestamp::<0>(120));
    /// ```
    pub fn bucket(self, seconds: u32) -> Timestamp<0> {
        Timestamp(self.seconds() - self.seconds().rem_euclid(seconds.into()))
    }
}

/// Days from 1970-01-01.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub i32);

/// A count of 10^-`SCALE`: `Decimal::<9, 2>(1999)` is 19.99. `PRECISION` is at most 38.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const PRECISION: u8, const SCALE: u8>(pub i128);

/// A UUID's bytes, in the order that its text shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

/// A signed 256-bit integer, as little-endian bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Int256(pub [u8; 32]);

/// An unsigned 256-bit integer, as little-endian bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UInt256(pub [u8; 32]);

/// A Map's pairs, in the order that they were sent. A key may repeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Map<K, V>(pub Vec<(K, V)>);

impl<K: PartialEq, V> Map<K, V> {
    /// The value of the first pair with this key.
    pub fn get(&self, key: K) -> Option<&V> {
        self.0.iter().find(|pair| pair.0 == key).map(|pair| &pair.1)
    }
}
