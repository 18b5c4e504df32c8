//! The rows that a view gives to one of its outputs.

use std::marker::PhantomData;

use crate::data::{Data, Out, Record};
use crate::error::Error;
use crate::raw::{self, Column};

/// The most that [`Rows::expect_growth`] reserves, since the first rows may be far larger than the rest.
const MAX_GUESSED_BYTES: usize = 4 << 20;

/// The rows of one output, which go to one table.
///
/// A pushed row is copied into columns at once. So it may borrow from local variables, and pushing
/// allocates only when a column's buffer grows.
///
/// The host needs each row's *origin*: the input row that it came from. With that it fills the
/// `copy` columns, and drops the output of a rejected row. The origin decides how to push:
///
/// | The view takes | A row comes from | Use |
/// |---|---|---|
/// | One row | That row | [`push`](Rows::push) |
/// | A [`Batch`](crate::Batch) | One of its rows | [`push_from`](Rows::push_from) |
/// | A [`Batch`](crate::Batch) | Many of its rows | [`push_summary`](Rows::push_summary) |
///
/// If only some of an output's rows have an origin, the whole call fails.
pub struct Rows<T> {
    /// The first is that of the row's own struct, and only counts rows.
    columns: Vec<Column>,
    /// The origins of the rows that have one.
    origins: Vec<u32>,
    /// The input row being handled. `#[view]` sets it before each call of a view that takes one row.
    #[doc(hidden)]
    pub origin: Option<u32>,
    summary_count: usize,
    /// Whether the output is an aggregate even when it has no rows to show that.
    expects_summaries: bool,
    row_type: PhantomData<T>,
}

impl<T: Record> Default for Rows<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Record> Rows<T> {
    /// Makes an empty output, for a native test to pass to the view.
    pub fn new() -> Self {
        let column_count = <T::Row<'_> as Data<Out>>::COLUMNS;
        Self {
            columns: vec![Column::default(); column_count],
            origins: Vec::new(),
            origin: None,
            summary_count: 0,
            expects_summaries: false,
            row_type: PhantomData,
        }
    }

    /// Makes an empty output for a view that takes a batch, and so may aggregate.
    #[doc(hidden)]
    pub fn for_batch() -> Self {
        Self {
            expects_summaries: T::IS_SUMMARY,
            ..Self::new()
        }
    }

    /// Adds a row that comes from the input row being handled.
    ///
    /// A view that takes a [`Batch`](crate::Batch) has no such row, and fails if it uses this.
    #[inline(always)]
    pub fn push(&mut self, row: T::Row<'_>) {
        row.write(&mut self.columns);
        if let Some(origin) = self.origin {
            self.origins.push(origin);
        }
    }

    /// Adds a row that comes from row number `origin` of the batch.
    ///
    /// Origins may repeat, and may skip rows. One past the end of the batch fails the whole call.
    #[inline(always)]
    pub fn push_from(&mut self, origin: usize, row: T::Row<'_>) {
        row.write(&mut self.columns);
        self.origins.push(origin as u32);
    }

    /// Adds a row that stands for many input rows, such as a sum.
    ///
    /// An output that has such a row can have no other sort, and can `copy` no columns. Mark its
    /// struct `#[output(summary)]`, so that a chain in which a step follows it is refused at start-up.
    pub fn push_summary(&mut self, row: T::Row<'_>) {
        row.write(&mut self.columns);
        self.summary_count += 1;
    }

    /// Adds a row for each row of the batch where `keep` is true. A null counts as false.
    ///
    /// `arrays` are the fields of `T` in order, each as long as the batch. This needs the `arrow`
    /// feature, and [`Batch::to_arrow`](crate::Batch::to_arrow) has an example.
    ///
    /// # Errors
    ///
    /// If there is not one array for each field, with the field's type and the length of `keep`.
    /// Nothing is added then.
    #[cfg(feature = "arrow")]
    pub fn push_where(
        &mut self,
        keep: &arrow_array::BooleanArray,
        arrays: &[&dyn arrow_array::Array],
    ) -> Result<(), Error> {
        let mut fields = Vec::new();
        <T::Row<'_> as Data<Out>>::describe("", &mut fields);
        crate::arrow::check_arrays(&fields[1..], arrays, keep.len())?;

        let kept_rows = crate::arrow::true_rows(keep);
        for (array, index) in arrays.iter().zip(raw::children(&fields)) {
            let data = array.to_data();
            for row in kept_rows.clone() {
                crate::arrow::copy_row(&fields[index..], &data, row, &mut self.columns[index..]);
            }
        }

        for row in kept_rows {
            self.origins.push(row as u32);
            self.columns[0].len += 1;
        }
        Ok(())
    }

    /// The number of rows pushed so far in this batch.
    ///
    /// It is for tests. Output must not depend on it, since a replay may cut batches elsewhere.
    pub fn len(&self) -> usize {
        self.columns[0].len as usize
    }

