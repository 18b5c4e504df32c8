//! Parses a list of columns, as it is pasted from between the brackets of a `CREATE TABLE`.

use crate::builder::Builder;
use crate::number::is_numeral;
use crate::rules::Rules;
use crate::schema::grammar::parse_type;
use crate::schema::scanner::Scanner;
use crate::schema::{Expected, Field, Type, TypeError};
use crate::value::Value;

/// The words that start a clause which can follow a column's expression.
const CLAUSES_AFTER_EXPRESSION: [&str; 5] = ["COMMENT", "CODEC", "TTL", "STATISTICS", "SETTINGS"];
/// The words that start an entry which belongs to the table, and is no column.
const TABLE_ENTRIES: [&str; 4] = ["INDEX", "CONSTRAINT", "PROJECTION", "PRIMARY"];

/// One column of a column list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredColumn {
    /// Its name, and the type that a message's value is read as.
    pub field: Field,
    /// It was declared as `Nested(…)`, so `name.member` is a column too.
    pub nested: bool,
    /// Its `DEFAULT`, unless that only repeats the type's own, as `NULL` and `[]` do.
    pub default: Option<ColumnDefault>,
}

/// A column's `DEFAULT`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnDefault {
    /// The column's type and the clause, as SQL.
    pub definition: String,
    /// The value's text, if it is a constant that the type takes. Otherwise the column's field is
    /// made Nullable, so that a table can compute the default where it finds NULL.
    pub constant: Option<String>,
}

impl From<Field> for DeclaredColumn {
    fn from(field: Field) -> Self {
        Self {
            field,
            nested: false,
            default: None,
        }
    }
}

/// Parses `a UInt8, b String`, with or without brackets around it and a comma at its end.
///
/// It leaves out what no message fills: indexes, constraints, projections and computed columns.
pub fn parse_columns(text: &str) -> Result<Vec<DeclaredColumn>, TypeError> {
    let mut scanner = Scanner::new(text);
    let is_bracketed = scanner.eat('(');

    let mut columns: Vec<DeclaredColumn> = Vec::new();
    loop {
        if let Some(column) = parse_entry(&mut scanner)? {
            let name = &column.field.name;
            if columns.iter().any(|earlier| earlier.field.name == *name) {
                return Err(TypeError::RepeatedColumn(name.clone()));
            }
            columns.push(column);
        }
        let has_comma = scanner.eat(',');
        if !has_comma || matches!(scanner.peek(), None | Some(')')) {
            break;
        }
    }

    if is_bracketed {
        scanner.expect(')')?;
    }
    scanner.expect_end()?;
    Ok(columns)
}

/// Takes one entry of the list. It gives nothing for one that no message fills.
fn parse_entry(scanner: &mut Scanner<'_>) -> Result<Option<DeclaredColumn>, TypeError> {
    let mut entry_start = scanner.clone();
    let name = scanner.take_name()?;
    match parse_definition(scanner, &name) {
        Ok(column) => Ok(column),
        // A column may itself be named `INDEX`, so an index is only what does not parse as one.
        Err(_) if TABLE_ENTRIES.contains(&entry_start.peek_word()) => {
            *scanner = entry_start;
            take_expression(scanner, &[])?;
            Ok(None)
        }
        Err(cause) => Err(TypeError::InColumn {
            name,
            cause: Box::new(cause),
        }),
    }
}

/// Takes all that follows a column's name. It gives nothing for a computed column.
fn parse_definition(
    scanner: &mut Scanner<'_>,
    name: &str,
) -> Result<Option<DeclaredColumn>, TypeError> {
    let nested = scanner.peek_word().eq_ignore_ascii_case("Nested");
    let mut ty = parse_type(scanner)?;
    let clauses = parse_clauses(scanner)?;
    if clauses.is_computed {
        return Ok(None);
    }
    if clauses.is_nullable {
        ty = ty.nullable();
    }

    let default = column_default(&ty, clauses.default_sql);
    if let Some(ColumnDefault { constant: None, .. }) = default {
        ty = ty.nullable();
    }
    Ok(Some(DeclaredColumn {
        field: Field::new(name, ty),
        nested,
        default,
    }))
}

/// What matters here of the clauses after a column's type.
#[derive(Default)]
struct Clauses<'a> {
    is_nullable: bool,
    is_computed: bool,
    /// Empty if there is no default.
    default_sql: &'a str,
}

fn parse_clauses<'a>(scanner: &mut Scanner<'a>) -> Result<Clauses<'a>, TypeError> {
    let mut clauses = Clauses::default();
    loop {
        let mut lookahead = scanner.clone();
        let keyword = lookahead.take_word().to_ascii_uppercase();
        match keyword.as_str() {
            "NULL" => clauses.is_nullable = true,
            "NOT" => {
                // The NULL of NOT NULL.
                lookahead.take_word();
            }
            "COMMENT" => {
                lookahead.take_quoted('\'')?;
            }
            "CODEC" | "STATISTICS" | "SETTINGS" => {
                lookahead.bracketed_list(Scanner::skip_argument)?;
            }
            "TTL" => {
                take_expression(&mut lookahead, &CLAUSES_AFTER_EXPRESSION)?;
            }
            "DEFAULT" | "EPHEMERAL" => {
                clauses.default_sql = take_expression(&mut lookahead, &CLAUSES_AFTER_EXPRESSION)?;
            }
            "MATERIALIZED" | "ALIAS" => {
                take_expression(&mut lookahead, &CLAUSES_AFTER_EXPRESSION)?;
                clauses.is_computed = true;
            }
            _ => return Ok(clauses),
        }
        *scanner = lookahead;
    }
}

