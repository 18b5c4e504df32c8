//! Parses a list of columns, as it is pasted from between the brackets of a `CREATE TABLE`.

use crate::grammar::Parser;
use crate::{Builder, Field, Rules, Type, TypeError, Value, is_numeral};

/// The words that can follow a column's expression.
const AFTER_EXPRESSION: [&str; 5] = ["COMMENT", "CODEC", "TTL", "STATISTICS", "SETTINGS"];

/// One entry of a column list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    pub field: Field,
    /// Declared as `Nested(…)`, so that `name.member` is a column too.
    pub nested: bool,
    pub default: Option<ColumnDefault>,
}

/// A column's `DEFAULT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDefault {
    /// The column's type and the clause, as SQL.
    pub definition: String,
    /// The value's text, if it is a constant. Otherwise the field is Nullable, so that a table can compute it.
    pub constant: Option<String>,
}

impl From<Field> for Declared {
    fn from(field: Field) -> Self {
        Self {
            field,
            nested: false,
            default: None,
        }
    }
}

/// Parses `a UInt8, b String`. It leaves out what no message fills: indexes, constraints and computed columns.
pub fn parse_columns(text: &str) -> Result<Vec<Declared>, TypeError> {
    let mut parser = Parser::new(text);
    let is_bracketed = parser.eat('(');
    let mut columns: Vec<Declared> = Vec::new();
    loop {
        if let Some(column) = entry(&mut parser)? {
            let name = &column.field.name;
            if columns.iter().any(|other| other.field.name == *name) {
                return Err(TypeError(format!("column {name:?} is declared twice")));
            }
            columns.push(column);
        }
        if !parser.eat(',') || parser.peek().is_none_or(|next| next == ')') {
            break;
        }
    }
    if is_bracketed {
        parser.expect(')')?;
    }
    parser.end()?;
    Ok(columns)
}

fn entry(parser: &mut Parser<'_>) -> Result<Option<Declared>, TypeError> {
    let mut start = parser.clone();
    let name = parser.name()?;
    let column = definition(parser, &name);
    // A column may itself be named `index`, so these are only what does not parse as one.
    let is_of_table = matches!(
        start.peek_word(),
        "INDEX" | "CONSTRAINT" | "PROJECTION" | "PRIMARY"
    );
    if column.is_err() && is_of_table {
        expression(&mut start, &[])?;
        *parser = start;
        return Ok(None);
    }
    column.map_err(|TypeError(cause)| TypeError(format!("column {name:?}: {cause}")))
}

/// All that follows a column's name.
fn definition(parser: &mut Parser<'_>, name: &str) -> Result<Option<Declared>, TypeError> {
    let nested = parser.peek_word().eq_ignore_ascii_case("Nested");
    let mut ty = parser.ty()?;
    let mut default_sql = "";
    let mut is_computed = false;
    loop {
        let mut after_word = parser.clone();
        match after_word.word().to_ascii_uppercase().as_str() {
            "NULL" => ty = ty.nullable(),
            "NOT" => drop(after_word.word()),
            "COMMENT" => drop(after_word.quoted('\'')?),
            "CODEC" | "STATISTICS" | "SETTINGS" => drop(after_word.list(Parser::skip_argument)?),
            "TTL" => drop(expression(&mut after_word, &AFTER_EXPRESSION)?),
            "DEFAULT" | "EPHEMERAL" => {
                default_sql = expression(&mut after_word, &AFTER_EXPRESSION)?
            }
            "MATERIALIZED" | "ALIAS" => {
                expression(&mut after_word, &AFTER_EXPRESSION)?;
                is_computed = true;
            }
            _ => break,
        }
        *parser = after_word;
    }
    if is_computed {
        return Ok(None);
    }
    let mut default = None;
    if !is_types_own_default(default_sql) {
        let constant = constant(default_sql).filter(|text| takes(&ty, text));
        let definition = format!("{ty} DEFAULT {default_sql}");
        if constant.is_none() {
            ty = ty.nullable();
        }
        default = Some(ColumnDefault {
            definition,
            constant,
        });
    }
    Ok(Some(Declared {
        field: Field::new(name, ty),
        nested,
        default,
    }))
}

