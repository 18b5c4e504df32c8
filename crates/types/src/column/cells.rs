//! Reads a finished column: as buffers, as values, or as JSON.

use std::ops::Range;

use arrow_data::ArrayData;
use arrow_schema::DataType;
use half::bf16;

use crate::json::{write_key, write_separator};
use crate::number::BigNumber;
use crate::schema::{Field, Type};
use crate::value::{Dynamic, Value};

pub(super) const OFFSET_BYTES: usize = size_of::<i32>();

/// A borrowed column, or a child of one.
///
/// A method that takes a row or a child's index may panic if there is no such row or child.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    ty: &'a Type,
    data: &'a ArrayData,
}

impl<'a> Cells<'a> {
    pub(super) fn new(ty: &'a Type, data: &'a ArrayData) -> Self {
        Self { ty, data }
    }

    /// Its type as it was declared, with any `Nullable` or `LowCardinality`.
    #[inline]
    pub fn ty(self) -> &'a Type {
        self.ty
    }

    pub(crate) fn data(self) -> &'a ArrayData {
        self.data
    }

    /// The number of rows. For an array's child, those are the items of all its rows.
    pub fn len(self) -> usize {
        self.data.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(self) -> bool {
        self.data.is_empty()
    }

    /// Whether this row is NULL. Its bytes in [`Cells::values`] then mean nothing.
    #[inline]
    pub fn is_null(self, row: usize) -> bool {
        self.data.is_null(row)
    }

    /// Whether any row is NULL. It does not look inside arrays or tuples.
    pub fn has_nulls(self) -> bool {
        self.null_count() > 0
    }

    /// How many rows are NULL. Arrow keeps the count, so this scans nothing.
    pub fn null_count(self) -> usize {
        self.data.null_count()
    }

    /// A bit for each row, which is clear for NULL. It may be empty if no row is NULL.
    pub fn validity(self) -> &'a [u8] {
        match self.data.nulls() {
            Some(nulls) => &nulls.validity()[..self.len().div_ceil(8)],
            None => &[],
        }
    }

    /// Where each row starts, and then where the last one ends. A type of fixed width has none.
    #[inline]
    pub fn offsets(self) -> &'a [i32] {
        if self.ty.has_offsets() {
            &self.data.buffers()[0].typed_data()[..=self.len()]
        } else {
            &[]
        }
    }

    /// [`Cells::offsets`] as little-endian bytes.
    pub fn offset_bytes(self) -> &'a [u8] {
        if self.ty.has_offsets() {
            &self.data.buffers()[0][..(self.len() + 1) * OFFSET_BYTES]
        } else {
            &[]
        }
    }

    /// The bytes of all rows, one after another. A type with children has none.
    #[inline]
    pub fn values(self) -> &'a [u8] {
        let buffers = self.data.buffers();
        match self.ty.bare() {
            Type::Array(_) | Type::Map(_) | Type::Tuple(_) | Type::Variant(_) => &[],
            Type::String | Type::Json(_) | Type::Dynamic(_) => {
                let end = self.offsets()[self.len()] as usize;
                &buffers[1][..end]
            }
            Type::Bool => &buffers[0][..self.len().div_ceil(8)],
            other => &buffers[0][..self.len() * other.width().unwrap_or(0)],
        }
    }

    /// A row's bytes in a String, or its items in an array or a map.
    #[inline]
    pub fn span(self, row: usize) -> Range<usize> {
        span(self.offsets(), row)
    }

    /// An array's items or a map's entries at index 0, or a member of a tuple or a variant.
    pub fn child(self, index: usize) -> Cells<'a> {
        let ty = match self.ty.bare() {
            Type::Tuple(members) => &members[index].ty,
            Type::Variant(members) => &members[index],
            Type::Array(item) | Type::Map(item) => item,
            other => other,
        };
        Cells::new(ty, &self.data.child_data()[index])
    }

    /// Each [`Cells::child`], in order. A scalar has none.
    pub fn children(self) -> impl Iterator<Item = Cells<'a>> {
        (0..self.data.child_data().len()).map(move |index| self.child(index))
    }

    /// The member of a Variant that has this row's value, with its index. A NULL has none.
    pub fn chosen_member(self, row: usize) -> Option<(usize, Cells<'a>)> {
        self.children()
            .enumerate()
            .find(|(_, member)| !member.is_null(row))
    }

    /// The bytes of these rows' values and offsets, at every depth. A Bool counts as a byte.
    pub fn bytes_of(self, rows: Range<usize>) -> usize {
        let has_children = !self.data.child_data().is_empty();
        if self.ty.has_offsets() {
            let offsets = self.offsets();
            let content = offsets[rows.start] as usize..offsets[rows.end] as usize;
            let content_bytes = if has_children {
                self.child(0).bytes_of(content)
            } else {
                content.len()
            };
            rows.len() * OFFSET_BYTES + content_bytes
        } else if has_children {
            let members = self.children();
            members.map(|member| member.bytes_of(rows.clone())).sum()
        } else {
            rows.len() * self.ty.width().unwrap_or(1)
        }
    }

    /// What [`Column::from_rows`](crate::Column::from_rows) would copy, as [`Cells::bytes_of`]
    /// counts it.
    pub fn bytes_to_take(self, rows: &[u32]) -> usize {
        let offsets = self.offsets();
        let indexes = rows.iter().map(|row| *row as usize);
        match self.data.data_type() {
            // Strings and arrays of them are common, so their offsets are looked up only once.
            DataType::Binary => {
                let text_bytes: usize = indexes.map(|row| span(offsets, row).len()).sum();
                rows.len() * OFFSET_BYTES + text_bytes
            }
            DataType::List(item) if *item.data_type() == DataType::Binary => {
                let text_offsets = self.child(0).offsets();
                let bytes_of_array = |items: Range<usize>| {
                    let text_bytes = text_offsets[items.end] - text_offsets[items.start];
                    (1 + items.len()) * OFFSET_BYTES + text_bytes as usize
                };
                indexes.map(|row| bytes_of_array(span(offsets, row))).sum()
            }
            DataType::List(_) => indexes.map(|row| self.bytes_of(row..row + 1)).sum(),
            DataType::Struct(_) => {
                let members = self.children();
                members.map(|member| member.bytes_to_take(rows)).sum()
            }
            _ => rows.len() * self.ty.width().unwrap_or(1),
        }
    }

    /// Whether each of these rows of a String is UTF-8.
    pub fn is_utf8(self, rows: Range<usize>) -> bool {
        let offsets = &self.offsets()[rows.start..=rows.end];
        let start = offsets[0] as usize;
        let end = offsets[rows.len()] as usize;
        let bytes = &self.values()[start..end];
        if bytes.is_ascii() {
            return true;
        }

        // The rows are valid if they are so together, and none starts inside a character.
        let Ok(text) = simdutf8::basic::from_utf8(bytes) else {
            return false;
        };
        offsets
            .iter()
            .all(|offset| text.is_char_boundary(*offset as usize - start))
    }

    /// A scalar's value. A type with children gives `Null`.
    pub fn value(self, row: usize) -> Value<'a> {
        if self.is_null(row) {
            return Value::Null;
        }
        let values = self.values();
        match self.ty.bare() {
            Type::Bool => Value::Bool((values[row / 8] >> (row % 8)) & 1 == 1),
            Type::String => Value::Text(&values[self.span(row)]),
            Type::Json(_) => Value::Json(&values[self.span(row)]),
            Type::Dynamic(_) => Dynamic::read(&values[self.span(row)]).into_value(),
            other => {
                let width = other.width().unwrap_or(0);
                fixed_width_value(other, &values[row * width..][..width])
            }
        }
    }

    /// Appends a row of any type as JSON. A map and a named tuple are objects.
    pub fn write_json(self, row: usize, out: &mut Vec<u8>) {
        if self.is_null(row) {
            Value::Null.write_json(out);
            return;
        }
        match self.ty.bare() {
            Type::Array(_) => self.write_array(row, out),
            Type::Map(_) => self.write_map(row, out),
            Type::Tuple(members) if members.iter().all(Field::is_named) => {
                self.write_named_tuple(members, row, out);
            }
            Type::Tuple(_) => self.write_unnamed_tuple(row, out),
            Type::Variant(_) => match self.chosen_member(row) {
                Some((_, member)) => member.write_json(row, out),
                None => Value::Null.write_json(out),
            },
            Type::TimeCount(_) if let Value::Time { ticks, .. } = self.value(row) => {
                Value::Int(ticks).write_json(out);
            }
            _ => self.value(row).write_json(out),
        }
    }

    fn write_array(self, row: usize, out: &mut Vec<u8>) {
        let items = self.child(0);
        out.push(b'[');
        for (index, item) in self.span(row).enumerate() {
            write_separator(index, out);
            items.write_json(item, out);
        }
        out.push(b']');
    }

    fn write_map(self, row: usize, out: &mut Vec<u8>) {
        let entries = self.child(0);
        let keys = entries.child(0);
        let values = entries.child(1);
        out.push(b'{');
        for (index, entry) in self.span(row).enumerate() {
            write_separator(index, out);
            write_key(&keys.value(entry).text(), out);
            values.write_json(entry, out);
        }
        out.push(b'}');
    }

    fn write_named_tuple(self, members: &[Field], row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, member) in members.iter().enumerate() {
            write_separator(index, out);
            write_key(member.name.as_bytes(), out);
            self.child(index).write_json(row, out);
        }
        out.push(b'}');
    }

    fn write_unnamed_tuple(self, row: usize, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, member) in self.children().enumerate() {
            write_separator(index, out);
            member.write_json(row, out);
        }
        out.push(b']');
    }
}

