//! The buffers of a column under construction. They know nothing of what its values mean.

use arrow_array::{Array, BinaryArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::append::{CHUNK_BYTES, append_first};
use crate::rule_error::RuleError;
use crate::schema::Type;

/// The most bytes or items in one column of one batch, which Arrow's 32-bit offsets set.
const MAX_OFFSET: usize = i32::MAX as usize;
const ZEROS: [u8; CHUNK_BYTES] = [0; CHUNK_BYTES];

/// The rows of one column, without those of its children.
///
/// A row is added in two steps: its bytes are appended, and then it is ended. So `values` may have
/// bytes after the last row, until [`RowBuffers::truncate`] drops them. `offsets` has `len + 1`
/// entries for a type with offsets, and none for any other.
///
/// A *blank* row is one that was given no value, and holds NULL or a default.
pub(super) struct RowBuffers {
    len: usize,
    /// The bytes of each value, or zero if they vary or are in children. A Bool has a whole byte.
    width: usize,
    values: Vec<u8>,
    offsets: Vec<i32>,
    /// In rising order.
    null_rows: Vec<usize>,
    /// How many rows at the start are blank.
    leading_blank_rows: usize,
}

impl RowBuffers {
    pub(super) fn new(ty: &Type) -> Self {
        let width = match ty.bare() {
            Type::Bool => 1,
            other => other.width().unwrap_or(0),
        };
        let mut offsets = Vec::new();
        if width == 0 && !matches!(ty.bare(), Type::Tuple(_) | Type::Variant(_)) {
            offsets.push(0);
        }
        Self {
            len: 0,
            width,
            values: Vec::new(),
            offsets,
            null_rows: Vec::new(),
            leading_blank_rows: 0,
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn has_fixed_width(&self) -> bool {
        self.width > 0
    }

    pub(super) fn are_all_blank(&self) -> bool {
        self.leading_blank_rows >= self.len
    }

    pub(super) fn is_last_null(&self, row: usize) -> bool {
        self.null_rows.last() == Some(&row)
    }

    pub(super) fn bytes(&self) -> usize {
        self.values.len() + size_of_val(&self.offsets[..]) + size_of_val(&self.null_rows[..])
    }

    /// See [`Builder::expect_growth`](crate::Builder::expect_growth).
    pub(super) fn reserve(&mut self, times: usize, max_entries: usize) {
        let room_for = |entries: usize| {
            let expected = entries * times;
            max_entries.min(expected + expected / 8)
        };
        self.values.reserve_exact(room_for(self.values.len()));
        self.offsets.reserve_exact(room_for(self.offsets.len()));
    }

    /// Where the next row's bytes are appended.
    #[inline(always)]
    pub(super) fn values_mut(&mut self) -> &mut Vec<u8> {
        &mut self.values
    }

    /// Makes the next row NULL. It must still be given bytes, and be ended.
    #[inline]
    pub(super) fn mark_next_null(&mut self) {
        self.null_rows.push(self.len);
    }

    /// Ends a row of a type that has no offsets.
    #[inline(always)]
    pub(super) fn end_row(&mut self) {
        self.len += 1;
    }

    /// Ends as many rows of a tuple as make it this long.
    pub(super) fn end_rows_up_to(&mut self, len: usize) {
        self.len = len;
    }

    /// Ends a row of a string type, with the bytes that have been appended since the last.
    #[inline(always)]
    pub(super) fn end_text_row(&mut self) -> Result<(), RuleError> {
        self.end_row_at(self.values.len())
    }

    /// Ends a row whose bytes or items reach up to `offset`.
    #[inline(always)]
    pub(super) fn end_row_at(&mut self, offset: usize) -> Result<(), RuleError> {
        if offset > MAX_OFFSET {
            return Err(RuleError::ColumnFull);
        }
        self.offsets.push(offset as i32);
        self.len += 1;
        Ok(())
    }

    /// Ends a blank row of a type that has no offsets.
    #[inline]
    pub(super) fn end_blank_row(&mut self) {
        if self.leading_blank_rows == self.len {
            self.leading_blank_rows += 1;
        }
        self.len += 1;
    }

    /// Adds a blank row of zeros, of no text, or of no items.
    #[inline]
    pub(super) fn push_empty(&mut self) {
        match self.width {
            0 => self.offsets.push(self.offsets[self.len]),
            1..=CHUNK_BYTES => append_first(self.width, &ZEROS, &mut self.values),
            _ => self.values.resize(self.values.len() + self.width, 0),
        }
        self.end_blank_row();
    }

    /// Adds a blank row of an Enum, with this member.
    pub(super) fn push_blank_member(&mut self, number: i16) {
        self.values
            .extend_from_slice(&number.to_le_bytes()[..self.width]);
        self.end_blank_row();
    }

    /// Adds a blank row with these bytes, unless the column is full. Returns whether it did.
    #[inline]
    pub(super) fn try_push_default(&mut self, bytes: &[u8]) -> bool {
        if self.values.len() + bytes.len() > MAX_OFFSET {
            return false;
        }
        self.values.extend_from_slice(bytes);
        if !self.has_fixed_width() {
            self.offsets.push(self.values.len() as i32);
        }
        self.end_blank_row();
        true
    }

    /// Keeps at most `len` rows and nothing after them. Returns how many rows each child must keep.
    pub(super) fn truncate(&mut self, len: usize) -> usize {
        self.len = self.len.min(len);
        self.leading_blank_rows = self.leading_blank_rows.min(len);
        let kept_nulls = self.null_rows.partition_point(|row| *row < len);
        self.null_rows.truncate(kept_nulls);
        self.offsets.truncate(self.len + 1);

        match self.offsets.last() {
            Some(&end) => {
                self.values.truncate(end as usize);
                end as usize
            }
            None => {
                self.values.truncate(self.len * self.width);
                self.len
            }
        }
    }

    /// # Panics
    ///
    /// If a child is shorter than the rows that were ended need it to be.
    pub(super) fn into_arrow(mut self, ty: &Type, children: Vec<ArrayData>) -> ArrayData {
        let nulls = self.null_buffer();
        // A block keeps its columns until it is sent, so room that was never used would add up.
        if self.values.capacity() > self.values.len() * 2 {
            self.values.shrink_to_fit();
        }

        let data_type = ty.arrow_type();
        if data_type == DataType::Binary {
            // This checks the offsets several times as quickly as `ArrayData` does.
            let offsets = OffsetBuffer::new(self.offsets.into());
            return BinaryArray::new(offsets, Buffer::from_vec(self.values), nulls).into_data();
        }

        let mut buffers = Vec::new();
        if !self.offsets.is_empty() {
            buffers.push(Buffer::from_vec(self.offsets));
        }
        if data_type == DataType::Boolean {
            let bits = BooleanBuffer::collect_bool(self.len, |row| self.values[row] != 0);
            buffers.push(bits.into_inner());
        } else if children.is_empty() {
            buffers.push(Buffer::from_vec(self.values));
        }

        ArrayData::builder(data_type)
            .len(self.len)
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children)
            .align_buffers(true)
            .build()
            .expect("a builder's children keep the rows that it has ended")
    }

    fn null_buffer(&self) -> Option<NullBuffer> {
        if self.null_rows.is_empty() {
            return None;
        }
        let mut validity = BooleanBufferBuilder::new(self.len);
        validity.append_n(self.len, true);
        for row in &self.null_rows {
            validity.set_bit(*row, false);
        }
        Some(NullBuffer::new(validity.finish()))
    }
}
