//! The batch style's input.

use std::cell::RefCell;
use std::rc::Rc;

use crate::raw::{self, Column};
use crate::{Data, In, List, ListIter, Reject};

/// Consecutive rows of one partition, usually a few thousand.
///
/// Where the batches begin and end is not promised, so an aggregate gives partial results for a
/// SummingMergeTree or the like to combine.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Clone, Input)]
/// struct Sale { cents: i64 }
/// #[derive(Output)]
/// struct Total { cents: i64 }
///
/// #[view]
/// fn view(sales: Batch<Sale>, totals: &mut Rows<Total>) -> Result<(), Error> {
///     let mut cents = 0;
///     for (row, sale) in sales.iter().enumerate() {
///         if sale.cents < 0 { sales.reject(row, "a sale is negative") } else { cents += sale.cents }
///     }
///     totals.push_summary(Total { cents });
///     Ok(())
/// }
///
/// # fn main() {
/// let rows = [Sale { cents: 5 }, Sale { cents: -1 }, Sale { cents: 7 }];
/// let (sales, mut totals) = (Batch::new(&rows), Rows::new());
/// view(sales.clone(), &mut totals).unwrap();
/// assert_eq!(totals.iter().next().unwrap().cents, 12);
/// assert_eq!(sales.rejects()[0].row, 1);
/// # }
/// ```
pub struct Batch<'a, T> {
    rows: List<'a, T>,
    /// `None` in a test.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    pub(crate) columns: Option<&'a [Column]>,
    rejects: Rc<RefCell<Vec<raw::Reject>>>,
}

impl<'a, T> Batch<'a, T> {
    /// A batch for a native test. Its clones share its rejects.
    pub fn new(rows: &'a [T]) -> Self
    where
        T: Clone,
    {
        Self {
            rows: rows.into(),
            columns: None,
            rejects: Rc::default(),
        }
    }

    /// The first column is the row's own struct.
    #[doc(hidden)]
    pub fn of_columns(columns: &'a [Column]) -> Self
    where
        T: Data<'a, In>,
    {
        Self {
            rows: List::of_columns::<In>(columns, 0..columns[0].len as usize),
            columns: Some(columns),
            rejects: Rc::default(),
        }
    }

    /// As [`Batch::of_columns`].
    ///
    /// # Safety
    /// Each row is UTF-8 in each column that `T` reads as text, as it is in those that the host gives.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn of_columns_from_host(columns: &'a [Column]) -> Self
    where
        T: Data<'a, In>,
    {
        Self {
            // SAFETY: the caller's promise.
            rows: unsafe { List::of_columns_from_host::<In>(columns, 0..columns[0].len as usize) },
            columns: Some(columns),
            rejects: Rc::default(),
        }
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The rows in order.
    pub fn iter(&self) -> ListIter<'a, T> {
        self.rows.iter()
    }

    /// Makes a row a dead letter. The host drops what was pushed from it, but cannot take it out of a summary.
    pub fn reject(&self, row: usize, reason: impl Into<Reject>) {
        self.rejects.borrow_mut().push(raw::Reject {
            row: row as u32,
            reason: reason.into().0,
        });
    }

    /// The rows rejected so far.
    pub fn rejects(&self) -> Vec<raw::Reject> {
        self.rejects.borrow().clone()
    }
}

impl<T> Clone for Batch<'_, T> {
    fn clone(&self) -> Self {
        Self {
            rejects: self.rejects.clone(),
            ..*self
        }
    }
}
