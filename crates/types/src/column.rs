//! Finished Arrow columns, with the ClickHouse type that gives them their meaning.

use std::ops::Range;

use arrow_buffer::{Buffer, NullBuffer};
use arrow_data::ArrayData;

use crate::{Dynamic, Type, Value, Wide};

/// An Arrow array that is not a slice of another: its buffers and offsets start at zero.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) ty: Type,
    pub(crate) data: ArrayData,
}

/// Columns of equal length. One that nothing reads is `None`.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub len: usize,
    pub columns: Vec<Option<Column>>,
}

/// One field's Arrow buffers, from a source that is not trusted.
pub struct Buffers {
    pub len: usize,
    pub validity: Vec<u8>,
    pub offsets: Vec<u8>,
    pub values: Vec<u8>,
}

/// A borrowed column, or a child of one.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub ty: &'a Type,
    pub(crate) data: &'a ArrayData,
}

/// Fails unless the offsets start at zero and never fall.
fn last_offset(offsets: &[u8]) -> Result<usize, String> {
    let mut last = 0;
    for (index, bytes) in offsets.as_chunks().0.iter().enumerate() {
        let offset = i32::from_le_bytes(*bytes);
        if offset < last || (index == 0 && offset != 0) {
            return Err(format!(
                "offset {index} is {offset}; offsets must start at 0 and never fall"
            ));
        }
        last = offset;
    }
    Ok(last as usize)
}

impl Column {
    /// Checks lengths and offsets before Arrow sees the buffers.
    pub fn from_buffers(
        ty: &Type,
        buffers: Buffers,
        children: Vec<Column>,
    ) -> Result<Self, String> {
        let Buffers {
            len,
            validity,
            mut offsets,
            values,
        } = buffers;
        let sized = |what: &str, found: usize, wanted: usize| match found == wanted {
            true => Ok(()),
            false => Err(format!(
                "{what} is {found} for {len} rows, and must be {wanted}"
            )),
        };
        if !validity.is_empty() {
            sized("the size of validity", validity.len(), len.div_ceil(8))?;
        }
        let has_offsets = matches!(
            ty.bare(),
            Type::String | Type::Json(_) | Type::Dynamic(_) | Type::Array(_) | Type::Map(_)
        );
        if has_offsets && len == 0 && offsets.is_empty() {
            offsets = vec![0; 4];
        }
        sized(
            "the size of offsets",
            offsets.len(),
            if has_offsets { (len + 1) * 4 } else { 0 },
        )?;
        let end = if has_offsets {
            last_offset(&offsets)?
        } else {
            len
        };
        let bytes = match ty.bare() {
            Type::Bool => len.div_ceil(8),
            Type::String | Type::Json(_) | Type::Dynamic(_) => end,
            _ => len.saturating_mul(ty.width().unwrap_or(0)),
        };
        sized("the size of values", values.len(), bytes)?;
        children
            .iter()
            .try_for_each(|child| sized("the length of a child", child.len(), end))?;

        let mut buffers = Vec::new();
        buffers.extend(has_offsets.then(|| Buffer::from_vec(offsets)));
        buffers.extend(children.is_empty().then(|| Buffer::from_vec(values)));
        let data = ArrayData::builder(ty.arrow())
            .len(len)
            .null_bit_buffer((!validity.is_empty()).then(|| Buffer::from_vec(validity)))
            .buffers(buffers)
            .child_data(children.into_iter().map(|child| child.data).collect())
            .align_buffers(true)
            .build()
            .map_err(|error| error.to_string())?;
        if data.null_count() > 0 && !ty.is_nullable() {
            return Err("it has nulls, and its field is not nullable".into());
        }
        Ok(Self {
            ty: ty.clone(),
            data,
        })
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn len(&self) -> usize {
        self.data.len()
    }

    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    pub fn cells(&self) -> Cells<'_> {
        Cells {
            ty: &self.ty,
            data: &self.data,
        }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.data.get_array_memory_size()
    }