/// [`Cells::span`], for a loop that has looked the offsets up once.
#[inline(always)]
pub(super) fn span(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// The value that one row's bytes stand for in a bare type.
#[inline]
fn fixed_width_value<'a>(ty: &'a Type, bytes: &'a [u8]) -> Value<'a> {
    match ty {
        Type::Int(..=64) => Value::Int(read_signed(bytes)),
        Type::UInt(..=64) => Value::UInt(read_unsigned(bytes)),
        Type::Int(_) => Value::BigNumber(BigNumber::signed_little_endian(bytes, 0)),
        Type::UInt(_) => Value::BigNumber(BigNumber::unsigned_little_endian(bytes)),
        Type::Decimal(_, scale) => Value::BigNumber(BigNumber::signed_little_endian(bytes, *scale)),
        Type::BFloat16 => Value::Float32(bf16::from_bits(read_unsigned(bytes) as u16).to_f32()),
        Type::Float(32) => Value::Float32(f32::from_bits(read_unsigned(bytes) as u32)),
        Type::Float(_) => Value::Float64(f64::from_bits(read_unsigned(bytes))),
        Type::FixedString(_) => Value::Bytes(bytes),
        Type::Uuid => bytes.try_into().map_or(Value::Null, Value::Uuid),
        Type::Ipv4 => Value::Ipv4(read_unsigned(bytes) as u32),
        Type::Ipv6 => bytes.try_into().map_or(Value::Null, Value::Ipv6),
        Type::Enum(_, members) => enum_value(members, read_signed(bytes)),
        Type::Date | Type::Date32 => Value::Date(read_signed(bytes) as i32),
        Type::DateTime(_) => Value::ticks(read_signed(bytes), 0),
        Type::DateTime64(digits, _) => Value::ticks(read_signed(bytes), *digits),
        _ if let Some(digits) = ty.time_of_day_digits() => Value::Time {
            ticks: read_signed(bytes),
            digits,
        },
        _ => Value::Null,
    }
}

/// The member with this number, or else just the number.
fn enum_value(members: &[(String, i16)], stored: i64) -> Value<'_> {
    let member = members
        .iter()
        .find(|(_, number)| i64::from(*number) == stored);
    match member {
        Some((name, number)) => Value::Symbol(name, i32::from(*number)),
        None => Value::Int(stored),
    }
}

