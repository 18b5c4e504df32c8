//! Rows on their way from step to step, each with the decoded row that it comes from.
//!
//! That decoded row is its *root*. A dead letter names a root, and its replay runs that root again. So a
//! view must store all of a root's rows, or none.

use std::collections::BTreeMap;

use weirhouse_sandbox::{RowId, RowIds};
use weirhouse_types::TakeError;

use crate::batch::Batch;
use crate::dead_letter::{Reject, Stage};
use crate::selection::DecodedRows;

/// What a slice's rows were made from.
pub(crate) struct SliceInput<'a> {
    pub batch: &'a Batch,
    pub decoded: &'a DecodedRows,
}

/// The rows that a step or a view is given. Its clones share their columns.
#[derive(Clone)]
pub(crate) struct StepRows {
    batch: weirhouse_types::Batch,
    /// The root of each row, in ascending order. Rows with the same root are adjacent.
    roots: Vec<u32>,
}

impl StepRows {
    pub(crate) fn new(batch: weirhouse_types::Batch, roots: Vec<u32>) -> Self {
        Self { batch, roots }
    }

    pub(crate) fn of_decoded(decoded: &DecodedRows) -> Self {
        let batch = decoded.batch().clone();
        let roots = (0..batch.len as u32).collect();
        Self { batch, roots }
    }

    pub(crate) fn batch(&self) -> &weirhouse_types::Batch {
        &self.batch
    }

    pub(crate) fn roots(&self) -> &[u32] {
        &self.roots
    }

    pub(crate) fn root_of(&self, row: u32) -> u32 {
        self.roots[row as usize]
    }

    /// Whether another row has the same root as this one.
    pub(crate) fn has_sibling(&self, row: u32) -> bool {
        let root = self.root_of(row);
        let first = self.roots.partition_point(|other| *other < root);
        self.roots.get(first + 1) == Some(&root)
    }

    /// The rows whose roots are not rejected.
    pub(crate) fn without(&self, rejected: &RejectedRoots) -> Result<Self, TakeError> {
        let is_kept = |row: &u32| !rejected.contains(self.root_of(*row));
        let kept: Vec<u32> = (0..self.batch.len as u32).filter(is_kept).collect();

        let mut batch = self.batch.clone();
        for column in batch.columns.iter_mut().flatten() {
            *column = column.take_rows(&kept)?;
        }
        batch.len = kept.len();
        let roots = kept.iter().map(|row| self.root_of(*row)).collect();
        Ok(Self { batch, roots })
    }

    /// What the random numbers of the step at this depth are made from. None of it depends on how the
    /// messages are cut into batches, or on the view's name.
    pub(crate) fn ids(&self, slice: &SliceInput<'_>, depth: usize) -> RowIds {
        let mut ids = Vec::with_capacity(self.roots.len());
        for siblings in self.roots.chunk_by(u32::eq) {
            let message = slice.decoded.message_of(siblings[0]);
            let offset = slice.batch.messages.get(message).offset;
            let row = slice.decoded.index_in_message(siblings[0]);
            for sibling in 0..siblings.len() as u32 {
                ids.push(RowId {
                    offset,
                    row,
                    sibling,
                });
            }
        }

        let partition = slice.batch.partition;
        let scope = format!("{}:{}:{depth}", partition.topic, partition.index);
        RowIds {
            scope: scope.into(),
            ids,
        }
    }
}

/// The roots that have become dead letters. One that is rejected several times keeps its first reason.
#[derive(Default)]
pub(crate) struct RejectedRoots(BTreeMap<u32, Reject>);

impl RejectedRoots {
    pub(crate) fn add(&mut self, root: u32, stage: Stage, reason: String, decoded: &DecodedRows) {
        let entry = self.0.entry(root);
        entry.or_insert_with(|| decoded.reject(root, stage, reason));
    }

    pub(crate) fn contains(&self, root: u32) -> bool {
        self.0.contains_key(&root)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// About the memory that they take.
    pub(crate) fn bytes(&self) -> usize {
        let rejects = self.0.values();
        rejects
            .map(|reject| size_of::<Reject>() + reject.reason.len())
            .sum()
    }

    /// In the order of their rows.
    pub(crate) fn into_rejects(self) -> Vec<Reject> {
        self.0.into_values().collect()
    }
}
