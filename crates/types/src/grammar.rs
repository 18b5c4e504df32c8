//! Parses types written in ClickHouse's syntax.

use std::str::FromStr;
use std::sync::Arc;

use crate::{Field, Type, excerpt, time_zone};

const MAX_DEPTH: usize = 32;
const MAX_FIXED_STRING: i64 = 0xff_ffff;

/// A type or a column list that cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct TypeError(pub(crate) String);

impl FromStr for Type {
    type Err = TypeError;

    fn from_str(text: &str) -> Result<Self, TypeError> {
        let mut parser = Parser::new(text);
        let ty = parser.ty()?;
        parser.end().map(|()| ty)
    }
}

/// Each geo type, with the number of arrays around its points.
const GEO_TYPES: [(&str, usize); 7] = [
    ("Point", 0),
    ("MultiPoint", 1),
    ("Ring", 1),
    ("LineString", 1),
    ("MultiLineString", 2),
    ("Polygon", 2),
    ("MultiPolygon", 3),
];

fn geo_type(word: &str) -> Option<Type> {
    let (name, arrays) = GEO_TYPES
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(word))?;
    let coordinate = Field::new("", Type::Float(64));
    let mut ty = Type::Geo(
        "Point",
        Type::Tuple([coordinate.clone(), coordinate].into()).into(),
    );
    if arrays == 0 {
        return Some(ty);
    }
    for _ in 0..arrays {
        ty = Type::array(ty);
    }
    Some(Type::Geo(name, ty.into()))
}

#[derive(Clone)]
pub(crate) struct Parser<'a> {
    pub rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            rest: text,
            depth: 0,
        }
    }

    pub fn peek(&mut self) -> Option<char> {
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

    pub fn eat(&mut self, mark: char) -> bool {
        let found = self.peek() == Some(mark);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    pub fn expected(&mut self, what: &str) -> TypeError {
        TypeError(match self.peek() {
            None => format!("expected {what} at the end"),
            Some(_) => format!("expected {what} at {}", excerpt(self.rest.as_bytes())),
        })
    }

    pub fn expect(&mut self, mark: char) -> Result<(), TypeError> {
        if self.eat(mark) {
            Ok(())
        } else {
            Err(self.expected(&format!("'{mark}'")))
        }
    }

    pub fn end(&mut self) -> Result<(), TypeError> {
        self.peek()
            .map_or(Ok(()), |_| Err(self.expected("a comma or the end")))
    }

    pub fn peek_word(&mut self) -> &'a str {
        self.peek();
        let end = self
            .rest
            .find(|char: char| !char.is_alphanumeric() && !"_.$".contains(char));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    pub fn word(&mut self) -> &'a str {
        let word = self.peek_word();
        self.rest = &self.rest[word.len()..];
        word
    }

    pub fn quoted(&mut self, mark: char) -> Result<String, TypeError> {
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

    pub fn name(&mut self) -> Result<String, TypeError> {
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
    pub fn skip_argument(&mut self) -> Result<(), TypeError> {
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

    pub fn list<T>(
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

    /// Gives a typed path, and nothing for a parameter that only the server needs.
    fn json_parameter(&mut self) -> Result<Option<Field>, TypeError> {
        let word = self.peek_word();
        if word.starts_with("max_dynamic_") || word.eq_ignore_ascii_case("SKIP") {
            self.skip_argument()?;
            return Ok(None);
        }
        let name = self.name()?;
        Ok(Some(Field::new(name, self.ty()?)))
    }

    fn json(&mut self) -> Result<Type, TypeError> {
        let parameters = self.list(Self::json_parameter)?;
        Ok(Type::Json(parameters.into_iter().flatten().collect()))
    }

    fn dynamic(&mut self) -> Result<Type, TypeError> {
        self.bracketed(|parser| {
            if parser.peek_word() != "max_types" {
                return Err(parser.expected("max_types"));
            }
            parser.word();
            parser.expect('=')?;
            Ok(Type::Dynamic(parser.number("a number", 0, 254)? as u8))
        })
    }

    fn variant(&mut self) -> Result<Type, TypeError> {
        let members = self.list(Self::ty)?;
        if let Some(member) = members.iter().find(|member| member.is_nullable()) {
            return Err(TypeError(format!(
                "a Variant cannot hold {member}; it takes NULL by itself"
            )));
        }
        if members.len() > 255 {
            return Err(TypeError("a Variant has at most 255 members".into()));
        }
        Ok(Type::Variant(
            members.into_iter().map(Type::nullable).collect(),
        ))
    }

    pub fn ty(&mut self) -> Result<Type, TypeError> {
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
            "bfloat16" => Type::BFloat16,
            "time" => Type::Time,
            "time64" if has_arguments => {
                Type::Time64(self.bracketed(|parser| parser.number("a precision", 0, 9))? as u8)
            }
            "time64" => Type::Time64(3),
            "json" if has_arguments => self.json()?,
            "json" => Type::Json([].into()),
            "dynamic" if has_arguments => self.dynamic()?,
            "dynamic" => Type::Dynamic(Type::DYNAMIC_TYPES),
            "variant" => self.variant()?,
            _ if let Some(geo) = geo_type(word) => geo,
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
            (
                "JSON(a.b UInt8, SKIP REGEXP 'x,', `c d` Date)",
                "JSON(`a.b` UInt8, `c d` Date)",
            ),
            (
                "Variant(LowCardinality(String),Array(Point))",
                "Variant(LowCardinality(String), Array(Point))",
            ),
            ("Dynamic(max_types = 4)", "Dynamic(max_types=4)"),
            (
                "Tuple(Time, Time64, multipolygon)",
                "Tuple(Time, Time64(3), MultiPolygon)",
            ),
        ] {
            assert_eq!(written.parse::<Type>().unwrap().to_string(), printed);
        }
    }
}
