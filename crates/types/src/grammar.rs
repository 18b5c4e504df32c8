//! Parses types and column lists written in ClickHouse's syntax.

use std::str::FromStr;
use std::sync::Arc;

use crate::{Field, Type, excerpt, time_zone};

const MAX_DEPTH: usize = 32;
const MAX_FIXED_STRING: i64 = 0xff_ffff;

/// A type or a column list that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(String);

/// One entry of a column list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    pub field: Field,
    /// Declared as `Nested(…)`, so that `name.member` is a column too.
    pub nested: bool,
}

/// Parses `a UInt8, b String`, as between the brackets of a `CREATE TABLE`.
pub fn parse_columns(text: &str) -> Result<Vec<Declared>, TypeError> {
    let mut parser = Parser {
        rest: text,
        depth: 0,
    };
    let bracketed = parser.eat('(');
    let mut columns: Vec<Declared> = Vec::new();
    loop {
        let name = parser.name()?;
        let in_column = |TypeError(cause)| TypeError(format!("column {name:?}: {cause}"));
        let nested = parser.peek_word().eq_ignore_ascii_case("Nested");
        let ty = parser
            .ty()
            .and_then(|ty| parser.modifiers(ty))
            .map_err(in_column)?;
        if columns.iter().any(|column| column.field.name == name) {
            return Err(TypeError(format!("column {name:?} is declared twice")));
        }
        columns.push(Declared {
            field: Field { name, ty },
            nested,
        });
        if !parser.eat(',') || parser.peek().is_none_or(|next| next == ')') {
            break;
        }
    }
    if bracketed {
        parser.expect(')')?;
    }
    parser.end().map(|()| columns)
}

impl FromStr for Type {
    type Err = TypeError;

    fn from_str(text: &str) -> Result<Self, TypeError> {
        let mut parser = Parser {
            rest: text,
            depth: 0,
        };
        let ty = parser.ty()?;
        parser.end().map(|()| ty)
    }
}

