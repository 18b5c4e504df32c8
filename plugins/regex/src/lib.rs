//! Makes a text column of each named group of a regex. A line that does not match is a reject.

use regex::{CaptureLocations, Regex};
use serde::Deserialize;
use weirhouse_sdk::Error;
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
}

struct Matcher {
    regex: Regex,
    /// The number of the group behind each output column.
    groups: Vec<usize>,
}

impl View for Matcher {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let regex = Regex::new(&config.pattern)?;

        let mut groups = Vec::new();
        let mut computed = Vec::new();
        for (group, name) in regex.capture_names().enumerate() {
            if let Some(name) = name {
                groups.push(group);
                computed.push(Field::new(name, Kind::Text));
            }
        }
        if groups.is_empty() {
            return Err("the pattern has no named group; write (?<name>…) for each column".into());
        }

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
                self.push_groups(line, &locations, &mut columns);
                origins.push(row);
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
    /// Appends the output row for a line that matched. A group that took no part gives empty text.
    fn push_groups(&self, line: &str, locations: &CaptureLocations, columns: &mut [Column]) {
        for (group, column) in self.groups.iter().zip(columns) {
            let text = match locations.get(*group) {
                Some((start, end)) => &line[start..end],
                None => "",
            };
            column.push_bytes(text.as_bytes());
        }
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
    fn a_pattern_without_a_named_group_is_refused() {
        let config = r#"{"column":"line","pattern":"(a)"}"#;

        assert!(Matcher::configure(config, &[]).is_err());
    }
}
