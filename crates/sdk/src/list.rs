//! An array that is read in place.
//!
//! A list's items come from a batch's columns or, in a test, from a slice. The obvious design, an
//! enum of the two with a `fn(&'a [Column], usize) -> T` to read the first, would make a list
//! invariant in `'a`. An output row could then not hold an input's list beside a local string.
//!
//! So a list erases the type and the lifetime of its slice, and keeps it beside the one function
//! that knows what it was. All the unsafe code here rests on one invariant: `source` and `read` are
//! set together, and the slice stays borrowed for `'a`.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::data::Data;
use crate::raw::Column;

/// An Array's items, read as they are asked for.
///
/// Unlike a `Vec`, it allocates nothing and is free to copy. An item is read again each time that it
/// is asked for. In a test, make a list with `List::from(&[…])`.
///
/// # Examples
///
/// An output can hold an input's list, even beside a string that lives for less time.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Input)]
/// struct Post<'a> {
///     title: &'a str,
///     tags: List<'a, &'a str>,
/// }
///
/// #[derive(Output)]
/// struct Shout<'a> {
///     title: &'a str,
///     tags: List<'a, &'a str>,
/// }
///
/// #[view]
/// fn view(post: Post, shouts: &mut Rows<Shout>) -> Result<(), Reject> {
///     let title = post.title.to_uppercase();
///     shouts.push(Shout { title: &title, tags: post.tags });
///     Ok(())
/// }
///
/// # fn main() {
/// let post = Post { title: "hi", tags: List::from(&["a", "b"]) };
/// let mut shouts = Rows::new();
///
/// view(post, &mut shouts).unwrap();
///
/// let shout = shouts.iter().next().unwrap();
/// assert_eq!(shout.tags.get(1), Some("b"));
/// # }
/// ```
pub struct List<'a, T> {
    source: ErasedSlice,
    /// Reads the item at an index of `source`. Where the list is used in the function that made it,
    /// the compiler knows this pointer, and inlines the call.
    read: unsafe fn(ErasedSlice, usize) -> T,
    /// The index in `source` of the first item.
    start: usize,
    /// The index in `source` after the last item.
    end: usize,
    borrow: PhantomData<&'a [T]>,
}

impl<'a, T> List<'a, T> {
    /// The list of these rows of `columns`, which start at the first column of `T`.
    #[inline(always)]
    pub(crate) fn of_columns<Side>(columns: &'a [Column], rows: Range<usize>) -> Self
    where
        T: Data<'a, Side>,
    {
        Self {
            source: ErasedSlice::new(columns),
            read: read_item::<Side, T>,
            start: rows.start,
            end: rows.end,
            borrow: PhantomData,
        }
    }

    /// Like [`List::of_columns`], but its items' text is not checked again.
    ///
    /// # Safety
    ///
    /// The columns must meet the condition of [`Data::read_from_host`].
    #[inline(always)]
    pub(crate) unsafe fn of_columns_from_host<Side>(
        columns: &'a [Column],
        rows: Range<usize>,
    ) -> Self
    where
        T: Data<'a, Side>,
    {
        Self {
            read: read_item_from_host::<Side, T>,
            ..Self::of_columns(columns, rows)
        }
    }

    /// The number of items. It reads none of them.
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Whether the list has no items.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// The item at this index, or `None` past the end. It reads no other item.
    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<T> {
        if index >= self.len() {
            return None;
        }
        // SAFETY: `read` and `source` were set together, and `borrow` keeps the slice borrowed.
        Some(unsafe { (self.read)(self.source, self.start + index) })
    }

    /// The items in order, by value.
    #[inline(always)]
    pub fn iter(&self) -> ListIter<'a, T> {
        ListIter { remaining: *self }
    }
}

impl<'a, T: Clone> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self {
            source: ErasedSlice::new(items),
            read: clone_item::<T>,
            start: 0,
            end: items.len(),
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Clone, const N: usize> From<&'a [T; N]> for List<'a, T> {
    fn from(items: &'a [T; N]) -> Self {
        Self::from(items.as_slice())
    }
}

