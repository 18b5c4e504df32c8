//! Builds one Arrow column, and can take back the rows of a message that turns out bad.

use arrow_array::{Array, BinaryArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::shortcut::{Shortcut, append_first};
use crate::{
    Allowance, Column, Field, Refusal, Rules, Type, Value, json_object, scalar, time_zone,
    typed_paths, variant,
};

/// The most bytes or items in one column of one batch, which Arrow's 32-bit offsets set.
const MAX_OFFSET: usize = i32::MAX as usize;
const ZEROS: [u8; 16] = [0; 16];

/// What a [`Builder`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A String, whose bytes may be written in place with [`Builder::push_with`].
    String,
    /// FixedString, JSON or Dynamic: like a String, it takes an array or an object as JSON text.
    Textual,
    Scalar,
    Array,
    Map,
    Tuple,
    Variant,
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
    shortcut: Shortcut,
    /// Bytes per value, or zero where `offsets` or `children` hold the values.
    width: usize,
    len: usize,
    /// How many rows at the start were given no value.
    blank_rows: usize,
    /// The Arrow bytes of [`Rules::default`].
    default: Option<Vec<u8>>,
    nulls: Vec<usize>,
    values: Vec<u8>,
    offsets: Vec<i32>,
    children: Vec<Builder>,
    /// The least that one row takes.
    row_bytes: usize,
    allowance: Option<Allowance>,
}

/// A default is spelt as SQL has it, whatever the column's options say of messages.
fn default_bytes(bare: &Type, rules: &Rules) -> Option<Vec<u8>> {
    let text = rules.default.as_ref()?;
    let plain_rules = Rules {
        zone: rules.zone.clone(),
        ..Rules::default()
    };
    let mut bytes = Vec::new();
    scalar::write(bare, Value::Text(text), &plain_rules, &mut bytes).ok()?;
    Some(bytes)
}