/// Takes SQL up to the end of the entry, or up to one of `end_words`, and returns its text.
///
/// It knows only quotes and brackets, inside which nothing ends the expression. Nor does the first
/// word, which may be a column that is named like a clause.
fn take_expression<'a>(
    scanner: &mut Scanner<'a>,
    end_words: &[&str],
) -> Result<&'a str, TypeError> {
    scanner.skip_spaces_and_comments();
    let text = scanner.rest();
    let mut length = 0;
    let mut open_brackets = 0usize;

    while let Some(next) = scanner.peek() {
        let word = scanner.peek_word();
        let is_end_word = length > 0 && end_words.iter().any(|end| end.eq_ignore_ascii_case(word));
        if open_brackets == 0 && (matches!(next, ',' | ')') || is_end_word) {
            break;
        }

        if matches!(next, '\'' | '`' | '"') {
            scanner.take_quoted(next)?;
        } else if word.is_empty() {
            match next {
                '(' | '[' | '{' => open_brackets += 1,
                ')' | ']' | '}' => open_brackets = open_brackets.saturating_sub(1),
                _ => {}
            }
            scanner.skip_char();
        } else {
            scanner.take_word();
        }
        length = text.len() - scanner.rest().len();
    }

    if open_brackets > 0 {
        return Err(scanner.syntax_error(Expected::ClosingBracket));
    }
    Ok(&text[..length])
}

fn column_default(ty: &Type, sql: &str) -> Option<ColumnDefault> {
    let is_default_of_type = matches!(sql, "" | "[]" | "map()") || sql.eq_ignore_ascii_case("NULL");
    if is_default_of_type {
        return None;
    }
    Some(ColumnDefault {
        definition: format!("{ty} DEFAULT {sql}"),
        constant: literal_text(sql).filter(|text| takes_as_scalar(ty, text)),
    })
}

/// The text of the value, if the SQL is just a number, a string, `true` or `false`.
fn literal_text(sql: &str) -> Option<String> {
    let is_bool = sql.eq_ignore_ascii_case("true") || sql.eq_ignore_ascii_case("false");
    if is_bool || is_numeral(sql.as_bytes()) {
        return Some(sql.to_owned());
    }
    let mut scanner = Scanner::new(sql);
    let text = scanner.take_quoted('\'').ok()?;
    scanner.expect_end().ok()?;
    Some(text)
}

fn takes_as_scalar(ty: &Type, text: &str) -> bool {
    if !ty.can_be_nullable() {
        return false;
    }
    let mut builder = Builder::new(ty, &Rules::default());
    builder.push(Value::Text(text.as_bytes())).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(columns: &[DeclaredColumn]) -> Vec<String> {
        let fields = columns.iter().map(|column| column.field.to_string());
        fields.collect()
    }

    #[test]
    fn a_pasted_definition_is_read() {
        let text =
            "(`a``b` Int8 NULL COMMENT 'x, y', -- note\n n Nested(k String) CODEC(ZSTD(1)),)";

        let columns = parse_columns(text).unwrap();

        assert_eq!(
            fields(&columns),
            [r"`a\`b` Nullable(Int8)", "n Array(Tuple(k String))"]
        );
        assert!(!columns[0].nested);
        assert!(columns[1].nested);
    }

    #[test]
    fn a_constant_default_is_kept_and_any_other_is_left_to_the_table() {
        let text = "a Int8 DEFAULT -1 CODEC(T64, ZSTD), b String DEFAULT 'x, ''y''' COMMENT 'z',
             c DateTime DEFAULT now() - INTERVAL 1 DAY TTL c + INTERVAL 1 DAY, d Array(Int8) DEFAULT [1, 2],
             e Date MATERIALIZED toDate(c), INDEX i a TYPE minmax GRANULARITY 1, INDEX UInt8 DEFAULT NULL";

        let columns = parse_columns(text).unwrap();

        assert_eq!(
            fields(&columns),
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
    fn a_constant_that_its_type_refuses_is_left_to_the_table() {
        let columns = parse_columns("a UInt8 NOT NULL DEFAULT 300").unwrap();

        let left_to_table = ColumnDefault {
            definition: "UInt8 DEFAULT 300".to_owned(),
            constant: None,
        };
        assert_eq!(fields(&columns), ["a Nullable(UInt8)"]);
        assert_eq!(columns[0].default, Some(left_to_table));
    }

    #[test]
    fn a_default_may_be_a_column_that_is_named_like_a_clause() {
        let columns = parse_columns("a String DEFAULT comment COMMENT 'x'").unwrap();

        let default = columns[0].default.as_ref().unwrap();
        assert_eq!(default.definition, "String DEFAULT comment");
    }

    #[test]
    fn errors_name_the_column_and_the_cause() {
        let too_deep = format!("a {}", "Array(".repeat(10_000));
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
            (&too_deep, "nested more than 32 deep"),
        ] {
            let error = parse_columns(text).unwrap_err().to_string();

            assert!(error.contains(cause), "{error}");
        }
    }
}