/// Reads from one to eight little-endian bytes.
#[inline]
fn read_unsigned(bytes: &[u8]) -> u64 {
    let mut number = 0;
    for byte in bytes.iter().rev() {
        number = number << 8 | u64::from(*byte);
    }
    number
}

/// As [`read_unsigned`], but extends the sign.
#[inline]
fn read_signed(bytes: &[u8]) -> i64 {
    let unused_bits = 64 - 8 * bytes.len();
    let at_top = (read_unsigned(bytes) << unused_bits) as i64;
    at_top >> unused_bits
}

#[cfg(test)]
mod tests {
    use crate::testing::{builder_of, column_of, rows_as_json};
    use crate::value::Value;

    #[test]
    fn each_scalar_reads_back_as_the_text_that_went_in() {
        for (ty, text) in [
            ("Bool", "true"),
            ("Int8", "-128"),
            ("UInt64", "18446744073709551615"),
            ("Int256", "-1"),
            ("Decimal(50, 2)", "-0.50"),
            ("Float32", "0.1"),
            ("FixedString(2)", "ab"),
            ("UUID", "01234567-89ab-cdef-0123-456789abcdef"),
            ("IPv6", "2001:db8::1"),
            ("Enum8('a' = -1)", "a"),
            ("Date32", "1969-12-31"),
            ("DateTime64(2)", "1969-12-31T23:59:59.75Z"),
            ("Time", "-01:00:00"),
        ] {
            let column = column_of(ty, &[text]);

            let value = column.cells().value(0);

            assert_eq!(*value.text(), *text.as_bytes(), "{ty}");
        }
    }

    #[test]
    fn a_map_is_an_object_and_an_unnamed_tuple_is_an_array() {
        let mut map = builder_of("Map(UInt8, Tuple(Nullable(Int8), Tuple(a String)))");
        for key in [1, 2] {
            let entry = map.child(0);
            entry.child(0).push(Value::Int(key)).unwrap();
            entry.child(1).push_missing();
            entry.end_row().unwrap();
        }
        map.end_row().unwrap();

        let rows = rows_as_json(&map.finish());

        assert_eq!(rows, [r#"{"1":[null,{"a":""}],"2":[null,{"a":""}]}"#]);
    }

    #[test]
    fn a_character_that_is_split_between_rows_is_not_utf8() {
        let mut builder = builder_of("String");
        for text in ["é".as_bytes(), b"\xc3", b"\xa9"] {
            builder.push(Value::Text(text)).unwrap();
        }
        let column = builder.finish();

        assert!(column.cells().is_utf8(0..1));
        assert!(!column.cells().is_utf8(0..3));
    }
}
