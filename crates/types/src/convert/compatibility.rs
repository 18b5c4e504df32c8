//! Decides from two types alone whether values of one can go into the other.

use crate::schema::{Field, Type};

/// Which pairs of types [`check_convertible`] allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The same kind of thing on both sides, as for what a plugin reads. The target may leave out
    /// members of a tuple.
    SameKind,
    /// Also text to any scalar and anything to text, as for what goes into a table. The target must
    /// have every member of a tuple, and may have more.
    Parse,
}

/// Why no value of one type can go into another. It names the innermost pair that does not fit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum IncompatibleTypesError {
    /// The two are different kinds of thing.
    #[error("{from} does not convert to {to}")]
    DifferentKinds {
        /// The type that the values have.
        from: Type,
        /// The type that is wanted.
        to: Type,
    },
    /// A member of the source would be lost.
    #[error("{to} has no place for the member `{member}`")]
    LostMember {
        /// The tuple that is wanted.
        to: Type,
        /// The source's member.
        member: Field,
    },
    /// Nothing would fill a member of the target.
    #[error("{from} has no member `{member}`")]
    MissingMember {
        /// The tuple that the values have.
        from: Type,
        /// The target's member.
        member: Field,
    },
}

/// Checks that some values of `from` can go into `to`. It does not promise that all can.
pub fn check_convertible(
    from: &Type,
    to: &Type,
    strictness: Strictness,
) -> Result<(), IncompatibleTypesError> {
    let converts = |from: &Type, to: &Type| check_convertible(from, to, strictness).is_ok();
    let is_convertible = match (from.bare(), to.bare()) {
        (_, Type::Dynamic(_)) | (Type::Variant(_) | Type::Dynamic(_), Type::String) => true,
        (Type::Variant(members), _) => members.iter().any(|member| converts(member, to)),
        (_, Type::Variant(members)) => members.iter().any(|member| converts(from, member)),
        (Type::Array(from) | Type::Map(from), Type::Array(to) | Type::Map(to)) => {
            return check_convertible(from, to, strictness);
        }
        (Type::Tuple(from), Type::Tuple(to)) => return check_members(from, to, strictness),
        (_, Type::Array(_) | Type::Map(_) | Type::Tuple(_)) => false,
        (Type::Dynamic(_), _) => true,
        (from, to) => {
            is_same_kind(from, to) || (strictness == Strictness::Parse && is_parsable(from, to))
        }
    };
    if !is_convertible {
        return Err(IncompatibleTypesError::DifferentKinds {
            from: from.clone(),
            to: to.clone(),
        });
    }
    Ok(())
}

/// The pairs of bare types that every [`Strictness`] allows.
fn is_same_kind(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (_, Type::String) => is_like_text(from),
        (Type::FixedString(_), Type::FixedString(_))
        | (Type::Uuid, Type::Uuid)
        | (Type::Ipv4 | Type::Ipv6, Type::Ipv4 | Type::Ipv6)
        | (Type::Enum(..), Type::Enum(..) | Type::Int(_)) => true,
        _ if is_like_number(from) => is_like_number(to),
        _ if is_time_of_day(from) => {
            is_time_of_day(to) || matches!(to, Type::Int(_) | Type::UInt(_))
        }
        _ => from.is_on_calendar() && to.is_on_calendar(),
    }
}

/// The further pairs of bare types that [`Strictness::Parse`] allows.
fn is_parsable(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::String, _)
        | (_, Type::String)
        | (Type::Map(_) | Type::Tuple(_) | Type::Json(_), Type::Json(_))
        | (Type::FixedString(_), Type::Uuid | Type::Ipv6)
        | (Type::Int(_) | Type::UInt(_), Type::Enum(..) | Type::Ipv4)
        | (Type::Enum(..), Type::UInt(_)) => true,
        (Type::Bool, _) => false,
        _ => is_like_number(from) && (to.is_on_calendar() || is_time_of_day(to)),
    }
}

/// Whether its values are usually handled as text.
fn is_like_text(ty: &Type) -> bool {
    matches!(
        ty,
        Type::String
            | Type::FixedString(_)
            | Type::Enum(..)
            | Type::Json(_)
            | Type::Uuid
            | Type::Ipv4
            | Type::Ipv6
            | Type::Time
            | Type::Time64(_)
    )
}

