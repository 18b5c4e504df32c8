//! Reads and appends the rows of a column. Reading a row that it lacks, or as another kind, panics.

use std::ops::Range;

use super::{Batch, Column, Field, Kind, Rows, children};

#[expect(
    clippy::derivable_impls,
    reason = "the struct is generated from the WIT"
)]
impl Default for Column {
    fn default() -> Self {
        Self {
            len: 0,
            validity: Vec::new(),
            offsets: Vec::new(),
            values: Vec::new(),
        }
    }
}

impl Column {
    /// Whether the row is null.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.validity
            .get(row / 8)
            .is_some_and(|bits| bits >> (row % 8) & 1 == 0)
    }

    /// A row of a `Boolean`.
    #[inline]
    pub fn boolean(&self, row: usize) -> bool {
        self.values[row / 8] >> (row % 8) & 1 == 1
    }

    /// A row of a kind that is `N` bytes wide.
    #[inline(always)]
    pub fn fixed<const N: usize>(&self, row: usize) -> [u8; N] {
        self.values.as_chunks().0[row]
    }

    /// Where a row lies in `values`, or in the child of an `Array` or a `Map`.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        let offsets = self.offsets.as_chunks().0;
        let end = u32::from_le_bytes(offsets[row + 1]);
        u32::from_le_bytes(offsets[row]) as usize..end as usize
    }

    /// A row of `Bytes` or `Text`.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.values[self.span(row)]
    }

    /// A row of `Text`. The host rejects rows that are not UTF-8, so they panic only in a native test.
    #[inline]
    pub fn text(&self, row: usize) -> &str {
        let bytes = self.bytes(row);
        // Most text is ASCII, which is far quicker to confirm than UTF-8.
        if crate::bytes::is_ascii(bytes) {
            // SAFETY: ASCII is UTF-8.
            return unsafe { std::str::from_utf8_unchecked(bytes) };
        }
        std::str::from_utf8(bytes).expect("a text column holds UTF-8")
    }

    /// Appends a row of a kind of fixed width. A struct's own row has no bytes.
    #[inline(always)]
    pub fn push_fixed(&mut self, bytes: &[u8]) {
        self.values.extend_from_slice(bytes);
        self.len += 1;
    }

    /// Appends a row of a `Boolean`.
    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        self.values.resize(self.len as usize / 8 + 1, 0);
        self.values[self.len as usize / 8] |= u8::from(value) << (self.len % 8);
        self.len += 1;
    }

    /// Appends a row of `Bytes` or `Text`.
    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        crate::bytes::append(&mut self.values, bytes);
        self.push_end(self.values.len() as u32);
    }

    /// Appends a row of an `Array` or a `Map`, whose child now has `end` rows.
    #[inline(always)]
    pub fn push_end(&mut self, end: u32) {
        if self.offsets.is_empty() {
            self.offsets.extend([0; 4]);
        }
        self.offsets.extend_from_slice(&end.to_le_bytes());
        self.len += 1;
    }

    /// Makes the row that was just appended null.
    pub fn make_last_null(&mut self) {
        let row = self.len as usize - 1;
        // Most nulls are near the last, and `resize` would call out to the host for a byte or two.
        while self.validity.len() <= row / 8 {
            self.validity.push(0xff);
        }
        self.validity[row / 8] &= !(1 << (row % 8));
    }

    /// Extends `validity` over the rows after the last null.
    pub(crate) fn complete(&mut self) {
        if !self.validity.is_empty() {
            self.validity.resize(self.len.div_ceil(8) as usize, 0xff);
        }
    }
}

impl Rows {
    /// An output from columns that were appended to. A summary has no `origins`.
    pub fn new(len: usize, mut columns: Vec<Column>, origins: Option<Vec<u32>>) -> Self {
        columns.iter_mut().for_each(Column::complete);
        Self {
            computed: Batch {
                len: len as u32,
                columns,
            },
            origins,
        }
    }
}

/// Appends one row of any kind. All three slices start at the same field.
pub fn copy_row(fields: &[Field], from: &[Column], row: usize, into: &mut [Column]) {
    match fields[0].kind {
        Kind::Boolean => into[0].push_boolean(from[0].boolean(row)),
        Kind::Text | Kind::Bytes => into[0].push_bytes(from[0].bytes(row)),
        Kind::Array | Kind::Map => {
            from[0]
                .span(row)
                .for_each(|item| copy_row(&fields[1..], &from[1..], item, &mut into[1..]));
            let end = into[1].len;
            into[0].push_end(end);
        }
        kind => {
            let width = kind.width().unwrap_or(0);
            into[0].push_fixed(&from[0].values[row * width..][..width]);
            children(fields)
                .for_each(|at| copy_row(&fields[at..], &from[at..], row, &mut into[at..]));
        }
    }
    if from[0].is_null(row) {
        into[0].make_last_null();
    }
}
