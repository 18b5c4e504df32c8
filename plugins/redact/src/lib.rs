//! Drops, masks or hashes columns. Every other declared column is copied.

use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Batch, Column, Field, Kind, Outcome, Output, Plan, Rows, View};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    drop: Vec<String>,
    /// Each character becomes `*`, but for the last `keep_last` of a value over twice that long.
    mask: Vec<String>,
    keep_last: usize,
    /// Each value becomes its HMAC-SHA-256 under `key`, in hex, so that it can still be joined and counted.
    hash: Vec<String>,
    key: Option<Key>,
}

/// Untagged, so that no error quotes it.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`key` is a string")]
enum Key {
    Text(String),
}

struct Redact {
    /// The masked columns come first, and then the hashed ones.
    masked: usize,
    keep_last: usize,
    mac: Hmac<Sha256>,
    reads: Vec<Field>,
}

impl Redact {
    fn mask(&self, text: &str) -> String {
        let len = text.chars().count();
        let hidden = if len > 2 * self.keep_last {
            len - self.keep_last
        } else {
            len
        };
        text.chars()
            .enumerate()
            .map(|(at, char)| if at < hidden { '*' } else { char })
            .collect()
    }

    fn hash(&self, bytes: &[u8]) -> String {
        format!(
            "{:x}",
            self.mac.clone().chain_update(bytes).finalize().into_bytes()
        )
    }
}

impl View for Redact {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let Config {
            drop,
            mask,
            keep_last,
            hash,
            key,
        } = raw::config(config)?;
        let key = key.map_or(String::new(), |Key::Text(key)| key);
        if key.is_empty() && !hash.is_empty() {
            return Err(
                "`hash` needs a secret `key`, or anyone could hash guesses until one matches"
                    .into(),
            );
        }
        let (mut reads, mut computed) = (Vec::new(), Vec::new());
        for name in mask.iter().chain(&hash) {
            let given = &raw::find(source, name)?[0];
            let kind = if matches!(given.kind, Kind::Int(_) | Kind::Uint(_)) {
                Kind::Int(128)
            } else {
                Kind::Bytes
            };
            reads.push(Field {
                kind,
                ..given.clone()
            });
            computed.push(Field {
                kind: Kind::Text,
                ..given.clone()
            });
        }
        // A misspelt name must not let a column through.
        if let Some(name) = drop
            .iter()
            .chain(&mask)
            .chain(&hash)
            .find(|name| raw::declared(source).all(|own| own != *name))
        {
            return Err(format!("{name:?} is not one of the stream's `columns`").into());
        }
        let untouched = |name: &String| {
            [&drop, &mask, &hash]
                .iter()
                .all(|names| !names.contains(name))
        };
        let copied = raw::declared(source)
            .map(String::from)
            .filter(untouched)
            .collect();
        let view = Self {
            masked: mask.len(),
            keep_last,
            mac: Hmac::new_from_slice(key.as_bytes())?,
            reads: reads.clone(),
        };
        Ok((
            view,
            Plan {
                reads,
                outputs: vec![Output {
                    name: "rows".into(),
                    computed,
                    copied,
                }],
            },
        ))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut columns = vec![Column::default(); input.columns.len()];
        for (at, (given, column)) in input.columns.iter().zip(&mut columns).enumerate() {
            for row in 0..input.len as usize {
                let number = (self.reads[at].kind != Kind::Bytes)
                    .then(|| i128::from_le_bytes(given.fixed(row)).to_string());
                let bytes = number
                    .as_ref()
                    .map_or_else(|| given.bytes(row), String::as_bytes);
                let text = if at < self.masked {
                    self.mask(&String::from_utf8_lossy(bytes))
                } else {
                    self.hash(bytes)
                };
                column.push_bytes(text.as_bytes());
                if given.is_null(row) {
                    column.make_last_null();
                }
            }
        }
        let rows = Rows::new(input.len as usize, columns, Some((0..input.len).collect()));
        Ok(Outcome {
            outputs: vec![rows],
            rejects: Vec::new(),
        })
    }
}

weirhouse_sdk::export!(Redact);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_values_show_nothing_and_misspelt_columns_are_refused() {
        let source = [Field::new("card", Kind::Text)];
        let (view, _) = Redact::configure(r#"{"mask":["card"],"keep_last":2}"#, &source).unwrap();
        assert_eq!([view.mask("é2345"), view.mask("1234")], ["***45", "****"]);
        assert!(Redact::configure(r#"{"drop":["crad"]}"#, &source).is_err());
        assert!(Redact::configure(r#"{"hash":["card"]}"#, &source).is_err());
    }
}