    /// As [`Cells::take`].
    pub fn take(&self, rows: &[u32]) -> Result<Self, String> {
        self.cells().take(rows)
    }

    /// One member of an array of tuples, as an array: `n.a` of a Nested column `n`.
    pub fn member(&self, at: usize) -> Option<Self> {
        let ty = Type::array(self.ty.nested_members()?.get(at)?.ty.clone());
        let member = self.cells().child(0).child(at).data.clone();
        let data = self
            .data
            .clone()
            .into_builder()
            .data_type(ty.arrow())
            .child_data(vec![member])
            .build()
            .ok()?;
        Some(Self { ty, data })
    }
}

impl<'a> Cells<'a> {
    pub fn len(self) -> usize {
        self.data.len()
    }

    pub fn is_empty(self) -> bool {
        self.data.is_empty()
    }

    #[inline]
    pub fn is_null(self, row: usize) -> bool {
        self.data.is_null(row)
    }

    pub fn has_nulls(self) -> bool {
        self.null_count() > 0
    }

    pub fn null_count(self) -> usize {
        self.data.null_count()
    }

    /// One bit a row, or nothing where no row is null.
    pub fn validity(self) -> &'a [u8] {
        self.data.nulls().map_or(&[], |nulls: &NullBuffer| {
            &nulls.validity()[..self.len().div_ceil(8)]
        })
    }

    fn has_offsets(self) -> bool {
        matches!(
            self.ty.bare(),
            Type::String | Type::Json(_) | Type::Dynamic(_) | Type::Array(_) | Type::Map(_)
        )
    }

    /// `len + 1` offsets, or none for a type without them.
    #[inline]
    pub fn offsets(self) -> &'a [i32] {
        if self.has_offsets() {
            &self.data.buffers()[0].typed_data()[..=self.len()]
        } else {
            &[]
        }
    }

    /// [`Cells::offsets`] as little-endian bytes.
    pub fn offset_bytes(self) -> &'a [u8] {
        if self.has_offsets() {
            &self.data.buffers()[0][..(self.len() + 1) * 4]
        } else {
            &[]
        }
    }

    /// The values' bytes, or none for a type with children.
    #[inline]
    pub fn values(self) -> &'a [u8] {
        match self.ty.bare() {
            Type::Array(_) | Type::Map(_) | Type::Tuple(_) | Type::Variant(_) => &[],
            Type::String | Type::Json(_) | Type::Dynamic(_) => {
                &self.data.buffers()[1][..self.offsets()[self.len()] as usize]
            }
            Type::Bool => &self.data.buffers()[0][..self.len().div_ceil(8)],
            other => &self.data.buffers()[0][..self.len() * other.width().unwrap_or(0)],
        }
    }

    /// A row's bytes in a String, or its items in an array or a map.
    #[inline]
    pub fn span(self, row: usize) -> Range<usize> {
        let offsets = self.offsets();
        offsets[row] as usize..offsets[row + 1] as usize
    }

    /// An array's items, a map's entries, or a tuple's member.
    pub fn child(self, at: usize) -> Cells<'a> {
        let ty = match self.ty.bare() {
            Type::Tuple(fields) => &fields[at].ty,
            Type::Variant(members) => &members[at],
            Type::Array(item) | Type::Map(item) => item,
            other => other,
        };
        Cells {
            ty,
            data: &self.data.child_data()[at],
        }
    }

    pub fn children(self) -> impl Iterator<Item = Cells<'a>> {
        (0..self.data.child_data().len()).map(move |at| self.child(at))
    }

    /// The member of a Variant that has this row's value, with its index. A NULL has none.
    pub fn chosen_member(self, row: usize) -> Option<(usize, Cells<'a>)> {
        self.children()
            .enumerate()
            .find(|(_, member)| !member.is_null(row))
    }

    /// The bytes that gathering these rows would copy.
    pub fn bytes_of(self, rows: Range<usize>) -> usize {
        match self.offsets() {
            [] if self.data.child_data().is_empty() => rows.len() * self.ty.width().unwrap_or(1),
            [] => self
                .children()
                .map(|member| member.bytes_of(rows.clone()))
                .sum(),
            offsets => {
                let inner = offsets[rows.start] as usize..offsets[rows.end] as usize;
                rows.len() * 4
                    + self
                        .children()
                        .next()
                        .map_or(inner.len(), |items| items.bytes_of(inner))
            }
        }
    }

    /// Whether each of these rows of a String is UTF-8.
    pub fn is_utf8(self, rows: Range<usize>) -> bool {
        let offsets = &self.offsets()[rows.start..=rows.end];
        let (start, end) = (offsets[0] as usize, offsets[rows.len()] as usize);
        let bytes = &self.values()[start..end];
        // ASCII cannot be cut inside a character, so its rows need no look of their own.
        if bytes.is_ascii() {
            return true;
        }
        simdutf8::basic::from_utf8(bytes).is_ok_and(|text| {
            offsets
                .iter()
                .all(|offset| text.is_char_boundary(*offset as usize - start))
        })
    }

    /// A scalar's value. A type with children gives `Null`.
    pub fn value(self, row: usize) -> Value<'a> {
        if self.is_null(row) {
            return Value::Null;
        }
        let width = self.ty.width().unwrap_or(0);
        let bytes = &self.values()[row * width..][..width];
        let unsigned = || {
            bytes
                .iter()
                .rev()
                .fold(0u64, |sum, byte| sum << 8 | u64::from(*byte))
        };
        let signed = || (unsigned() << (64 - 8 * width)) as i64 >> (64 - 8 * width);
        let wide = |signed, scale| {
            Value::Wide(Wide {
                bytes,
                big_endian: false,
                signed,
                scale,
            })
        };
        match self.ty.bare() {
            Type::Bool => Value::Bool(self.values()[row / 8] >> (row % 8) & 1 == 1),
            Type::Int(..=64) => Value::Int(signed()),
            Type::UInt(..=64) => Value::UInt(unsigned()),
            Type::Int(_) => wide(true, 0),
            Type::UInt(_) => wide(false, 0),
            Type::Decimal(_, scale) => wide(true, *scale),
            Type::Float(32) => Value::Float32(f32::from_bits(unsigned() as u32)),
            Type::Float(_) => Value::Float64(f64::from_bits(unsigned())),
            Type::String => Value::Text(&self.values()[self.span(row)]),
            Type::BFloat16 => Value::Float32(half::bf16::from_bits(unsigned() as u16).to_f32()),
            Type::Json(_) => Value::Json(&self.values()[self.span(row)]),
            Type::Dynamic(_) => Dynamic::read(&self.values()[self.span(row)]).value(),
            Type::FixedString(_) => Value::Bytes(bytes),
            Type::Uuid => bytes.try_into().map_or(Value::Null, Value::Uuid),
            Type::Ipv4 => Value::Ipv4(unsigned() as u32),
            Type::Ipv6 => bytes.try_into().map_or(Value::Null, Value::Ipv6),
            Type::Enum(_, members) => {
                let member = members
                    .iter()
                    .find(|member| i64::from(member.1) == signed());
                member.map_or(Value::Int(signed()), |(name, number)| {
                    Value::Symbol(name, (*number).into())
                })
            }
            Type::Date | Type::Date32 => Value::Date(signed() as i32),
            Type::DateTime(_) => Value::ticks(signed(), 0),
            Type::DateTime64(digits, _) => Value::ticks(signed(), *digits),
            ty if let Some(digits) = ty.clock_digits() => Value::Time {
                ticks: signed(),
                digits,
            },
            _ => Value::Null,
        }
    }
}
