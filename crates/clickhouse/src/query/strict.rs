//! Casts a query's result to a column's type, and fails where ClickHouse would silently change the value.
//!
//! `accurateCast` is of little help: it refuses 0.1 for a Float32, and still cuts a Decimal's digits. So each
//! pair of types has a condition of its own, which is true of the values that the cast changes.

use weirhouse_types::{Type, quote_name, quote_text};

use crate::table::TableColumn;

/// The first number of seconds that a DateTime cannot hold, and the first address that an IPv4 cannot.
const UINT32_END: u64 = 1 << 32;
/// 2300-01-01, in seconds. A later time is most likely in milliseconds.
const DATE_TIME64_END: u64 = 10_413_792_000;
/// Text is read into a Decimal with this many digits on either side of its point, to see what a cast cuts off.
const WIDE_DECIMAL_DIGITS: u8 = 38;

/// SQL that casts a query's `output` to a table's `column`, and throws for a value that the cast would change.
///
/// `value` is the SQL for the output. `type_text` is the column's type, or the Nullable of that.
pub(crate) fn strict_cast(
    mut value: String,
    output: &TableColumn,
    column: &TableColumn,
    type_text: &str,
) -> String {
    if output.type_text == type_text {
        return value;
    }
    let (Ok(from), Ok(to)) = (&output.ty, &type_text.parse::<Type>()) else {
        return cast(&value, type_text);
    };

    let mut conditions = Vec::new();
    if from.is_nullable() && !to.is_nullable() {
        conditions.push((format!("isNull({value})"), "NULL".to_owned()));
    }
    let mut from = from.clone();
    // The server multiplies and cuts, which makes 0.28 of 0.29. A float's text has the digits that were meant.
    if matches!(
        (from.bare(), to.bare()),
        (Type::Float(_), Type::Decimal(..))
    ) {
        value = format!("toString({value})");
        from = Type::String;
    }
    if let Some(condition) = change_condition(&value, &from, to, 0) {
        conditions.push((condition, format!("this {}", output.type_text)));
    }

    for (condition, what) in conditions {
        let message = quote_text(&format!(
            "column {:?} ({}) cannot take {what} from the SQL; change the column, or convert the value in the SQL",
            column.name, column.type_text
        ));
        // `throwIf` gives 0. The value must depend on it, or the server would leave it out.
        value = format!(
            "if(throwIf(ifNull({condition}, 0), {message}), defaultValueOfArgumentType({value}), {value})"
        );
    }
    cast(&value, type_text)
}

/// `_CAST` is what an INSERT uses. Unlike with CAST, no setting changes its result.
fn cast(value: &str, type_text: &str) -> String {
    format!("_CAST({value}, {})", quote_text(type_text))
}

/// The SQL condition under which a cast changes the value. `None` if it never does, or that cannot be told.
///
/// `depth` counts the lambdas around it, each of which needs a parameter of another name.
fn change_condition(value: &str, from: &Type, to: &Type, depth: usize) -> Option<String> {
    if from.bare() == to.bare() {
        return None;
    }
    match (from.bare(), to.bare()) {
        (Type::Array(from_item), Type::Array(to_item)) => {
            items_change_condition(value, from_item, to_item, depth)
        }
        (Type::Map(from_entry), Type::Map(to_entry)) => {
            let entries = format!("arrayZip(mapKeys({value}), mapValues({value}))");
            items_change_condition(&entries, from_entry, to_entry, depth)
        }
        (Type::Tuple(_), Type::Tuple(_)) => members_change_condition(value, from, to, depth),
        (Type::String, _) => text_change_condition(value, to),
        (Type::FixedString(_), _) if to.is_number() => {
            text_change_condition(&format!("toString({value})"), to)
        }
        (Type::Int(_) | Type::UInt(_) | Type::Float(_) | Type::Decimal(..), _) => {
            number_change_condition(value, from.bare(), to.bare())
        }
        _ if from.is_on_calendar() => time_change_condition(value, from.bare(), to.bare()),
        _ => None,
    }
}

fn items_change_condition(array: &str, from: &Type, to: &Type, depth: usize) -> Option<String> {
    let item = quote_name(&format!("item:{depth}"));
    let condition = change_condition(&item, from, to, depth + 1)?;
    Some(format!(
        "arrayExists({item} -> ifNull({condition}, 0), {array})"
    ))
}

/// The server matches members by name where both tuples have names in common, and else by position.
fn members_change_condition(tuple: &str, from: &Type, to: &Type, depth: usize) -> Option<String> {
    let (Type::Tuple(from_members), Type::Tuple(to_members)) = (from.bare(), to.bare()) else {
        return None;
    };
    let namesake_of = |name: &str| {
        let mut members = to_members.iter();
        members.find(|member| !name.is_empty() && member.name == name)
    };
    let is_by_name = from_members
        .iter()
        .any(|member| namesake_of(&member.name).is_some());

    let mut conditions = Vec::new();
    for (index, member) in from_members.iter().enumerate() {
        let target = if is_by_name {
            namesake_of(&member.name)
        } else {
            to_members.get(index)
        };
        let Some(target) = target else {
            continue;
        };
        let value = format!("tupleElement({tuple}, {})", index + 1);
        if let Some(condition) = change_condition(&value, &member.ty, &target.ty, depth) {
            conditions.push(condition);
        }
    }
    any_of(&conditions)
}

