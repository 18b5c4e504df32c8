//! Drops, masks or hashes columns. Every other declared column is copied, or only those under `keep`.

mod reading;

use hmac::{Hmac, Mac};
use serde::Deserialize;
use sha2::Sha256;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Keep, Kind, Outcome, Output, Plan, Rows, View,
};

use crate::reading::Reading;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The only columns to copy, so that one which is declared later cannot leak. The default is `"*"`.
    keep: Option<Keep>,
    /// Columns to leave out.
    drop: Vec<String>,
    /// Columns in which each character becomes `*`.
    mask: Vec<String>,
    /// How many characters a mask leaves at the end, if the value is over twice that long.
    keep_last: usize,
    /// Columns in which each value becomes its HMAC-SHA-256 in hex, so that it can still be joined and counted.
    hash: Vec<String>,
    /// The secret for `hash`.
    key: Option<Key>,
}

/// An untagged enum, because serde's error for a plain `String` would quote a secret of the wrong type.
#[derive(Deserialize)]
#[serde(untagged, expecting = "`key` is a string")]
enum Key {
    Text(String),
}

impl Config {
    /// The secret, which may be empty only if nothing is hashed.
    fn checked_key(&self) -> Result<&str, Error> {
        let key = match &self.key {
            Some(Key::Text(key)) => key.as_str(),
            None => "",
        };
        if key.is_empty() && !self.hash.is_empty() {
            return Err(Error::from(
                "`hash` needs a secret `key`, or anyone could hash guesses until one matches",
            ));
        }
        Ok(key)
    }

    /// The columns that must not be stored as they are.
    fn sensitive_columns(&self) -> impl Iterator<Item = &String> {
        self.drop.iter().chain(&self.mask).chain(&self.hash)
    }

    /// The kept columns that are not sensitive. A misspelt name is an error, since it would let
    /// its column through.
    fn copied_columns(&self, source: &[Field]) -> Result<Vec<String>, Error> {
        let declared = Vec::from_iter(raw::declared(source).map(String::from));
        for name in self.sensitive_columns() {
            if !declared.contains(name) {
                return Err(format!("{name:?} is not one of the stream's `columns`").into());
            }
        }

        let kept = match &self.keep {
            Some(Keep::Only(names)) => {
                self.check_allow_list(names, source)?;
                names.clone()
            }
            Some(Keep::All) | None => declared,
        };
        let is_harmless = |column: &String| self.sensitive_columns().all(|name| name != column);
        Ok(kept.into_iter().filter(is_harmless).collect())
    }