// By hand, since a derive would ask for `T: Copy`.
impl<T> Copy for List<'_, T> {}

impl<T> Clone for List<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: fmt::Debug> fmt::Debug for List<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

impl<T: PartialEq> PartialEq for List<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl<'a, T> IntoIterator for List<'a, T> {
    type Item = T;
    type IntoIter = ListIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        ListIter { remaining: self }
    }
}

/// An iterator over the items of a [`List`], or the rows of a [`Batch`](crate::Batch).
pub struct ListIter<'a, T> {
    remaining: List<'a, T>,
}

impl<T> Iterator for ListIter<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        let item = self.remaining.get(0)?;
        self.remaining.start += 1;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.remaining.len();
        (len, Some(len))
    }
}

impl<T> ExactSizeIterator for ListIter<'_, T> {}

/// A shared slice, without its element type and its lifetime.
#[derive(Clone, Copy)]
struct ErasedSlice {
    start: *const (),
    len: usize,
}

// SAFETY: it stands for a `&[Column]`, which is `Send`, or for a `&[T]`. A list's `borrow` makes the
// list `Send` only if `&[T]` is.
unsafe impl Send for ErasedSlice {}

// SAFETY: the same reasoning holds for `Sync`.
unsafe impl Sync for ErasedSlice {}

impl ErasedSlice {
    #[inline(always)]
    fn new<Element>(slice: &[Element]) -> Self {
        Self {
            start: slice.as_ptr().cast(),
            len: slice.len(),
        }
    }

    /// # Safety
    ///
    /// It must have been made from a `&'a [Element]`.
    #[inline(always)]
    unsafe fn restore<'a, Element>(self) -> &'a [Element] {
        // SAFETY: the caller promises that these are the parts of such a slice.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

/// # Safety
///
/// `source` must have been made from a `&'a [Column]`.
#[inline(always)]
unsafe fn read_item<'a, Side, T: Data<'a, Side>>(source: ErasedSlice, row: usize) -> T {
    // SAFETY: the caller promises this type and lifetime.
    let columns = unsafe { source.restore() };
    T::read(columns, row)
}

/// # Safety
///
/// `source` must have been made from a `&'a [Column]` that meets the condition of
/// [`Data::read_from_host`].
#[inline(always)]
unsafe fn read_item_from_host<'a, Side, T: Data<'a, Side>>(source: ErasedSlice, row: usize) -> T {
    // SAFETY: the caller promises what both calls need.
    unsafe { T::read_from_host(source.restore(), row) }
}

/// # Safety
///
/// `source` must have been made from a `&[T]` that is still borrowed.
unsafe fn clone_item<T: Clone>(source: ErasedSlice, index: usize) -> T {
    // SAFETY: the caller promises this type, and the borrow outlasts this call.
    let items: &[T] = unsafe { source.restore() };
    items[index].clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::In;

    fn column_of_bytes(numbers: &[u8]) -> Column {
        let mut column = Column::default();
        for number in numbers {
            column.push_fixed(&[*number]);
        }
        column
    }

    #[test]
    fn a_list_sees_only_its_own_rows_of_a_column() {
        let columns = [column_of_bytes(&[10, 11, 12, 13])];

        let list = List::<u8>::of_columns::<In>(&columns, 1..3);

        assert_eq!(list.get(0), Some(11));
        assert_eq!(list.get(2), None);
        assert_eq!(list, List::from(&[11, 12]));
        assert_eq!(format!("{list:?}"), "[11, 12]");
    }

    #[test]
    fn an_iterator_knows_how_many_items_remain() {
        let mut items = List::from(&["a", "b", "c"]).iter();

        let first = items.next();

        assert_eq!(first, Some("a"));
        assert_eq!(items.len(), 2);
    }
}
