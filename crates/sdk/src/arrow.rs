//! Converts between the contract's columns and Arrow's arrays.
//!
//! The buffers are laid out alike. What differs is the shape: a schema here is a flat list, depth
//! first, where Arrow has a tree.

use std::ops::Range;
use std::slice::Iter;
use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, RecordBatchOptions, make_array};
use arrow_buffer::{Buffer, bit_util};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Schema, TimeUnit};

use crate::error::Error;
use crate::raw::{self, Column, Field, Kind};

/// Copies a batch into Arrow. `columns` has one column for each field of `schema`.
pub(crate) fn to_record_batch(
    schema: &[Field],
    columns: &[Column],
    row_count: usize,
) -> Result<RecordBatch, Error> {
    let fields = to_arrow_fields(schema);

    let mut columns = columns.iter();
    let mut arrays = Vec::new();
    for field in &fields {
        let data = take_array(field.data_type(), &mut columns)?;
        arrays.push(make_array(data));
    }

    // Arrow cannot tell the length of a batch that has no columns.
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    let schema = Arc::new(Schema::new(fields));
    Ok(RecordBatch::try_new_with_options(schema, arrays, &options)?)
}

/// Arrow's field for each top-level field of a schema.
fn to_arrow_fields(schema: &[Field]) -> Vec<arrow_schema::Field> {
    let mut remaining = schema.iter();
    std::iter::from_fn(|| take_field(&mut remaining)).collect()
}

/// Takes the next field and its descendants from `fields`, and converts them.
fn take_field(fields: &mut Iter<'_, Field>) -> Option<arrow_schema::Field> {
    let field = fields.next()?;
    let data_type = match field.kind {
        Kind::Boolean => DataType::Boolean,
        Kind::Int(8) => DataType::Int8,
        Kind::Int(16) => DataType::Int16,
        Kind::Int(32) => DataType::Int32,
        Kind::Int(64) => DataType::Int64,
        Kind::Uint(8) => DataType::UInt8,
        Kind::Uint(16) => DataType::UInt16,
        Kind::Uint(32) | Kind::Ipv4 => DataType::UInt32,
        Kind::Uint(64) => DataType::UInt64,
        Kind::Float(32) => DataType::Float32,
        Kind::Float(_) => DataType::Float64,
        Kind::Decimal((precision @ ..=38, scale)) => DataType::Decimal128(precision, scale as i8),
        Kind::Date => DataType::Date32,
        Kind::Timestamp(0) => DataType::Timestamp(TimeUnit::Second, None),
        Kind::Timestamp(3) => DataType::Timestamp(TimeUnit::Millisecond, None),
        Kind::Timestamp(6) => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::Timestamp(9) => DataType::Timestamp(TimeUnit::Nanosecond, None),
        Kind::Timestamp(_) => DataType::Int64,
        Kind::Text => DataType::Utf8,
        Kind::Bytes => DataType::Binary,
        Kind::Array | Kind::Map => {
            let item = take_field(fields)?.with_name("item");
            DataType::List(Arc::new(item))
        }
        Kind::Struct(member_count) => {
            let mut members = Vec::new();
            for _ in 0..member_count {
                members.push(take_field(fields)?);
            }
            DataType::Struct(members.into())
        }
        other => DataType::FixedSizeBinary(other.width()? as i32),
    };
    Some(arrow_schema::Field::new(
        &field.name,
        data_type,
        field.nullable,
    ))
}

/// Takes the next column and those of its descendants from `columns`, and copies them into an array.
///
/// The copy also aligns the buffers, which Arrow needs and the contract does not promise.
fn take_array(data_type: &DataType, columns: &mut Iter<'_, Column>) -> Result<ArrayData, Error> {
    let column = columns.next().ok_or("a column is missing")?;

    let mut children = Vec::new();
    for child_type in child_types(data_type) {
        children.push(take_array(child_type, columns)?);
    }

    let mut buffers = Vec::new();
    if let DataType::Utf8 | DataType::Binary | DataType::List(_) = data_type {
        buffers.push(Buffer::from_slice_ref(&column.offsets));
    }
    if children.is_empty() {
        buffers.push(Buffer::from_slice_ref(&column.values));
    }

    let validity = if column.validity.is_empty() {
        None
    } else {
        Some(Buffer::from_slice_ref(&column.validity))
    };

    let len = column.len as usize;
    let array = ArrayData::try_new(data_type.clone(), len, validity, 0, buffers, children)?;
    Ok(array)
}

fn child_types(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item) => vec![item.data_type()],
        DataType::Struct(members) => members.iter().map(|member| member.data_type()).collect(),
        _ => Vec::new(),
    }
}

