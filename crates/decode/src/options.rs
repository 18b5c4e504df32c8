//! Turns the options of a column, and of its members, into the rules of each value in it.

use std::collections::BTreeSet;

use weirhouse_types::{Rules, Type};

use crate::{ColumnOptions, Encoding, Spec, SpecError};

/// The kinds of value that base64 can stand for. Where a column has several, the first is the one that is meant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Encoded {
    Decimal,
    /// Only with a `scale`, since JSON sends these as plain numbers.
    ScaledFloat,
    ScaledInteger,
    Text,
    Other,
}

/// An `encoding = "base64"` on its way down to the values that it is meant for.
#[derive(Clone, Copy)]
struct Base64 {
    meant_for: Encoded,
    scale: Option<u8>,
}

/// Reads the options under `[stream.column]`, and finds those that no column takes.
pub(crate) struct Options<'a> {
    spec: &'a Spec,
    /// The names of whole columns. Options under such a name are never a member's.
    columns: BTreeSet<String>,
    used: BTreeSet<&'a str>,
}

fn encoded_kind(ty: &Type, has_scale: bool) -> Option<Encoded> {
    match ty.bare() {
        Type::Decimal(..) => Some(Encoded::Decimal),
        Type::Float(_) | Type::BFloat16 if has_scale => Some(Encoded::ScaledFloat),
        Type::Int(_) | Type::UInt(_) if has_scale => Some(Encoded::ScaledInteger),
        Type::String | Type::FixedString(_) => Some(Encoded::Text),
        Type::Uuid | Type::Ipv4 | Type::Ipv6 | Type::Json(_) => Some(Encoded::Other),
        other if other.is_number() => Some(Encoded::Other),
        _ => None,
    }
}

/// Every type inside this one that holds single values, less the keys of maps.
fn value_types(ty: &Type) -> Vec<&Type> {
    match ty.bare() {
        Type::Map(entry) => value_types(entry.children()[1]),
        Type::Array(_) | Type::Tuple(_) | Type::Variant(_) => {
            ty.children().into_iter().flat_map(value_types).collect()
        }
        _ => vec![ty],
    }
}

/// Whether `holds` is true of any type inside this one, the typed paths of JSON included.
fn has_any(ty: &Type, holds: fn(&Type) -> bool) -> bool {
    match ty.bare() {
        Type::Json(paths) => paths.iter().any(|path| has_any(&path.ty, holds)),
        _ => holds(ty) || ty.children().into_iter().any(|child| has_any(child, holds)),
    }
}

fn is_date_or_time(ty: &Type) -> bool {
    ty.is_on_calendar() || ty.clock_digits().is_some()
}

fn cannot_apply(name: &str, option: &str, ty: &Type, meant_for: &str) -> SpecError {
    let cause = format!(
        "`{option}` is for {meant_for}, and {name:?} is {ty}; remove it, or declare such a type in `columns`"
    );
    SpecError::new(&["column", name, option], cause)
}

fn check_applies(name: &str, ty: &Type, options: &ColumnOptions) -> Result<(), SpecError> {
    if options.epoch.is_some() && !has_any(ty, is_date_or_time) {
        return Err(cannot_apply(name, "epoch", ty, "dates and times"));
    }
    if options.date_order.is_some() && !has_any(ty, Type::is_on_calendar) {
        return Err(cannot_apply(name, "date_order", ty, "dates"));
    }
    if options.round && !has_any(ty, |ty| ty.is_number() || is_date_or_time(ty)) {
        return Err(cannot_apply(name, "round", ty, "numbers and dates"));
    }
    if options.scale.is_some() && options.encoding != Some(Encoding::Base64) {
        let cause = "`scale` says where the point is in a base64 number; add encoding = \"base64\"";
        return Err(SpecError::new(&["column", name], cause));
    }
    if options.encoding == Some(Encoding::BigEndian) && !ty.is_number() && !is_date_or_time(ty) {
        return Err(cannot_apply(
            name,
            "encoding",
            ty,
            "numbers and times, as \"big-endian\"",
        ));
    }
    Ok(())
}

fn base64(name: &str, ty: &Type, scale: Option<u8>) -> Result<Base64, SpecError> {
    let kinds: BTreeSet<Encoded> = value_types(ty)
        .into_iter()
        .filter_map(|ty| encoded_kind(ty, scale.is_some()))
        .collect();
    let Some(&meant_for) = kinds.first() else {
        return Err(cannot_apply(name, "encoding", ty, "bytes and numbers"));
    };
    if scale.is_some() && meant_for >= Encoded::Text {
        return Err(cannot_apply(name, "scale", ty, "numbers"));
    }
    if meant_for < Encoded::Text && kinds.contains(&Encoded::Text) {
        let cause = format!(
            "{name:?} holds both numbers and strings, and some strings pass for base64; \
             give `encoding` to each member that has it, as in column.\"{name}.MEMBER\".encoding"
        );
        return Err(SpecError::new(&["column", name, "encoding"], cause));
    }
    Ok(Base64 { meant_for, scale })
}

