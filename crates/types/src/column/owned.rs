//! A column that owns its buffers.

use arrow_data::ArrayData;

use super::buffers::{self, BufferError, Buffers};
use super::cells::Cells;
use super::take::{self, TakeError};
use crate::builder::Builder;
use crate::rules::Rules;
use crate::schema::Type;

/// Columns of equal length.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The number of rows, which is known even if no column was built.
    pub len: usize,
    /// In the order in which they were declared. One that nothing reads is `None`.
    pub columns: Vec<Option<Column>>,
}

/// An Arrow array and its ClickHouse type. Read it through [`Column::cells`].
///
/// It is never a slice of another array, so its buffers and offsets start at zero. Its clones share
/// those buffers.
#[derive(Clone, Debug)]
pub struct Column {
    ty: Type,
    data: ArrayData,
}

impl Column {
    /// `data` must have the Arrow type of `ty`.
    pub(crate) fn new(ty: Type, data: ArrayData) -> Self {
        Self { ty, data }
    }

    /// Makes a column of buffers that are not trusted, with a column for each of [`Type::children`].
    ///
    /// It checks their sizes, offsets and nulls, so that any row is safe to read. It does not check
    /// that each value is in the type's range: a [`Conversion`](crate::Conversion) does that.
    pub fn from_buffers(
        ty: &Type,
        buffers: Buffers,
        children: Vec<Column>,
    ) -> Result<Self, BufferError> {
        let children = children.into_iter().map(Self::into_data).collect();
        let data = buffers::into_arrow(ty, buffers, children)?;
        Ok(Self::new(ty.clone(), data))
    }

    /// Copies these rows of `cells`, in this order. They may repeat.
    ///
    /// Four bytes of `rows` can repeat a very large row, so see [`Cells::bytes_to_take`] first.
    pub fn from_rows(cells: Cells<'_>, rows: &[u32]) -> Result<Self, TakeError> {
        let data = take::take_rows(cells, rows)?;
        Ok(Self::new(cells.ty().clone(), data))
    }

    /// As [`Column::from_rows`], for the rows of a whole column.
    pub fn take_rows(&self, rows: &[u32]) -> Result<Self, TakeError> {
        Self::from_rows(self.cells(), rows)
    }

    /// The rows of these columns of one type, one after another. A single column is not copied.
    pub fn concatenate(ty: &Type, parts: &[&Self]) -> Result<Self, TakeError> {
        match parts {
            [] => Ok(Builder::new(ty, &Rules::default()).finish()),
            [only] => Ok((*only).clone()),
            _ => Ok(Self::new(ty.clone(), take::concatenate(parts)?)),
        }
    }

    /// Its type as it was declared, with any `Nullable` or `LowCardinality`.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.data.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// Borrows it for reading.
    pub fn cells(&self) -> Cells<'_> {
        Cells::new(&self.ty, &self.data)
    }

    /// The memory that it keeps alive, which includes its buffers' spare room.
    pub fn bytes(&self) -> usize {
        self.data.get_array_memory_size()
    }

    /// One member of an array of named tuples, as an array: `n.a` of a Nested column `n`.
    ///
    /// It copies no values. It gives `None` for any other type, or if there is no such member.
    pub fn member(&self, index: usize) -> Option<Self> {
        let member = self.ty.nested_members()?.get(index)?;
        let ty = Type::array(member.ty.clone());

        let tuples = self.cells().child(0);
        let items = tuples.child(index).data().clone();
        let same_offsets = self.data.clone().into_builder();
        let data = same_offsets
            .data_type(ty.arrow_type())
            .child_data(vec![items])
            .build()
            .ok()?;
        Some(Self::new(ty, data))
    }

    pub(crate) fn into_data(self) -> ArrayData {
        self.data
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{builder_of, rows_as_json};
    use crate::value::Value;

    #[test]
    fn a_member_of_a_nested_column_is_an_array() {
        let mut builder = builder_of("Nested(a UInt8, b String)");
        let tuple = builder.child(0);
        tuple.child(0).push(Value::Int(1)).unwrap();
        tuple.child(1).push(Value::Text(b"x")).unwrap();
        tuple.end_row().unwrap();
        builder.end_row().unwrap();
        builder.push_missing();
        let nested = builder.finish();

        let member = nested.member(1).unwrap();

        assert_eq!(member.ty().to_string(), "Array(String)");
        assert_eq!(rows_as_json(&member), [r#"["x"]"#, "[]"]);
        assert!(nested.member(2).is_none());
    }
}
