//! [`Data`] for the types that hold other types: options, pairs, arrays and maps.

use super::Data;
use crate::list::List;
use crate::raw::{Column, Field, Kind};
use crate::values::Map;

// An option has no column of its own. It marks its nulls in the first column of `T`.
impl<'a, Side, T: Data<'a, Side>> Data<'a, Side> for Option<T> {
    const COLUMNS: usize = T::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        let index = into.len();
        T::describe(name, into);
        into[index].nullable = true;
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        if columns[0].is_null(row) {
            return None;
        }
        Some(T::read(columns, row))
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        if columns[0].is_null(row) {
            return None;
        }
        // SAFETY: the caller's promise is about the columns of `T`.
        Some(unsafe { T::read_from_host(columns, row) })
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        match self {
            Some(value) => value.write(columns),
            None => Self::write_blank(columns),
        }
    }

    fn write_blank(columns: &mut [Column]) {
        T::write_blank(columns);
        columns[0].make_last_null();
    }
}

// A pair is a struct with two unnamed members. Its own column only counts rows.
impl<'a, Side, A: Data<'a, Side>, B: Data<'a, Side>> Data<'a, Side> for (A, B) {
    const COLUMNS: usize = 1 + A::COLUMNS + B::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Struct(2)));
        A::describe("", into);
        B::describe("", into);
    }

    fn read(columns: &'a [Column], row: usize) -> Self {
        let first = A::read(&columns[1..], row);
        let second = B::read(&columns[1 + A::COLUMNS..], row);
        (first, second)
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        // SAFETY: the caller's promise covers the columns of both members.
        unsafe {
            let first = A::read_from_host(&columns[1..], row);
            let second = B::read_from_host(&columns[1 + A::COLUMNS..], row);
            (first, second)
        }
    }

    fn write(&self, columns: &mut [Column]) {
        columns[0].push_fixed(&[]);
        self.0.write(&mut columns[1..]);
        self.1.write(&mut columns[1 + A::COLUMNS..]);
    }

    fn write_blank(columns: &mut [Column]) {
        columns[0].push_fixed(&[]);
        A::write_blank(&mut columns[1..]);
        B::write_blank(&mut columns[1 + A::COLUMNS..]);
    }
}

// An array's own column holds offsets into the columns of its items, which follow it.
impl<'a, Side, T: Data<'a, Side>> Data<'a, Side> for List<'a, T> {
    const COLUMNS: usize = 1 + T::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Array));
        T::describe("", into);
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        Self::of_columns::<Side>(&columns[1..], columns[0].span(row))
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        // SAFETY: the caller's promise covers the columns of the items.
        unsafe { Self::of_columns_from_host::<Side>(&columns[1..], columns[0].span(row)) }
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        for item in self.iter() {
            item.write(&mut columns[1..]);
        }
        end_array(columns);
    }

    fn write_blank(columns: &mut [Column]) {
        end_array(columns);
    }
}

// A `Vec` is stored as a `List` is, and is read by collecting one.
impl<'a, Side, T: Data<'a, Side> + 'a> Data<'a, Side> for Vec<T> {
    const COLUMNS: usize = 1 + T::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Array));
        T::describe("", into);
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        let items = <List<T> as Data<Side>>::read(columns, row);
        Self::from_iter(items)
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        // SAFETY: a list has the same columns, so the caller's promise covers them.
        let items = unsafe { <List<T> as Data<Side>>::read_from_host(columns, row) };
        Self::from_iter(items)
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        for item in self {
            item.write(&mut columns[1..]);
        }
        end_array(columns);
    }

    fn write_blank(columns: &mut [Column]) {
        end_array(columns);
    }
}

// A map is stored as an array of pairs is. Only its kind differs.
impl<'a, Side, K: Data<'a, Side> + 'a, V: Data<'a, Side> + 'a> Data<'a, Side> for Map<K, V> {
    const COLUMNS: usize = 1 + <(K, V) as Data<Side>>::COLUMNS;

    fn describe(name: &str, into: &mut Vec<Field>) {
        into.push(Field::new(name, Kind::Map));
        <(K, V) as Data<Side>>::describe("", into);
    }

    #[inline(always)]
    fn read(columns: &'a [Column], row: usize) -> Self {
        Self(Data::<Side>::read(columns, row))
    }

    #[inline(always)]
    unsafe fn read_from_host(columns: &'a [Column], row: usize) -> Self {
        // SAFETY: a `Vec` of pairs has the same columns, so the caller's promise covers them.
        Self(unsafe { Data::<Side>::read_from_host(columns, row) })
    }

    #[inline(always)]
    fn write(&self, columns: &mut [Column]) {
        Data::<Side>::write(&self.0, columns);
    }

    fn write_blank(columns: &mut [Column]) {
        end_array(columns);
    }
}

/// Appends a row to an array or a map. The row holds the items that were written since the last one.
#[inline(always)]
fn end_array(columns: &mut [Column]) {
    let item_count = columns[1].len;
    columns[0].push_end(item_count);
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::data::Out;

    fn write_rows<'a, T: Data<'a, Out>>(rows: &[T]) -> Vec<Column> {
        let mut columns = vec![Column::default(); T::COLUMNS];
        for row in rows {
            row.write(&mut columns);
        }
        columns
    }

    /// Checks that both ways of reading give back the rows that were written.
    #[track_caller]
    fn assert_round_trip<T: for<'a> Data<'a, Out> + Debug + PartialEq>(rows: &[T]) {
        let columns = write_rows(rows);

        for (index, row) in rows.iter().enumerate() {
            assert_eq!(&T::read(&columns, index), row);
            // SAFETY: all the text was written from `String`s.
            assert_eq!(&unsafe { T::read_from_host(&columns, index) }, row);
        }
    }

    #[test]
    fn an_array_is_laid_out_as_the_contract_says() {
        let rows = [vec![Some("ab"), None], vec![]];

        let columns = write_rows(&rows);

        let offsets = [0u32, 2, 2].map(u32::to_le_bytes).concat();
        assert_eq!(columns[0].offsets, offsets);
        assert_eq!(columns[1].offsets, offsets);
        assert_eq!(columns[1].values, b"ab");
        assert_eq!(columns[1].validity[0] & 0b11, 0b01);
    }

    #[test]
    fn nested_values_are_read_back_as_they_were_written() {
        let name = String::from("né");

        assert_round_trip(&[vec![vec![Some(1i16), None], vec![]], vec![]]);
        assert_round_trip(&[Map(vec![]), Map(vec![(name.clone(), vec![true, false])])]);
        assert_round_trip(&[None, Some((name, vec![7u8]))]);
    }

    #[test]
    fn a_map_is_described_as_an_array_of_pairs_and_only_the_option_is_nullable() {
        type Labels<'a> = Option<Map<&'a str, u8>>;
        let mut fields = Vec::new();

        <Labels as Data<Out>>::describe("labels", &mut fields);

        let map = Field {
            nullable: true,
            ..Field::new("labels", Kind::Map)
        };
        let pair = Field::new("", Kind::Struct(2));
        let key = Field::new("", Kind::Text);
        let value = Field::new("", Kind::Uint(8));
        assert_eq!(fields, [map, pair, key, value]);
        assert_eq!(<Labels as Data<Out>>::COLUMNS, fields.len());
    }
}
