//! Checked conversion of a column to another type, by the same rules as parsing.

use crate::time::{DAY, DAYS};
use crate::{
    Builder, Cells, Column, Field, Refusal, Reject, Rules, Shape, Type, Value, convert_whole,
};

/// Which pairs of types [`convertible`] allows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The same kind of thing on both sides, as for what a plugin reads. Tuple members may be left out.
    SameKind,
    /// Also text to anything and anything to text, as for what goes into a table.
    Parse,
}

/// Whether some values of `from` can go into `to`. The error says why none can.
pub fn convertible(from: &Type, to: &Type, strictness: Strictness) -> Result<(), String> {
    use Type::*;
    let parse = strictness == Strictness::Parse;
    let is_number = |ty: &Type| ty.is_number() || matches!(ty, Bool | TimeCount(_));
    let is_clock = |ty: &Type| ty.clock_digits().is_some();
    let is_time = |ty: &Type| ty.is_on_calendar() || is_clock(ty);
    let converts = |from: &Type, to: &Type| convertible(from, to, strictness).is_ok();
    let fits = match (from.bare(), to.bare()) {
        (Variant(_) | Dynamic(_), String) | (_, Dynamic(_)) => true,
        (Variant(members), _) => members.iter().any(|member| converts(member, to)),
        (_, Variant(members)) => members.iter().any(|member| converts(from, member)),
        (Array(from) | Map(from), Array(to) | Map(to)) => return convertible(from, to, strictness),
        (Tuple(from), Tuple(to)) => {
            let places = member_places(from, to);
            if let Some(lost) = (0..from.len()).find(|at| parse && !places.contains(&Some(*at))) {
                return Err(format!(
                    "{} has no place for the member `{}`",
                    Tuple(to.clone()),
                    from[lost]
                ));
            }
            return places
                .into_iter()
                .zip(to.iter())
                .try_for_each(|(place, member)| match place {
                    Some(at) => convertible(&from[at].ty, &member.ty, strictness),
                    None if parse && !member.name.is_empty() => Ok(()),
                    None => Err(format!("{} has no member `{member}`", Tuple(from.clone()))),
                });
        }
        (_, Array(_) | Map(_) | Tuple(_)) => false,
        (Dynamic(_), _) => true,
        (Map(_) | Tuple(_) | String | Json(_), Json(_)) => parse,
        (
            String | FixedString(_) | Enum(..) | Json(_) | Uuid | Ipv4 | Ipv6 | Time | Time64(_),
            String,
        ) => true,
        (_, String) | (String, _) => parse,
        (FixedString(_), FixedString(_))
        | (Uuid, Uuid)
        | (Ipv4 | Ipv6, Ipv4 | Ipv6)
        | (Enum(..), Enum(..) | Int(_)) => true,
        (FixedString(_), Uuid | Ipv6)
        | (Int(_) | UInt(_), Enum(..) | Ipv4)
        | (Enum(..), UInt(_)) => parse,
        (from, to) if is_number(from) => is_number(to) || (parse && is_time(to) && *from != Bool),
        (from, to) if is_clock(from) => is_clock(to) || matches!(to, Int(_) | UInt(_)),
        (from, to) => from.is_on_calendar() && to.is_on_calendar(),
    };
    if fits {
        Ok(())
    } else {
        Err(format!("{from} does not convert to {to}"))
    }
}

/// For each member of `to`, its place in `from`: by name where both have names, else by position.
pub(crate) fn member_places(from: &[Field], to: &[Field]) -> Vec<Option<usize>> {
    let named = from.iter().chain(to).all(|field| !field.name.is_empty());
    let place = |(at, member): (usize, &Field)| match named {
        true => from.iter().position(|field| field.name == member.name),
        false => (at < from.len()).then_some(at),
    };
    to.iter().enumerate().map(place).collect()
}

/// Converts the columns of one name to one type.
#[derive(Clone, Debug)]
pub struct Conversion {
    pub to: Field,
    pub rules: Rules,
}

impl Conversion {
    /// A row that does not convert gets a default value, and an entry in `rejects`.
    pub fn apply(&self, column: &Column, rejects: &mut Vec<Reject>) -> Column {
        let cells = column.cells();
        if is_already(cells, &self.to.ty) {
            return Column {
                ty: self.to.ty.clone(),
                data: column.data.clone(),
            };
        }
        if let Some(data) = convert_whole::convert(cells, &self.to.ty, &self.rules) {
            return Column {
                ty: self.to.ty.clone(),
                data,
            };
        }
        let mut builder = Builder::new(&self.to.ty, &self.rules);
        for row in 0..column.len() {
            if let Err(refusal) = copy(cells, row, &mut builder) {
                rejects.push(Reject {
                    row: row as u32,
                    reason: refusal.within(&self.to.name).to_string(),
                });
                builder.truncate(row);
                builder.push_missing();
            }
        }
        builder.finish()
    }

