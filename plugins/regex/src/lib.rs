//! Makes a column of each named group of a regex. A line that does not match is a reject.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::slice;

use regex::{CaptureLocations, Regex};
use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::enrich::{self, Value, ValueError};
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Keep, Kind, Outcome, Output, Plan, Reject, Rows, View,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the lines.
    column: String,
    /// A regex with a `(?<name>…)` for each column to make. It may match anywhere in the line.
    pattern: String,
    /// Columns to copy beside the groups, or `"*"` for all that no group replaces. The default is none.
    keep: Option<Keep>,
    /// A type for some of the groups, such as `UInt16`. The others give text.
    #[serde(default)]
    types: BTreeMap<String, String>,
}

/// A named group, and its output column.
struct Group {
    number: usize,
    field: Field,
}

struct Matcher {
    regex: Regex,
    groups: Vec<Group>,
}

impl View for Matcher {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let regex = Regex::new(&config.pattern)?;

        let groups = named_groups(&regex, &config.types)?;
        let computed: Vec<Field> = groups.iter().map(|group| group.field.clone()).collect();

        let copied = match config.keep {
            Some(keep) => keep.copied(source, &computed),
            None => Vec::new(),
        };
        let output = Output {
            name: "matches".into(),
            computed,
            copied,
        };
        let plan = Plan {
            reads: vec![Field::new(&config.column, Kind::Text)],
            outputs: vec![output],
        };
        Ok((Self { regex, groups }, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut columns = vec![Column::default(); self.groups.len()];
        let mut origins = Vec::new();
        let mut rejects = Vec::new();

        // Reused for every line, where `Regex::captures` would allocate for each.
        let mut locations = self.regex.capture_locations();
        for row in 0..input.len {
            let line = input.columns[0].text(row as usize);
            if self.regex.captures_read(&mut locations, line).is_some() {
                // The host drops the row of a rejected origin, so there is nothing to undo.
                origins.push(row);
                if let Err(error) = self.push_groups(line, &locations, &mut columns) {
                    let reason = error.to_string();
                    rejects.push(Reject { row, reason });
                }
            } else {
                let reason = "it does not match the pattern".into();
                rejects.push(Reject { row, reason });
            }
        }

        let rows = Rows::new(origins.len(), columns, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects,
        })
    }
}

impl Matcher {
    /// Appends the output row for a line that matched, also if a value does not fit its type.
    fn push_groups(
        &self,
        line: &str,
        locations: &CaptureLocations,
        columns: &mut [Column],
    ) -> Result<(), ValueError> {
        let mut result = Ok(());
        for (group, column) in self.groups.iter().zip(columns) {
            let text = locations
                .get(group.number)
                .map(|(start, end)| &line[start..end]);
            result = result.and(group.push(text, column));
        }
        result
    }
}

impl Group {
    /// A group that took no part gives NULL, or its type's default.
    fn push(&self, text: Option<&str>, column: &mut Column) -> Result<(), ValueError> {
        if self.field.kind == Kind::Text && !self.field.nullable {
            column.push_bytes(text.unwrap_or_default().as_bytes());
            return Ok(());
        }
        let value = text.map_or(Value::Null, |text| Value::Text(text.into()));
        let pair = (self.field.name.as_str().into(), value);
        enrich::push_record(
            slice::from_ref(&self.field),
            &[pair],
            slice::from_mut(column),
        )
    }
}

fn named_groups(regex: &Regex, types: &BTreeMap<String, String>) -> Result<Vec<Group>, Error> {
    let mut groups = Vec::new();
    for (number, name) in regex.capture_names().enumerate() {
        let Some(name) = name else {
            continue;
        };
        let field = match types.get(name) {
            Some(type_name) => typed_field(name, type_name)?,
            None => Field::new(name, Kind::Text),
        };
        groups.push(Group { number, field });
    }

    if groups.is_empty() {
        return Err("the pattern has no named group; write (?<name>…) for each column".into());
    }
    for name in types.keys() {
        if groups.iter().all(|group| group.field.name != *name) {
            return Err(Error(format!(
                "`types` has {name:?}, and the pattern has no such group"
            )));
        }
    }
    Ok(groups)
}

fn typed_field(name: &str, type_name: &str) -> Result<Field, Error> {
    let wrong = |cause: &dyn Display| Error(format!("`types` is wrong for {name:?}: {cause}"));
    let fields =
        enrich::parse_columns(&format!("value {type_name}")).map_err(|error| wrong(&error))?;
    match &fields[..] {
        [field] => Ok(Field {
            name: name.to_owned(),
            ..field.clone()
        }),
        _ => Err(wrong(
            &"a group holds one value, and not an Array, a Map or a Tuple",
        )),
    }
}

weirhouse_sdk::export!(Matcher);

#[cfg(test)]
mod tests {
    use super::*;

    fn batch_of(lines: &[&str]) -> Batch {
        let mut column = Column::default();
        for line in lines {
            column.push_bytes(line.as_bytes());
        }
        Batch {
            len: column.len,
            columns: vec![column],
        }
    }

    #[test]
    fn groups_are_columns_and_other_lines_are_rejects() {
        let config = r#"{"column":"line","pattern":"(a)(?<n>\\d+)(?<unit>ms)?"}"#;
        let (view, _) = Matcher::configure(config, &[]).unwrap();

        let outcome = view.transform(batch_of(&["a12ms", "b", "a7"])).unwrap();

        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!([columns[0].text(0), columns[1].text(0)], ["12", "ms"]);
        assert_eq!([columns[0].text(1), columns[1].text(1)], ["7", ""]);
        assert_eq!(outcome.rejects[0].row, 1);
    }

    #[test]
    fn other_columns_go_on_only_if_they_are_kept() {
        let source = ["line", "ip", "host", "_topic"].map(|name| Field::new(name, Kind::Text));
        let copied_with = |keep: &str| {
            let config = format!(r#"{{"column":"line","pattern":"(?<ip>.+)"{keep}}}"#);
            let (_, mut plan) = Matcher::configure(&config, &source).unwrap();
            plan.outputs.remove(0).copied
        };

        assert!(copied_with("").is_empty());
        assert_eq!(copied_with(r#","keep":["_topic"]"#), ["_topic"]);
        assert_eq!(copied_with(r#","keep":"*""#), ["line", "host"]);
    }

    #[test]
    fn a_group_with_a_type_is_converted_or_rejects_its_line() {
        let config =
            r#"{"column":"line","pattern":"(?<n>\\d+)? (?<unit>.*)","types":{"n":"UInt8"}}"#;
        let (view, _) = Matcher::configure(config, &[]).unwrap();

        let outcome = view.transform(batch_of(&["300 a", "7 b", " c"])).unwrap();

        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!([columns[0].fixed(1), columns[0].fixed(2)], [[7], [0]]);
        assert_eq!(columns[1].text(1), "b");
        assert_eq!(outcome.rejects.len(), 1);
        assert!(outcome.rejects[0].reason.contains("300"));
    }

    #[test]
    fn a_type_for_no_group_or_for_several_values_is_refused() {
        for types in [
            r#"{"m":"UInt8"}"#,
            r#"{"n":"Array(UInt8)"}"#,
            r#"{"n":"Number"}"#,
        ] {
            let config = format!(r#"{{"column":"line","pattern":"(?<n>.)","types":{types}}}"#);

            assert!(Matcher::configure(&config, &[]).is_err(), "{types}");
        }
    }

    #[test]
    fn a_pattern_without_a_named_group_is_refused() {
        let config = r#"{"column":"line","pattern":"(a)"}"#;

        assert!(Matcher::configure(config, &[]).is_err());
    }
}
