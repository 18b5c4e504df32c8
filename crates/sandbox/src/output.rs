//! Checks what a guest returned, before Arrow or any table sees it, and adds the copied columns.
//!
//! A guest is given some of a batch's rows, and numbers them from zero. Those numbers are checked
//! here, and replaced by the rows' indexes in the batch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use weirhouse_types::{Batch, Cells, Column, Reject, TakeError};

use crate::log::truncate;
use crate::plan::{Output, Plan};
use crate::schema::{ColumnError, GuestField};
use crate::wit::view;

/// Why what a guest returned cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    /// It has more bytes than the call was allowed.
    #[error("it returned more than its output limit; raise its `max_output`")]
    TooLarge,
    /// It does not have one set of rows for each of the plan's outputs.
    #[error("it returned {returned} outputs, and its plan has {planned}")]
    OutputCount {
        /// How many it has.
        returned: usize,
        /// How many it should have.
        planned: usize,
    },
    /// It rejects a row that the guest was not given.
    #[error("it rejected row {row} of {given_rows}")]
    RejectOutOfRange {
        /// The guest's number for the row.
        row: u32,
        /// How many rows the guest was given.
        given_rows: usize,
    },
    /// The rows of one output are invalid.
    #[error("output {output:?}: {cause}")]
    InvalidRows {
        /// The output's name.
        output: String,
        /// What is wrong with its rows.
        cause: RowsError,
    },
}

/// Why the rows of one output cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum RowsError {
    /// They need more bytes than the call has left. Callers see it as [`OutputError::TooLarge`].
    #[error("it is too large")]
    TooLarge,
    /// A computed column is malformed.
    #[error("column {name:?} is invalid: {cause}")]
    InvalidColumn {
        /// The column's name.
        name: String,
        /// What is wrong with it.
        cause: ColumnError,
    },
    /// Buffers are left over after the last computed column.
    #[error("it has more columns than its schema")]
    ExtraColumns,
    /// The rows have no origins to copy from.
    #[error("it copies columns, so each row needs an origin")]
    NoOrigins,
    /// There is not one origin for each row.
    #[error("it has {rows} rows and {origins} origins")]
    OriginCount {
        /// The number of rows.
        rows: usize,
        /// The number of origins.
        origins: usize,
    },
    /// An origin is a row that the guest was not given.
    #[error("an origin is row {origin} of {given_rows}")]
    OriginOutOfRange {
        /// The guest's number for the row.
        origin: u32,
        /// How many rows the guest was given.
        given_rows: usize,
    },
    /// A row copies from an item past the end of its origin's array.
    #[error("a row copies from item {index} of an array of {len}; the first item is 0")]
    ItemOutOfRange {
        /// The index that the guest computed.
        index: u32,
        /// The array's length.
        len: u32,
    },
    /// The batch lacks a column that the plan copies. This is the host's mistake.
    #[error("a copied column was not decoded")]
    NotDecoded,
    /// The chosen rows do not fit in one column.
    #[error("{0}")]
    NotSelected(TakeError),
}

/// One output's rows from one call, in the order of their origins.
#[derive(Clone, Debug)]
pub struct Rows {
    /// The number of rows, which is the length of each column.
    pub len: usize,
    /// One for each of [`Output::fields`], but for those whose copying is deferred.
    pub columns: Vec<Column>,
    /// For each row, the index in the batch of the row that it came from. An aggregate has none.
    pub origins: Option<Vec<u32>>,
}

impl Rows {
    /// Copies the rows with these indexes, in this order. Each index must be below `len`.
    pub fn select(&self, rows: &[u32]) -> Result<Self, RowsError> {
        let mut columns = Vec::with_capacity(self.columns.len());
        for column in &self.columns {
            let selected = column.take_rows(rows).map_err(RowsError::NotSelected)?;
            columns.push(selected);
        }

        Ok(Self {
            len: rows.len(),
            columns,
            origins: self.origins.as_ref().map(|origins| gather(origins, rows)),
        })
    }
}

/// What one call gave. A batch has several pieces only if a call failed and it was halved.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The rows for each of [`Plan::outputs`].
    pub outputs: Vec<Rows>,
    /// The rows that the plugin itself refused. No output has a row that came from one of these.
    pub rejects: Vec<Reject>,
}

