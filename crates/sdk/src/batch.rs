//! The input of a view that takes many rows in one call.

use std::cell::RefCell;
use std::rc::Rc;

use crate::data::{Data, In};
use crate::error::Reject;
use crate::list::{List, ListIter};
use crate::raw::{self, Column};

/// Consecutive rows of one partition, usually a few thousand.
///
/// Take one in place of a row to aggregate, or to use Arrow's kernels. Then add output with
/// [`Rows::push_from`](crate::Rows::push_from) or [`Rows::push_summary`](crate::Rows::push_summary).
///
/// Where batches begin and end is not promised, and may differ on a replay. So an aggregate gives
/// partial results, for a SummingMergeTree or the like to combine.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Clone, Input)]
/// struct Sale {
///     cents: i64,
/// }
///
/// #[derive(Output)]
/// #[output(summary)]
/// struct Total {
///     cents: i64,
/// }
///
/// #[view]
/// fn view(sales: Batch<Sale>, totals: &mut Rows<Total>) -> Result<(), Error> {
///     let mut cents = 0;
///     for (row, sale) in sales.iter().enumerate() {
///         if sale.cents < 0 {
///             sales.reject(row, "a sale is negative");
///         } else {
///             cents += sale.cents;
///         }
///     }
///     totals.push_summary(Total { cents });
///     Ok(())
/// }
///
/// # fn main() {
/// let rows = [Sale { cents: 5 }, Sale { cents: -1 }, Sale { cents: 7 }];
/// let sales = Batch::new(&rows);
/// let mut totals = Rows::new();
///
/// view(sales.clone(), &mut totals).unwrap();
///
/// assert_eq!(totals.iter().next().unwrap().cents, 12);
/// assert_eq!(sales.rejects()[0].row, 1);
/// # }
/// ```
pub struct Batch<'a, T> {
    rows: List<'a, T>,
    /// The columns that `rows` reads, or `None` if a test gave the rows as a slice.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    columns: Option<&'a [Column]>,
    /// Shared between clones, since the view consumes its batch and the caller needs these afterwards.
    rejects: Rc<RefCell<Vec<raw::Reject>>>,
}

