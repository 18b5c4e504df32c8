//! Stands in for the contract's `host` interface: counters, random numbers and table suggestions.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::raw::TableEngine;

const MAX_COUNTER_NAME_BYTES: usize = 64;

thread_local! {
    static COUNTERS: RefCell<HashMap<String, u64>> = RefCell::default();
    static SUGGESTIONS: RefCell<HashMap<String, SuggestedTable>> = RefCell::default();
    static SEEDED_ROW: Cell<Option<u32>> = const { Cell::new(None) };
    static DRAWS_SINCE_SEED: Cell<u64> = const { Cell::new(0) };
}

/// What a plugin has suggested for one of its outputs.
#[derive(Clone, Debug, PartialEq)]
pub struct SuggestedTable {
    /// What the table does with rows that have the same key.
    pub engine: TableEngine,
    /// The columns of its ORDER BY.
    pub key: Vec<String>,
}

/// All that has been added to a counter in this test. [`count`](crate::count) has an example.
pub fn counter(name: &str) -> u64 {
    COUNTERS.with_borrow(|counters| counters.get(name).copied().unwrap_or(0))
}

/// The last suggestion for this output. [`raw::suggest_table`](crate::raw::suggest_table) has an example.
pub fn suggested_table(output: &str) -> Option<SuggestedTable> {
    SUGGESTIONS.with_borrow(|suggestions| suggestions.get(output).cloned())
}

pub(crate) fn count(name: &str, amount: u64) {
    let has_valid_length = (1..=MAX_COUNTER_NAME_BYTES).contains(&name.len());
    let has_valid_bytes = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    assert!(
        has_valid_length && has_valid_bytes,
        "{name:?} cannot name a counter; use 1 to 64 ASCII letters, digits and `_`"
    );

    COUNTERS.with_borrow_mut(|counters| {
        let total = counters.entry(name.into()).or_default();
        *total = total.saturating_add(amount);
    });
}

pub(crate) fn seed_random(row: u32) {
    SEEDED_ROW.set(Some(row));
    DRAWS_SINCE_SEED.set(0);
}

pub(crate) fn random() -> u64 {
    let draws = DRAWS_SINCE_SEED.get();
    DRAWS_SINCE_SEED.set(draws + 1);

    let mut hasher = DefaultHasher::new();
    SEEDED_ROW.get().hash(&mut hasher);
    draws.hash(&mut hasher);
    hasher.finish()
}

pub(crate) fn suggest_table(output: &str, engine: &TableEngine, key: &[String]) {
    let table = SuggestedTable {
        engine: engine.clone(),
        key: key.to_vec(),
    };
    SUGGESTIONS.with_borrow_mut(|suggestions| suggestions.insert(output.into(), table));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counters_name_may_have_64_bytes() {
        let name = "a".repeat(64);

        count(&name, 2);

        assert_eq!(counter(&name), 2);
    }

    #[test]
    #[should_panic(expected = "cannot name a counter")]
    fn a_name_that_the_host_would_refuse_panics() {
        count("two words", 1);
    }
}