struct Parser<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<char> {
        self.rest = self.rest.trim_start();
        while self.rest.starts_with("--") {
            self.rest = self
                .rest
                .split_once('\n')
                .map_or("", |(_, rest)| rest)
                .trim_start();
        }
        self.rest.chars().next()
    }

    fn eat(&mut self, mark: char) -> bool {
        let found = self.peek() == Some(mark);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    fn expected(&mut self, what: &str) -> TypeError {
        TypeError(match self.peek() {
            None => format!("expected {what} at the end"),
            Some(_) => format!("expected {what} at {}", excerpt(self.rest.as_bytes())),
        })
    }

    fn expect(&mut self, mark: char) -> Result<(), TypeError> {
        if self.eat(mark) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{mark}'")))
        }
    }

    fn end(&mut self) -> Result<(), TypeError> {
        self.peek()
            .map_or(Ok(()), |_| Err(self.expected("a comma or the end")))
    }

    fn peek_word(&mut self) -> &'a str {
        self.peek();
        let end = self
            .rest
            .find(|char: char| !char.is_alphanumeric() && !"_.$".contains(char));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.rest = &self.rest[word.len()..];
        word
    }

    fn quoted(&mut self, mark: char) -> Result<String, TypeError> {
        self.expect(mark)?;
        let mut text = String::new();
        let mut chars = self.rest.chars();
        while let Some(char) = chars.next() {
            if char == '\\' {
                text.extend(chars.next().map(|escaped| match escaped {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'b' => '\x08',
                    'f' => '\x0c',
                    '0' => '\0',
                    other => other,
                }));
            } else if char != mark {
                text.push(char);
            } else if chars.as_str().starts_with(mark) {
                text.extend(chars.next());
            } else {
                self.rest = chars.as_str();
                return Ok(text);
            }
        }
        Err(TypeError(format!("a {mark} is never closed")))
    }

    fn name(&mut self) -> Result<String, TypeError> {
        let name = match self.peek() {
            Some(mark @ ('`' | '"')) => self.quoted(mark)?,
            _ => self.word().to_owned(),
        };
        if name.is_empty() {
            Err(self.expected("a name"))
        } else {
            Ok(name)
        }
    }

    fn number(&mut self, what: &str, min: i64, max: i64) -> Result<i64, TypeError> {
        let sign = if self.eat('-') { -1 } else { 1 };
        match self.peek_word().parse::<i64>().map(|number| number * sign) {
            Ok(number) if (min..=max).contains(&number) => {
                self.word();
                Ok(number)
            }
            _ => Err(self.expected(&format!("{what} from {min} to {max}"))),
        }
    }

    fn zone(&mut self) -> Result<Arc<str>, TypeError> {
        let name = self.quoted('\'')?;
        time_zone(&name).map_err(TypeError)?;
        Ok(name.into())
    }

    /// Skips to the comma or bracket that ends an argument.
    fn skip_argument(&mut self) -> Result<(), TypeError> {
        let mut open = 0usize;
        loop {
            match self.peek() {
                None => return Err(self.expected("')'")),
                Some(',' | ')') if open == 0 => return Ok(()),
                Some(mark @ ('\'' | '`' | '"')) => drop(self.quoted(mark)?),
                Some(char) => {
                    open = open + usize::from(char == '(') - usize::from(char == ')');
                    self.rest = &self.rest[char.len_utf8()..];
                }
            }
        }
    }

    fn bracketed<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, TypeError>,
    ) -> Result<T, TypeError> {
        self.expect('(')?;
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(TypeError(format!(
                "the type is nested more than {MAX_DEPTH} deep"
            )));
        }
        let value = inside(self)?;
        self.depth -= 1;
        self.expect(')').map(|()| value)
    }

    fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, TypeError>,
    ) -> Result<Vec<T>, TypeError> {
        self.bracketed(|parser| {
            let mut items = vec![item(parser)?];
            while parser.eat(',') {
                items.push(item(parser)?);
            }
            Ok(items)
        })
    }

    /// What a pasted table definition may carry after a type.
    fn modifiers(&mut self, mut ty: Type) -> Result<Type, TypeError> {
        loop {
            let word = self.peek_word().to_ascii_uppercase();
            if matches!(
                word.as_str(),
                "DEFAULT" | "MATERIALIZED" | "ALIAS" | "EPHEMERAL"
            ) {
                return Err(TypeError(format!(
                    "a stream computes no {word}; declare the column Nullable here, and keep the expression on the table"
                )));
            }
            if !matches!(word.as_str(), "NULL" | "NOT" | "COMMENT" | "CODEC") {
                return Ok(ty);
            }
            self.word();
            match word.as_str() {
                "NULL" => ty = ty.nullable(),
                "NOT" => drop(self.word()),
                "COMMENT" => drop(self.quoted('\'')?),
                _ => drop(self.list(Self::skip_argument)?),
            }
        }
    }

    fn member(&mut self) -> Result<Field, TypeError> {
        let start = self.rest;
        let name = self.name()?;
        if self.peek().is_some_and(char::is_alphabetic) {
            return Ok(Field {
                name,
                ty: self.ty()?,
            });
        }
        self.rest = start;
        Ok(Field::new("", self.ty()?))
    }

    fn tuple(&mut self) -> Result<Type, TypeError> {
        let fields = self.list(Self::member)?;
        let names: std::collections::HashSet<_> =
            fields.iter().map(|field| field.name.as_str()).collect();
        if names.len() != if names.contains("") { 1 } else { fields.len() } {
            return Err(TypeError(
                "give every member of a Tuple a name of its own, or name none".into(),
            ));
        }
        Ok(Type::Tuple(fields.into()))
    }

    fn enumeration(&mut self, bits: Option<u16>) -> Result<Type, TypeError> {
        let max = if bits == Some(8) { 127 } else { 32_767 };
        let mut last = 0;
        let mut members = self.list(|parser| {
            let name = parser.quoted('\'')?;
            last = if parser.eat('=') {
                parser.number("a number", -max - 1, max)?
            } else {
                last + 1
            };
            if last > max {
                Err(TypeError("the Enum has too many members".into()))
            } else {
                Ok((name, last as i16))
            }
        })?;
        members.sort_by_key(|member| member.1);
        let small = members.iter().all(|member| i8::try_from(member.1).is_ok());
        Ok(Type::Enum(
            bits.unwrap_or(if small { 8 } else { 16 }),
            members.into(),
        ))
    }

    fn decimal(&mut self, precision: Option<i64>) -> Result<Type, TypeError> {
        self.bracketed(|parser| {
            let digits = precision.map_or_else(|| parser.number("a precision", 1, 76), Ok)?;
            let scale = if precision.is_some() || parser.eat(',') {
                parser.number("a scale", 0, digits)?
            } else {
                0
            };
            Ok(Type::Decimal(digits as u8, scale as u8))
        })
    }

    fn json_parameter(&mut self) -> Result<(), TypeError> {
        let word = self.peek_word();
        if !word.starts_with("max_dynamic_") && word != "SKIP" {
            let cure =
                "declare plain JSON, and give the typed value a column of its own with `path`";
            return Err(TypeError(format!(
                "JSON with typed paths is not supported; {cure}"
            )));
        }
        self.skip_argument()
    }

    fn ty(&mut self) -> Result<Type, TypeError> {
        let word = self.word();
        let lower = word.to_ascii_lowercase();
        let bits = |prefix: &str| {
            lower
                .strip_prefix(prefix)?
                .parse()
                .ok()
                .filter(|bits| matches!(bits, 8 | 16 | 32 | 64 | 128 | 256))
        };
        if let Some(ty) = bits("int").map(Type::Int).or(bits("uint").map(Type::UInt)) {
            return Ok(ty);
        }
        let has_arguments = self.peek() == Some('(');
        Ok(match lower.as_str() {
            "" => return Err(self.expected("a type")),
            "bool" | "boolean" => Type::Bool,
            "tinyint" => Type::Int(8),
            "smallint" => Type::Int(16),
            "int" | "integer" => Type::Int(32),
            "bigint" => Type::Int(64),
            "float32" | "float" | "real" => Type::Float(32),
            "float64" | "double" => Type::Float(64),
            "decimal" | "numeric" if has_arguments => self.decimal(None)?,
            "decimal" | "numeric" => Type::Decimal(10, 0),
            "decimal32" => self.decimal(Some(9))?,
            "decimal64" => self.decimal(Some(18))?,
            "decimal128" => self.decimal(Some(38))?,
            "decimal256" => self.decimal(Some(76))?,
            "varchar" if has_arguments => {
                self.bracketed(Self::skip_argument).map(|()| Type::String)?
            }
            "string" | "text" | "varchar" => Type::String,
            "fixedstring" => Type::FixedString(
                self.bracketed(|parser| parser.number("a length", 1, MAX_FIXED_STRING))? as u32,
            ),
            "uuid" => Type::Uuid,
            "ipv4" => Type::Ipv4,
            "ipv6" => Type::Ipv6,
            "enum" => self.enumeration(None)?,
            "enum8" => self.enumeration(Some(8))?,
            "enum16" => self.enumeration(Some(16))?,
            "date" => Type::Date,
            "date32" => Type::Date32,
            "datetime" if has_arguments => Type::DateTime(Some(self.bracketed(Self::zone)?)),
            "datetime" => Type::DateTime(None),
            "datetime64" if has_arguments => self.bracketed(|parser| {
                let digits = parser.number("a precision", 0, 9)? as u8;
                Ok(Type::DateTime64(
                    digits,
                    parser.eat(',').then(|| parser.zone()).transpose()?,
                ))
            })?,
            "datetime64" => Type::DateTime64(3, None),
            "json" if has_arguments => self.list(Self::json_parameter).map(|_| Type::Json)?,
            "json" => Type::Json,
            "nullable" => self.bracketed(Self::ty)?.nullable(),
            "lowcardinality" => match self.bracketed(Self::ty)? {
                inner if inner.can_be_nullable() => Type::LowCardinality(Arc::new(inner)),
                inner => return Err(TypeError(format!("LowCardinality cannot hold {inner}"))),
            },
            "array" => Type::array(self.bracketed(Self::ty)?),
            "map" => match <[Type; 2]>::try_from(self.list(Self::ty)?) {
                Ok([key, value]) if key.can_be_nullable() => Type::map(key, value),
                _ => {
                    return Err(TypeError(
                        "a Map takes a plain key type and a value type".into(),
                    ));
                }
            },
            "tuple" => self.tuple()?,
            "nested" => Type::array(self.tuple()?),
            "simpleaggregatefunction" => self.bracketed(|parser| {
                parser.skip_argument()?;
                parser.expect(',')?;
                parser.ty()
            })?,
            _ => {
                return Err(TypeError(format!(
                    "the type {word} is not supported; docs/formats.md lists those that are"
                )));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_print_as_clickhouse_spells_them() {
        for (written, printed) in [
            (
                "Map(String,Array(Nullable(UInt256)))",
                "Map(String, Array(Nullable(UInt256)))",
            ),
            (
                "Tuple(`a b` Date, c Tuple(Int8, UUID))",
                "Tuple(`a b` Date, c Tuple(Int8, UUID))",
            ),
            (
                "Enum('it''s', 'b' = 300)",
                r"Enum16('it\'s' = 1, 'b' = 300)",
            ),
            (
                "SimpleAggregateFunction(groupUniqArrayArray(5), Array(Int8))",
                "Array(Int8)",
            ),
            ("Decimal64(4)", "Decimal(18, 4)"),
            ("DateTime64(6,'Asia/Tokyo')", "DateTime64(6, 'Asia/Tokyo')"),
            ("JSON(max_dynamic_paths = 8, SKIP a.b)", "JSON"),
        ] {
            assert_eq!(written.parse::<Type>().unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_pasted_definition_is_read() {
        let columns = parse_columns(
            "(`a``b` Int8 NULL COMMENT 'x, y', -- note\n n Nested(k String) CODEC(ZSTD(1)),)",
        );
        let columns: Vec<_> = columns
            .unwrap()
            .into_iter()
            .map(|c| (c.field.to_string(), c.nested))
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
    fn errors_name_the_column_and_the_cause() {
        for (text, cause) in [
            (
                "a Int8, v Variant(String)",
                "column \"v\": the type Variant is not supported",
            ),
            ("a Int8 b Int8", "expected a comma or the end at \"b Int8\""),
            ("t DateTime('Mars/Olympus')", "Mars/Olympus"),
            ("a Int8, a Int8", "declared twice"),
            ("a Int8 DEFAULT 1", "keep the expression on the table"),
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