impl<'a> Options<'a> {
    pub fn new(spec: &'a Spec) -> Self {
        Self {
            spec,
            columns: BTreeSet::new(),
            used: BTreeSet::new(),
        }
    }

    pub fn add_column_names(&mut self, names: impl Iterator<Item = String>) {
        self.columns.extend(names);
    }

    pub fn of(&mut self, name: &str) -> Option<&'a ColumnOptions> {
        let (name, options) = self.spec.column.get_key_value(name)?;
        self.used.insert(name);
        Some(options)
    }

    /// The rules of a whole column. `stream` has those that hold for every column.
    pub fn rules(&mut self, name: &str, ty: &Type, stream: &Rules) -> Result<Rules, SpecError> {
        let options = self.of(name);
        self.rules_below(name, ty, options, stream, None)
    }

    /// `options` are those of this very value. Its members inherit all of them but `required`.
    fn rules_below(
        &mut self,
        name: &str,
        ty: &Type,
        options: Option<&ColumnOptions>,
        outer: &Rules,
        mut encoding: Option<Base64>,
    ) -> Result<Rules, SpecError> {
        let mut rules = outer.inherited();
        if let Some(options) = options {
            check_applies(name, ty, options)?;
            rules.epoch = options.epoch.or(rules.epoch);
            rules.date_order = options.date_order.or(rules.date_order);
            rules.round |= options.round;
            rules.required = options.required == Some(true);
            rules.big_endian = options.encoding == Some(Encoding::BigEndian);
            if options.encoding == Some(Encoding::Base64) {
                encoding = Some(base64(name, ty, options.scale)?);
            }
        }
        match ty.bare() {
            Type::Tuple(members) => {
                for (index, member) in members.iter().enumerate() {
                    // As in ClickHouse, an unnamed member goes by its place, from 1.
                    let member_name = match member.name.as_str() {
                        "" => format!("{name}.{}", index + 1),
                        own => format!("{name}.{own}"),
                    };
                    let options = self.of_member(&member_name)?;
                    let of_member =
                        self.rules_below(&member_name, &member.ty, options, &rules, encoding)?;
                    rules.children.push(of_member);
                }
            }
            Type::Map(entry) => {
                let of_value =
                    self.rules_below(name, entry.children()[1], None, &rules, encoding)?;
                // A list of pairs can have a null for a key.
                let of_key = Rules {
                    required: true,
                    ..rules.inherited()
                };
                let of_entry = Rules {
                    children: vec![of_key, of_value],
                    ..rules.inherited()
                };
                rules.children.push(of_entry);
            }
            Type::Array(_) | Type::Variant(_) => {
                for child in ty.children() {
                    let of_child = self.rules_below(name, child, None, &rules, encoding)?;
                    rules.children.push(of_child);
                }
            }
            value => rules.base64 = encoding.and_then(|encoding| encoding.scale_for(value)),
        }
        Ok(rules)
    }

    fn of_member(&mut self, name: &str) -> Result<Option<&'a ColumnOptions>, SpecError> {
        if self.columns.contains(name) {
            return Ok(None);
        }
        let Some(options) = self.of(name) else {
            return Ok(None);
        };
        if options.path.is_some()
            || options.header.is_some()
            || options.encoding == Some(Encoding::BigEndian)
        {
            let cause = format!(
                "{name:?} is a member, and is found by its name; for a `path`, a `header` or \"big-endian\", make it a column of its own"
            );
            return Err(SpecError::new(&["column", name], cause));
        }
        Ok(Some(options))
    }

    pub fn ensure_all_are_used(&self) -> Result<(), SpecError> {
        match self
            .spec
            .column
            .keys()
            .find(|name| !self.used.contains(name.as_str()))
        {
            Some(name) => Err(SpecError::new(
                &["column", name],
                format!("{name:?} is not one of the stream's `columns`, nor a member of one"),
            )),
            None => Ok(()),
        }
    }
}

impl Base64 {
    /// The decimal places, if a value of this type is in base64.
    fn scale_for(self, ty: &Type) -> Option<u8> {
        if encoded_kind(ty, self.scale.is_some()) != Some(self.meant_for) {
            return None;
        }
        match ty {
            Type::Decimal(_, own_scale) => Some(self.scale.unwrap_or(*own_scale)),
            _ => Some(self.scale.unwrap_or(0)),
        }
    }
}
