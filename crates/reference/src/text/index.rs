//! An index from a key to its row, which holds none of the file's text.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::lines::line_number;
use super::row::{DuplicateKey, Key, Layout, Row};
use crate::DataError;
use crate::error::shorten;

/// The rows of one file, by the text of one column.
///
/// An entry has only a short hash of its key. Different keys can share one, so a row counts as
/// found only once it has been read and its key compared. No two entries' rows have the same key.
pub(super) struct KeyIndex {
    key_position: usize,
    hasher: RandomState,
    entries: HashTable<Entry>,
}

struct Entry {
    hash: u32,
    row_start: u32,
}

impl KeyIndex {
    /// Reads every row, and so also checks it.
    pub(super) fn build(
        text: &str,
        layout: &dyn Layout,
        key_position: usize,
    ) -> Result<Self, DataError> {
        if u32::try_from(text.len()).is_err() {
            return Err(DataError::TooLarge);
        }
        let mut index = Self {
            key_position,
            hasher: RandomState::default(),
            entries: HashTable::new(),
        };
        let mut offset = layout.rows_start();
        while let Some(row) = layout.read_row(text, offset)? {
            index.add(text, layout, &row)?;
            offset = row.end;
        }
        Ok(index)
    }

    pub(super) fn find<'a>(
        &self,
        text: &'a str,
        layout: &dyn Layout,
        key: &str,
    ) -> Result<Option<Row<'a>>, DataError> {
        let hash = self.hash(key);
        for entry in self.entries.iter_hash(widen(hash)) {
            if entry.hash == hash
                && let Some(row) = layout.read_row(text, entry.row_start as usize)?
                && self.has_key(&row, key)
            {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    fn add(&mut self, text: &str, layout: &dyn Layout, row: &Row<'_>) -> Result<(), DataError> {
        let column = &layout.columns()[self.key_position].name;
        let key = match row.cells[self.key_position].key() {
            Key::Text(key) => key,
            Key::Absent => return Ok(()),
            Key::Unusable => {
                return Err(DataError::UnusableKey {
                    line: line_number(text, row.start),
                    column: shorten(column),
                });
            }
        };
        if let Some(first) = self.find(text, layout, &key)? {
            let duplicate = DuplicateKey {
                column: shorten(column),
                key: shorten(&key),
                first_start: first.start,
                second_start: row.start,
            };
            return Err(layout.duplicate_key_error(text, duplicate));
        }
        let entry = Entry {
            hash: self.hash(&key),
            // `build` has checked that every offset fits.
            row_start: row.start as u32,
        };
        self.entries
            .insert_unique(widen(entry.hash), entry, |entry| widen(entry.hash));
        Ok(())
    }

    fn has_key(&self, row: &Row<'_>, key: &str) -> bool {
        matches!(row.cells[self.key_position].key(), Key::Text(text) if text == key)
    }

    fn hash(&self, key: &str) -> u32 {
        self.hasher.hash_one(key) as u32
    }
}

/// Repeats a short hash, because the table uses both the lowest and the highest bits of a long one.
fn widen(hash: u32) -> u64 {
    (u64::from(hash) << 32) | u64::from(hash)
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::delimited::DelimitedLayout;
    use super::*;

    fn two_keys_with_one_hash(index: &KeyIndex) -> [String; 2] {
        let mut seen = HashMap::new();
        let mut number = 0_u64;
        loop {
            let hash = index.hash(&number.to_string());
            if let Some(earlier) = seen.insert(hash, number) {
                return [earlier.to_string(), number.to_string()];
            }
            number += 1;
        }
    }

    #[test]
    fn keys_with_the_same_hash_are_told_apart() {
        let layout = DelimitedLayout::of_csv("id\n").unwrap();
        let mut index = KeyIndex::build("id\n", &layout, 0).unwrap();
        let [first_key, second_key] = two_keys_with_one_hash(&index);
        let text = format!("id\n{first_key}\n{second_key}\n");
        let first = layout.read_row(&text, 3).unwrap().unwrap();
        let second = layout.read_row(&text, first.end).unwrap().unwrap();

        index.add(&text, &layout, &first).unwrap();
        assert!(index.find(&text, &layout, &second_key).unwrap().is_none());

        index.add(&text, &layout, &second).unwrap();
        for (key, row) in [(first_key, first), (second_key, second)] {
            let found = index.find(&text, &layout, &key).unwrap().unwrap();
            assert_eq!(found.start, row.start);
        }
    }
}
