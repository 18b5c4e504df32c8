//! The column types that Rust's standard library has no type for.

/// An instant, as ticks from the Unix epoch, with `DIGITS` digits after the second.
///
/// `DIGITS` is from 0 to 9. The default of 3 counts milliseconds. As an input, it reads any DateTime
/// or DateTime64, and finer digits are cut. It has no time zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp<const DIGITS: u8 = 3>(pub i64);

impl<const DIGITS: u8> Timestamp<DIGITS> {
    /// Whole seconds from the epoch, rounded towards the past.
    pub fn seconds(self) -> i64 {
        let ticks_per_second = 10i64.pow(DIGITS.into());
        self.0.div_euclid(ticks_per_second)
    }

    /// The start of the bucket that holds this instant. Buckets are `seconds` long, and one starts
    /// at the epoch.
    ///
    /// # Panics
    ///
    /// If `seconds` is zero.
    ///
    /// # Examples
    ///
    /// ```
    /// # use weirhouse_sdk::Timestamp;
    /// assert_eq!(Timestamp::<3>(125_500).bucket(60), Timestamp::<0>(120));
    /// ```
    pub fn bucket(self, seconds: u32) -> Timestamp<0> {
        let since_epoch = self.seconds();
        let since_bucket_start = since_epoch.rem_euclid(seconds.into());
        Timestamp(since_epoch - since_bucket_start)
    }
}

/// A day, counted from 1970-01-01. Earlier days are negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub i32);

/// A number with `SCALE` digits after the point: `Decimal::<9, 2>(1999)` is 19.99.
///
/// `PRECISION` is the number of digits in all. The most is 38, and a larger one counts as 38.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal<const PRECISION: u8, const SCALE: u8>(pub i128);

/// A UUID's bytes, in the order that its text shows them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uuid(pub [u8; 16]);

/// A signed 256-bit integer, as little-endian bytes in two's complement. It has no arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Int256(pub [u8; 32]);

/// An unsigned 256-bit integer, as little-endian bytes. It has no arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct UInt256(pub [u8; 32]);

/// A Map's pairs of key and value, in the order that they were sent. A key may repeat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Map<K, V>(pub Vec<(K, V)>);

impl<K: PartialEq, V> Map<K, V> {
    /// The value of the first pair with this key. The search is linear.
    ///
    /// # Examples
    ///
    /// ```
    /// # use weirhouse_sdk::Map;
    /// let labels = Map(vec![("zone", "a"), ("zone", "b")]);
    /// assert_eq!(labels.get("zone"), Some(&"a"));
    /// assert_eq!(labels.get("rack"), None);
    /// ```
    pub fn get(&self, key: K) -> Option<&V> {
        let (_, value) = self.0.iter().find(|(candidate, _)| *candidate == key)?;
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instant_before_the_epoch_is_rounded_towards_the_past() {
        let just_before_epoch = Timestamp::<3>(-1);

        assert_eq!(just_before_epoch.seconds(), -1);
        assert_eq!(just_before_epoch.bucket(60), Timestamp(-60));
    }
}