impl Piece {
    /// Checks and completes a guest's outcome. It is public for the fuzzer.
    ///
    /// `given_rows` are the indexes in `batch` of the guest's rows. All outputs together may take
    /// `max_bytes`.
    #[doc(hidden)]
    pub fn check(
        outcome: view::Outcome,
        plan: &Plan,
        batch: &Batch,
        given_rows: &[u32],
        max_bytes: usize,
    ) -> Result<Self, OutputError> {
        if outcome.outputs.len() != plan.outputs().len() {
            return Err(OutputError::OutputCount {
                returned: outcome.outputs.len(),
                planned: plan.outputs().len(),
            });
        }

        let mut checker = Checker {
            batch,
            given_rows,
            is_rejected: vec![false; given_rows.len()],
            remaining_bytes: max_bytes,
        };
        let rejects = checker.check_rejects(outcome.rejects)?;

        let mut outputs = Vec::new();
        for (returned, output) in outcome.outputs.into_iter().zip(plan.outputs()) {
            match checker.check_rows(returned, output) {
                Ok(rows) => outputs.push(rows),
                Err(RowsError::TooLarge) => return Err(OutputError::TooLarge),
                Err(cause) => {
                    let output = output.name().into();
                    return Err(OutputError::InvalidRows { output, cause });
                }
            }
        }
        Ok(Self { outputs, rejects })
    }
}

/// Checks the outcome of one call.
struct Checker<'a> {
    batch: &'a Batch,
    /// The index in the batch of each row that the guest was given.
    given_rows: &'a [u32],
    /// For each of `given_rows`.
    is_rejected: Vec<bool>,
    /// What the outputs may still take.
    remaining_bytes: usize,
}

impl Checker<'_> {
    /// A row that is rejected twice keeps its first reason.
    fn check_rejects(&mut self, returned: Vec<view::Reject>) -> Result<Vec<Reject>, OutputError> {
        let mut rejects = Vec::new();
        for view::Reject { row, reason } in returned {
            let Some(is_rejected) = self.is_rejected.get_mut(row as usize) else {
                let given_rows = self.given_rows.len();
                return Err(OutputError::RejectOutOfRange { row, given_rows });
            };
            if !*is_rejected {
                *is_rejected = true;
                rejects.push(Reject {
                    row: self.given_rows[row as usize],
                    reason: truncate(reason),
                });
            }
        }
        Ok(rejects)
    }

    fn check_rows(&mut self, returned: view::Rows, output: &Output) -> Result<Rows, RowsError> {
        let computed = self.check_computed(returned.computed, output)?;
        let Some(origins) = returned.origins else {
            if output.copies_any() {
                return Err(RowsError::NoOrigins);
            }
            return Ok(computed);
        };
        let computed = self.attach_origins(computed, &origins)?;

        let mut columns = self.copy_columns(&computed, output)?;
        for (index, column) in computed.columns.into_iter().enumerate() {
            if !output.holds_item_index(index) {
                columns.push(column);
            }
        }
        Ok(Rows {
            columns,
            ..computed
        })
    }

    /// Returns rows that have only the computed columns, and no origins yet.
    fn check_computed(
        &mut self,
        returned: view::Batch,
        output: &Output,
    ) -> Result<Rows, RowsError> {
        for column in &returned.columns {
            self.spend(column.validity.len() + column.offsets.len() + column.values.len())?;
        }

        let len = returned.len as usize;
        let mut buffers = returned.columns.into_iter();
        let mut columns = Vec::new();
        for declared in output.computed() {
            let column = take_column_of_len(declared, &mut buffers, len);
            columns.push(column.map_err(|cause| RowsError::InvalidColumn {
                name: declared.field().name.clone(),
                cause,
            })?);
        }
        if buffers.next().is_some() {
            return Err(RowsError::ExtraColumns);
        }

        Ok(Rows {
            len,
            columns,
            origins: None,
        })
    }

    /// Puts the rows in the order of their origins, and drops those whose origin was rejected.
    fn attach_origins(&self, mut computed: Rows, origins: &[u32]) -> Result<Rows, RowsError> {
        if origins.len() != computed.len {
            return Err(RowsError::OriginCount {
                rows: computed.len,
                origins: origins.len(),
            });
        }
        let given_rows = self.given_rows.len();
        if let Some(&origin) = origins.iter().find(|&&row| row as usize >= given_rows) {
            return Err(RowsError::OriginOutOfRange { origin, given_rows });
        }

        computed.origins = Some(gather(self.given_rows, origins));
        if origins.is_sorted() && !self.is_rejected.contains(&true) {
            return Ok(computed);
        }

        let origin_of = |row: &u32| origins[*row as usize] as usize;
        let mut kept_rows: Vec<u32> = (0..computed.len as u32)
            .filter(|row| !self.is_rejected[origin_of(row)])
            .collect();
        kept_rows.sort_by_key(origin_of);
        computed.select(&kept_rows)
    }

    /// The output's copied columns, with a value for each of the computed rows.
    fn copy_columns(&mut self, computed: &Rows, output: &Output) -> Result<Vec<Column>, RowsError> {
        let origins = computed.origins.as_deref().unwrap_or_default();
        // Several members of one array are copied from the same items, which are located once.
        let mut items_by_array = BTreeMap::new();

        let mut columns = Vec::new();
        for copied in output.copied_in_call() {
            let Some(source) = &self.batch.columns[copied.source_index] else {
                return Err(RowsError::NotDecoded);
            };
            let source = source.cells();
            let Some(item) = copied.item else {
                columns.push(self.copy(source, origins)?);
                continue;
            };

            let items = match items_by_array.entry(copied.source_index) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let indexes = &computed.columns[item.index_column];
                    entry.insert(locate_items(source, origins, indexes)?)
                }
            };
            let member = source.child(0).child(item.member);
            columns.push(self.copy(member, items)?);
        }
        Ok(columns)
    }

    /// An origin of four bytes can repeat a very large value, so this counts before it copies.
    fn copy(&mut self, source: Cells<'_>, rows: &[u32]) -> Result<Column, RowsError> {
        self.spend(source.bytes_to_take(rows))?;
        Column::from_rows(source, rows).map_err(RowsError::NotSelected)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), RowsError> {
        if bytes > self.remaining_bytes {
            return Err(RowsError::TooLarge);
        }
        self.remaining_bytes -= bytes;
        Ok(())
    }
}

