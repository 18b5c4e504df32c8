//! Named groups become columns. A line that does not match is a reject.

use regex::Regex;
use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Kind, Outcome, Output, Plan, Reject, Rows, View,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    column: String,
    pattern: String,
    /// Columns to copy beside the groups.
    #[serde(default)]
    keep: Vec<String>,
}

struct Matcher {
    regex: Regex,
    /// The numbers of the named groups.
    groups: Vec<usize>,
}

impl View for Matcher {
    fn configure(config: &str, _: &[Field]) -> Result<(Self, Plan), Error> {
        let Config {
            column,
            pattern,
            keep,
        } = raw::config(config)?;
        let regex = Regex::new(&pattern)?;
        let named = regex.capture_names().enumerate();
        let (groups, computed): (Vec<_>, Vec<_>) = named
            .filter_map(|(at, name)| Some((at, Field::new(name?, Kind::Text))))
            .unzip();
        if groups.is_empty() {
            return Err("the pattern has no named group; write (?<name>…) for each column".into());
        }
        let outputs = vec![Output {
            name: "matches".into(),
            computed,
            copied: keep,
        }];
        Ok((
            Self { regex, groups },
            Plan {
                reads: vec![Field::new(&column, Kind::Text)],
                outputs,
            },
        ))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let (mut columns, mut found) = (
            vec![Column::default(); self.groups.len()],
            self.regex.capture_locations(),
        );
        let (mut origins, mut rejects) = (Vec::new(), Vec::new());
        for row in 0..input.len {
            let line = input.columns[0].text(row as usize);
            if self.regex.captures_read(&mut found, line).is_none() {
                rejects.push(Reject {
                    row,
                    reason: "it does not match the pattern".into(),
                });
                continue;
            }
            for (column, group) in columns.iter_mut().zip(&self.groups) {
                column.push_bytes(
                    found
                        .get(*group)
                        .map_or("", |(start, end)| &line[start..end])
                        .as_bytes(),
                );
            }
            origins.push(row);
        }
        Ok(Outcome {
            outputs: vec![Rows::new(origins.len(), columns, Some(origins))],
            rejects,
        })
    }
}

weirhouse_sdk::export!(Matcher);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_columns_and_other_lines_are_rejects() {
        let (view, _) = Matcher::configure(
            r#"{"column":"line","pattern":"(a)(?<n>\\d+)(?<unit>ms)?"}"#,
            &[],
        )
        .unwrap();
        let mut lines = Column::default();
        ["a12ms", "b", "a7"]
            .iter()
            .for_each(|line| lines.push_bytes(line.as_bytes()));
        let outcome = view
            .transform(Batch {
                len: 3,
                columns: vec![lines],
            })
            .unwrap();
        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!(
            [0, 1].map(|row| (columns[0].text(row), columns[1].text(row))),
            [("12", "ms"), ("7", "")]
        );
        assert_eq!(outcome.rejects[0].row, 1);
    }
}
