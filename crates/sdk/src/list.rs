//! An array that is read in place.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::Data;
use crate::raw::Column;

/// An Array's items, read as they are asked for. Unlike a `Vec`, it allocates nothing.
///
/// An output can hold an input's list, also beside a local string. For a test, make one with `List::from(&[…])`.
///
/// ```
/// use weirhouse_sdk::prelude::*;
///
/// #[derive(Input)]
/// struct Post<'a> { title: &'a str, tags: List<'a, &'a str> }
/// #[derive(Output)]
/// struct Shout<'a> { title: &'a str, tags: List<'a, &'a str> }
///
/// #[view]
/// fn view(post: Post, shouts: &mut Rows<Shout>) -> Result<(), Reject> {
///     let title = post.title.to_uppercase();
///     shouts.push(Shout { title: &title, tags: post.tags });
///     Ok(())
/// }
///
/// # fn main() {
/// let mut shouts = Rows::new();
/// view(Post { title: "hi", tags: List::from(&["a", "b"]) }, &mut shouts).unwrap();
/// assert_eq!(shouts.iter().next().unwrap().tags.get(1), Some("b"));
/// # }
/// ```
pub struct List<'a, T> {
    /// The slice that `read` was made for: of columns, or in a test of items.
    source: Source,
    /// Its type names neither `'a` nor a `&T`, so that a list's lifetime can shorten as a slice's does. Where the list
    /// is used in the function that made it, the compiler knows this pointer, and inlines the call.
    read: unsafe fn(Source, usize) -> T,
    start: usize,
    end: usize,
    borrow: PhantomData<&'a [T]>,
}

/// A slice, without its type and its lifetime.
#[derive(Clone, Copy)]
struct Source {
    start: *const (),
    len: usize,
}

// SAFETY: it stands for a `&[Column]` or a `&[T]`, and the list's `borrow` says what the second needs.
unsafe impl Send for Source {}
// SAFETY: as above.
unsafe impl Sync for Source {}

impl Source {
    #[inline(always)]
    fn of<Element>(slice: &[Element]) -> Self {
        Self {
            start: slice.as_ptr().cast(),
            len: slice.len(),
        }
    }

    /// # Safety
    /// It was made of a `&'a [Element]`.
    #[inline(always)]
    unsafe fn slice<'a, Element>(self) -> &'a [Element] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }
}

/// The items of a [`List`].
pub struct ListIter<'a, T>(List<'a, T>);

/// # Safety
/// The source was made of a `&'a [Column]`.
#[inline(always)]
unsafe fn read_item<'a, Side, T: Data<'a, Side>>(source: Source, row: usize) -> T {
    // SAFETY: the caller's promise.
    T::read(unsafe { source.slice() }, row)
}

/// # Safety
/// As for [`read_item`], and for [`Data::read_from_host`].
#[inline(always)]
unsafe fn read_item_from_host<'a, Side, T: Data<'a, Side>>(source: Source, row: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { T::read_from_host(source.slice(), row) }
}

/// # Safety
/// The source was made of a `&[T]`, which is still borrowed.
unsafe fn clone_item<T: Clone>(source: Source, index: usize) -> T {
    // SAFETY: the caller's promise.
    let items: &[T] = unsafe { source.slice() };
    items[index].clone()
}

impl<'a, T> List<'a, T> {
    #[inline(always)]
    pub(crate) fn of_columns<Side>(columns: &'a [Column], rows: Range<usize>) -> Self
    where
        T: Data<'a, Side>,
    {
        Self {
            source: Source::of(columns),
            read: read_item::<Side, T>,
            start: rows.start,
            end: rows.end,
            borrow: PhantomData,
        }
    }

    /// # Safety
    /// As for [`Data::read_from_host`].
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

    /// How many items it has.
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }

    /// The item at this place, counted from zero.
    #[inline(always)]
    pub fn get(&self, at: usize) -> Option<T> {
        if at >= self.len() {
            return None;
        }
        // SAFETY: `read` and `source` were made together, and `borrow` keeps the slice borrowed.
        Some(unsafe { (self.read)(self.source, self.start + at) })
    }

    /// The items in order.
    #[inline(always)]
    pub fn iter(&self) -> ListIter<'a, T> {
        ListIter(*self)
    }
}

impl<'a, T: Clone> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self {
            source: Source::of(items),
            read: clone_item::<T>,
            start: 0,
            end: items.len(),
            borrow: PhantomData,
        }
    }
}

impl<'a, T: Clone, const N: usize> From<&'a [T; N]> for List<'a, T> {
    fn from(items: &'a [T; N]) -> Self {
        items[..].into()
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
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(*self).finish()
    }
}

impl<T: PartialEq> PartialEq for List<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(*other)
    }
}

impl<'a, T> IntoIterator for List<'a, T> {
    type Item = T;
    type IntoIter = ListIter<'a, T>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        ListIter(self)
    }
}

impl<T> Iterator for ListIter<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        let item = self.0.get(0)?;
        self.0.start += 1;
        Some(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl<T> ExactSizeIterator for ListIter<'_, T> {}