/// The values at these indexes, in their order.
fn gather(values: &[u32], indexes: &[u32]) -> Vec<u32> {
    indexes
        .iter()
        .map(|&index| values[index as usize])
        .collect()
}

fn take_column_of_len(
    declared: &GuestField,
    buffers: &mut impl Iterator<Item = view::Column>,
    batch_rows: usize,
) -> Result<Column, ColumnError> {
    let column = declared.take_column(buffers)?;
    if column.len() != batch_rows {
        return Err(ColumnError::RowCount {
            column_rows: column.len(),
            batch_rows,
        });
    }
    Ok(column)
}

/// Turns each row's index within its origin's array into an index among the items of all arrays.
fn locate_items(
    arrays: Cells<'_>,
    origins: &[u32],
    indexes: &Column,
) -> Result<Vec<u32>, RowsError> {
    let offsets = arrays.offsets();
    let (indexes, _) = indexes.cells().values().as_chunks();

    let mut items = Vec::with_capacity(origins.len());
    for (&origin, &index) in origins.iter().zip(indexes) {
        let start = offsets[origin as usize] as u32;
        let len = offsets[origin as usize + 1] as u32 - start;
        let index = u32::from_le_bytes(index);
        if index >= len {
            return Err(RowsError::ItemOutOfRange { index, len });
        }
        items.push(start + index);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Field, Rules, Value};

    use super::*;

    const AMPLE_BYTES: usize = 1000;

    fn source() -> Field {
        let ty = "Array(Tuple(n UInt8, text String))".parse().unwrap();
        Field::new("items", ty)
    }

    /// Three rows, whose items have the texts `a` and `b`, none, and `c`.
    fn batch() -> Batch {
        let mut arrays = Builder::new(&source().ty, &Rules::default());
        for texts in [&["a", "b"][..], &[], &["c"]] {
            for text in texts {
                let item = arrays.child(0);
                item.child(0).push_missing();
                item.child(1).push(Value::Text(text.as_bytes())).unwrap();
                item.end_row().unwrap();
            }
            arrays.end_row().unwrap();
        }
        Batch {
            len: 3,
            columns: vec![Some(arrays.finish())],
        }
    }

    /// One output, which copies the text of an item.
    fn plan() -> Plan {
        let index = view::Field {
            name: "items[]".into(),
            kind: view::Kind::Uint(32),
            nullable: false,
        };
        let output = view::Output {
            name: "out".into(),
            computed: vec![index],
            copied: vec!["items[].text".into()],
        };
        let declared = view::Plan {
            reads: Vec::new(),
            outputs: vec![output],
        };
        Plan::new(&declared, &[source()]).unwrap()
    }

    /// A row for each origin, with the index of an item in it.
    fn outcome(origins: &[u32], indexes: &[u32]) -> view::Outcome {
        let len = origins.len() as u32;
        let values = indexes.iter().flat_map(|index| index.to_le_bytes());
        let column = view::Column {
            len,
            validity: Vec::new(),
            offsets: Vec::new(),
            values: values.collect(),
        };
        let rows = view::Rows {
            computed: view::Batch {
                len,
                columns: vec![column],
            },
            origins: Some(origins.into()),
        };
        view::Outcome {
            outputs: vec![rows],
            rejects: Vec::new(),
        }
    }

    fn reject(row: u32, reason: &str) -> view::Reject {
        let reason = reason.into();
        view::Reject { row, reason }
    }

    /// The guest was given the batch's rows 0 and 2.
    fn check(outcome: view::Outcome, max_bytes: usize) -> Result<Piece, OutputError> {
        Piece::check(outcome, &plan(), &batch(), &[0, 2], max_bytes)
    }

    fn copied_texts(piece: &Piece) -> String {
        let [texts] = &piece.outputs[0].columns[..] else {
            panic!("the index is not a column of the output");
        };
        String::from_utf8_lossy(texts.cells().values()).into()
    }

    #[track_caller]
    fn assert_refused(spoil: impl FnOnce(&mut view::Outcome), cause: &str) {
        let mut outcome = outcome(&[0], &[0]);
        spoil(&mut outcome);

        let error = check(outcome, AMPLE_BYTES).unwrap_err().to_string();

        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn an_items_members_are_copied_by_its_index_in_the_origins_array() {
        let outcome = outcome(&[1, 0, 0, 0], &[0, 1, 0, 1]);

        let piece = check(outcome, AMPLE_BYTES).unwrap();

        assert_eq!(copied_texts(&piece), "babc");
        assert_eq!(piece.outputs[0].origins, Some(vec![0, 0, 0, 2]));
    }

    #[test]
    fn an_index_past_its_own_array_fails_the_call() {
        let outcome = outcome(&[0], &[2]);

        let error = check(outcome, AMPLE_BYTES).unwrap_err().to_string();

        assert!(error.contains("item 2 of an array of 2"), "{error}");
    }

    #[test]
    fn copied_members_count_against_the_output_limit() {
        // Each row has an index and an offset of four bytes, and one letter.
        let outcome = outcome(&[0; 10], &[0; 10]);

        assert!(check(outcome.clone(), 90).is_ok());
        assert!(matches!(check(outcome, 89), Err(OutputError::TooLarge)));
    }

    #[test]
    fn a_rejected_row_loses_its_output_and_keeps_its_first_reason() {
        let mut outcome = outcome(&[0, 1], &[0, 0]);
        outcome.rejects = vec![reject(1, "first"), reject(1, "second")];

        let piece = check(outcome, AMPLE_BYTES).unwrap();

        assert_eq!(copied_texts(&piece), "a");
        assert_eq!(piece.rejects.len(), 1);
        assert_eq!(piece.rejects[0].row, 2);
        assert_eq!(piece.rejects[0].reason, "first");
    }

    #[test]
    fn rows_that_the_guest_was_not_given_cannot_be_named() {
        assert_refused(
            |outcome| outcome.rejects.push(reject(2, "")),
            "it rejected row 2 of 2",
        );
        assert_refused(
            |outcome| outcome.outputs[0].origins = Some(vec![2]),
            "output \"out\": an origin is row 2 of 2",
        );
    }

    #[test]
    fn every_row_that_copies_needs_exactly_one_origin() {
        assert_refused(
            |outcome| outcome.outputs[0].origins = None,
            "each row needs an origin",
        );
        assert_refused(
            |outcome| outcome.outputs[0].origins = Some(vec![0, 0]),
            "1 rows and 2 origins",
        );
    }

    #[test]
    fn an_outcome_must_have_the_shape_of_its_plan() {
        assert_refused(|outcome| outcome.outputs.clear(), "returned 0 outputs");
        assert_refused(
            |outcome| outcome.outputs[0].computed.columns.clear(),
            "column \"items[]\" is invalid: it is missing",
        );
        assert_refused(
            |outcome| outcome.outputs[0].computed.columns.extend_from_within(..),
            "more columns than its schema",
        );
        assert_refused(
            |outcome| outcome.outputs[0].computed.len = 2,
            "it has 1 rows, and its batch has 2",
        );
    }
}
