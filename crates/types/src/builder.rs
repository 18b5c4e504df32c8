//! Builds one Arrow column, and can take back the rows of a message that turns out bad.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_data::ArrayData;

use crate::{Allowance, Column, Field, Refusal, Rules, Type, Value, scalar, time_zone};

/// The most bytes or items in one column of one batch, which Arrow's 32-bit offsets set.
const MAX_OFFSET: usize = i32::MAX as usize;

/// What a [`Builder`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A String, whose bytes may be written in place with [`Builder::push_with`].
    String,
    /// FixedString or JSON: like a String, it takes an array or an object as JSON text.
    Textual,
    Scalar,
    Array,
    Map,
    Tuple,
}

/// A column under construction.
///
/// After an error the builder may hold part of a row: call [`Builder::truncate`] before going on.
pub struct Builder {
    ty: Type,
    bare: Type,
    shape: Shape,
    nullable: bool,
    rules: Rules,
    /// Bytes per value, or zero where `offsets` or `children` hold the values.
    width: usize,
    len: usize,
    nulls: Vec<usize>,
    values: Vec<u8>,
    offsets: Vec<i32>,
    children: Vec<Builder>,
    /// The least that one row takes.
    row_bytes: usize,
    allowance: Option<Allowance>,
}

impl Builder {
    pub fn new(ty: &Type, rules: &Rules) -> Self {
        let bare = ty.bare().clone();
        let shape = match bare {
            Type::String if rules.base64.is_none() => Shape::String,
            Type::String | Type::FixedString(_) | Type::Json => Shape::Textual,
            Type::Array(_) => Shape::Array,
            Type::Map(_) => Shape::Map,
            Type::Tuple(_) => Shape::Tuple,
            _ => Shape::Scalar,
        };
        let children = ty
            .children()
            .into_iter()
            .map(|child| Self::new(child, rules))
            .collect();
        let zone = ty
            .zone()
            .and_then(|name| time_zone(name).ok())
            .or_else(|| rules.zone.clone());
        let rules = Rules {
            zone: zone.filter(|zone| *zone != jiff::tz::TimeZone::UTC),
            ..rules.clone()
        };
        let width = ty.width().unwrap_or(usize::from(bare == Type::Bool));
        let offsets = if width == 0 && shape != Shape::Tuple {
            vec![0]
        } else {
            Vec::new()
        };
        let (nulls, values, nullable) = (Vec::new(), Vec::new(), ty.is_nullable());
        Self {
            ty: ty.clone(),
            bare,
            shape,
            nullable,
            rules,
            width,
            len: 0,
            nulls,
            values,
            offsets,
            children,
            row_bytes: ty.least_row_bytes(),
            allowance: None,
        }
    }

    /// Has [`Builder::allow_item`] count against this allowance, at every depth.
    pub fn limit(&mut self, allowance: &Allowance) {
        self.allowance = Some(allowance.clone());
        for child in &mut self.children {
            child.limit(allowance);
        }
    }

    /// Call it before adding an item to an array or an entry to a map. It fails if the item does not fit in memory.
    #[inline]
    pub fn allow_item(&self) -> Result<(), Refusal> {
        match (&self.allowance, self.children.first()) {
            (Some(allowance), Some(item)) => allowance.take(item.row_bytes),
            _ => Ok(()),
        }
    }

    /// The least that one more row takes.
    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    /// The size of the rows so far.
    pub fn bytes(&self) -> usize {
        let of_children: usize = self.children.iter().map(Self::bytes).sum();
        self.values.len()
            + size_of_val(&self.offsets[..])
            + size_of_val(&self.nulls[..])
            + of_children
    }

    /// Makes room for the column to become `times` as large, and an eighth more, within `max_bytes`.
    pub fn expect_growth(&mut self, times: usize, max_bytes: usize) {
        let more = |len: usize| (len * times + len * times / 8).min(max_bytes);
        self.values.reserve_exact(more(self.values.len()));
        self.offsets.reserve_exact(more(self.offsets.len()));
        self.children
            .iter_mut()
            .for_each(|child| child.expect_growth(times, max_bytes));
    }

    #[inline]
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// An array's item, a map's entry, or a tuple's member.
    #[inline]
    pub fn child(&mut self, at: usize) -> &mut Builder {
        &mut self.children[at]
    }

    #[inline]
    pub fn children(&mut self) -> &mut [Builder] {
        &mut self.children
    }

    /// A tuple's members.
    pub fn members(&self) -> &[Field] {
        if let Type::Tuple(fields) = &self.bare {
            fields
        } else {
            &[]
        }
    }

    /// Refuses a value that is described, not given.
    #[cold]
    pub fn refuse(&self, value: &str, why: &str) -> Refusal {
        Refusal::of_value(&self.ty, value, why)
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), Refusal> {
        if self.rules.base64.is_none()
            && scalar::write_usual(&self.bare, value, &self.rules, &mut self.values)
        {
            self.len += 1;
            return Ok(());
        }
        self.push_any(value)
    }

    #[inline(never)]
    fn push_any(&mut self, value: Value<'_>) -> Result<(), Refusal> {
        match value {
            Value::Null => return self.push_null(),
            Value::Text([])
                if self.nullable && self.shape == Shape::Scalar && !self.has_empty_member() =>
            {
                return self.push_null();
            }
            _ => {}
        }
        match scalar::write(&self.bare, value, &self.rules, &mut self.values) {
            Ok(()) if self.width > 0 => self.len += 1,
            Ok(()) => return self.close(self.values.len()),
            Err(why) => return Err(self.refuse(&value.shown(), why)),
        }
        Ok(())
    }

