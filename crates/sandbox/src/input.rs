//! The columns of one call, in the form that wasmtime copies into the guest.

use wasmtime::component::{ComponentType, Lower};
use weirhouse_types::{Cells, Column};

/// The contract's `batch`. It borrows its buffers, so that they are copied only once.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct InputBatch<'a> {
    len: u32,
    /// Depth first: children follow their parent.
    columns: Vec<InputColumn<'a>>,
}

/// The contract's `column`.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct InputColumn<'a> {
    len: u32,
    validity: &'a [u8],
    offsets: &'a [u8],
    values: &'a [u8],
}

impl<'a> InputBatch<'a> {
    pub(crate) fn new(len: usize, columns: &'a [Column]) -> Self {
        let mut batch = Self {
            len: len as u32,
            columns: Vec::new(),
        };
        for column in columns {
            batch.push_with_children(column.cells());
        }
        batch
    }

    fn push_with_children(&mut self, cells: Cells<'a>) {
        self.columns.push(InputColumn {
            len: cells.len() as u32,
            validity: cells.validity(),
            offsets: cells.offset_bytes(),
            values: cells.values(),
        });
        for child in cells.children() {
            self.push_with_children(child);
        }
    }
}