fn any_of(conditions: &[String]) -> Option<String> {
    if conditions.is_empty() {
        return None;
    }
    Some(format!("({})", conditions.join(" OR ")))
}

/// The value as a scalar type. It gives NULL for NULL, and for most text that does not parse.
fn cast_or_null(value: &str, to: &Type) -> String {
    cast(value, &format!("Nullable({})", to.bare()))
}

fn number_change_condition(value: &str, from: &Type, to: &Type) -> Option<String> {
    let converted = cast_or_null(value, to);
    let condition = match (from, to) {
        (Type::UInt(from_bits), Type::UInt(to_bits) | Type::Int(to_bits))
        | (Type::Int(from_bits), Type::Int(to_bits))
            if from_bits < to_bits =>
        {
            return None;
        }
        (Type::Float(bits), Type::Decimal(..)) => format!("toFloat{bits}({converted}) != {value}"),
        (_, Type::Int(_) | Type::UInt(_) | Type::Bool | Type::Decimal(..)) => {
            format!("{converted} != {value}")
        }
        (Type::Float(64), Type::Float(32)) => {
            format!("(isFinite({value}) AND NOT isFinite({converted}))")
        }
        (_, Type::DateTime(_) | Type::Ipv4) => format!("({value} < 0 OR {value} >= {UINT32_END})"),
        (_, Type::DateTime64(..)) => format!("abs(toFloat64({value})) >= {DATE_TIME64_END}"),
        (_, Type::Enum(_, members)) => {
            let numbers: Vec<String> = members
                .iter()
                .map(|(_, number)| number.to_string())
                .collect();
            format!("toFloat64({value}) NOT IN ({})", numbers.join(", "))
        }
        _ => return None,
    };
    Some(condition)
}

fn text_change_condition(value: &str, to: &Type) -> Option<String> {
    if !to.can_be_nullable() {
        return None;
    }
    let converted = cast_or_null(value, to);
    let mut conditions = Vec::new();
    match to.bare() {
        Type::Int(_) | Type::UInt(_) => {
            let ty = quote_text(&to.bare().to_string());
            conditions.push(format!("isNull(accurateCastOrNull({value}, {ty}))"));
        }
        Type::Decimal(precision, scale)
            if precision - scale <= WIDE_DECIMAL_DIGITS && *scale < WIDE_DECIMAL_DIGITS =>
        {
            let wide_type = Type::Decimal(2 * WIDE_DECIMAL_DIGITS, WIDE_DECIMAL_DIGITS);
            let wide = cast_or_null(value, &wide_type);
            conditions.push(format!("{wide} != {converted}"));
        }
        _ if to.is_on_calendar() => conditions.push(invalid_date_condition(value, &converted)),
        _ => {}
    }
    if to.is_nullable() {
        conditions.push(format!("isNull({converted})"));
    }

    // Empty text fails by itself, or rightly becomes NULL.
    let condition = any_of(&conditions)?;
    Some(format!("(notEmpty({value}) AND {condition})"))
}

/// True of text in the form of a date that does not print as itself once `converted`: a 30th of February, or a
/// year that the type does not have.
fn invalid_date_condition(value: &str, converted: &str) -> String {
    format!(
        r"(match({value}, '^\\d{{4}}-\\d\\d-\\d\\d( \\d\\d:\\d\\d:\\d\\d)?$') AND NOT startsWith(concat(toString({converted}), ' 00:00:00'), {value}))"
    )
}

/// Fractions of a second are cut, as they are for any view.
fn time_change_condition(value: &str, from: &Type, to: &Type) -> Option<String> {
    let converted = cast_or_null(value, to);
    let condition = match (from, to) {
        (Type::DateTime(_), Type::DateTime(_) | Type::DateTime64(..))
        | (Type::Date, Type::Date32) => {
            return None;
        }
        (Type::DateTime64(..), Type::DateTime(_)) => {
            format!("toInt64({converted}) != toInt64({value})")
        }
        // As text, each is in its own time zone.
        (Type::DateTime(_) | Type::DateTime64(..), Type::Date | Type::Date32) => {
            format!("NOT startsWith(toString({value}), concat(toString({converted}), ' 00:00:00'))")
        }
        (Type::Date | Type::Date32, _) if to.is_on_calendar() => {
            format!("NOT startsWith(toString({converted}), toString({value}))")
        }
        _ => return None,
    };
    Some(condition)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cast_between(from: &str, to: &str) -> String {
        strict_cast(
            "`x`".into(),
            &TableColumn::new("x", from),
            &TableColumn::new("x", to),
            to,
        )
    }

    #[test]
    fn a_cast_that_changes_no_value_costs_no_check() {
        assert_eq!(cast_between("UInt8", "UInt8"), "`x`");
        for (from, to) in [
            ("UInt8", "Int16"),
            ("String", "LowCardinality(String)"),
            ("Array(Int8)", "Array(Nullable(Int64))"),
            ("DateTime", "DateTime64(3)"),
        ] {
            assert_eq!(cast_between(from, to), format!("_CAST(`x`, '{to}')"));
        }
    }

    #[test]
    fn a_narrowing_cast_is_checked_at_any_depth() {
        let sql = cast_between("Map(String, Array(UInt16))", "Map(String, Array(UInt8))");

        assert!(
            sql.contains("_CAST(`item:1`, 'Nullable(UInt8)') != `item:1`"),
            "{sql}"
        );
    }
}