    fn check_allow_list(&self, names: &[String], source: &[Field]) -> Result<(), Error> {
        for name in names {
            raw::find(source, name)?;
            if self.drop.contains(name) {
                return Err(format!("{name:?} is under both `keep` and `drop`; remove one").into());
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Method {
    Mask,
    Hash,
}

/// How to redact one column.
struct Rule {
    method: Method,
    reading: Reading,
}

struct Redact {
    /// One for each input column, which gives the output column at the same index.
    rules: Vec<Rule>,
    keep_last: usize,
    /// It has been given the key and no data, and is cloned for each value.
    keyed_mac: Hmac<Sha256>,
}

impl View for Redact {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let key = config.checked_key()?;

        let mut rules = Vec::new();
        let mut reads = Vec::new();
        let mut computed = Vec::new();
        for (method, names) in [(Method::Mask, &config.mask), (Method::Hash, &config.hash)] {
            for name in names {
                let field = &raw::find(source, name)?[0];
                let rule = Rule {
                    method,
                    reading: Reading::of(field)?,
                };
                reads.push(with_kind(field, rule.reading.kind()));
                computed.push(with_kind(field, Kind::Text));
                rules.push(rule);
            }
        }

        let output = Output {
            name: "rows".into(),
            computed,
            copied: config.copied_columns(source)?,
        };
        let plan = Plan {
            reads,
            outputs: vec![output],
        };
        let view = Self {
            rules,
            keep_last: config.keep_last,
            keyed_mac: Hmac::new_from_slice(key.as_bytes())?,
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut columns = Vec::new();
        for (rule, column) in self.rules.iter().zip(&input.columns) {
            columns.push(self.redact_column(rule, column));
        }

        let origins = Vec::from_iter(0..input.len);
        let rows = Rows::new(origins.len(), columns, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects: Vec::new(),
        })
    }
}

impl Redact {
    fn redact_column(&self, rule: &Rule, column: &Column) -> Column {
        let mut redacted = Column::default();
        for row in 0..column.len as usize {
            let value = rule.reading.read(column, row);
            let text = match rule.method {
                Method::Mask => self.mask(&String::from_utf8_lossy(&value)),
                Method::Hash => self.hash(&value),
            };

            redacted.push_bytes(text.as_bytes());
            if column.is_null(row) {
                redacted.make_last_null();
            }
        }
        redacted
    }

    /// A short value is hidden whole, since its end would give half of it away.
    fn mask(&self, text: &str) -> String {
        let char_count = text.chars().count();
        let hidden_count = if char_count > self.keep_last.saturating_mul(2) {
            char_count - self.keep_last
        } else {
            char_count
        };

        let mut masked = "*".repeat(hidden_count);
        masked.extend(text.chars().skip(hidden_count));
        masked
    }

    fn hash(&self, value: &[u8]) -> String {
        let mut mac = self.keyed_mac.clone();
        mac.update(value);
        let digest = mac.finalize().into_bytes();
        format!("{digest:x}")
    }
}

fn with_kind(field: &Field, kind: Kind) -> Field {
    Field {
        kind,
        ..field.clone()
    }
}

weirhouse_sdk::export!(Redact);

#[cfg(test)]
mod tests {
    use super::*;

    fn configure(config: &str) -> Result<(Redact, Plan), Error> {
        let source = [
            Field::new("id", Kind::Uint(64)),
            Field::new("card", Kind::Text),
        ];
        Redact::configure(config, &source)
    }

    #[test]
    fn a_mask_shows_the_end_of_a_long_value_and_nothing_of_a_short_one() {
        let (view, _) = configure(r#"{"mask":["card"],"keep_last":2}"#).unwrap();

        assert_eq!(view.mask("é2345"), "***45");
        assert_eq!(view.mask("1234"), "****");
    }

    #[test]
    fn an_integer_is_masked_as_its_digits_and_a_null_stays_null() {
        let (view, _) = configure(r#"{"mask":["id"],"keep_last":1}"#).unwrap();
        let mut ids = Column::default();
        ids.push_fixed(&1234i128.to_le_bytes());
        ids.push_fixed(&0i128.to_le_bytes());
        ids.make_last_null();

        let masked = view.redact_column(&view.rules[0], &ids);

        assert_eq!(masked.text(0), "***4");
        assert!(masked.is_null(1));
    }

    #[test]
    fn only_the_columns_that_the_config_does_not_name_are_copied() {
        let (_, plan) = configure(r#"{"drop":["card"]}"#).unwrap();

        assert_eq!(plan.outputs[0].copied, ["id"]);
    }

    #[test]
    fn an_allow_list_copies_nothing_else() {
        let (_, listed) = configure(r#"{"keep":["id"]}"#).unwrap();
        let (_, empty) = configure(r#"{"keep":[],"mask":["card"]}"#).unwrap();

        assert_eq!(listed.outputs[0].copied, ["id"]);
        assert!(empty.outputs[0].copied.is_empty());
        assert_eq!(empty.outputs[0].computed[0].name, "card");
    }

    #[test]
    fn a_masked_column_stays_masked_if_it_is_also_kept() {
        let (_, plan) = configure(r#"{"keep":["id","card"],"mask":["card"]}"#).unwrap();

        assert_eq!(plan.outputs[0].copied, ["id"]);
        assert_eq!(plan.outputs[0].computed[0].name, "card");
    }

    #[test]
    fn an_allow_list_is_refused_for_a_column_that_is_missing_or_dropped() {
        let Error(missing) = configure(r#"{"keep":["di"]}"#).err().unwrap();
        let Error(dropped) = configure(r#"{"keep":["id"],"drop":["id"]}"#).err().unwrap();

        assert!(missing.contains("no column \"di\""), "{missing}");
        assert!(dropped.contains("both `keep` and `drop`"), "{dropped}");
    }

    #[test]
    fn a_misspelt_column_is_refused() {
        assert!(configure(r#"{"drop":["crad"]}"#).is_err());
    }

    #[test]
    fn a_hash_without_a_key_is_refused() {
        assert!(configure(r#"{"hash":["card"]}"#).is_err());
    }
}
