//! Turns the options of a column, and of its members, into the rules for each value in it.

use std::collections::{BTreeMap, BTreeSet};

use weirhouse_types::{DeclaredColumn, Field, Rules, Type};

use crate::spec::error::{SpecError, SpecErrorKind};
use crate::spec::{ColumnOptions, Encoding};

/// Reads the options under `[stream.column]`, and finds those that no column takes.
pub(crate) struct OptionsResolver<'a> {
    options: &'a BTreeMap<String, ColumnOptions>,
    /// The names of whole columns. Options under such a name are never a member's.
    column_names: BTreeSet<String>,
    /// The names whose options have been asked for.
    used_names: BTreeSet<&'a str>,
}

impl<'a> OptionsResolver<'a> {
    pub(crate) fn new(options: &'a BTreeMap<String, ColumnOptions>) -> Self {
        Self {
            options,
            column_names: BTreeSet::new(),
            used_names: BTreeSet::new(),
        }
    }

    /// Call it with a layout's columns before asking for their rules.
    pub(crate) fn add_columns(&mut self, columns: &[DeclaredColumn]) {
        for column in columns {
            self.column_names.insert(column.field.name.clone());
        }
    }

    /// The options under this name, which from now on count as used.
    pub(crate) fn options_of(&mut self, name: &str) -> Option<&'a ColumnOptions> {
        let (name, options) = self.options.get_key_value(name)?;
        self.used_names.insert(name);
        Some(options)
    }

    /// The rules of a whole column. `inherited` has those that hold for every column.
    pub(crate) fn rules_of(
        &mut self,
        column: &DeclaredColumn,
        inherited: &Rules,
    ) -> Result<Rules, SpecError> {
        let Field { name, ty } = &column.field;
        let options = self.options_of(name);
        let mut rules = self.rules_of_value(name, ty, options, inherited, None)?;

        let default = column.default.as_ref();
        let constant = default.and_then(|default| default.constant.as_ref());
        rules.default = constant.map(|text| text.as_bytes().into());
        Ok(rules)
    }

    /// Refuses options under a name that is no column or member, which is likely misspelt.
    pub(crate) fn ensure_all_are_used(&self) -> Result<(), SpecError> {
        for name in self.options.keys() {
            if !self.used_names.contains(name.as_str()) {
                let column = name.clone();
                let kind = SpecErrorKind::OptionsForUnknownColumn { column };
                return Err(SpecError::new(&["column", name], kind));
            }
        }
        Ok(())
    }

    /// `options` are those of this very value. The values inside it inherit all of them but `required`.
    fn rules_of_value(
        &mut self,
        name: &str,
        ty: &Type,
        options: Option<&ColumnOptions>,
        outer: &Rules,
        mut base64: Option<Base64>,
    ) -> Result<Rules, SpecError> {
        let mut rules = outer.inherited();
        if let Some(options) = options {
            ensure_options_apply(name, ty, options)?;
            rules.epoch = options.epoch.or(rules.epoch);
            rules.date_order = options.date_order.or(rules.date_order);
            rules.round |= options.round;
            rules.required = options.required == Some(true);
            rules.big_endian = options.encoding == Some(Encoding::BigEndian);
            if options.encoding == Some(Encoding::Base64) {
                base64 = Some(Base64::new(name, ty, options.scale)?);
            }
        }

        match ty.bare() {
            Type::Tuple(members) => {
                for (index, member) in members.iter().enumerate() {
                    let name = member_name(name, index, member);
                    let options = self.options_of_member(&name)?;
                    let child = self.rules_of_value(&name, &member.ty, options, &rules, base64)?;
                    rules.children.push(child);
                }
            }
            Type::Map(entry) => {
                let value = self.rules_of_value(name, map_value(entry), None, &rules, base64)?;
                rules.children.push(rules_of_map_entry(&rules, value));
            }
            Type::Array(_) | Type::Variant(_) => {
                for child_type in ty.children() {
                    let child = self.rules_of_value(name, child_type, None, &rules, base64)?;
                    rules.children.push(child);
                }
            }
            leaf => rules.base64 = base64.and_then(|base64| base64.scale_for(leaf)),
        }
        Ok(rules)
    }

    fn options_of_member(&mut self, name: &str) -> Result<Option<&'a ColumnOptions>, SpecError> {
        if self.column_names.contains(name) {
            return Ok(None);
        }
        let Some(options) = self.options_of(name) else {
            return Ok(None);
        };

        let is_for_whole_column = options.path.is_some()
            || options.header.is_some()
            || options.encoding == Some(Encoding::BigEndian);
        if is_for_whole_column {
            let member = name.into();
            let kind = SpecErrorKind::OptionNotForMember { member };
            return Err(SpecError::new(&["column", name], kind));
        }
        Ok(Some(options))
    }
}

/// As in ClickHouse, an unnamed member goes by its place, from 1.
fn member_name(tuple: &str, index: usize, member: &Field) -> String {
    if member.name.is_empty() {
        format!("{tuple}.{}", index + 1)
    } else {
        format!("{tuple}.{}", member.name)
    }
}

/// The type of a Map's values, given that of its entries.
fn map_value(entry: &Type) -> &Type {
    entry.children()[1]
}

