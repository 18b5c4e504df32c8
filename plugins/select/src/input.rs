//! Collects the columns to read, and notes where each one lies in a batch.
//!
//! A member of an item is read with the arrays around it, and without its siblings. So one array may
//! be read several times, and its items have the same row numbers each time.

use weirhouse_sdk::raw::{self, Field, Kind};

use crate::columns::NamedColumn;

/// Where a column that is read lies.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    /// Its index in the input.
    pub(crate) index: usize,
    /// It has a row for each item at this level, or at level 0 for each row of the batch.
    pub(crate) level: usize,
}

#[derive(Default)]
pub(crate) struct InputLayout {
    pub(crate) reads: Vec<Field>,
    /// The index in the input of each exploded array that has been read so far, outermost first.
    pub(crate) arrays: Vec<usize>,
}

impl InputLayout {
    /// Reads a column with its own type.
    pub(crate) fn read(&mut self, column: &NamedColumn) -> Position {
        self.read_as(column, &raw::as_bytes(column.fields))
    }

    /// Reads a column as these fields, to which the host converts it.
    pub(crate) fn read_as(&mut self, column: &NamedColumn, fields: &[Field]) -> Position {
        let mut level = 0;
        for wrapper in &column.wrappers {
            if wrapper.kind == Kind::Array {
                if level == self.arrays.len() {
                    self.arrays.push(self.reads.len());
                }
                level += 1;
            }
            self.reads.push(wrapper.clone());
        }

        let index = self.reads.len();
        self.reads.extend_from_slice(fields);
        Position { index, level }
    }

    /// Makes sure that every exploded array is read, since its offsets say how many rows to give. The
    /// contract has no tuple without members, so this may take the narrowest member with it.
    pub(crate) fn read_arrays(&mut self, of_items: &[NamedColumn]) {
        let unreached = of_items
            .iter()
            .filter(|column| column.level() > self.arrays.len());
        let narrowest = unreached.min_by_key(|column| rough_width(column.fields[0].kind));
        if let Some(column) = narrowest {
            self.read(column);
        }
    }
}

fn rough_width(kind: Kind) -> usize {
    match kind {
        Kind::Boolean => 0,
        _ => kind.width().unwrap_or(usize::MAX),
    }
}
