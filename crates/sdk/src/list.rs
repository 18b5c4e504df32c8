//! An array that is read in place.

use std::fmt;
use std::ops::Range;

use crate::raw::Column;

/// An Array's items, read as they are asked for. Unlike a `Vec`, it allocates nothing.
///
/// For a test, make one with `List::from(&[…])`.
pub struct List<'a, T> {
    source: Source<'a, T>,
    start: usize,
    end: usize,
}

enum Source<'a, T> {
    Columns(&'a [Column], fn(&'a [Column], usize) -> T),
    Slice(&'a [T], fn(&T) -> T),
}

/// The items of a [`List`].
pub struct ListIter<'a, T>(List<'a, T>);

impl<'a, T> List<'a, T> {
    #[inline]
    pub(crate) fn of_columns(
        columns: &'a [Column],
        rows: Range<usize>,
        read: fn(&'a [Column], usize) -> T,
    ) -> Self {
        Self {
            source: Source::Columns(columns, read),
            start: rows.start,
            end: rows.end,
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
    #[inline]
    pub fn get(&self, at: usize) -> Option<T> {
        (at < self.len()).then(|| match self.source {
            Source::Columns(columns, read) => read(columns, self.start + at),
            Source::Slice(items, clone) => clone(&items[self.start + at]),
        })
    }

    /// The items in order.
    pub fn iter(&self) -> ListIter<'a, T> {
        ListIter(*self)
    }
}

impl<'a, T: Clone> From<&'a [T]> for List<'a, T> {
    fn from(items: &'a [T]) -> Self {
        Self {
            source: Source::Slice(items, T::clone),
            start: 0,
            end: items.len(),
        }
    }
}

impl<'a, T: Clone, const N: usize> From<&'a [T; N]> for List<'a, T> {
    fn from(items: &'a [T; N]) -> Self {
        items[..].into()
    }
}

// By hand, since a derive would ask for `T: Copy`.
impl<T> Copy for Source<'_, T> {}
impl<T> Copy for List<'_, T> {}

impl<T> Clone for Source<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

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

    fn into_iter(self) -> Self::IntoIter {
        ListIter(self)
    }
}

impl<T> Iterator for ListIter<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        self.0.get(0).inspect(|_| self.0.start += 1)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl<T> ExactSizeIterator for ListIter<'_, T> {}