    /// The least that converting this column allocates, which can be far more than the column holds.
    pub fn least_bytes(&self, column: &Column) -> usize {
        least_bytes(column.cells(), &self.to.ty)
    }
}

fn least_bytes(cells: Cells<'_>, to: &Type) -> usize {
    match (cells.ty.bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            least_bytes(cells.child(0), item)
        }
        (Type::Tuple(from), Type::Tuple(members)) => {
            let mut bytes = 0usize;
            for (place, member) in member_places(from, members).into_iter().zip(members.iter()) {
                let of_member = match place {
                    Some(place) => least_bytes(cells.child(place), &member.ty),
                    None => cells.len().saturating_mul(member.ty.least_row_bytes()),
                };
                bytes = bytes.saturating_add(of_member);
            }
            bytes
        }
        (_, Type::Variant(_)) => cells.len().saturating_mul(to.least_row_bytes()),
        _ => cells.len().saturating_mul(to.width().unwrap_or(0)),
    }
}

pub(crate) fn all_within<const N: usize>(
    cells: Cells<'_>,
    read: impl Fn([u8; N]) -> i128,
    min: i128,
    max: i128,
) -> bool {
    cells
        .values()
        .as_chunks()
        .0
        .iter()
        .all(|bytes| (min..=max).contains(&read(*bytes)))
}

/// Whether the buffers can stand for `to` as they are. Ranges are checked because a plugin may have made them.
pub(crate) fn is_already(cells: Cells<'_>, to: &Type) -> bool {
    if cells.has_nulls() && !to.is_nullable() {
        return false;
    }
    let (first_day, last_day) = (i128::from(*DAYS.start()), i128::from(*DAYS.end()));
    let days = |min, max| all_within(cells, |bytes| i32::from_le_bytes(bytes).into(), min, max);
    let ticks = |min, max| all_within(cells, |bytes| i64::from_le_bytes(bytes).into(), min, max);
    match (cells.ty.bare(), to.bare()) {
        (Type::Array(_) | Type::Map(_), Type::Array(item) | Type::Map(item)) => {
            is_already(cells.child(0), item)
        }
        (Type::Tuple(from), Type::Tuple(to)) => {
            from.len() == to.len()
                && member_places(from, to)
                    .into_iter()
                    .eq((0..to.len()).map(Some))
                && cells
                    .children()
                    .zip(to.iter())
                    .all(|(cells, member)| is_already(cells, &member.ty))
        }
        (Type::Date | Type::Date32, Type::Date) => days(0, u16::MAX.into()),
        (Type::Date | Type::Date32, Type::Date32) => days(first_day, last_day),
        (from, Type::DateTime(_)) => from.time_digits() == Some(0) && ticks(0, u32::MAX.into()),
        (from, Type::DateTime64(digits, _)) => {
            let day = i128::from(DAY) * 10i128.pow((*digits).into());
            from.time_digits() == Some(*digits) && ticks(first_day * day, (last_day + 1) * day - 1)
        }
        (from, to @ Type::Decimal(precision, _)) => {
            let max = 10i128
                .checked_pow((*precision).into())
                .map(|limit| limit - 1);
            from == to && max.is_some_and(|max| all_within(cells, i128::from_le_bytes, -max, max))
        }
        (Type::Json(_), Type::String) | (Type::Dynamic(_), Type::Dynamic(_)) => true,
        (Type::Json(_), Type::Json(paths)) if paths.is_empty() => true,
        (Type::TimeCount(_), Type::Int(_)) => cells.ty.width() == to.width(),
        (from, to) => from == to,
    }
}

pub(crate) fn copy(cells: Cells<'_>, row: usize, builder: &mut Builder) -> Result<(), Refusal> {
    if cells.is_null(row) {
        return match builder.ty().is_nullable() {
            true => builder.push(Value::Null),
            false => Err(builder.refuse(
                "NULL",
                "make it Nullable (in a plugin, optional), or give the column a DEFAULT",
            )),
        };
    }
    match (cells.ty.bare(), builder.shape()) {
        (Type::Variant(_), _) if let Some((_, member)) = cells.chosen_member(row) => {
            copy(member, row, builder)
        }
        (_, Shape::Variant) if copy_to_member(cells, row, builder)? => Ok(()),
        (Type::Array(_) | Type::Map(_), Shape::Array | Shape::Map) => {
            cells
                .span(row)
                .try_for_each(|item| copy(cells.child(0), item, builder.child(0)))?;
            builder.end_row()
        }
        (Type::Tuple(from), Shape::Tuple) => {
            for (at, place) in member_places(from, builder.members())
                .into_iter()
                .enumerate()
            {
                match place {
                    Some(place) => copy(cells.child(place), row, builder.child(at))
                        .map_err(|refusal| refusal.within(&builder.members()[at].name))?,
                    None => builder.child(at).push_missing(),
                }
            }
            builder.end_row()
        }
        (Type::Array(_) | Type::Map(_) | Type::Tuple(_), _) => {
            let mut json = Vec::new();
            cells.write_json(row, &mut json);
            builder.push(Value::Json(&json))
        }
        _ => builder.push(cells.value(row)),
    }
}

