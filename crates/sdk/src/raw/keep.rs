//! Chooses the source columns that a step passes on.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer, SeqAccess, Unexpected, Visitor};

use super::Field;
use super::schema::{columns, declared};

/// The source's declared columns, less those that the step computes itself.
///
/// A step's output replaces its input. So one that only adds columns gives this as its output's
/// `copied`, and the host passes them on without their entering the sandbox.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::raw::{self, Field, Kind};
///
/// let source = ["url", "host", "_topic"].map(|name| Field::new(name, Kind::Text));
/// let computed = [Field::new("host", Kind::Text)];
///
/// assert_eq!(raw::passed_on(&source, &computed), ["url"]);
/// ```
pub fn passed_on(source: &[Field], computed: &[Field]) -> Vec<String> {
    let is_computed = |name: &str| columns(computed).any(|column| column[0].name == name);
    declared(source)
        .filter(|name| !is_computed(name))
        .map(String::from)
        .collect()
}

/// A config's `keep`, as the stock plugins spell it: `"*"`, or a list of columns.
///
/// # Examples
///
/// ```
/// use weirhouse_sdk::raw::{self, Field, Keep, Kind};
///
/// let source = ["id", "url"].map(|name| Field::new(name, Kind::Text));
/// let all: Keep = raw::config(r#""*""#).unwrap();
/// let listed: Keep = raw::config(r#"["id"]"#).unwrap();
///
/// assert_eq!(all.copied(&source, &[]), ["id", "url"]);
/// assert_eq!(listed.copied(&source, &[]), ["id"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keep {
    /// Every column that is [`passed_on`].
    All,
    /// These columns, which may be virtual ones.
    Only(Vec<String>),
}

impl Keep {
    /// The names for the `copied` of an output that has these `computed` fields.
    pub fn copied(self, source: &[Field], computed: &[Field]) -> Vec<String> {
        match self {
            Self::All => passed_on(source, computed),
            Self::Only(names) => names,
        }
    }
}

impl<'de> Deserialize<'de> for Keep {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeepVisitor)
    }
}

struct KeepVisitor;

impl<'de> Visitor<'de> for KeepVisitor {
    type Value = Keep;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("`keep` to be a list of columns, or \"*\" for all")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Keep, E> {
        if text == "*" {
            Ok(Keep::All)
        } else {
            Err(E::invalid_value(Unexpected::Str(text), &self))
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<Keep, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(names)).map(Keep::Only)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;
    use crate::raw::{self, Kind};

    #[test]
    fn a_member_of_a_computed_column_hides_no_source_column() {
        let source = [Field::new("id", Kind::Text), Field::new("geo", Kind::Text)];
        let computed = [
            Field::new("geo", Kind::Struct(1)),
            Field::new("id", Kind::Text),
        ];

        assert_eq!(passed_on(&source, &computed), ["id"]);
    }

    #[test]
    fn a_name_outside_a_list_is_refused_with_both_spellings() {
        let Error(reason) = raw::config::<Keep>(r#""id""#).unwrap_err();

        assert!(reason.contains("a list of columns, or \"*\""), "{reason}");
    }
}