impl Builder {
    pub fn new(ty: &Type, rules: &Rules) -> Self {
        let bare = ty.bare().clone();
        let shape = match bare {
            Type::String if rules.base64.is_none() => Shape::String,
            Type::String | Type::FixedString(_) | Type::Json(_) | Type::Dynamic(_) => {
                Shape::Textual
            }
            Type::Array(_) => Shape::Array,
            Type::Map(_) => Shape::Map,
            Type::Tuple(_) => Shape::Tuple,
            Type::Variant(_) => Shape::Variant,
            _ => Shape::Scalar,
        };
        let mut children = Vec::new();
        for (index, child) in ty.children().into_iter().enumerate() {
            children.push(Self::new(child, &rules.of_child(index)));
        }
        let zone = ty
            .zone()
            .and_then(|name| time_zone(name).ok())
            .or_else(|| rules.zone.clone());
        let rules = Rules {
            zone: zone.filter(|zone| *zone != jiff::tz::TimeZone::UTC),
            ..rules.clone()
        };
        let width = ty.width().unwrap_or(usize::from(bare == Type::Bool));
        let mut offsets = Vec::new();
        if width == 0 && !matches!(shape, Shape::Tuple | Shape::Variant) {
            offsets.push(0);
        }
        Self {
            ty: ty.clone(),
            default: default_bytes(&bare, &rules),
            shortcut: Shortcut::new(&bare, &rules),
            bare,
            shape,
            nullable: ty.is_nullable(),
            rules,
            width,
            len: 0,
            blank_rows: 0,
            nulls: Vec::new(),
            values: Vec::new(),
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

    /// Whether its allowance has refused something, so that an error does not show that a value is bad.
    pub fn is_out_of_memory(&self) -> bool {
        self.allowance.as_ref().is_some_and(Allowance::is_exceeded)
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

    pub fn rules(&self) -> &Rules {
        &self.rules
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

    /// Whether any row was given a value, be it zero or empty.
    pub fn has_values(&self) -> bool {
        self.blank_rows < self.len
    }

    /// An array's item, a map's entry, or a member of a tuple or a variant.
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
        if let (Shape::String, Value::Text(text)) = (self.shape, value) {
            self.values.extend_from_slice(text);
            return self.close(self.values.len());
        }
        if self.shortcut.write(value, &mut self.values) {
            self.len += 1;
            return Ok(());
        }
        if matches!(value, Value::Null) {
            return self.push_null();
        }
        self.push_any(value)
    }

    /// As [`Builder::push`], for a text that is the first `len` of the bytes. The rest make a short one quicker to copy.
    #[inline(always)]
    pub fn push_text_at_start(&mut self, len: usize, bytes: &[u8]) -> Result<(), Refusal> {
        if self.shape != Shape::String {
            return self.push(Value::Text(&bytes[..len]));
        }
        append_first(len, bytes, &mut self.values);
        self.close(self.values.len())
    }

    /// Whether it is of an integer type, whose usual values [`Builder::push`] takes most quickly as [`Value::Int`].
    #[inline]
    pub fn takes_integers(&self) -> bool {
        matches!(self.shortcut, Shortcut::Integer(_))
    }

    #[inline(never)]
    fn push_any(&mut self, value: Value<'_>) -> Result<(), Refusal> {
        if matches!(value, Value::Text([]))
            && self.nullable
            && self.shape == Shape::Scalar
            && !self.has_empty_member()
        {
            return self.push_null();
        }
        match &self.bare {
            Type::Variant(members) => return self.push_variant(&members.clone(), value),
            Type::Json(paths) if !paths.is_empty() => {
                return self.push_typed_json(&paths.clone(), value);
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

    #[inline(never)]
    fn push_variant(&mut self, members: &[Type], value: Value<'_>) -> Result<(), Refusal> {
        for index in variant::candidates(members, value) {
            if self.try_member(index, |member| member.push(value))? {
                return Ok(());
            }
        }
        Err(self.refuse(
            &value.shown(),
            "none of its members holds it; add one that does",
        ))
    }

    /// Has `fill` give a Variant's next row to one member. If that refuses it, nothing is added and the result is false.
    pub fn try_member(
        &mut self,
        index: usize,
        fill: impl FnOnce(&mut Builder) -> Result<(), Refusal>,
    ) -> Result<bool, Refusal> {
        let row = self.len;
        let member = &mut self.children[index];
        if let Err(refusal) = fill(member) {
            member.truncate(row);
            if self.is_out_of_memory() {
                return Err(refusal);
            }
            return Ok(false);
        }
        if member.nulls.last() == Some(&row) {
            self.nulls.push(row);
        }
        for other in &mut self.children {
            if other.len == row {
                other.push_blank();
            }
        }
        self.end_row()?;
        Ok(true)
    }

    #[inline(never)]
    fn push_typed_json(&mut self, paths: &[Field], value: Value<'_>) -> Result<(), Refusal> {
        let text = value.text();
        json_object::check(&text).map_err(|why| self.refuse(&value.shown(), why))?;
        typed_paths::write(
            &String::from_utf8_lossy(&text),
            paths,
            &self.rules,
            self.allowance.as_ref(),
            &mut self.values,
        )?;
        self.close(self.values.len())
    }

    fn has_empty_member(&self) -> bool {
        matches!(&self.bare, Type::Enum(_, members) if members.iter().any(|member| member.0.is_empty()))
    }

    /// Adds to a [`Shape::String`] the value that `write` appends.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        write(&mut self.values)?;
        self.close(self.values.len())
    }

    #[inline(always)]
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
    #[inline(always)]
    pub fn end_row(&mut self) -> Result<(), Refusal> {
        if matches!(self.shape, Shape::Array | Shape::Map) {
            return self.close(self.children[0].len);
        }
        if self.end_row_if_whole() {
            return Ok(());
        }
        Err(self.refuse("this row", "its members were not given one value each"))
    }

    /// Ends a row of a tuple or a variant if each member has been given one value, and returns whether it did.
    #[inline]
    pub fn end_row_if_whole(&mut self) -> bool {
        let has_members = matches!(self.shape, Shape::Tuple | Shape::Variant);
        let is_whole = has_members
            && self
                .children
                .iter()
                .all(|member| member.len == self.len + 1);
        if is_whole {
            self.len += 1;
        }
        is_whole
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
        if self.nullable {
            self.push_blank();
            return Ok(());
        }
        if self.rules.required {
            return Err(self.refuse(
                "null",
                "it is `required`; send a value, or make the column Nullable",
            ));
        }
        match &self.bare {
            Type::Enum(_, members) if self.default.is_none() => {
                if members.iter().all(|member| member.1 != 0) {
                    return Err(self.refuse(
                        "null",
                        "it has no member 0 to stand for it; make the column Nullable",
                    ));
                }
                self.values.resize(self.values.len() + self.width, 0);
                self.count_blank_row();
            }
            _ => self.push_missing(),
        }
        Ok(())
    }

    /// As [`Builder::push_missing`], for a value that a message should have had. It fails if that is required.
    #[inline]
    pub fn push_absent(&mut self) -> Result<(), Refusal> {
        if self.rules.required {
            return Err(Refusal::new(
                "the message has no value for it, and it is `required`; send one",
            ));
        }
        self.push_missing();
        Ok(())
    }

    /// Adds what a missing key gives: the column's default, or else NULL, or else the type's default.
    pub fn push_missing(&mut self) {
        match &self.default {
            Some(default) if self.values.len() + default.len() <= MAX_OFFSET => {
                self.values.extend_from_slice(default);
                if self.width == 0 {
                    self.offsets.push(self.values.len() as i32);
                }
                self.count_blank_row();
            }
            _ => self.push_blank(),
        }
    }

    fn count_blank_row(&mut self) {
        if self.blank_rows == self.len {
            self.blank_rows += 1;
        }
        self.len += 1;
    }

    /// Adds NULL, or the type's default.
    fn push_blank(&mut self) {
        if self.nullable {
            self.nulls.push(self.len);
        }
        match &self.bare {
            Type::Enum(_, members) => {
                self.values.extend_from_slice(
                    &members.first().map_or(0, |member| member.1).to_le_bytes()[..self.width],
                );
            }
            Type::Tuple(_) | Type::Variant(_) => {
                self.children.iter_mut().for_each(Builder::push_blank)
            }
            Type::Json(_) if self.values.len() + 2 <= MAX_OFFSET => {
                self.values.extend(b"{}");
                self.offsets.push(self.values.len() as i32);
            }
            _ if self.width == 0 => self.offsets.push(self.offsets[self.len]),
            _ if self.width <= ZEROS.len() => append_first(self.width, &ZEROS, &mut self.values),
            _ => self.values.resize(self.values.len() + self.width, 0),
        }
        self.count_blank_row();
    }

    /// Keeps the first `len` rows, and drops any part of a row after them.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        self.blank_rows = self.blank_rows.min(len);
        self.nulls
            .truncate(self.nulls.partition_point(|row| *row < len));
        self.offsets.truncate(self.len + 1);
        let end = self.offsets.last().map_or(self.len, |end| *end as usize);
        self.values.truncate(end * self.width.max(1));
        self.children
            .iter_mut()
            .for_each(|child| child.truncate(end));
    }

    /// Drops any part of a row that was not ended.
    ///
    /// # Panics
    ///
    /// If a child was truncated or replaced under rows that had ended. No value or order of values can cause that.
    pub fn finish(mut self) -> Column {
        self.truncate(self.len);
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
        if self.ty.arrow() == DataType::Binary {
            // This checks the offsets several times as quickly as `ArrayData` does.
            let offsets = OffsetBuffer::new(self.offsets.into());
            return BinaryArray::new(offsets, Buffer::from_vec(self.values), nulls).into_data();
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
        data.align_buffers(true)
            .build()
            .expect("a builder's children keep the rows that it has ended")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn builder(ty: &str, rules: &Rules) -> Builder {
        Builder::new(&ty.parse().unwrap(), rules)
    }

    fn rows(builder: Builder) -> String {
        let column = builder.finish();
        let mut json = Vec::new();
        for row in 0..column.len() {
            column.cells().write_json(row, &mut json);
            json.push(b' ');
        }
        String::from_utf8(json).unwrap()
    }

    #[test]
    fn a_row_does_not_end_until_each_member_has_one_value() {
        let mut tuple = builder("Tuple(a UInt8, b String)", &Rules::default());
        tuple.child(0).push(Value::Int(1)).unwrap();
        assert!(tuple.end_row().is_err());
        assert!(tuple.child(1).end_row().is_err());
        assert_eq!(rows(tuple), "");
    }

    #[test]
    #[should_panic(expected = "keep the rows")]
    fn offsets_that_point_past_their_child_never_reach_arrow() {
        let mut array = builder("Array(UInt8)", &Rules::default());
        array.child(0).push(Value::Int(1)).unwrap();
        array.end_row().unwrap();
        array.child(0).truncate(0);
        array.finish();
    }

    #[test]
    fn a_default_stands_for_a_missing_value_and_for_a_null_that_the_type_cannot_hold() {
        let rules = Rules {
            default: Some(b"x".as_slice().into()),
            ..Rules::default()
        };
        for (ty, stored) in [
            ("String", r#""x" "x" "#),
            ("Nullable(String)", r#""x" null "#),
        ] {
            let mut builder = builder(ty, &rules);
            builder.push_missing();
            builder.push(Value::Null).unwrap();
            assert_eq!(rows(builder), stored);
        }
    }

    #[test]
    fn a_zero_is_a_value_and_a_row_that_was_taken_back_is_none() {
        let mut builder = builder("UInt8", &Rules::default());
        builder.push_missing();
        assert!(!builder.has_values());
        builder.push(Value::Int(0)).unwrap();
        assert!(builder.has_values());
        builder.truncate(1);
        builder.push(Value::Null).unwrap();
        assert!(!builder.has_values());
    }
}
