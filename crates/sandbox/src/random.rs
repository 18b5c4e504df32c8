//! A guest's random numbers, which depend only on the row that they are drawn for.
//!
//! They are the SHA-256 of the row's identity and a running number. So they differ from row to row, and a
//! replay gives the same ones, however it cuts the rows into batches. Rows of open blocks depend on
//! them, so the hash's input never changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

const BLOCK_BYTES: usize = 32;

/// Tells one row from all others of its partition, in every run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowId {
    /// Its message's offset.
    pub offset: i64,
    /// The index in that message of the decoded row that it comes from.
    pub row: u32,
    /// Its index among the rows that earlier steps made of that decoded row.
    pub sibling: u32,
}

/// The identities of a batch's rows.
#[derive(Clone, Default)]
pub struct RowIds {
    /// Tells the batch's partition, and the step that runs it, from all others.
    pub scope: Arc<str>,
    /// One for each row, or none for a plugin that draws no random numbers.
    pub ids: Vec<RowId>,
}

impl RowIds {
    /// For rows that come from no partition. Each goes by its index.
    pub(crate) fn numbered(rows: usize) -> Self {
        let id_of = |offset| RowId {
            offset,
            ..RowId::default()
        };
        Self {
            scope: Arc::default(),
            ids: (0..rows as i64).map(id_of).collect(),
        }
    }

    /// The identities of the rows with these indexes.
    pub(crate) fn select(&self, rows: &[u32]) -> Self {
        if self.ids.is_empty() {
            return Self::default();
        }
        Self {
            scope: self.scope.clone(),
            ids: rows.iter().map(|row| self.ids[*row as usize]).collect(),
        }
    }
}

/// A guest asked for the random numbers of a row that it was not given.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it called seed-random for row {row} of {given_rows}")]
pub(crate) struct NoSuchRowError {
    row: u32,
    given_rows: usize,
}

/// The random numbers of one call.
#[derive(Default)]
pub(crate) struct RandomNumbers {
    rows: RowIds,
    /// The row that the guest has last named. Until it names one, it draws from a second sequence of the
    /// first row's.
    seeded_row: Option<u32>,
    /// How far each sequence has been drawn.
    blocks_drawn: BTreeMap<Option<u32>, u64>,
}

impl RandomNumbers {
    pub(crate) fn new(rows: RowIds) -> Self {
        Self {
            rows,
            ..Self::default()
        }
    }

    /// A row that is named again goes on where it left off.
    pub(crate) fn seed(&mut self, row: u32) -> Result<(), NoSuchRowError> {
        let given_rows = self.rows.ids.len();
        if row as usize >= given_rows {
            return Err(NoSuchRowError { row, given_rows });
        }
        self.seeded_row = Some(row);
        Ok(())
    }

    /// Whether some numbers may have gone to another row than the one that they belong to.
    pub(crate) fn are_ambiguous(&self) -> bool {
        self.blocks_drawn.contains_key(&None) && self.rows.ids.len() > 1
    }

    pub(crate) fn next_u64(&mut self) -> u64 {
        let block = self.next_block();
        block.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub(crate) fn next_bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < len {
            bytes.extend(self.next_block());
        }
        bytes.truncate(len);
        bytes
    }

    fn next_block(&mut self) -> [u8; BLOCK_BYTES] {
        let blocks_drawn = self.blocks_drawn.entry(self.seeded_row).or_default();
        let row = self.seeded_row.unwrap_or(0) as usize;
        // `configure` has no rows.
        let id = self.rows.ids.get(row).copied().unwrap_or_default();

        let mut hash = Sha256::new();
        hash.update([u8::from(self.seeded_row.is_some())]);
        hash.update(blocks_drawn.to_le_bytes());
        hash.update(id.offset.to_le_bytes());
        hash.update(id.row.to_le_bytes());
        hash.update(id.sibling.to_le_bytes());
        hash.update(self.rows.scope.as_bytes());
        *blocks_drawn += 1;
        hash.finalize().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_two(rows: RowIds, row: u32) -> [u64; 2] {
        let mut random = RandomNumbers::new(rows);
        random.seed(row).unwrap();
        [random.next_u64(), random.next_u64()]
    }

    #[test]
    fn a_row_has_its_own_numbers_wherever_it_is_in_its_batch() {
        let all = RowIds::numbered(10);

        let in_all = first_two(all.clone(), 7);
        let in_part = first_two(all.select(&[6, 7]), 1);
        let of_neighbour = first_two(all, 6);

        assert_eq!(in_all, in_part);
        assert_ne!(in_all[0], in_all[1]);
        assert_ne!(in_all, of_neighbour);
    }

    #[test]
    fn another_partition_has_other_numbers_at_the_same_offset() {
        let elsewhere = RowIds {
            scope: "another".into(),
            ..RowIds::numbered(1)
        };

        assert_ne!(first_two(RowIds::numbered(1), 0), first_two(elsewhere, 0));
    }

    #[test]
    fn drawing_without_a_seed_is_right_only_for_a_single_row() {
        let mut single = RandomNumbers::new(RowIds::numbered(1));
        let mut several = RandomNumbers::new(RowIds::numbered(2));

        single.next_u64();
        several.next_u64();

        assert!(!single.are_ambiguous());
        assert!(several.are_ambiguous());
    }

    #[test]
    fn a_rows_numbers_do_not_depend_on_what_else_is_drawn_in_between() {
        let mut random = RandomNumbers::new(RowIds::numbered(2));
        let mut drawn = [Vec::new(), Vec::new()];

        random.next_u64();
        for row in [0, 1, 0, 1] {
            random.seed(row).unwrap();
            drawn[row as usize].push(random.next_u64());
        }

        assert_eq!(drawn[0], first_two(RowIds::numbered(2), 0));
        assert_eq!(drawn[1], first_two(RowIds::numbered(2), 1));
        assert!(random.seed(2).is_err());
    }
}