fn is_like_number(ty: &Type) -> bool {
    ty.is_number() || matches!(ty, Type::Bool | Type::TimeCount(_))
}

fn is_time_of_day(ty: &Type) -> bool {
    ty.time_of_day_digits().is_some()
}

fn check_members(
    from: &[Field],
    to: &[Field],
    strictness: Strictness,
) -> Result<(), IncompatibleTypesError> {
    let sources = member_sources(from, to);

    if strictness == Strictness::Parse {
        for (index, member) in from.iter().enumerate() {
            if !sources.contains(&Some(index)) {
                return Err(IncompatibleTypesError::LostMember {
                    to: Type::Tuple(to.into()),
                    member: member.clone(),
                });
            }
        }
    }

    for (member, source) in to.iter().zip(sources) {
        let takes_default = strictness == Strictness::Parse && member.is_named();
        match source {
            Some(index) => check_convertible(&from[index].ty, &member.ty, strictness)?,
            None if takes_default => {}
            None => {
                return Err(IncompatibleTypesError::MissingMember {
                    from: Type::Tuple(from.into()),
                    member: member.clone(),
                });
            }
        }
    }
    Ok(())
}

/// For each member of `to`, the index of the member of `from` that fills it.
///
/// They are matched by name if both tuples have names, and otherwise by position.
pub(super) fn member_sources(from: &[Field], to: &[Field]) -> Vec<Option<usize>> {
    let is_by_name = from.iter().chain(to).all(Field::is_named);
    let mut sources = Vec::with_capacity(to.len());
    for (index, member) in to.iter().enumerate() {
        let source = if is_by_name {
            from.iter().position(|source| source.name == member.name)
        } else if index < from.len() {
            Some(index)
        } else {
            None
        };
        sources.push(source);
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse_type;

    fn check(from: &str, to: &str, strictness: Strictness) -> Result<(), IncompatibleTypesError> {
        check_convertible(&parse_type(from), &parse_type(to), strictness)
    }

    #[test]
    fn types_of_one_kind_always_convert() {
        for (from, to) in [
            ("Int64", "Nullable(Decimal(9, 2))"),
            ("DateTime64(3)", "Date"),
            ("UUID", "String"),
            ("Map(String, Int8)", "Array(Tuple(String, Float64))"),
            ("Variant(Date, Int8)", "UInt8"),
        ] {
            assert_eq!(check(from, to, Strictness::SameKind), Ok(()));
            assert_eq!(check(from, to, Strictness::Parse), Ok(()));
        }
    }

    #[test]
    fn text_and_epoch_numbers_convert_only_by_parsing() {
        for (from, to) in [
            ("String", "Int8"),
            ("Array(Int8)", "String"),
            ("Int64", "DateTime"),
            ("Tuple(a Int8)", "JSON"),
            ("Tuple(a Int8)", "Tuple(b Int8, a Int8)"),
        ] {
            assert!(
                check(from, to, Strictness::SameKind).is_err(),
                "{from} to {to}"
            );
            assert_eq!(check(from, to, Strictness::Parse), Ok(()));
        }
    }

    #[test]
    fn a_plugin_may_leave_out_a_member_and_a_table_may_not() {
        let from = "Tuple(a Int8, b Int8)";

        let for_plugin = check(from, "Tuple(a Int8)", Strictness::SameKind);
        let for_table = check(from, "Tuple(a Int8)", Strictness::Parse);

        assert_eq!(for_plugin, Ok(()));
        assert_eq!(
            for_table.unwrap_err().to_string(),
            "Tuple(a Int8) has no place for the member `b Int8`"
        );
    }

    #[test]
    fn an_error_names_the_innermost_pair() {
        for (from, to, message) in [
            (
                "Array(Bool)",
                "Array(Date)",
                "Bool does not convert to Date",
            ),
            (
                "String",
                "Array(Int8)",
                "String does not convert to Array(Int8)",
            ),
            (
                "Tuple(Int8)",
                "Tuple(Int8, Date)",
                "Tuple(Int8) has no member `Date`",
            ),
        ] {
            let error = check(from, to, Strictness::Parse).unwrap_err();

            assert_eq!(error.to_string(), message);
        }
    }
}
