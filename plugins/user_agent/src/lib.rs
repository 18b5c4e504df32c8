//! Adds the browser, the operating system and the class of device that a User-Agent header names.
//!
//! A header can say anything, so none is rejected. What it does not tell is left empty.

mod agent;
mod cache;

use std::cell::RefCell;
use std::convert::Infallible;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::enrich::{self, NewColumns};
use weirhouse_sdk::raw::{self, Batch, Column, Field, Keep, Kind, Outcome, Plan, View};

use crate::agent::{Agent, Device, Rules};
use crate::cache::Cache;

/// Only this much of a header is read, which bounds its time and its place in the cache.
const MAX_HEADER_BYTES: usize = 512;

const COLUMNS: [(&str, Kind); 6] = [
    ("browser", Kind::Text),
    ("browser_version", Kind::Text),
    ("os", Kind::Text),
    ("os_version", Kind::Text),
    ("device", Kind::Text),
    ("is_bot", Kind::Boolean),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the headers.
    column: String,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

struct UserAgent {
    rules: Rules,
    cache: RefCell<Cache>,
}

impl View for UserAgent {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let new_columns = NewColumns {
            fields: COLUMNS.map(|(name, kind)| Field::new(name, kind)).to_vec(),
            prefix: &config.prefix,
            keep: config.keep,
            replaces: None,
        };
        let plan = Plan {
            // As text, a header that is not UTF-8 would be rejected.
            reads: vec![enrich::nullable(&config.column, Kind::Bytes)],
            outputs: vec![new_columns.into_output(source)?],
        };
        let view = Self {
            rules: Rules::compile()?,
            cache: RefCell::default(),
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut cache = self.cache.borrow_mut();
        let outcome = enrich::map_rows(input.len, COLUMNS.len(), |row, columns| {
            let header = header_at(&input.columns[0], row);
            let parse = || self.rules.parse(&String::from_utf8_lossy(header));
            push_agent(&cache.get_or_parse(header, parse), columns);
            Ok::<_, Infallible>(())
        });
        Ok(outcome)
    }
}

fn header_at(headers: &Column, row: usize) -> &[u8] {
    if headers.is_null(row) {
        return &[];
    }
    let header = headers.bytes(row);
    header.get(..MAX_HEADER_BYTES).unwrap_or(header)
}

/// Appends a row to the [`COLUMNS`].
fn push_agent(agent: &Agent, columns: &mut [Column]) {
    columns[0].push_bytes(agent.browser.as_bytes());
    columns[1].push_bytes(agent.browser_version.as_bytes());
    columns[2].push_bytes(agent.os.as_bytes());
    columns[3].push_bytes(agent.os_version.as_bytes());
    columns[4].push_bytes(agent.device.name().as_bytes());
    columns[5].push_boolean(agent.device == Device::Bot);
}

weirhouse_sdk::export!(UserAgent);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_header_is_cut_and_a_null_is_empty() {
        let mut headers = Column::default();
        headers.push_bytes(&[b'x'; MAX_HEADER_BYTES + 1]);
        headers.push_bytes(b"placeholder");
        headers.make_last_null();

        assert_eq!(header_at(&headers, 0).len(), MAX_HEADER_BYTES);
        assert_eq!(header_at(&headers, 1), b"");
    }

    #[test]
    fn a_clash_and_an_unknown_key_are_refused() {
        let source = ["agent", "os"].map(|name| Field::new(name, Kind::Text));
        for (config, cure) in [
            (r#"{"column":"agent"}"#, "`prefix`"),
            (r#"{"column":"agent","cache":1}"#, "unknown field"),
        ] {
            let Error(reason) = UserAgent::configure(config, &source).err().unwrap();

            assert!(reason.contains(cure), "{reason}");
        }
    }
}
