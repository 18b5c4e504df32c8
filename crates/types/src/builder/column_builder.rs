//! Leads each value into a column's buffers, and decides what stands for a null or a missing one.

use arrow_data::ArrayData;
use jiff::tz::TimeZone;

use super::fast_path::FastPath;
use super::quota::MemoryQuota;
use super::rows::RowBuffers;
use super::shape::Shape;
use super::typed_paths::TypedPaths;
use super::variant;
use crate::append::append_first;
use crate::column::Column;
use crate::json::check::check_object;
use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::scalar;
use crate::schema::{Field, Type};
use crate::time::time_zone;
use crate::value::Value;
use crate::value_error::{ValueError, ValueErrorKind};

/// A column under construction. Its [`Shape`] says how to fill it.
///
/// After an error the builder may hold part of a row: call [`Builder::truncate`] before going on.
pub struct Builder {
    ty: Type,
    rules: Rules,
    rows: RowBuffers,
    children: Vec<Builder>,
    quota: Option<MemoryQuota>,

    // These follow from `ty` and `rules`, and are kept so that no value pays to work them out.
    bare_ty: Type,
    shape: Shape,
    is_nullable: bool,
    fast_path: FastPath,
    /// The Arrow bytes of [`Rules::default`].
    default_bytes: Option<Vec<u8>>,
    least_row_bytes: usize,
}

impl Builder {
    /// An empty column, with no limit on its memory. A zone in the type overrides that of `rules`.
    pub fn new(ty: &Type, rules: &Rules) -> Self {
        let mut children = Vec::new();
        for (index, child_type) in ty.children().into_iter().enumerate() {
            children.push(Self::new(child_type, &rules.of_child(index)));
        }
        let rules = Rules {
            zone: zone_unless_utc(ty, rules),
            ..rules.clone()
        };
        Self {
            ty: ty.clone(),
            rows: RowBuffers::new(ty),
            children,
            quota: None,
            bare_ty: ty.bare().clone(),
            shape: Shape::of(ty, &rules),
            is_nullable: ty.is_nullable(),
            fast_path: FastPath::new(ty, &rules),
            default_bytes: default_bytes(ty, &rules),
            least_row_bytes: ty.least_row_bytes(),
            rules,
        }
    }

    /// Its type as it was declared, with any `Nullable` or `LowCardinality`.
    #[inline]
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The rules that it was made with, and the zone that applies to it.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Which of the methods below fill it.
    #[inline]
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The rows that have been ended.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether no row has been ended.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether any row was given a value, be it zero or empty.
    pub fn has_values(&self) -> bool {
        !self.rows.are_all_blank()
    }

    /// Whether it is of an integer type that takes its usual values most quickly as [`Value::Int`].
    #[inline]
    pub fn takes_integers(&self) -> bool {
        matches!(self.fast_path, FastPath::Integer(_))
    }

    /// The builder of one of [`Type::children`]. It panics if there is no such child.
    #[inline]
    pub fn child(&mut self, index: usize) -> &mut Builder {
        &mut self.children[index]
    }

    /// The builders of all [`Type::children`].
    #[inline]
    pub fn children(&mut self) -> &mut [Builder] {
        &mut self.children
    }

    /// A tuple's members. Any other type has none.
    pub fn members(&self) -> &[Field] {
        match &self.bare_ty {
            Type::Tuple(members) => members,
            _ => &[],
        }
    }

    // Memory

    /// Has [`Builder::allow_item`] count against this quota, at every depth.
    pub fn set_quota(&mut self, quota: &MemoryQuota) {
        self.quota = Some(quota.clone());
        for child in &mut self.children {
            child.set_quota(quota);
        }
    }

    /// Takes from the quota for one more item of an array or entry of a map. Call it before each.
    #[inline]
    pub fn allow_item(&self) -> Result<(), ValueError> {
        match (&self.quota, self.children.first()) {
            (Some(quota), Some(items)) => quota.take(items.least_row_bytes),
            _ => Ok(()),
        }
    }

