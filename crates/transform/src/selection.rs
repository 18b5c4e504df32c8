//! The decoded rows that a slice's views are given, and where each came from.

use std::collections::BTreeSet;
use std::sync::Arc;

use weirhouse_decode::{Decoded, RowShape};
use weirhouse_types::Column;

use crate::dead_letter::{Reject, Stage};
use crate::error::TransformError;
use crate::trace::RowPlace;

/// Which rows of a message a view has yet to store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WantedRows {
    /// Every row that the message gives.
    All,
    /// The rows at these indexes in the message.
    Only(BTreeSet<u32>),
    /// All but the rows at these indexes in the message.
    Except(BTreeSet<u32>),
}

/// The decoded rows of one slice.
pub(crate) struct DecodedRows {
    batch: weirhouse_types::Batch,
    /// For each column, whether any message gave it a value.
    has_values: Vec<bool>,
    /// The index of each row's message, in ascending order.
    message_of_row: Vec<u32>,
    /// Each row's index in its message, where rows have been left out so that counting does not tell.
    row_in_message: Option<Vec<u32>>,
    undecoded: Vec<Reject>,
    /// In a replay of dead letters, the wanted rows that their messages no longer give.
    absent: Vec<Reject>,
    end: usize,
    unknown_keys: Vec<String>,
    /// As [`Decoded::rest`].
    rest: Option<Column>,
    /// As [`Decoded::shapes`].
    shapes: Vec<Arc<RowShape>>,
}

impl DecodedRows {
    pub(crate) fn new(decoded: Decoded) -> Self {
        let failures = decoded.rejects.into_iter();
        let undecoded = failures
            .map(|failure| Reject::of_message(failure.message, Stage::Decode, failure.reason));
        Self {
            batch: decoded.batch,
            has_values: decoded.has_values,
            message_of_row: decoded.message_of_row,
            row_in_message: None,
            undecoded: undecoded.collect(),
            absent: Vec::new(),
            end: decoded.end,
            unknown_keys: decoded.unknown_keys,
            rest: decoded.rest,
            shapes: decoded.shapes,
        }
    }

    pub(crate) fn batch(&self) -> &weirhouse_types::Batch {
        &self.batch
    }

    pub(crate) fn has_values(&self) -> &[bool] {
        &self.has_values
    }

    /// The keys that no column takes, of a few of the messages.
    pub(crate) fn unknown_keys(&self) -> &[String] {
        &self.unknown_keys
    }

    /// For each row, the keys that no column takes, if the stream keeps those.
    pub(crate) fn rest(&self) -> Option<&Column> {
        self.rest.as_ref()
    }

    pub(crate) fn shape_of(&self, row: u32) -> Option<&Arc<RowShape>> {
        self.shapes.get(row as usize)
    }

    /// The messages that did not decode.
    pub(crate) fn undecoded(&self) -> &[Reject] {
        &self.undecoded
    }

    pub(crate) fn into_undecoded(self) -> Vec<Reject> {
        self.undecoded
    }

    /// The wanted rows that their messages no longer give.
    pub(crate) fn absent(&self) -> &[Reject] {
        &self.absent
    }

    /// The index after the last message.
    pub(crate) fn end(&self) -> usize {
        self.end
    }

    pub(crate) fn message_of(&self, row: u32) -> usize {
        self.message_of_row[row as usize] as usize
    }

    /// The messages that gave at least one row.
    pub(crate) fn messages_with_rows(&self) -> usize {
        self.message_of_row.chunk_by(u32::eq).count()
    }

    pub(crate) fn reject(&self, row: u32, stage: Stage, reason: String) -> Reject {
        Reject {
            message: self.message_of(row),
            row: self.index_in_message(row),
            stage,
            reason,
        }
    }

    pub(crate) fn place_of(&self, row: u32) -> RowPlace {
        RowPlace {
            message: self.message_of(row),
            row: self.index_in_message(row),
        }
    }

    pub(crate) fn index_in_message(&self, row: u32) -> u32 {
        match &self.row_in_message {
            Some(indexes) => indexes[row as usize],
            None => row - self.rows_before(self.message_of(row)),
        }
    }

    /// How many rows earlier messages gave, which is also the index of this message's first row.
    fn rows_before(&self, message: usize) -> u32 {
        self.message_of_row
            .partition_point(|other| (*other as usize) < message) as u32
    }

    /// For a replay of dead letters, leaves out the rows that are not wanted. Each row that stays keeps
    /// its index in its message, so that a new dead letter names the same row.
    ///
    /// `wanted` has an entry for each message of the batch. `start` is the index of the slice's first.
    pub(crate) fn keep_only(
        &mut self,
        wanted: &[WantedRows],
        start: usize,
    ) -> Result<(), TransformError> {
        let mut kept = Vec::new();
        for (message, wanted) in wanted.iter().enumerate().take(self.end).skip(start) {
            let rows = self.rows_before(message)..self.rows_before(message + 1);
            match wanted {
                WantedRows::All => kept.extend(rows),
                WantedRows::Except(indexes) => {
                    let first = rows.start;
                    kept.extend(rows.filter(|row| !indexes.contains(&(row - first))));
                }
                WantedRows::Only(indexes) => {
                    let count = rows.end - rows.start;
                    kept.extend(indexes.range(..count).map(|index| rows.start + index));
                    self.note_absent(message, indexes.range(count..).copied());
                }
            }
        }
        // The dead letter of one row must not become one of its whole message, or the stored rows
        // beside it would be sent again.
        self.undecoded
            .retain(|reject| !matches!(wanted[reject.message], WantedRows::Only(_)));

        for column in self
            .batch
            .columns
            .iter_mut()
            .flatten()
            .chain(&mut self.rest)
        {
            *column = column.take_rows(&kept).map_err(TransformError::Selection)?;
        }
        self.shapes = kept
            .iter()
            .filter_map(|row| self.shape_of(*row).cloned())
            .collect();
        self.batch.len = kept.len();
        self.row_in_message = Some(kept.iter().map(|row| self.index_in_message(*row)).collect());
        self.message_of_row = kept
            .iter()
            .map(|row| self.message_of_row[*row as usize])
            .collect();
        Ok(())
    }

    fn note_absent(&mut self, message: usize, rows: impl Iterator<Item = u32>) {
        let search = self
            .undecoded
            .binary_search_by_key(&message, |reject| reject.message);
        let cause = match search {
            Ok(found) => self.undecoded[found].reason.as_str(),
            Err(_) => "it has fewer rows",
        };
        for row in rows {
            let reason = format!("its message no longer decodes to this row: {cause}");
            self.absent.push(Reject {
                message,
                row,
                stage: Stage::Plugin,
                reason,
            });
        }
    }
}
