//! The counter in a deduplication token.

use std::collections::BTreeMap;

/// Which token each of a view's inserts uses for one block.
///
/// After a storage error, ClickHouse may have recorded a token without storing the rows, and would
/// drop every retry as a duplicate. The insert then gets the next generation, which is a new token.
/// Generations start at 0 and never fall.
///
/// A view makes one insert for each of its tables. The driver gives each a number, its *key*.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Generations {
    /// Only those above 0, so that equal generations compare equal.
    raised: BTreeMap<usize, u8>,
}

impl Generations {
    /// From a list that has each key's generation at that index.
    pub fn of_list(list: &[u8]) -> Self {
        let mut generations = Self::default();
        for (insert, generation) in list.iter().enumerate() {
            generations.raise(insert, *generation);
        }
        generations
    }

    /// The reverse of [`Generations::of_list`], without trailing zeros.
    pub fn to_list(&self) -> Vec<u8> {
        let Some(&last_insert) = self.raised.keys().next_back() else {
            return Vec::new();
        };
        (0..=last_insert).map(|insert| self.of(insert)).collect()
    }

    /// The generation of the insert with this key.
    pub fn of(&self, insert: usize) -> u8 {
        self.raised.get(&insert).copied().unwrap_or(0)
    }

    /// Sets an insert's generation, unless it is higher already.
    pub fn raise(&mut self, insert: usize, generation: u8) {
        if generation > self.of(insert) {
            self.raised.insert(insert, generation);
        }
    }

    /// The generations above 0, by key.
    pub(crate) fn raised(&self) -> &BTreeMap<usize, u8> {
        &self.raised
    }

    /// Takes the higher of the two generations for each insert.
    pub(crate) fn merge(&mut self, other: &Self) {
        for (&insert, &generation) in &other.raised {
            self.raise(insert, generation);
        }
    }

    /// Whether no insert has a higher generation in `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other
            .raised
            .iter()
            .all(|(&insert, &generation)| self.of(insert) >= generation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_keeps_the_higher_generation_of_each_insert() {
        let first = Generations::of_list(&[2, 0, 1]);
        let second = Generations::of_list(&[1, 3, 0, 0]);

        let mut merged = first.clone();
        merged.merge(&second);

        assert_eq!(merged.to_list(), [2, 3, 1]);
        assert!(merged.covers(&first));
        assert!(merged.covers(&second));
        assert!(!first.covers(&merged));
    }
}