/// Gives a Variant's row to the member of its own type, or else to an array, a map or a tuple that takes it.
/// It returns false if the value must choose for itself.
fn copy_to_member(cells: Cells<'_>, row: usize, variant: &mut Builder) -> Result<bool, Refusal> {
    let mut candidates = Vec::new();
    for (index, member) in variant.ty().children().into_iter().enumerate() {
        // Text is what a plugin or a String gives for a value of any type.
        if member.bare() == cells.ty.bare() && *cells.ty.bare() != Type::String {
            candidates.insert(0, index);
        } else if !member.children().is_empty()
            && convertible(cells.ty, member, Strictness::Parse).is_ok()
        {
            candidates.push(index);
        }
    }
    for index in candidates {
        if variant.try_member(index, |member| copy(cells, row, member))? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(from: &str, value: Value<'_>, to: &str) -> Result<String, String> {
        let mut builder = Builder::new(&from.parse().unwrap(), &Rules::default());
        builder.push(value).unwrap();
        let conversion = Conversion {
            to: Field::new("v", to.parse().unwrap()),
            rules: Rules::default(),
        };
        convertible(builder.ty(), &conversion.to.ty, Strictness::Parse)?;
        let (mut rejects, mut json) = (Vec::new(), Vec::new());
        conversion
            .apply(&builder.finish(), &mut rejects)
            .cells()
            .write_json(0, &mut json);
        rejects
            .pop()
            .map_or(Ok(String::from_utf8(json).unwrap()), |reject| {
                Err(reject.reason)
            })
    }

    #[test]
    fn values_that_fit_are_kept() {
        for (from, value, to, json) in [
            ("String", "5", "UInt8", "5"),
            ("Decimal(9, 2)", "-1.50", "Decimal(76, 1)", "-1.5"),
            ("Float64", "0.29", "Decimal(9, 2)", "0.29"),
            (
                "Float64",
                "9223372036854775808",
                "UInt64",
                "9223372036854775808",
            ),
            (
                "DateTime64(3)",
                "2024-03-10 12:00:00.007",
                "DateTime64(9)",
                "\"2024-03-10T12:00:00.007000000Z\"",
            ),
            ("Enum8('a' = 1, 'b' = 2)", "b", "Enum8('b' = 1)", "\"b\""),
            ("IPv4", "192.0.2.1", "IPv6", "\"::ffff:192.0.2.1\""),
            (
                "Time64(3)",
                "09:30:15.250",
                "Time64(6)",
                "\"09:30:15.250000\"",
            ),
            (
                "Variant(String, Date)",
                "2024-03-10",
                "Variant(Date32, String)",
                "\"2024-03-10\"",
            ),
            ("Variant(Int8, Date)", "5", "Dynamic", "5"),
            ("Dynamic", "5", "UInt8", "5"),
            ("BFloat16", "0.5", "Float64", "0.5"),
        ] {
            assert_eq!(
                convert(from, Value::Text(value.as_bytes()), to).as_deref(),
                Ok(json),
                "{from} to {to}"
            );
        }
    }

    #[test]
    fn the_size_of_a_widening_conversion_is_known_before_it_runs() {
        let mut builder = Builder::new(&"Array(String)".parse().unwrap(), &Rules::default());
        for _ in 0..3 {
            builder.child(0).push(Value::Text(b"x")).unwrap();
        }
        builder.end_row().unwrap();
        let to = Field::new("v", "Array(FixedString(1000))".parse().unwrap());
        let conversion = Conversion {
            to,
            rules: Rules::default(),
        };
        assert_eq!(conversion.least_bytes(&builder.finish()), 3000);
    }

    #[test]
    fn values_that_would_change_are_refused() {
        for (from, value, to, cause) in [
            (
                "Int64",
                Value::Int(300),
                "UInt8",
                "column \"v\" (UInt8) cannot take 300: it is out of range; use a wider",
            ),
            (
                "Decimal(9, 3)",
                Value::Text(b"1.239"),
                "Decimal(9, 2)",
                "more decimal places",
            ),
            (
                "DateTime64(0)",
                Value::Int(-1),
                "DateTime",
                "outside the type's range",
            ),
            (
                "Date32",
                Value::Date(-1),
                "Date",
                "outside the type's range",
            ),
            ("Nullable(Int8)", Value::Null, "Int8", "cannot take NULL"),
            ("UUID", Value::Null, "Int8", "UUID does not convert to Int8"),
        ] {
            let error = convert(from, value, to).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
