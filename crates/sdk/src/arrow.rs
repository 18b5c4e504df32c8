//! The batch style with Arrow's arrays.

use std::sync::Arc;

use arrow_array::{Array, BooleanArray, RecordBatch, RecordBatchOptions, make_array};
use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::{DataType, Schema, TimeUnit};

use crate::raw::{self, Column, Field, Kind};
use crate::{Batch, Data, Error, In, Out, Record, Rows};

/// Takes a field and its children. A map is a list of structs, and what Arrow lacks is fixed-size binary.
fn arrow_field(fields: &mut std::slice::Iter<'_, Field>) -> Option<arrow_schema::Field> {
    let field = fields.next()?;
    let ty = match field.kind {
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
        Kind::Array | Kind::Map => DataType::List(Arc::new(arrow_field(fields)?.with_name("item"))),
        Kind::Struct(members) => DataType::Struct(
            (0..members)
                .map(|_| arrow_field(fields))
                .collect::<Option<_>>()?,
        ),
        other => DataType::FixedSizeBinary(other.width()? as i32),
    };
    Some(arrow_schema::Field::new(&field.name, ty, field.nullable))
}

fn arrow_fields(fields: &[Field]) -> Vec<arrow_schema::Field> {
    let mut rest = fields.iter();
    std::iter::from_fn(|| arrow_field(&mut rest)).collect()
}

fn child_types(ty: &DataType) -> Vec<&DataType> {
    match ty {
        DataType::List(item) => vec![item.data_type()],
        DataType::Struct(members) => members.iter().map(|member| member.data_type()).collect(),
        _ => Vec::new(),
    }
}

fn to_array(ty: &DataType, columns: &mut std::slice::Iter<'_, Column>) -> Result<ArrayData, Error> {
    let column = columns.next().ok_or("a column is missing")?;
    let children = child_types(ty)
        .into_iter()
        .map(|child| to_array(child, columns))
        .collect::<Result<Vec<_>, _>>()?;
    let offsets = matches!(ty, DataType::Utf8 | DataType::Binary | DataType::List(_))
        .then_some(&column.offsets);
    // The copy also aligns them, which a `list<u8>` does not promise.
    let buffers = offsets
        .into_iter()
        .chain(children.is_empty().then_some(&column.values))
        .map(Buffer::from_slice_ref);
    let validity = (!column.validity.is_empty()).then(|| Buffer::from_slice_ref(&column.validity));
    Ok(ArrayData::try_new(
        ty.clone(),
        column.len as usize,
        validity,
        0,
        buffers.collect(),
        children,
    )?)
}

/// Appends one row of an array to the columns at the start of `into`.
fn push_row(data: &ArrayData, row: usize, fields: &[Field], into: &mut [Column]) {
    let at = data.offset() + row;
    let span = || data.buffer::<i32>(0)[row] as usize..data.buffer::<i32>(0)[row + 1] as usize;
    match fields[0].kind {
        Kind::Boolean => {
            into[0].push_boolean(arrow_buffer::bit_util::get_bit(&data.buffers()[0], at))
        }
        Kind::Text | Kind::Bytes => into[0].push_bytes(&data.buffers()[1][span()]),
        Kind::Array | Kind::Map => {
            span().for_each(|item| {
                push_row(&data.child_data()[0], item, &fields[1..], &mut into[1..])
            });
            let end = into[1].len;
            into[0].push_end(end);
        }
        Kind::Struct(_) => {
            into[0].push_fixed(&[]);
            for (child, place) in data.child_data().iter().zip(raw::children(fields)) {
                push_row(child, at, &fields[place..], &mut into[place..]);
            }
        }
        other => {
            let width = other.width().unwrap_or(0);
            into[0].push_fixed(&data.buffers()[0][at * width..][..width]);
        }
    }
    if data.is_null(row) {
        into[0].make_last_null();
    }
}

impl<T> Batch<'_, T> {
    /// Copies the batch into Arrow, with a column for each field of `T`.
    ///
    /// ```
    /// use arrow_array::{BooleanArray, Float64Array, cast::AsArray, types::UInt32Type};
    /// use weirhouse_sdk::prelude::*;
    ///
    /// #[derive(Clone, Input)]
    /// struct Request { millis: u32 }
    /// #[derive(Output)]
    /// #[output(copy(ts, url))]
    /// struct Slow { seconds: f64 }
    ///
    /// #[view]
    /// fn view(requests: Batch<Request>, slow: &mut Rows<Slow>) -> Result<(), Error> {
    ///     let batch = requests.to_arrow()?;
    ///     let millis = batch["millis"].as_primitive::<UInt32Type>();
    ///     let keep = BooleanArray::from_unary(millis, |millis| millis > 1000);
    ///     let seconds: Float64Array = millis.unary(|millis| f64::from(millis) / 1e3);
    ///     slow.push_where(&keep, &[&seconds])
    /// }
    ///
    /// # fn main() {
    /// let mut slow = Rows::new();
    /// view(Batch::new(&[Request { millis: 20 }, Request { millis: 1500 }]), &mut slow).unwrap();
    /// assert_eq!(slow.iter().map(|row| row.seconds).collect::<Vec<_>>(), [1.5]);
    /// # }
    /// ```
    pub fn to_arrow<'row>(&self) -> Result<RecordBatch, Error>
    where
        T: Data<'row, In>,
    {
        let mut of_test = vec![Column::default(); T::COLUMNS];
        if self.columns.is_none() {
            self.iter().for_each(|row| row.write(&mut of_test));
            of_test.iter_mut().for_each(Column::complete);
        }
        let (fields, mut columns) = (
            arrow_fields(&raw::members::<T, In>()),
            self.columns.unwrap_or(&of_test)[1..].iter(),
        );
        let arrays = fields
            .iter()
            .map(|field| to_array(field.data_type(), &mut columns).map(make_array))
            .collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(self.len()));
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            arrays,
            &options,
        )?)
    }
}

impl<T: Record> Rows<T> {
    /// Adds a row for each row of the batch where `keep` is true. `arrays` are the fields of `T` in
    /// order, each as long as the batch. [`Batch::to_arrow`] has an example.
    pub fn push_where(&mut self, keep: &BooleanArray, arrays: &[&dyn Array]) -> Result<(), Error> {
        let mut fields = Vec::new();
        <T::Row<'_> as Data<Out>>::describe("", &mut fields);
        let wanted = arrow_fields(&fields[1..]);
        if arrays.len() != wanted.len() {
            return Err(format!(
                "the output has {} fields, and {} arrays were given",
                wanted.len(),
                arrays.len()
            )
            .into());
        }
        for (field, array) in wanted.iter().zip(arrays) {
            if !array.data_type().equals_datatype(field.data_type()) || array.len() != keep.len() {
                let (name, ty, len) = (field.name(), field.data_type(), keep.len());
                return Err(format!(
                    "{name} takes {len} rows of {ty}, not {} of {}",
                    array.len(),
                    array.data_type()
                )
                .into());
            }
        }
        let kept = || (0..keep.len()).filter(|row| keep.is_valid(*row) && keep.value(*row));
        for (data, place) in arrays
            .iter()
            .map(|array| array.to_data())
            .zip(raw::children(&fields))
        {
            kept()
                .for_each(|row| push_row(&data, row, &fields[place..], &mut self.columns[place..]));
        }
        self.origins.extend(kept().map(|row| row as u32));
        self.columns[0].len += kept().count() as u32;
        Ok(())
    }
}