/// Takes SQL up to the end of the column, or up to one of these words.
fn expression<'a>(parser: &mut Parser<'a>, ends: &[&str]) -> Result<&'a str, TypeError> {
    parser.peek();
    let start = parser.rest;
    let mut length = 0;
    let mut open_brackets = 0usize;
    while let Some(next) = parser.peek() {
        let word = parser.peek_word();
        let is_end_word = length > 0 && ends.iter().any(|end| end.eq_ignore_ascii_case(word));
        if open_brackets == 0 && (matches!(next, ',' | ')') || is_end_word) {
            break;
        }
        if matches!(next, '\'' | '`' | '"') {
            parser.quoted(next)?;
        } else if word.is_empty() {
            match next {
                '(' | '[' | '{' => open_brackets += 1,
                ')' | ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
                _ => {}
            }
            parser.rest = &parser.rest[next.len_utf8()..];
        } else {
            parser.word();
        }
        length = start.len() - parser.rest.len();
    }
    if open_brackets > 0 {
        return Err(parser.expected("a closing bracket"));
    }
    Ok(&start[..length])
}

fn is_types_own_default(sql: &str) -> bool {
    matches!(sql, "" | "[]" | "map()") || sql.eq_ignore_ascii_case("NULL")
}

/// The text of a number, a string or a truth value.
fn constant(sql: &str) -> Option<String> {
    let is_truth = sql.eq_ignore_ascii_case("true") || sql.eq_ignore_ascii_case("false");
    if is_truth || is_numeral(sql.as_bytes()) {
        return Some(sql.to_owned());
    }
    let mut parser = Parser::new(sql);
    let text = parser.quoted('\'').ok()?;
    parser.end().ok()?;
    Some(text)
}

fn takes(ty: &Type, text: &str) -> bool {
    let mut builder = Builder::new(ty, &Rules::default());
    ty.can_be_nullable() && builder.push(Value::Text(text.as_bytes())).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_definition_is_read() {
        let columns = parse_columns(
            "(`a``b` Int8 NULL COMMENT 'x, y', -- note\n n Nested(k String) CODEC(ZSTD(1)),)",
        );
        let columns: Vec<_> = columns
            .unwrap()
            .into_iter()
            .map(|column| (column.field.to_string(), column.nested))
            .collect();
        assert_eq!(
            columns,
            [
                (r"`a\`b` Nullable(Int8)".into(), false),
                ("n Array(Tuple(k String))".into(), true)
            ]
        );
    }

    #[test]
    fn a_constant_default_is_kept_and_any_other_is_left_to_the_table() {
        let columns = parse_columns(
            "a Int8 DEFAULT -1 CODEC(T64, ZSTD), b String DEFAULT 'x, ''y''' COMMENT 'z',
             c DateTime DEFAULT now() - INTERVAL 1 DAY TTL c + INTERVAL 1 DAY, d Array(Int8) DEFAULT [1, 2],
             e Date MATERIALIZED toDate(c), INDEX i a TYPE minmax GRANULARITY 1, INDEX UInt8 DEFAULT NULL",
        )
        .unwrap();
        let fields = Vec::from_iter(columns.iter().map(|column| column.field.to_string()));
        assert_eq!(
            fields,
            [
                "a Int8",
                "b String",
                "c Nullable(DateTime)",
                "d Nullable(Array(Int8))",
                "INDEX UInt8"
            ]
        );
        let default = |index: usize| columns[index].default.as_ref().unwrap();
        assert_eq!(default(0).constant.as_deref(), Some("-1"));
        assert_eq!(default(1).constant.as_deref(), Some("x, 'y'"));
        assert_eq!(default(2).constant, None);
        assert_eq!(
            default(2).definition,
            "DateTime DEFAULT now() - INTERVAL 1 DAY"
        );
    }

    #[test]
    fn errors_name_the_column_and_the_cause() {
        for (text, cause) in [
            (
                "a Int8, v AggregateFunction(sum, Int8)",
                "column \"v\": the type AggregateFunction is not supported",
            ),
            ("a Int8 b Int8", "expected a comma or the end at \"b Int8\""),
            ("t DateTime('Mars/Olympus')", "Mars/Olympus"),
            ("a Int8, a Int8", "declared twice"),
            (
                "a Int8 DEFAULT f(1, b Int8",
                "column \"a\": expected a closing bracket",
            ),
            ("v Variant(Nullable(Int8))", "takes NULL by itself"),
            (
                &format!("a {}", "Array(".repeat(10_000)),
                "nested more than 32 deep",
            ),
        ] {
            let error = parse_columns(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
