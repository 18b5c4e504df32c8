//! Reads and appends the rows of a column.

use std::ops::Range;

use super::schema::children;
use super::{Batch, Column, Field, Kind, Rows};
use crate::bytes;

/// A byte of `validity` for eight rows, none of which is null.
const ALL_VALID: u8 = 0xff;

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

/// A column does not know its kind, so call the methods that suit its [`Field`]. Reading a row that
/// it lacks, or reading it as another kind, panics or gives a meaningless value.
impl Column {
    /// Whether the row is null. A null row can still be read, and gives a placeholder.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        match self.validity.get(row / 8) {
            Some(bits) => (bits >> (row % 8)) & 1 == 0,
            None => false,
        }
    }

    /// Reads a row of a `Boolean`.
    #[inline]
    pub fn boolean(&self, row: usize) -> bool {
        let bits = self.values[row / 8];
        (bits >> (row % 8)) & 1 == 1
    }

    /// Reads a row of a kind whose [`width`](Kind::width) is `N`.
    ///
    /// # Examples
    ///
    /// ```
    /// # use weirhouse_sdk::raw::Column;
    /// let mut column = Column::default();
    /// column.push_fixed(&7u32.to_le_bytes());
    /// assert_eq!(u32::from_le_bytes(column.fixed(0)), 7);
    /// ```
    #[inline(always)]
    pub fn fixed<const N: usize>(&self, row: usize) -> [u8; N] {
        let (rows, _) = self.values.as_chunks();
        rows[row]
    }

    /// Which rows of its child belong to a row of an `Array` or a `Map`. For `Bytes` or `Text`, it is
    /// where the row lies in `values`.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        let (offsets, _) = self.offsets.as_chunks();
        // The end is read first, so that its bounds check can serve for both.
        let end = u32::from_le_bytes(offsets[row + 1]);
        let start = u32::from_le_bytes(offsets[row]);
        start as usize..end as usize
    }

    /// Reads a row of `Bytes` or `Text`.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        &self.values[self.span(row)]
    }

    /// Reads a row of `Text`. It checks the encoding on each call, which [`bytes`](Column::bytes) does not.
    ///
    /// # Panics
    ///
    /// If the row is not UTF-8. The host gives no such row for a field that is read as `Text`.
    #[inline]
    pub fn text(&self, row: usize) -> &str {
        let encoded = self.bytes(row);
        // Most text is ASCII, which is far quicker to confirm than UTF-8.
        if bytes::is_ascii(encoded) {
            // SAFETY: ASCII is UTF-8.
            return unsafe { std::str::from_utf8_unchecked(encoded) };
        }
        std::str::from_utf8(encoded).expect("a text column holds UTF-8")
    }

    /// Appends a row of a kind that has a [`width`](Kind::width). For a row of a `Struct`, whose
    /// values are in its members, give no bytes.
    #[inline(always)]
    pub fn push_fixed(&mut self, bytes: &[u8]) {
        self.values.extend_from_slice(bytes);
        self.len += 1;
    }

    /// Appends a row of a `Boolean`.
    #[inline]
    pub fn push_boolean(&mut self, value: bool) {
        let row = self.len as usize;
        self.values.resize(row / 8 + 1, 0);
        self.values[row / 8] |= u8::from(value) << (row % 8);
        self.len += 1;
    }

    /// Appends a row of `Bytes` or `Text`. The host fails the call if `Text` is not UTF-8.
    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        bytes::append(&mut self.values, bytes);
        self.push_end(self.values.len() as u32);
    }

    /// Appends a row of an `Array` or a `Map`. Append its items to the child first, and then give the
    /// child's `len` as `end`.
    #[inline(always)]
    pub fn push_end(&mut self, end: u32) {
        if self.offsets.is_empty() {
            self.offsets.extend(0u32.to_le_bytes());
        }
        self.offsets.extend_from_slice(&end.to_le_bytes());
        self.len += 1;
    }

    /// Makes the row that was just appended null. To append a null, append any value and call this.
    ///
    /// # Panics
    ///
    /// If the column has no rows.
    pub fn make_last_null(&mut self) {
        let row = self.len as usize - 1;
        // This seldom adds more than a byte or two, for which `resize` would call out to the host.
        while self.validity.len() <= row / 8 {
            self.validity.push(ALL_VALID);
        }
        self.validity[row / 8] &= !(1 << (row % 8));
    }

    /// Extends `validity` over every row, as the contract requires. While rows are being appended it
    /// reaches only as far as the last null, so that other rows cost nothing.
    pub(crate) fn pad_validity(&mut self) {
        if !self.validity.is_empty() {
            let byte_count = self.len.div_ceil(8) as usize;
            self.validity.resize(byte_count, ALL_VALID);
        }
    }
}