    /// Whether its quota has refused something, so that an error need not mean a bad value.
    pub fn is_out_of_memory(&self) -> bool {
        self.quota.as_ref().is_some_and(MemoryQuota::is_exceeded)
    }

    /// The least memory that one more row takes.
    pub fn row_bytes(&self) -> usize {
        self.least_row_bytes
    }

    /// The size of the rows so far, without spare room. It visits every child.
    pub fn bytes(&self) -> usize {
        let bytes_of_children: usize = self.children.iter().map(Self::bytes).sum();
        self.rows.bytes() + bytes_of_children
    }

    /// Makes room for `times` as much again as it holds, and an eighth more.
    ///
    /// No buffer gets room for more than `max_entries` further bytes or offsets.
    pub fn expect_growth(&mut self, times: usize, max_entries: usize) {
        self.rows.reserve(times, max_entries);
        for child in &mut self.children {
            child.expect_growth(times, max_entries);
        }
    }

    // Scalars

    /// Adds a row with this value, or says why the type cannot hold it.
    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) -> Result<(), ValueError> {
        if let (Shape::String, Value::Text(text)) = (self.shape, value) {
            self.rows.values_mut().extend_from_slice(text);
            return self.end_text_row();
        }
        if self.fast_path.try_write(value, self.rows.values_mut()) {
            self.rows.end_row();
            return Ok(());
        }
        if matches!(value, Value::Null) {
            return self.push_null();
        }
        self.push_by_rules(value)
    }

    /// As [`Builder::push`], for a text that is the first `len` of the bytes.
    ///
    /// The bytes after it make a short text quicker to copy: see [`append_first`].
    #[inline(always)]
    pub fn push_text_at_start(&mut self, len: usize, bytes: &[u8]) -> Result<(), ValueError> {
        if self.shape != Shape::String {
            return self.push(Value::Text(&bytes[..len]));
        }
        append_first(len, bytes, self.rows.values_mut());
        self.end_text_row()
    }

    /// Adds to a [`Shape::String`] the text that `write` appends. It must only append.
    #[inline(always)]
    pub fn push_with(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<(), ValueError>,
    ) -> Result<(), ValueError> {
        write(self.rows.values_mut())?;
        self.end_text_row()
    }

    #[inline(never)]
    fn push_by_rules(&mut self, value: Value<'_>) -> Result<(), ValueError> {
        if matches!(value, Value::Text([])) && self.takes_empty_text_as_null() {
            return self.push_null();
        }
        match &self.bare_ty {
            Type::Variant(members) => return self.push_to_variant(&members.clone(), value),
            Type::Json(paths) if !paths.is_empty() => {
                return self.push_to_typed_json(&paths.clone(), value);
            }
            _ => {}
        }

        let out = self.rows.values_mut();
        if let Err(rule) = scalar::write(&self.bare_ty, value, &self.rules, out) {
            return Err(self.cannot_take(&value.excerpt(), rule));
        }
        if !self.rows.has_fixed_width() {
            return self.end_text_row();
        }
        self.rows.end_row();
        Ok(())
    }

    /// An empty string is NULL wherever it could not be a value.
    fn takes_empty_text_as_null(&self) -> bool {
        if !self.is_nullable || self.shape != Shape::Scalar {
            return false;
        }
        match &self.bare_ty {
            Type::Enum(_, members) => members.iter().all(|(name, _)| !name.is_empty()),
            _ => true,
        }
    }

    #[inline(never)]
    fn push_to_variant(&mut self, members: &[Type], value: Value<'_>) -> Result<(), ValueError> {
        for index in variant::candidates(members, value) {
            if self.try_member(index, |member| member.push(value))? {
                return Ok(());
            }
        }
        Err(self.cannot_take(&value.excerpt(), RuleError::NoVariantMember))
    }

    #[inline(never)]
    fn push_to_typed_json(&mut self, paths: &[Field], value: Value<'_>) -> Result<(), ValueError> {
        let json = value.text();
        if let Err(rule) = check_object(&json) {
            return Err(self.cannot_take(&value.excerpt(), rule));
        }
        let paths = TypedPaths::new(paths, &self.rules, self.quota.as_ref(), column_of_value);
        paths.rewrite(&String::from_utf8_lossy(&json), self.rows.values_mut())?;
        self.end_text_row()
    }

    #[inline(always)]
    fn end_text_row(&mut self) -> Result<(), ValueError> {
        let ended = self.rows.end_text_row();
        ended.map_err(|rule| self.cannot_take("this value", rule))
    }

    #[cold]
    fn cannot_take(&self, value: &str, rule: RuleError) -> ValueError {
        ValueError::bad_value(&self.ty, value, rule)
    }

    // Types with children

    /// Ends a row of an array, a map or a tuple, whose children have been given their values.
    #[inline(always)]
    pub fn end_row(&mut self) -> Result<(), ValueError> {
        if matches!(self.shape, Shape::Array | Shape::Map) {
            let ended = self.rows.end_row_at(self.children[0].len());
            return ended.map_err(|rule| self.cannot_take("this value", rule));
        }
        if self.end_row_if_whole() {
            return Ok(());
        }
        Err(self.cannot_take("this row", RuleError::IncompleteRow))
    }

    /// Ends a row of a tuple or a variant if each member has one value for it. Returns whether it did.
    #[inline]
    pub fn end_row_if_whole(&mut self) -> bool {
        let has_members = matches!(self.shape, Shape::Tuple | Shape::Variant);
        let new_len = self.len() + 1;
        let is_whole = has_members && self.children.iter().all(|member| member.len() == new_len);
        if is_whole {
            self.rows.end_row();
        }
        is_whole
    }

    /// Has `fill` give a Variant's next row to one member, and makes the others NULL.
    ///
    /// If that member refuses it, nothing is added and the result is `false`. Running out of memory
    /// is still an error, so that a value's member never depends on how much memory is left.
    pub fn try_member(
        &mut self,
        index: usize,
        fill: impl FnOnce(&mut Builder) -> Result<(), ValueError>,
    ) -> Result<bool, ValueError> {
        let row = self.len();
        let member = &mut self.children[index];
        if let Err(error) = fill(member) {
            member.truncate(row);
            if self.is_out_of_memory() {
                return Err(error);
            }
            return Ok(false);
        }

        if member.rows.is_last_null(row) {
            self.rows.mark_next_null();
        }
        for other in &mut self.children {
            if other.len() == row {
                other.push_blank();
            }
        }
        self.end_row()?;
        Ok(true)
    }

    /// Whether members of a Nested have been given arrays of their own, for a row not yet ended.
    pub fn has_loose_members(&self) -> bool {
        let Some(tuples) = self.children.first() else {
            return false;
        };
        let is_loose = |member: &Builder| member.len() != tuples.len();
        tuples.shape == Shape::Tuple && tuples.children.iter().any(is_loose)
    }

    /// Ends a row of a Nested whose members came as separate arrays, which must be of one length.
    ///
    /// A member that was given no items takes its default for each.
    pub fn end_row_of_members(&mut self) -> Result<(), ValueError> {
        let tuples = &mut self.children[0];
        let start = tuples.len();
        let member_lens = tuples.children.iter().map(Builder::len);
        let end = member_lens.clone().max().unwrap_or(start);
        let is_full_or_absent = |len| len == end || len == start;
        if !member_lens.clone().all(is_full_or_absent) {
            let value = "arrays of different lengths";
            return Err(self.cannot_take(value, RuleError::UnequalNestedLengths));
        }

        for member in &mut tuples.children {
            for _ in member.len()..end {
                member.push_missing();
            }
        }
        tuples.rows.end_rows_up_to(end);
        self.end_row()
    }

    // Rows without a value

    /// Adds what a missing key gives: the column's default, or else NULL, or else the type's default.
    pub fn push_missing(&mut self) {
        if let Some(bytes) = &self.default_bytes
            && self.rows.try_push_default(bytes)
        {
            return;
        }
        self.push_blank();
    }

    /// As [`Builder::push_missing`], but fails if the rules require a value.
    #[inline]
    pub fn push_absent(&mut self) -> Result<(), ValueError> {
        if self.rules.required {
            return Err(ValueErrorKind::MissingValue.into());
        }
        self.push_missing();
        Ok(())
    }

    /// Adds NULL if the type has it, and otherwise treats the value as missing.
    fn push_null(&mut self) -> Result<(), ValueError> {
        if self.is_nullable {
            self.push_blank();
            return Ok(());
        }
        if self.rules.required {
            return Err(self.cannot_take("null", RuleError::NullForRequired));
        }

        match &self.bare_ty {
            // A missing Enum is its first member, but a null is the number 0.
            Type::Enum(_, members) if self.default_bytes.is_none() => {
                if members.iter().all(|(_, number)| *number != 0) {
                    return Err(self.cannot_take("null", RuleError::NullForEnum));
                }
                self.rows.push_blank_member(0);
            }
            _ => self.push_missing(),
        }
        Ok(())
    }

    /// Adds the type's default, which is marked as NULL if the type has that.
    fn push_blank(&mut self) {
        if self.is_nullable {
            self.rows.mark_next_null();
        }
        match &self.bare_ty {
            Type::Enum(_, members) => {
                let first_number = members.first().map_or(0, |(_, number)| *number);
                self.rows.push_blank_member(first_number);
            }
            Type::Tuple(_) | Type::Variant(_) => {
                for member in &mut self.children {
                    member.push_blank();
                }
                self.rows.end_blank_row();
            }
            Type::Json(_) => {
                let has_room = self.rows.try_push_default(b"{}");
                if !has_room {
                    self.rows.push_empty();
                }
            }
            _ => self.rows.push_empty(),
        }
    }

    // Taking back and finishing

    /// Keeps the first `len` rows, and drops any part of a row after them.
    pub fn truncate(&mut self, len: usize) {
        let child_len = self.rows.truncate(len);
        for child in &mut self.children {
            child.truncate(child_len);
        }
    }

    /// Makes a column of the rows that were ended.
    ///
    /// # Panics
    ///
    /// If a child was truncated or replaced under rows that had ended. No value or order of values
    /// can cause that.
    pub fn finish(mut self) -> Column {
        self.truncate(self.len());
        Column::new(self.ty.clone(), self.into_arrow())
    }

    fn into_arrow(self) -> ArrayData {
        let children = self.children.into_iter().map(Self::into_arrow).collect();
        self.rows.into_arrow(&self.ty, children)
    }
}

/// The type's zone, or else that of the rules. UTC is `None`, which spares each value a lookup.
fn zone_unless_utc(ty: &Type, rules: &Rules) -> Option<TimeZone> {
    let zone = match ty.zone_name().map(time_zone) {
        Some(Ok(zone_of_type)) => zone_of_type,
        _ => rules.zone.clone()?,
    };
    if zone == TimeZone::UTC {
        return None;
    }
    Some(zone)
}

/// A default is spelt as SQL has it, whatever the column's rules say of messages.
fn default_bytes(ty: &Type, rules: &Rules) -> Option<Vec<u8>> {
    let text = rules.default.as_ref()?;
    let sql_rules = Rules {
        zone: rules.zone.clone(),
        ..Rules::default()
    };
    let mut bytes = Vec::new();
    scalar::write(ty.bare(), Value::Text(text), &sql_rules, &mut bytes).ok()?;
    Some(bytes)
}

fn column_of_value(ty: &Type, rules: &Rules, value: Value<'_>) -> Result<Column, ValueError> {
    let mut builder = Builder::new(ty, rules);
    builder.push(value)?;
    Ok(builder.finish())
}