    fn has_empty_member(&self) -> bool {
        matches!(&self.bare, Type::Enum(_, members) if members.iter().any(|member| member.0.is_empty()))
    }

    /// Adds to a [`Shape::String`] the value that `write` appends.
    #[inline]
    pub fn push_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        write(&mut self.values)?;
        self.close(self.values.len())
    }

    #[inline]
    fn close(&mut self, end: usize) -> Result<(), Refusal> {
        if end > MAX_OFFSET {
            return Err(self.refuse(
                "this value",
                "the column would pass 2 GiB in one batch; send smaller messages",
            ));
        }
        self.offsets.push(end as i32);
        self.len += 1;
        Ok(())
    }

    /// Ends a row of an array, a map or a tuple, whose children have been given their values.
    #[inline]
    pub fn end_row(&mut self) -> Result<(), Refusal> {
        if self.shape != Shape::Tuple {
            return self.close(self.children[0].len);
        }
        self.len += 1;
        Ok(())
    }

    /// Whether members of a Nested column have been given arrays of their own for a row not yet ended.
    pub fn has_loose_members(&self) -> bool {
        self.children.first().is_some_and(|items| {
            items.shape == Shape::Tuple
                && items.children.iter().any(|member| member.len != items.len)
        })
    }

    /// Ends a row of a Nested column whose members came as separate arrays. Absent members take defaults.
    pub fn end_row_of_members(&mut self) -> Result<(), Refusal> {
        let items = &mut self.children[0];
        let end = items
            .children
            .iter()
            .map(Builder::len)
            .max()
            .unwrap_or(items.len);
        if items
            .children
            .iter()
            .any(|member| member.len != end && member.len != items.len)
        {
            return Err(self.refuse(
                "arrays of different lengths",
                "give each member of a Nested the same length",
            ));
        }
        for member in &mut items.children {
            (member.len..end).for_each(|_| member.push_missing());
        }
        items.len = end;
        self.end_row()
    }

    fn push_null(&mut self) -> Result<(), Refusal> {
        match &self.bare {
            Type::Enum(_, members) if !self.nullable => {
                if members.iter().all(|member| member.1 != 0) {
                    return Err(self.refuse(
                        "null",
                        "it has no member 0 to stand for it; make the column Nullable",
                    ));
                }
                self.values.resize(self.values.len() + self.width, 0);
                self.len += 1;
            }
            _ => self.push_missing(),
        }
        Ok(())
    }

    /// Adds what a missing key gives: NULL, or the type's default.
    pub fn push_missing(&mut self) {
        if self.nullable {
            self.nulls.push(self.len);
        }
        match &self.bare {
            Type::Enum(_, members) => {
                self.values.extend_from_slice(
                    &members.first().map_or(0, |member| member.1).to_le_bytes()[..self.width],
                );
            }
            Type::Tuple(_) => self.children.iter_mut().for_each(Builder::push_missing),
            Type::Json if self.values.len() + 2 <= MAX_OFFSET => {
                self.values.extend(b"{}");
                self.offsets.push(self.values.len() as i32);
            }
            _ if self.width == 0 => self.offsets.push(self.offsets[self.len]),
            _ => self.values.resize(self.values.len() + self.width, 0),
        }
        self.len += 1;
    }

    /// Keeps the first `len` rows, and drops any part of a row after them.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.nulls
            .truncate(self.nulls.partition_point(|row| *row < len));
        self.offsets.truncate(self.len + 1);
        let end = self.offsets.last().map_or(self.len, |end| *end as usize);
        self.values.truncate(end * self.width.max(1));
        self.children
            .iter_mut()
            .for_each(|child| child.truncate(end));
    }

    pub fn finish(self) -> Column {
        Column {
            ty: self.ty.clone(),
            data: self.into_arrow(),
        }
    }

    fn into_arrow(mut self) -> ArrayData {
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(self.len);
            valid.append_n(self.len, true);
            self.nulls.iter().for_each(|row| valid.set_bit(*row, false));
            NullBuffer::new(valid.finish())
        });
        // A block keeps its columns until it is sent, so room that was never used would add up.
        if self.values.capacity() > self.values.len() * 2 {
            self.values.shrink_to_fit();
        }
        let mut buffers = Vec::new();
        if !self.offsets.is_empty() {
            buffers.push(Buffer::from_vec(self.offsets));
        }
        if self.bare == Type::Bool {
            buffers.push(
                BooleanBuffer::collect_bool(self.len, |row| self.values[row] != 0).into_inner(),
            );
        } else if self.children.is_empty() {
            buffers.push(Buffer::from_vec(self.values));
        }
        let children = self.children.into_iter().map(Builder::into_arrow).collect();
        let data = ArrayData::builder(self.ty.arrow())
            .len(self.len)
            .nulls(nulls)
            .buffers(buffers)
            .child_data(children);
        // SAFETY: every method above keeps the offsets ascending and within the values or the child, and
        // `len` rows in each buffer. Tuple members are only read through bounds-checked slices.
        unsafe { data.align_buffers(true).build_unchecked() }
    }
}
