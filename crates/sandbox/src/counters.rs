//! The named counters that a plugin adds to.

use std::collections::{BTreeMap, BTreeSet};

/// Each becomes a series in the metrics, so a plugin that names them after its data must not get far.
const MAX_COUNTERS: usize = 64;
const MAX_NAME_BYTES: usize = 64;

/// A guest gave a counter a name that the contract does not allow.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "a counter's name must have 1 to {MAX_NAME_BYTES} ASCII letters, digits and '_', and {0} does not"
)]
pub(crate) struct CounterNameError(String);

/// What some calls of one plugin have counted, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(BTreeMap<String, u64>);

impl Counters {
    /// Each counter's name and total, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, total)| (name.as_str(), *total))
    }

    /// Adds another's totals to these.
    pub fn merge(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.add(name.to_owned(), amount);
        }
    }

    /// Adds for a guest. One name past the limit is kept, so that [`CounterNames`] notices.
    pub(crate) fn count(&mut self, name: String, amount: u64) -> Result<(), CounterNameError> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if name.is_empty() || name.len() > MAX_NAME_BYTES || !name.bytes().all(is_allowed) {
            return Err(CounterNameError(weirhouse_types::excerpt(name.as_bytes())));
        }
        if self.0.len() <= MAX_COUNTERS || self.0.contains_key(&name) {
            self.add(name, amount);
        }
        Ok(())
    }

    fn add(&mut self, name: String, amount: u64) {
        let total = self.0.entry(name).or_default();
        *total = total.saturating_add(amount);
    }
}

/// The names that one step has used, over all its calls.
#[derive(Default)]
pub(crate) struct CounterNames(BTreeSet<String>);

impl CounterNames {
    /// Drops the counters whose names come after the limit is reached. Returns whether there were any.
    pub(crate) fn drop_excess(&mut self, counters: &mut Counters) -> bool {
        for name in counters.0.keys() {
            if self.0.len() < MAX_COUNTERS && !self.0.contains(name) {
                self.0.insert(name.clone());
            }
        }
        let count_before = counters.0.len();
        counters.0.retain(|name, _| self.0.contains(name));
        counters.0.len() < count_before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counters_named(numbers: std::ops::Range<usize>) -> Counters {
        let mut counters = Counters::default();
        for number in numbers {
            counters.count(format!("n{number}"), 1).unwrap();
        }
        counters
    }

    #[test]
    fn a_name_that_could_not_be_a_label_is_refused() {
        let mut counters = Counters::default();

        assert!(counters.count("x".repeat(MAX_NAME_BYTES), 1).is_ok());
        for name in ["", "a b", "é", &"x".repeat(MAX_NAME_BYTES + 1)] {
            assert!(counters.count(name.into(), 1).is_err(), "{name}");
        }
    }

    #[test]
    fn a_total_stops_at_its_highest_value() {
        let mut counters = Counters::default();
        counters.count("n".into(), u64::MAX).unwrap();

        counters.merge(&counters.clone());

        assert_eq!(Vec::from_iter(counters.iter()), [("n", u64::MAX)]);
    }

    #[test]
    fn names_past_the_limit_are_dropped_and_the_earlier_ones_go_on() {
        let mut names = CounterNames::default();
        let mut at_limit = counters_named(0..MAX_COUNTERS);
        let mut later = counters_named(MAX_COUNTERS - 1..MAX_COUNTERS + 1);

        assert!(!names.drop_excess(&mut at_limit));
        assert!(names.drop_excess(&mut later));

        assert_eq!(Vec::from_iter(later.iter()), [("n63", 1)]);
    }
}
