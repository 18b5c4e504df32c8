//! What an Enum makes of each kind of value.

use crate::rule_error::RuleError;
use crate::rules::Rules;
use crate::value::Value;
use crate::value::numeric::whole_number;

/// A member's name and number.
type Member = (String, i16);

/// The number of the member that the value names, or else of the one that it numbers.
pub(super) fn read_member(
    value: Value<'_>,
    members: &[Member],
    rules: &Rules,
) -> Result<i16, RuleError> {
    let member = match value {
        // The source's numbering need not be the column's, so its name alone counts.
        Value::Symbol(name, _) => find_by_name(members, name.as_bytes()),
        Value::UnknownSymbol(_, source_members) => find_by_number(members, value)
            .filter(|member| extends_numbering(member, members, source_members)),
        Value::Text(text) if rules.enums_by_name => find_by_name(members, text),
        Value::Bool(_) => find_by_name(members, &value.text()),
        _ => find_by_name(members, &value.text()).or_else(|| find_by_number(members, value)),
    };
    match member {
        Some((_, number)) => Ok(*number),
        None => Err(RuleError::NotAnEnumMember),
    }
}

fn find_by_name<'a>(members: &'a [Member], wanted: &[u8]) -> Option<&'a Member> {
    members.iter().find(|(name, _)| name.as_bytes() == wanted)
}

fn find_by_number<'a>(members: &'a [Member], value: Value<'_>) -> Option<&'a Member> {
    let wanted = whole_number(value)?;
    members
        .iter()
        .find(|(_, number)| i64::from(*number) == wanted)
}

/// Whether the Enum is a later version of the source's enumeration, which has gained `added`.
///
/// It is if the two share a member, number all that they share alike, and do not share `added`.
fn extends_numbering(added: &Member, members: &[Member], source_members: &[(i32, String)]) -> bool {
    let (added_name, _) = added;
    let mut shares_a_member = false;
    for (source_number, source_name) in source_members {
        let Some((name, number)) = find_by_name(members, source_name.as_bytes()) else {
            continue;
        };
        if name == added_name || i32::from(*number) != *source_number {
            return false;
        }
        shares_a_member = true;
    }
    shares_a_member
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: Value<'_>, rules: &Rules) -> Option<i16> {
        let members = [("a", 1), ("b", 2), ("1", 3)].map(|(name, number)| (name.into(), number));
        read_member(value, &members, rules).ok()
    }

    #[test]
    fn a_name_comes_before_a_number() {
        for (value, number) in [
            (Value::Text(b"b"), Some(2)),
            (Value::Text(b"2"), Some(2)),
            (Value::Int(1), Some(3)),
            (Value::Symbol("a", 2), Some(1)),
            (Value::Symbol("z", 2), None),
            (Value::Bool(true), None),
        ] {
            assert_eq!(read(value, &Rules::default()), number, "{value:?}");
        }
    }

    #[test]
    fn digits_find_no_member_if_enums_go_by_name() {
        let rules = Rules {
            enums_by_name: true,
            ..Rules::default()
        };

        assert_eq!(read(Value::Text(b"2"), &rules), None);
    }

    #[test]
    fn a_number_unknown_to_its_source_counts_only_where_the_numberings_agree() {
        for (source_number, source_name, number) in
            [(1, "a", Some(2)), (0, "a", None), (1, "z", None)]
        {
            let source_members = [(source_number, source_name.to_owned())];

            let read = read(Value::UnknownSymbol(2, &source_members), &Rules::default());

            assert_eq!(read, number, "{source_name} = {source_number}");
        }
    }
}
