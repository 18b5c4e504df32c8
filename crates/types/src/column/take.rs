//! Copies some of a column's rows, or the rows of several columns, into a new array.

use arrow_array::{Array, BinaryArray, ListArray, UInt32Array, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, FieldRef};

use super::Column;
use super::cells::{Cells, span};
use crate::append::{CHUNK_BYTES, append_first};

/// Why rows could not be copied out of a column.
#[derive(Debug, thiserror::Error)]
pub enum TakeError {
    /// A row past the column's end was asked for.
    #[error("there is no row {row} in a column of {len}")]
    NoSuchRow {
        /// The highest that was asked for.
        row: u32,
        /// The rows that the column has.
        len: usize,
    },
    /// The copy would have more than Arrow's 32-bit offsets reach.
    #[error("a column would pass 2 GiB")]
    TooLarge,
    /// Arrow could not make the copy.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

pub(super) fn take_rows(cells: Cells<'_>, rows: &[u32]) -> Result<ArrayData, TakeError> {
    let len = cells.len();
    let is_every_row_in_order =
        rows.len() == len && rows.iter().zip(0..).all(|(row, index)| *row == index);
    if is_every_row_in_order {
        return Ok(cells.data().clone());
    }
    if let Some(row) = rows.iter().copied().max()
        && row as usize >= len
    {
        return Err(TakeError::NoSuchRow { row, len });
    }

    // Arrow's own kernel calls `memcpy` for each short text, and several times for an array of them.
    match cells.data().data_type() {
        DataType::Binary => take_texts(cells, rows),
        DataType::List(item) if *item.data_type() == DataType::Binary => {
            take_arrays(cells, rows, item)
        }
        _ => take_by_arrow(cells, rows),
    }
}

pub(super) fn concatenate(parts: &[&Column]) -> Result<ArrayData, TakeError> {
    let sizes = parts
        .iter()
        .map(|part| part.cells().bytes_of(0..part.len()));
    if sizes.sum::<usize>() > i32::MAX as usize {
        return Err(TakeError::TooLarge);
    }
    let to_array = |part: &&Column| make_array(part.cells().data().clone());
    let arrays: Vec<_> = parts.iter().map(to_array).collect();
    let borrowed: Vec<&dyn Array> = arrays.iter().map(AsRef::as_ref).collect();
    Ok(arrow_select::concat::concat(&borrowed)?.to_data())
}

fn take_by_arrow(cells: Cells<'_>, rows: &[u32]) -> Result<ArrayData, TakeError> {
    let array = make_array(cells.data().clone());
    let rows = UInt32Array::from(rows.to_vec());
    let taken = arrow_select::take::take(&array, &rows, None)?;
    Ok(taken.to_data())
}

fn take_texts(cells: Cells<'_>, rows: &[u32]) -> Result<ArrayData, TakeError> {
    let offsets = cells.offsets();
    let values = cells.values();
    let taken_offsets = take_offsets(offsets, rows)?;

    // `append_first` needs room to copy more than the last text has.
    let text_bytes = taken_offsets[rows.len()] as usize;
    let mut texts = Vec::with_capacity(text_bytes + CHUNK_BYTES);
    for row in rows {
        let text = span(offsets, *row as usize);
        append_first(text.len(), &values[text.start..], &mut texts);
    }

    let nulls = take_nulls(cells, rows);
    let taken = BinaryArray::try_new(taken_offsets, Buffer::from_vec(texts), nulls)?;
    Ok(taken.into_data())
}

fn take_arrays(
    cells: Cells<'_>,
    rows: &[u32],
    item_field: &FieldRef,
) -> Result<ArrayData, TakeError> {
    let offsets = cells.offsets();
    let taken_offsets = take_offsets(offsets, rows)?;

    let mut items = Vec::with_capacity(taken_offsets[rows.len()] as usize);
    for row in rows {
        for item in span(offsets, *row as usize) {
            items.push(item as u32);
        }
    }
    let taken_items = make_array(take_rows(cells.child(0), &items)?);

    let nulls = take_nulls(cells, rows);
    let taken = ListArray::try_new(item_field.clone(), taken_offsets, taken_items, nulls)?;
    Ok(taken.into_data())
}

fn take_offsets(offsets: &[i32], rows: &[u32]) -> Result<OffsetBuffer<i32>, TakeError> {
    let lengths = rows.iter().map(|row| span(offsets, *row as usize).len());
    OffsetBuffer::try_from_lengths(lengths).map_err(|_| TakeError::TooLarge)
}

fn take_nulls(cells: Cells<'_>, rows: &[u32]) -> Option<NullBuffer> {
    let nulls = cells.data().nulls()?;
    let is_valid = |index: usize| nulls.is_valid(rows[index] as usize);
    let validity = BooleanBuffer::collect_bool(rows.len(), is_valid);
    Some(NullBuffer::new(validity))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::builder::Builder;
    use crate::column::Column;
    use crate::testing::builder_of;
    use crate::value::Value;

    fn random_arrays_of_tuples(rng: &mut Rng) -> Column {
        let mut arrays = builder_of("Array(Tuple(Array(Nullable(String)), Bool, Array(UInt16)))");
        for _ in 0..50 {
            for _ in 0..rng.u8(..3) {
                push_random_tuple(arrays.child(0), rng);
            }
            arrays.end_row().unwrap();
        }
        arrays.finish()
    }

    fn push_random_tuple(tuple: &mut Builder, rng: &mut Rng) {
        let [texts, flag, numbers] = tuple.children() else {
            panic!("the tuple has three members");
        };
        for _ in 0..rng.u8(..4) {
            let text = Value::Text(&b"a text of over sixteen bytes"[rng.usize(..28)..]);
            let text_or_null = if rng.bool() { text } else { Value::Null };
            texts.child(0).push(text_or_null).unwrap();
            numbers.child(0).push(Value::Int(rng.i64(0..9))).unwrap();
        }
        texts.end_row().unwrap();
        flag.push(Value::Bool(rng.bool())).unwrap();
        numbers.end_row().unwrap();
        tuple.end_row().unwrap();
    }

    #[test]
    fn texts_and_arrays_are_taken_as_by_arrow_and_counted_to_the_byte() {
        let mut rng = Rng::with_seed(1);
        let column = random_arrays_of_tuples(&mut rng);
        let tuples = column.cells().child(0);
        for cells in [
            column.cells(),
            tuples,
            tuples.child(0),
            tuples.child(0).child(0),
            tuples.child(2),
        ] {
            let len = cells.len() as u32;
            let rows = Vec::from_iter((0..80).map(|_| rng.u32(..len)));

            let taken = Column::from_rows(cells, &rows).unwrap();
            let past_the_end = Column::from_rows(cells, &[len]);

            let taken = taken.cells();
            assert_eq!(*taken.data(), take_by_arrow(cells, &rows).unwrap());
            assert_eq!(cells.bytes_to_take(&rows), taken.bytes_of(0..rows.len()));
            assert!(matches!(past_the_end, Err(TakeError::NoSuchRow { .. })));
        }
    }
}
