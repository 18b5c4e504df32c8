//! An output.

use std::marker::PhantomData;

use crate::raw::{self, Column};
use crate::{Data, Error, Out, Record};

/// The rows of one output. Pushing allocates nothing but the growth of its buffers.
pub struct Rows<T> {
    /// The first is the row's own struct.
    pub(crate) columns: Vec<Column>,
    pub(crate) origins: Vec<u32>,
    /// The input row being handled, in the row style.
    #[doc(hidden)]
    pub origin: Option<u32>,
    summaries: usize,
    row: PhantomData<T>,
}

impl<T: Record> Default for Rows<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Record> Rows<T> {
    /// An empty output, for a native test.
    pub fn new() -> Self {
        let columns = vec![Column::default(); <T::Row<'_> as Data<Out>>::COLUMNS];
        Self {
            columns,
            origins: Vec::new(),
            origin: None,
            summaries: 0,
            row: PhantomData,
        }
    }

    /// Adds a row that comes from the input row being handled. With a [`Batch`](crate::Batch), use one of the other two.
    #[inline(always)]
    pub fn push(&mut self, row: T::Row<'_>) {
        row.write(&mut self.columns);
        if let Some(origin) = self.origin {
            self.origins.push(origin);
        }
    }

    /// Adds a row that comes from this row of the batch.
    #[inline(always)]
    pub fn push_from(&mut self, origin: usize, row: T::Row<'_>) {
        row.write(&mut self.columns);
        self.origins.push(origin as u32);
    }

    /// Adds a row that stands for many. Such an output can copy no columns, and takes only summaries.
    pub fn push_summary(&mut self, row: T::Row<'_>) {
        row.write(&mut self.columns);
        self.summaries += 1;
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.columns[0].len as usize
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows pushed so far, for a native test.
    pub fn iter(&self) -> impl Iterator<Item = T::Row<'_>> {
        (0..self.len()).map(|row| Data::read(&self.columns, row))
    }

    /// Makes room for it to become `times` as large, which saves growing and copying each buffer step by step.
    #[doc(hidden)]
    pub fn expect_growth(&mut self, times: usize) {
        // The first rows may be far larger than the rest.
        const MOST_GUESSED_BYTES: usize = 4 << 20;
        let sizes = self
            .columns
            .iter()
            .map(|column| column.values.len() + column.offsets.len());
        if sizes.sum::<usize>() + size_of_val(&self.origins[..]) > MOST_GUESSED_BYTES / times {
            return;
        }
        for column in &mut self.columns {
            column.values.reserve_exact(column.values.len() * times);
            column.offsets.reserve_exact(column.offsets.len() * times);
        }
        self.origins.reserve_exact(self.origins.len() * times);
    }

    #[doc(hidden)]
    pub fn describe(name: &str) -> raw::Output {
        let copied = T::COPIED.iter().map(ToString::to_string).collect();
        raw::Output {
            name: name.into(),
            computed: raw::members::<T::Row<'_>, Out>(),
            copied,
        }
    }

    #[doc(hidden)]
    pub fn finish(mut self) -> Result<raw::Rows, Error> {
        let origins = match self.len() {
            len if len == self.origins.len() => Some(self.origins),
            len if len == self.summaries => None,
            _ => {
                return Err(
                    "with a Batch, add all of an output's rows with `push_from`, or all with `push_summary`".into()
                );
            }
        };
        Ok(raw::Rows::new(
            self.columns.remove(0).len as usize,
            self.columns,
            origins,
        ))
    }
}