/// Checks that there is an array for each top-level field of `schema`, of its type and this length.
pub(crate) fn check_arrays(
    schema: &[Field],
    arrays: &[&dyn Array],
    row_count: usize,
) -> Result<(), Error> {
    let fields = to_arrow_fields(schema);
    if arrays.len() != fields.len() {
        return Err(Error(format!(
            "the output has {} fields, and {} arrays were given",
            fields.len(),
            arrays.len()
        )));
    }

    for (field, array) in fields.iter().zip(arrays) {
        let has_field_type = array.data_type().equals_datatype(field.data_type());
        if !has_field_type || array.len() != row_count {
            return Err(Error(format!(
                "{} takes {row_count} rows of {}, not {} of {}",
                field.name(),
                field.data_type(),
                array.len(),
                array.data_type()
            )));
        }
    }
    Ok(())
}

/// The numbers of the rows that are true, and not null.
pub(crate) fn true_rows(flags: &BooleanArray) -> impl Iterator<Item = usize> + Clone {
    (0..flags.len()).filter(|row| flags.is_valid(*row) && flags.value(*row))
}

/// Appends one row of an array that [`check_arrays`] has passed. `fields` and `into` start at the
/// array's own field.
pub(crate) fn copy_row(fields: &[Field], array: &ArrayData, row: usize, into: &mut [Column]) {
    // An array may be a slice of its buffers and, if it is a struct, of its members.
    let unsliced_row = array.offset() + row;

    match fields[0].kind {
        Kind::Boolean => {
            let bits = &array.buffers()[0];
            into[0].push_boolean(bit_util::get_bit(bits, unsliced_row));
        }
        Kind::Text | Kind::Bytes => {
            let values = &array.buffers()[1];
            into[0].push_bytes(&values[span(array, row)]);
        }
        Kind::Array | Kind::Map => {
            let items = &array.child_data()[0];
            for item in span(array, row) {
                copy_row(&fields[1..], items, item, &mut into[1..]);
            }
            let item_count = into[1].len;
            into[0].push_end(item_count);
        }
        Kind::Struct(_) => {
            into[0].push_fixed(&[]);
            for (member, index) in array.child_data().iter().zip(raw::children(fields)) {
                copy_row(&fields[index..], member, unsliced_row, &mut into[index..]);
            }
        }
        other => {
            let width = other.width().unwrap_or(0);
            let start = unsliced_row * width;
            into[0].push_fixed(&array.buffers()[0][start..start + width]);
        }
    }

    if array.is_null(row) {
        into[0].make_last_null();
    }
}

/// Where a row lies in the values or the items of an array that has offsets.
fn span(array: &ArrayData, row: usize) -> Range<usize> {
    let offsets = array.buffer::<i32>(0);
    offsets[row] as usize..offsets[row + 1] as usize
}

#[cfg(test)]
mod tests {
    use arrow_array::{UInt8Array, UInt16Array};

    use super::*;
    use crate::{Batch, Input, Map, Output, Rows, Uuid};

    #[derive(Clone, Debug, PartialEq, Input, Output)]
    struct Event {
        is_paid: bool,
        coupon: Option<String>,
        id: Uuid,
        sizes: Vec<Option<i16>>,
        labels: Map<String, u8>,
    }

    fn event(number: u8) -> Event {
        let coupon = match number {
            1 | 3 => Some(number.to_string()),
            _ => None,
        };
        Event {
            is_paid: number > 1,
            coupon,
            id: Uuid([number; 16]),
            sizes: vec![Some(number.into()), None],
            labels: Map(vec![("n".into(), number)]),
        }
    }

    #[derive(Output)]
    struct Count {
        count: u8,
    }

    #[test]
    fn the_kept_rows_of_sliced_arrays_come_back_unchanged() {
        let events = [0, 1, 2, 3, 4].map(event);
        let batch = Batch::new(&events).to_arrow().unwrap().slice(1, 4);
        let arrays = Vec::from_iter(batch.columns().iter().map(AsRef::as_ref));
        let keep = BooleanArray::from(vec![Some(true), Some(true), None, Some(false)]);
        let mut rows = Rows::<Event>::new();

        rows.push_where(&keep, &arrays).unwrap();

        assert_eq!(Vec::from_iter(rows.iter()), [event(1), event(2)]);
        assert_eq!(rows.finish().unwrap().origins, Some(vec![0, 1]));
    }

    #[test]
    fn arrays_that_do_not_fit_the_output_add_nothing() {
        let keep = BooleanArray::from(vec![true]);
        let too_wide = UInt16Array::from(vec![1]);
        let too_long = UInt8Array::from(vec![1, 2]);
        let mut rows = Rows::<Count>::new();

        let outcomes = [
            rows.push_where(&keep, &[]),
            rows.push_where(&keep, &[&too_wide]),
            rows.push_where(&keep, &[&too_long]),
        ];

        let reasons = [
            "the output has 1 fields, and 0 arrays were given",
            "count takes 1 rows of UInt8, not 1 of UInt16",
            "count takes 1 rows of UInt8, not 2 of UInt8",
        ];
        assert_eq!(outcomes, reasons.map(|reason| Err(Error::from(reason))));
        assert!(rows.is_empty());
    }
}