impl<'a, T> Batch<'a, T> {
    /// Makes a batch for a native test.
    ///
    /// Clones share their rejects. So give the view a clone, and ask the original for
    /// [`rejects`](Batch::rejects).
    pub fn new(rows: &'a [T]) -> Self
    where
        T: Clone,
    {
        Self {
            rows: List::from(rows),
            columns: None,
            rejects: Rc::default(),
        }
    }

    /// Makes a batch that reads `columns`. The first is that of the row's own struct, and gives the
    /// number of rows.
    #[doc(hidden)]
    pub fn of_columns(columns: &'a [Column]) -> Self
    where
        T: Data<'a, In>,
    {
        let row_count = columns[0].len as usize;
        Self {
            rows: List::of_columns::<In>(columns, 0..row_count),
            columns: Some(columns),
            rejects: Rc::default(),
        }
    }

    /// Like [`Batch::of_columns`], but the text is not checked again.
    ///
    /// # Safety
    ///
    /// Every row must be UTF-8 in each column that `T` reads as text, as it is in the host's columns.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn of_columns_from_host(columns: &'a [Column]) -> Self
    where
        T: Data<'a, In>,
    {
        let row_count = columns[0].len as usize;
        // SAFETY: the list's condition is the one that the caller promises.
        let rows = unsafe { List::of_columns_from_host::<In>(columns, 0..row_count) };
        Self {
            rows,
            columns: Some(columns),
            rejects: Rc::default(),
        }
    }

    /// The number of rows, rejected ones included.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether the batch has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows in order, rejected ones included. `enumerate` gives the row numbers that
    /// [`reject`](Batch::reject) and [`Rows::push_from`](crate::Rows::push_from) take.
    pub fn iter(&self) -> ListIter<'a, T> {
        self.rows.iter()
    }

    /// Makes a row a dead letter. `row` counts from the start of the batch.
    ///
    /// The host drops whatever was pushed from that row. It cannot take the row out of a summary, so
    /// leave it out of those yourself. A `row` past the end of the batch fails the whole call.
    pub fn reject(&self, row: usize, reason: impl Into<Reject>) {
        let Reject(reason) = reason.into();
        self.rejects.borrow_mut().push(raw::Reject {
            row: row as u32,
            reason,
        });
    }

    /// A copy of the rejects so far, in the order that they were made.
    pub fn rejects(&self) -> Vec<raw::Reject> {
        self.rejects.borrow().clone()
    }

    /// Copies the batch into Arrow, with a column for each field of `T`.
    ///
    /// A map becomes a list of structs. What Arrow has no type for, such as a UUID or a 128-bit
    /// integer, becomes fixed-size binary. This needs the `arrow` feature.
    ///
    /// # Errors
    ///
    /// If Arrow finds a column invalid.
    ///
    /// # Examples
    ///
    /// ```
    /// use arrow_array::cast::AsArray;
    /// use arrow_array::types::UInt32Type;
    /// use arrow_array::{BooleanArray, Float64Array};
    /// use weirhouse_sdk::prelude::*;
    ///
    /// #[derive(Clone, Input)]
    /// struct Request {
    ///     millis: u32,
    /// }
    ///
    /// #[derive(Output)]
    /// #[output(copy(ts, url))]
    /// struct Slow {
    ///     seconds: f64,
    /// }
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
    /// let requests = [Request { millis: 20 }, Request { millis: 1500 }];
    /// let mut slow = Rows::new();
    ///
    /// view(Batch::new(&requests), &mut slow).unwrap();
    ///
    /// let seconds: Vec<f64> = slow.iter().map(|row| row.seconds).collect();
    /// assert_eq!(seconds, [1.5]);
    /// # }
    /// ```
    #[cfg(feature = "arrow")]
    pub fn to_arrow<'row>(&self) -> Result<arrow_array::RecordBatch, crate::error::Error>
    where
        T: Data<'row, In>,
    {
        let columns = match self.columns {
            Some(columns) => columns,
            None => &self.write_columns(),
        };
        let members = raw::members::<T, In>();
        crate::arrow::to_record_batch(&members, &columns[1..], self.len())
    }

    /// Makes the columns that the host would have given for a test's rows.
    #[cfg(feature = "arrow")]
    fn write_columns<'row>(&self) -> Vec<Column>
    where
        T: Data<'row, In>,
    {
        let mut columns = vec![Column::default(); T::COLUMNS];
        for row in self.iter() {
            row.write(&mut columns);
        }
        for column in &mut columns {
            column.pad_validity();
        }
        columns
    }
}

// By hand, since a derive would ask for `T: Clone`.
impl<T> Clone for Batch<'_, T> {
    fn clone(&self) -> Self {
        Self {
            rows: self.rows,
            columns: self.columns,
            rejects: Rc::clone(&self.rejects),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, crate::Input)]
    struct Hit<'a> {
        url: &'a str,
    }

    #[test]
    fn rows_are_read_from_columns() {
        let mut columns = [Column::default(), Column::default()];
        Hit { url: "/a" }.write(&mut columns);
        Hit { url: "/b" }.write(&mut columns);

        let batch = Batch::<Hit>::of_columns(&columns);

        let hits = Vec::from_iter(batch.iter());
        assert_eq!(hits, [Hit { url: "/a" }, Hit { url: "/b" }]);
    }

    #[test]
    fn a_clone_shares_its_rejects_with_the_original() {
        let batch = Batch::new(&[1, 2]);
        let clone = batch.clone();

        clone.reject(1, "too large");

        let expected = raw::Reject {
            row: 1,
            reason: "too large".into(),
        };
        assert_eq!(batch.rejects(), [expected]);
        assert_eq!(batch.len(), 2);
    }
}
