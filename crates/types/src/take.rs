//! Gathers some of a column's rows into a new one.

use std::ops::Range;

use arrow_array::{Array, BinaryArray, ListArray, UInt32Array, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef};

use crate::{Cells, Column, append_first};

/// Room for [`append_first`] to copy more than the last text has.
const SLACK: usize = 16;
const OFFSET_BYTES: usize = 4;

impl Cells<'_> {
    /// Gathers rows, which may repeat. Fails if one is out of range, or the result passes 2 GiB.
    pub fn take(self, rows: &[u32]) -> Result<Column, String> {
        let column = |data| Column {
            ty: self.ty.clone(),
            data,
        };
        if rows.len() == self.len() && rows.iter().zip(0..).all(|(row, index)| *row == index) {
            return Ok(column(self.data.clone()));
        }
        if let Some(last) = rows.iter().copied().max()
            && last as usize >= self.len()
        {
            return Err(format!(
                "there is no row {last} in a column of {}",
                self.len()
            ));
        }
        // Arrow's own kernel makes a call of `memcpy` for each short text, and several calls for each array of them.
        let taken = match self.data.data_type() {
            DataType::Binary => self.take_texts(rows),
            DataType::List(item) if *item.data_type() == DataType::Binary => {
                self.take_arrays(rows, item)
            }
            _ => self.take_by_arrow(rows),
        };
        taken.map(column).map_err(|error| error.to_string())
    }

    /// What [`Cells::take`] would copy.
    pub fn bytes_to_take(self, rows: &[u32]) -> usize {
        let offsets = self.offsets();
        match self.data.data_type() {
            DataType::Binary => OFFSET_BYTES * rows.len() + total_length(offsets, rows),
            DataType::Struct(_) => self
                .children()
                .map(|member| member.bytes_to_take(rows))
                .sum(),
            DataType::List(item) if *item.data_type() == DataType::Binary => {
                let texts = self.child(0).offsets();
                let bytes_of = |items: Range<usize>| {
                    OFFSET_BYTES * (1 + items.len())
                        + (texts[items.end] - texts[items.start]) as usize
                };
                rows.iter().map(|row| bytes_of(span(offsets, *row))).sum()
            }
            DataType::List(_) => rows
                .iter()
                .map(|row| self.bytes_of(*row as usize..*row as usize + 1))
                .sum(),
            _ => rows.len() * self.ty.width().unwrap_or(1),
        }
    }

    fn take_by_arrow(self, rows: &[u32]) -> Result<ArrayData, ArrowError> {
        let rows = UInt32Array::from(rows.to_vec());
        Ok(arrow_select::take::take(&make_array(self.data.clone()), &rows, None)?.to_data())
    }

    fn take_offsets(self, rows: &[u32]) -> Result<OffsetBuffer<i32>, ArrowError> {
        let offsets = self.offsets();
        let lengths = rows.iter().map(|row| span(offsets, *row).len());
        OffsetBuffer::try_from_lengths(lengths)
            .map_err(|_| ArrowError::ComputeError("a column would pass 2 GiB".into()))
    }

    fn take_nulls(self, rows: &[u32]) -> Option<NullBuffer> {
        let nulls = self.data.nulls()?;
        let is_valid = |index: usize| nulls.is_valid(rows[index] as usize);
        Some(NullBuffer::new(BooleanBuffer::collect_bool(
            rows.len(),
            is_valid,
        )))
    }

    fn take_texts(self, rows: &[u32]) -> Result<ArrayData, ArrowError> {
        let taken_offsets = self.take_offsets(rows)?;
        let offsets = self.offsets();
        let values = self.values();
        let mut texts = Vec::with_capacity(taken_offsets[rows.len()] as usize + SLACK);
        for row in rows {
            let text = span(offsets, *row);
            append_first(text.len(), &values[text.start..], &mut texts);
        }
        Ok(BinaryArray::try_new(
            taken_offsets,
            Buffer::from_vec(texts),
            self.take_nulls(rows),
        )?
        .into_data())
    }

    fn take_arrays(self, rows: &[u32], item: &FieldRef) -> Result<ArrayData, ArrowError> {
        let taken_offsets = self.take_offsets(rows)?;
        let offsets = self.offsets();
        let mut items = Vec::with_capacity(taken_offsets[rows.len()] as usize);
        for row in rows {
            for item in span(offsets, *row) {
                items.push(item as u32);
            }
        }
        let items = self
            .child(0)
            .take(&items)
            .map_err(ArrowError::ComputeError)?;
        let arrays = ListArray::try_new(
            item.clone(),
            taken_offsets,
            make_array(items.data),
            self.take_nulls(rows),
        )?;
        Ok(arrays.into_data())
    }
}

#[inline(always)]
fn span(offsets: &[i32], row: u32) -> Range<usize> {
    offsets[row as usize] as usize..offsets[row as usize + 1] as usize
}

/// The bytes of these rows of a String, or their items in an array.
fn total_length(offsets: &[i32], rows: &[u32]) -> usize {
    rows.iter().map(|row| span(offsets, *row).len()).sum()
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Rules, Value};

    #[test]
    fn texts_and_arrays_are_taken_as_by_arrow_and_counted_to_the_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let ty = "Array(Tuple(Array(Nullable(String)), Bool, Array(UInt16)))";
        let mut arrays = Builder::new(&ty.parse().unwrap(), &Rules::default());
        for _ in 0..50 {
            for _ in 0..rng.u8(..3) {
                let tuple = arrays.child(0);
                for _ in 0..rng.u8(..4) {
                    let text = Value::Text(&b"a text of over sixteen bytes"[rng.usize(..28)..]);
                    tuple
                        .child(0)
                        .child(0)
                        .push(if rng.bool() { text } else { Value::Null })
                        .unwrap();
                    tuple
                        .child(2)
                        .child(0)
                        .push(Value::Int(rng.i64(0..9)))
                        .unwrap();
                }
                tuple.child(0).end_row().unwrap();
                tuple.child(1).push(Value::Bool(rng.bool())).unwrap();
                tuple.child(2).end_row().unwrap();
                tuple.end_row().unwrap();
            }
            arrays.end_row().unwrap();
        }
        let column = arrays.finish();
        let tuples = column.cells().child(0);

        for cells in [
            column.cells(),
            tuples,
            tuples.child(0),
            tuples.child(0).child(0),
            tuples.child(2),
        ] {
            let rows = Vec::from_iter((0..80).map(|_| rng.u32(..cells.len() as u32)));
            let taken = cells.take(&rows).unwrap();
            assert_eq!(taken.data, cells.take_by_arrow(&rows).unwrap());
            assert_eq!(
                cells.bytes_to_take(&rows),
                taken.cells().bytes_of(0..rows.len())
            );
            assert!(cells.take(&[cells.len() as u32]).is_err());
        }
    }
}