    /// Whether no row has been pushed in this batch.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads back the rows pushed so far, for a native test. They lack the `copy` columns.
    pub fn iter(&self) -> impl Iterator<Item = T::Row<'_>> {
        (0..self.len()).map(|row| Data::read(&self.columns, row))
    }

    /// Makes room for `times` as much again, which saves growing and copying each buffer step by step.
    #[doc(hidden)]
    pub fn expect_growth(&mut self, times: usize) {
        let mut used_bytes = size_of_val(self.origins.as_slice());
        for column in &self.columns {
            used_bytes += column.values.len() + column.offsets.len();
        }
        if used_bytes > MAX_GUESSED_BYTES / times {
            return;
        }

        for column in &mut self.columns {
            column.values.reserve_exact(column.values.len() * times);
            column.offsets.reserve_exact(column.offsets.len() * times);
        }
        self.origins.reserve_exact(self.origins.len() * times);
    }

    /// This output's entry in the plugin's plan.
    #[doc(hidden)]
    pub fn describe(name: &str) -> raw::Output {
        raw::Output {
            name: name.into(),
            computed: raw::members::<T::Row<'_>, Out>(),
            copied: T::COPIED.iter().map(ToString::to_string).collect(),
        }
    }

    /// Tells the host what table this output needs, if its attributes say.
    #[doc(hidden)]
    pub fn suggest_table(name: &str) {
        T::suggest_table(name);
    }

    /// The rows as the host takes them. It fails unless all have an origin, or all are summaries.
    #[doc(hidden)]
    pub fn finish(mut self) -> Result<raw::Rows, Error> {
        let row_count = self.len();
        let origins = if row_count == 0 && self.expects_summaries {
            None
        } else if self.origins.len() == row_count {
            Some(self.origins)
        } else if self.summary_count == row_count {
            None
        } else {
            return Err(Error::from(
                "with a Batch, add all of an output's rows with `push_from`, or all with `push_summary`",
            ));
        };

        // The contract has columns only for the struct's members.
        self.columns.remove(0);
        Ok(raw::Rows::new(row_count, self.columns, origins))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raw::{Field, Kind, MergeFunction, MergedColumn, TableEngine, Versioning};
    use crate::testing;

    #[derive(crate::Output)]
    struct Total {
        cents: u8,
    }

    #[test]
    fn each_row_keeps_its_origin() {
        let mut rows = Rows::<Total>::new();
        rows.origin = Some(4);
        rows.push(Total { cents: 10 });
        rows.push_from(2, Total { cents: 20 });

        let finished = rows.finish().unwrap();

        assert_eq!(finished.origins, Some(vec![4, 2]));
        assert_eq!(finished.computed.len, 2);
        assert_eq!(finished.computed.columns[0].values, [10, 20]);
    }

    #[test]
    fn summaries_have_no_origins() {
        let mut rows = Rows::<Total>::new();
        rows.push_summary(Total { cents: 10 });

        let finished = rows.finish().unwrap();

        assert_eq!(finished.origins, None);
    }

    #[derive(crate::Output)]
    #[output(key(day), aggregating(sum(cents), min(least), max("the most")))]
    struct Daily {
        day: u8,
        cents: u8,
        least: u8,
        #[output(rename = "the most")]
        most: u8,
    }

    #[test]
    fn an_empty_output_has_origins_unless_it_is_known_to_be_an_aggregate() {
        #[derive(crate::Output)]
        #[output(summary)]
        struct Marked {}

        let unmarked = Rows::<Total>::for_batch().finish().unwrap();
        let marked = Rows::<Marked>::for_batch().finish().unwrap();
        let aggregating = Rows::<Daily>::for_batch().finish().unwrap();
        let of_row_view = Rows::<Daily>::new().finish().unwrap();

        assert_eq!(unmarked.origins, Some(Vec::new()));
        assert_eq!(marked.origins, None);
        assert_eq!(aggregating.origins, None);
        assert_eq!(of_row_view.origins, Some(Vec::new()));
    }

    #[test]
    fn attributes_suggest_an_aggregating_table() {
        Rows::<Daily>::suggest_table("daily");
        Rows::<Total>::suggest_table("totals");

        let table = testing::suggested_table("daily").unwrap();
        let merged = vec![
            MergedColumn::new("cents", MergeFunction::Sum),
            MergedColumn::new("least", MergeFunction::Min),
            MergedColumn::new("the most", MergeFunction::Max),
        ];
        assert_eq!(table.engine, TableEngine::Aggregating(merged));
        assert_eq!(table.key, ["day"]);
        assert_eq!(testing::suggested_table("totals"), None);
    }

    #[test]
    fn a_replacing_table_may_be_keyed_by_copied_columns() {
        #[derive(crate::Output)]
        #[output(copy(id, at), key(id, sku), replacing(version = at, is_deleted = gone))]
        struct Line {
            #[output(copy_item(sku))]
            items: u32,
            gone: u8,
        }

        Rows::<Line>::suggest_table("lines");

        let table = testing::suggested_table("lines").unwrap();
        let versioning = Versioning {
            version: Some("at".into()),
            is_deleted: Some("gone".into()),
        };
        assert_eq!(table.engine, TableEngine::Replacing(versioning));
        assert_eq!(table.key, ["id", "sku"]);
    }

    #[test]
    fn summaries_cannot_be_mixed_with_other_rows() {
        let mut rows = Rows::<Total>::new();
        rows.push_summary(Total { cents: 10 });
        rows.push_from(0, Total { cents: 20 });

        let Error(reason) = rows.finish().unwrap_err();

        assert!(reason.contains("all with `push_summary`"), "{reason}");
    }

    #[test]
    fn a_plain_push_needs_a_current_input_row() {
        let mut rows = Rows::<Total>::new();

        rows.push(Total { cents: 10 });

        assert!(rows.finish().is_err());
    }

    #[test]
    fn attributes_decide_the_names_in_the_plan() {
        #[derive(crate::Output)]
        #[output(copy(order_id, "customer.name"))]
        struct Line {
            #[output(copy_item(sku))]
            items: u32,
            #[output(rename = "is paid")]
            paid: bool,
            r#type: u8,
        }

        let output = Rows::<Line>::describe("lines");

        let computed = [
            Field::new("items[]", Kind::Uint(32)),
            Field::new("is paid", Kind::Boolean),
            Field::new("type", Kind::Uint(8)),
        ];
        assert_eq!(output.computed, computed);
        assert_eq!(output.copied, ["order_id", "customer.name", "items[].sku"]);
    }
}
