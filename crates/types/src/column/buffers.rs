//! Checks buffers that a plugin made, before Arrow sees them.

use std::fmt;

use arrow_buffer::Buffer;
use arrow_data::ArrayData;
use arrow_schema::ArrowError;

use super::cells::OFFSET_BYTES;
use crate::schema::Type;

/// One field's Arrow buffers, from a source that is not trusted.
pub struct Buffers {
    /// The number of rows that the source claims.
    pub len: usize,
    /// A bit for each row, which is clear for NULL. It may be empty if no row is NULL.
    pub validity: Vec<u8>,
    /// `len + 1` little-endian 32-bit offsets, or none for a type whose rows are of one length.
    pub offsets: Vec<u8>,
    /// The values' bytes, or none for a type with children.
    pub values: Vec<u8>,
}

/// Why [`Buffers`] are not a column of their type.
#[derive(Debug, thiserror::Error)]
pub enum BufferError {
    /// A buffer or a child is too short or too long.
    #[error("{part} is {found} for {rows} rows, and must be {expected}")]
    WrongSize {
        /// Which it is.
        part: BufferPart,
        /// Its size: in bytes for a buffer, and in rows for a child.
        found: usize,
        /// The size that the type, the rows and the offsets call for.
        expected: usize,
        /// The rows that the source claims.
        rows: usize,
    },
    /// The offsets do not start at zero, or one is below the one before it.
    #[error("offset {index} is {offset}; offsets must start at 0 and never fall")]
    BadOffset {
        /// Its place among the offsets.
        index: usize,
        /// Its value.
        offset: i32,
    },
    /// A row is NULL, and the type takes none.
    #[error("it has nulls, and its field is not nullable")]
    UnexpectedNull,
    /// Arrow's own checks found something more.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

/// A part of a column whose size is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BufferPart {
    /// [`Buffers::validity`].
    Validity,
    /// [`Buffers::offsets`].
    Offsets,
    /// [`Buffers::values`].
    Values,
    /// An array's items, a map's entries, or a member of a tuple.
    Child,
}

impl fmt::Display for BufferPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Validity => "the size of validity",
            Self::Offsets => "the size of offsets",
            Self::Values => "the size of values",
            Self::Child => "the length of a child",
        })
    }
}

pub(super) fn into_arrow(
    ty: &Type,
    mut buffers: Buffers,
    children: Vec<ArrayData>,
) -> Result<ArrayData, BufferError> {
    // A column without rows may leave out its one offset.
    if ty.has_offsets() && buffers.len == 0 && buffers.offsets.is_empty() {
        buffers.offsets = vec![0; OFFSET_BYTES];
    }
    check_sizes(ty, &buffers, &children)?;

    let mut builder = ArrayData::builder(ty.arrow_type()).len(buffers.len);
    if !buffers.validity.is_empty() {
        builder = builder.null_bit_buffer(Some(Buffer::from_vec(buffers.validity)));
    }
    if ty.has_offsets() {
        builder = builder.add_buffer(Buffer::from_vec(buffers.offsets));
    }
    if children.is_empty() {
        builder = builder.add_buffer(Buffer::from_vec(buffers.values));
    }
    let data = builder.child_data(children).align_buffers(true).build()?;

    if data.null_count() > 0 && !ty.is_nullable() {
        return Err(BufferError::UnexpectedNull);
    }
    Ok(data)
}

/// Each size must be exact, which is stricter than Arrow is.
fn check_sizes(ty: &Type, buffers: &Buffers, children: &[ArrayData]) -> Result<(), BufferError> {
    let rows = buffers.len;
    let check = |part, found, expected| {
        if found == expected {
            return Ok(());
        }
        Err(BufferError::WrongSize {
            part,
            found,
            expected,
            rows,
        })
    };

    if !buffers.validity.is_empty() {
        check(
            BufferPart::Validity,
            buffers.validity.len(),
            rows.div_ceil(8),
        )?;
    }

    // The bytes of a string type, or the rows of each child.
    let content_len = if ty.has_offsets() {
        let offset_bytes = (rows + 1) * OFFSET_BYTES;
        check(BufferPart::Offsets, buffers.offsets.len(), offset_bytes)?;
        last_offset(&buffers.offsets)?
    } else {
        check(BufferPart::Offsets, buffers.offsets.len(), 0)?;
        rows
    };

    let value_bytes = match ty.bare() {
        Type::Bool => rows.div_ceil(8),
        Type::String | Type::Json(_) | Type::Dynamic(_) => content_len,
        _ => rows.saturating_mul(ty.width().unwrap_or(0)),
    };
    check(BufferPart::Values, buffers.values.len(), value_bytes)?;

    for child in children {
        check(BufferPart::Child, child.len(), content_len)?;
    }
    Ok(())
}

/// Fails unless the offsets start at zero and never fall.
fn last_offset(offsets: &[u8]) -> Result<usize, BufferError> {
    let mut last = 0;
    for (index, bytes) in offsets.as_chunks().0.iter().enumerate() {
        let offset = i32::from_le_bytes(*bytes);
        if offset < last || (index == 0 && offset != 0) {
            return Err(BufferError::BadOffset { index, offset });
        }
        last = offset;
    }
    Ok(last as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two rows of a String.
    fn strings(validity: &[u8], offsets: &[i32], values: &str) -> Result<ArrayData, BufferError> {
        let buffers = Buffers {
            len: 2,
            validity: validity.to_vec(),
            offsets: offsets
                .iter()
                .flat_map(|offset| offset.to_le_bytes())
                .collect(),
            values: values.into(),
        };
        into_arrow(&Type::String, buffers, Vec::new())
    }

    #[test]
    fn buffers_of_the_exact_sizes_are_taken() {
        let data = strings(&[], &[0, 1, 3], "abc").unwrap();

        assert_eq!(data.len(), 2);
    }

    #[test]
    fn an_error_says_which_buffer_is_wrong() {
        for (result, message) in [
            (
                strings(&[3, 0], &[0, 1, 3], "abc"),
                "the size of validity is 2 for 2 rows, and must be 1",
            ),
            (
                strings(&[], &[0, 3], "abc"),
                "the size of offsets is 8 for 2 rows, and must be 12",
            ),
            (
                strings(&[], &[0, 1, 3], "abcd"),
                "the size of values is 4 for 2 rows, and must be 3",
            ),
            (
                strings(&[], &[0, 3, 1], "a"),
                "offset 2 is 1; offsets must start at 0 and never fall",
            ),
            (
                strings(&[], &[1, 1, 3], "abc"),
                "offset 0 is 1; offsets must start at 0 and never fall",
            ),
            (
                strings(&[1], &[0, 1, 3], "abc"),
                "it has nulls, and its field is not nullable",
            ),
        ] {
            assert_eq!(result.unwrap_err().to_string(), message);
        }
    }
}