fn rules_of_map_entry(map: &Rules, value: Rules) -> Rules {
    // A map that is sent as a list of pairs can have a null for a key, which must be refused.
    let key = Rules {
        required: true,
        ..map.inherited()
    };
    Rules {
        children: vec![key, value],
        ..map.inherited()
    }
}

/// Refuses an option that would have no effect on any value of this type.
fn ensure_options_apply(name: &str, ty: &Type, options: &ColumnOptions) -> Result<(), SpecError> {
    if options.epoch.is_some() && !contains_type(ty, is_date_or_time) {
        return Err(not_for_type("epoch", "dates and times", name, ty));
    }
    if options.date_order.is_some() && !contains_type(ty, Type::is_on_calendar) {
        return Err(not_for_type("date_order", "dates", name, ty));
    }
    if options.round && !contains_type(ty, is_number_or_time) {
        return Err(not_for_type("round", "numbers and dates", name, ty));
    }
    if options.scale.is_some() && options.encoding != Some(Encoding::Base64) {
        let kind = SpecErrorKind::ScaleWithoutBase64;
        return Err(SpecError::new(&["column", name], kind));
    }
    if options.encoding == Some(Encoding::BigEndian) && !is_number_or_time(ty) {
        let meant_for = "numbers and times, as \"big-endian\"";
        return Err(not_for_type("encoding", meant_for, name, ty));
    }
    Ok(())
}

fn not_for_type(option: &'static str, meant_for: &'static str, name: &str, ty: &Type) -> SpecError {
    let kind = SpecErrorKind::OptionNotForType {
        option,
        meant_for,
        column: name.into(),
        declared: ty.clone(),
    };
    SpecError::new(&["column", name, option], kind)
}

/// Whether this type or any inside it is wanted, the typed paths of JSON included.
fn contains_type(ty: &Type, is_wanted: fn(&Type) -> bool) -> bool {
    if let Type::Json(paths) = ty.bare() {
        return paths.iter().any(|path| contains_type(&path.ty, is_wanted));
    }
    let mut children = ty.children().into_iter();
    is_wanted(ty) || children.any(|child| contains_type(child, is_wanted))
}

fn is_date_or_time(ty: &Type) -> bool {
    ty.is_on_calendar() || ty.time_of_day_digits().is_some()
}

fn is_number_or_time(ty: &Type) -> bool {
    ty.is_number() || is_date_or_time(ty)
}

/// An `encoding = "base64"` on its way down to the values that it is meant for.
#[derive(Clone, Copy)]
struct Base64 {
    meant_for: Base64Content,
    scale: Option<u8>,
}

/// What base64 can stand for. Where a column has values of several kinds, the first here is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Base64Content {
    Decimal,
    /// Only with a `scale`, as is the next, since JSON sends these as plain numbers.
    ScaledFloat,
    ScaledInteger,
    Text,
    Other,
}

impl Base64Content {
    fn of(ty: &Type, scale: Option<u8>) -> Option<Self> {
        match ty.bare() {
            Type::Decimal(..) => Some(Self::Decimal),
            Type::Float(_) | Type::BFloat16 if scale.is_some() => Some(Self::ScaledFloat),
            Type::Int(_) | Type::UInt(_) if scale.is_some() => Some(Self::ScaledInteger),
            Type::String | Type::FixedString(_) => Some(Self::Text),
            Type::Uuid | Type::Ipv4 | Type::Ipv6 | Type::Json(_) => Some(Self::Other),
            other if other.is_number() => Some(Self::Other),
            _ => None,
        }
    }

    fn has_scale(self) -> bool {
        matches!(
            self,
            Self::Decimal | Self::ScaledFloat | Self::ScaledInteger
        )
    }
}

impl Base64 {
    /// Decides which of the values inside `ty` the option is meant for.
    fn new(name: &str, ty: &Type, scale: Option<u8>) -> Result<Self, SpecError> {
        let contents: BTreeSet<Base64Content> = leaf_types(ty)
            .into_iter()
            .filter_map(|leaf| Base64Content::of(leaf, scale))
            .collect();
        let Some(&meant_for) = contents.first() else {
            return Err(not_for_type("encoding", "bytes and numbers", name, ty));
        };

        if scale.is_some() && !meant_for.has_scale() {
            return Err(not_for_type("scale", "numbers", name, ty));
        }
        if meant_for.has_scale() && contents.contains(&Base64Content::Text) {
            let column = name.into();
            let kind = SpecErrorKind::AmbiguousBase64 { column };
            return Err(SpecError::new(&["column", name, "encoding"], kind));
        }
        Ok(Self { meant_for, scale })
    }

    /// The decimal places, if a value of this type is in base64.
    fn scale_for(self, leaf: &Type) -> Option<u8> {
        if Base64Content::of(leaf, self.scale) != Some(self.meant_for) {
            return None;
        }
        match leaf {
            Type::Decimal(_, declared_scale) => Some(self.scale.unwrap_or(*declared_scale)),
            _ => Some(self.scale.unwrap_or(0)),
        }
    }
}

/// Every type inside this one that holds single values, less the keys of maps.
fn leaf_types(ty: &Type) -> Vec<&Type> {
    match ty.bare() {
        Type::Map(entry) => leaf_types(map_value(entry)),
        Type::Array(_) | Type::Tuple(_) | Type::Variant(_) => {
            ty.children().into_iter().flat_map(leaf_types).collect()
        }
        _ => vec![ty],
    }
}