impl Rows {
    /// Makes an output of `len` rows, from columns that were built with the methods of [`Column`].
    ///
    /// `origins` has the input row behind each output row, and is `None` for an aggregate. Prefer
    /// this to a struct literal, since it also completes each column's `validity`.
    pub fn new(len: usize, mut columns: Vec<Column>, origins: Option<Vec<u32>>) -> Self {
        for column in &mut columns {
            column.pad_validity();
        }
        let computed = Batch {
            len: len as u32,
            columns,
        };
        Self { computed, origins }
    }
}

/// Appends one row of `from` to `into`, with its nulls and all its descendants.
///
/// The row may be of any kind. All three slices start at its field, and may go on past its last
/// descendant.
///
/// # Panics
///
/// If a slice is too short for the field, or `from` lacks the row.
pub fn copy_row(fields: &[Field], from: &[Column], row: usize, into: &mut [Column]) {
    match fields[0].kind {
        Kind::Boolean => into[0].push_boolean(from[0].boolean(row)),
        Kind::Text | Kind::Bytes => into[0].push_bytes(from[0].bytes(row)),
        Kind::Array | Kind::Map => {
            for item in from[0].span(row) {
                copy_row(&fields[1..], &from[1..], item, &mut into[1..]);
            }
            let item_count = into[1].len;
            into[0].push_end(item_count);
        }
        Kind::Struct(_) => {
            into[0].push_fixed(&[]);
            for member in children(fields) {
                copy_row(&fields[member..], &from[member..], row, &mut into[member..]);
            }
        }
        other => {
            let width = other.width().unwrap_or(0);
            let start = row * width;
            into[0].push_fixed(&from[0].values[start..start + width]);
        }
    }

    if from[0].is_null(row) {
        into[0].make_last_null();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Data, Out};

    #[test]
    fn booleans_are_packed_with_the_first_row_in_the_lowest_bit() {
        let mut column = Column::default();

        for row in 0..10 {
            column.push_boolean(row == 0 || row == 9);
        }

        assert_eq!(column.values, [0b01, 0b10]);
        assert!(column.boolean(9));
        assert!(!column.boolean(8));
    }

    #[test]
    fn an_output_has_validity_for_every_row_or_for_none() {
        let mut with_null = Column::default();
        let mut without_null = Column::default();
        for row in 0..9 {
            with_null.push_fixed(&[row]);
            without_null.push_fixed(&[row]);
            if row == 1 {
                with_null.make_last_null();
            }
        }

        let rows = Rows::new(9, vec![with_null, without_null], None);

        assert_eq!(rows.computed.columns[0].validity, [!0b10, ALL_VALID]);
        assert!(rows.computed.columns[1].validity.is_empty());
    }

    #[test]
    #[should_panic(expected = "a text column holds UTF-8")]
    fn text_that_is_not_utf8_is_never_returned() {
        let mut column = Column::default();
        column.push_bytes(b"\xff");

        column.text(0);
    }

    #[test]
    fn a_copied_row_keeps_its_descendants_and_its_nulls() {
        type Row = Vec<(Option<String>, (bool, u16))>;
        let mut fields = Vec::new();
        <Row as Data<Out>>::describe("row", &mut fields);
        let skipped: Row = vec![(Some("skipped".into()), (false, 1))];
        let copied: Row = vec![(None, (true, 2)), (Some("né".into()), (false, 3))];
        let mut from = vec![Column::default(); fields.len()];
        Data::<Out>::write(&skipped, &mut from);
        Data::<Out>::write(&copied, &mut from);
        let mut into = vec![Column::default(); fields.len()];

        copy_row(&fields, &from, 1, &mut into);

        let mut expected = vec![Column::default(); fields.len()];
        Data::<Out>::write(&copied, &mut expected);
        assert_eq!(into, expected);
    }
}
