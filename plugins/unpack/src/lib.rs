//! Undoes base64, gzip, zstd and MessagePack, and gives the bytes inside or columns filled from them.

mod layer;
mod msgpack;

use std::borrow::Cow;

use serde::Deserialize;
use weirhouse_sdk::raw::enrich::{self, JsonError, NewColumns, Value, ValueError};
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Keep, Kind, Outcome, Plan, Reject, Rows, View,
};
use weirhouse_sdk::{Error, count};

use crate::layer::LayerError;
use crate::msgpack::MsgpackError;

const DEFAULT_MAX_BYTES: usize = 16 << 20;
/// The counter of values that give no row and are not rejected.
const EMPTY_COUNTER: &str = "empty";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the packed values.
    column: String,
    /// What to undo, outermost first.
    formats: Vec<Format>,
    /// Columns to fill from MessagePack or JSON, as in CREATE TABLE.
    columns: Option<String>,
    /// The most that gzip or zstd may make of one value.
    max_bytes: Option<usize>,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Format {
    Base64,
    Gzip,
    Zstd,
    #[serde(alias = "messagepack")]
    Msgpack,
}

impl Config {
    fn check_formats(&self) -> Result<(), Error> {
        match self.formats.split_last() {
            Some((_, outer)) if outer.contains(&Format::Msgpack) => {
                Err("\"msgpack\" must be last in `formats`, which are undone in order".into())
            }
            None if self.columns.is_none() => {
                Err("it has nothing to do; give it `formats`, or `columns` to read JSON".into())
            }
            _ => Ok(()),
        }
    }
}

/// The schema of the config's `columns`.
fn record_fields(list: &str) -> Result<Vec<Field>, Error> {
    let fields =
        enrich::parse_columns(list).map_err(|error| format!("its `columns` is wrong: {error}"))?;
    // The host would read such a name as a path, and here it would silently find nothing.
    if let Some(field) = fields.iter().find(|field| field.name.contains('.')) {
        let name = &field.name;
        return Err(Error(format!(
            "the column {name:?} has a dot; to read a nested object, declare a Tuple"
        )));
    }
    Ok(fields)
}

#[derive(Debug, thiserror::Error)]
enum RowError {
    #[error(transparent)]
    Layer(#[from] LayerError),
    #[error(transparent)]
    Msgpack(#[from] MsgpackError),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Value(#[from] ValueError),
    #[error("what it unpacks to is not JSON text; check `formats`")]
    NotText,
    #[error("it is not an object or an array of objects, which `columns` needs; check `formats`")]
    NotAnObject,
}

struct Unpack {
    formats: Vec<Format>,
    max_bytes: usize,
    fields: Vec<Field>,
    /// Whether `fields` are the config's `columns`, and not one column of bytes.
    fills_records: bool,
}

impl View for Unpack {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        config.check_formats()?;
        let input = &raw::find(source, &config.column)?[0];
        let fields = match &config.columns {
            Some(list) => record_fields(list)?,
            None => vec![Field {
                kind: Kind::Bytes,
                ..input.clone()
            }],
        };

        // A value may give thousands of rows, each of which would otherwise have a copy of it.
        let fills_records = config.columns.is_some();
        let replaces_input = fills_records || config.prefix.is_empty();
        let new_columns = NewColumns {
            fields: fields.clone(),
            prefix: &config.prefix,
            keep: config.keep,
            replaces: replaces_input.then_some(&config.column),
        };
        let plan = Plan {
            reads: vec![enrich::nullable(&config.column, Kind::Bytes)],
            outputs: vec![new_columns.into_output(source)?],
        };
        let view = Self {
            formats: config.formats,
            max_bytes: config.max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            fields,
            fills_records,
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut columns = vec![Column::default(); self.fields.len()];
        let mut origins = Vec::new();
        let mut rejects = Vec::new();
        let mut empty_count = 0;
        for row in 0..input.len {
            let pushed = self.push_rows(&input.columns[0], row as usize, &mut columns);
            // A value that fails halfway leaves rows, which the host drops along with their origin.
            origins.resize(columns[0].len as usize, row);
            if let Err(error) = pushed {
                let reason = error.to_string();
                rejects.push(Reject { row, reason });
            } else if origins.last() != Some(&row) {
                empty_count += 1;
            }
        }

        count(EMPTY_COUNTER, empty_count);
        let rows = Rows::new(origins.len(), columns, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects,
        })
    }
}

impl Unpack {
    fn push_rows(&self, input: &Column, row: usize, into: &mut [Column]) -> Result<(), RowError> {
        if input.is_null(row) {
            enrich::push_defaults(&self.fields, into);
            return Ok(());
        }

        let bytes = self.unwrap_layers(input.bytes(row))?;
        let is_msgpack = self.formats.last() == Some(&Format::Msgpack);
        match (self.fills_records, is_msgpack) {
            (true, true) => self.push_records(&msgpack::parse(&bytes)?, into)?,
            (true, false) => self.push_records(&parse_json(&bytes)?, into)?,
            (false, true) => into[0].push_bytes(json_lines(&msgpack::parse(&bytes)?).as_bytes()),
            (false, false) => into[0].push_bytes(&bytes),
        }
        Ok(())
    }

    /// Undoes every format but MessagePack.
    fn unwrap_layers<'a>(&self, packed: &'a [u8]) -> Result<Cow<'a, [u8]>, LayerError> {
        let mut bytes = Cow::Borrowed(packed);
        for format in &self.formats {
            // An empty value stays empty, as an empty message gives no rows in the host.
            if bytes.is_empty() {
                break;
            }
            bytes = match format {
                Format::Base64 => layer::base64(&bytes)?.into(),
                Format::Gzip => layer::gzip(&bytes, self.max_bytes)?.into(),
                Format::Zstd => layer::zstd(&bytes, self.max_bytes)?.into(),
                Format::Msgpack => bytes,
            };
        }
        Ok(bytes)
    }

    /// Appends a row for each object, whether it stands alone or in an array.
    fn push_records(&self, values: &[Value], into: &mut [Column]) -> Result<(), RowError> {
        for value in values {
            let records = match value {
                Value::Array(items) => items,
                single => std::slice::from_ref(single),
            };
            for record in records {
                let Value::Object(pairs) = record else {
                    return Err(RowError::NotAnObject);
                };
                enrich::push_record(&self.fields, pairs, into)?;
            }
        }
        Ok(())
    }
}

fn parse_json(bytes: &[u8]) -> Result<Vec<Value<'_>>, RowError> {
    let text = str::from_utf8(bytes).map_err(|_| RowError::NotText)?;
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    Ok(enrich::parse_json(text)?)
}

fn json_lines(values: &[Value]) -> String {
    Vec::from_iter(values.iter().map(Value::to_string)).join("\n")
}

weirhouse_sdk::export!(Unpack);

#[cfg(test)]
mod tests {
    use super::*;

    /// `settings` is the config without its braces and its `column`.
    fn configure(settings: &str) -> Result<(Unpack, Plan), Error> {
        let source = [
            Field::new("tenant", Kind::Text),
            enrich::nullable("packed", Kind::Text),
        ];
        Unpack::configure(&format!(r#"{{"column":"packed",{settings}}}"#), &source)
    }

    /// Runs the values, and a NULL after them.
    fn run(settings: &str, values: &[&[u8]]) -> Outcome {
        let mut column = Column::default();
        for value in values {
            column.push_bytes(value);
        }
        column.push_bytes(b"placeholder");
        column.make_last_null();
        let input = Batch {
            len: column.len,
            columns: vec![column],
        };
        configure(settings).unwrap().0.transform(input).unwrap()
    }

    #[test]
    fn each_object_of_a_value_is_a_row() {
        let values: [&[u8]; 3] = [b"{\"id\":1}\n{\"id\":2}", b"", b"[{\"id\":3},{}]"];

        let outcome = run(r#""formats":[],"columns":"id UInt8""#, &values);

        let rows = &outcome.outputs[0];
        assert_eq!(rows.computed.columns[0].values, [1, 2, 3, 0, 0]);
        assert_eq!(rows.origins, Some(vec![0, 0, 2, 2, 3]));
        assert_eq!(outcome.rejects, []);
    }

    #[test]
    fn a_value_that_fails_halfway_is_rejected_and_shifts_no_other_row() {
        let too_large = b"\x92\x81\xa2id\x01\x81\xa2id\xcd\x01\x00";
        let values: [&[u8]; 3] = [too_large, b"\x07", b"\x81\xa2id\x09"];

        let outcome = run(r#""formats":["msgpack"],"columns":"id UInt8""#, &values);

        let rows = &outcome.outputs[0];
        assert_eq!(rows.origins, Some(vec![0, 0, 2, 3]));
        assert_eq!(rows.computed.columns[0].values[2], 9);
        let rejected = Vec::from_iter(outcome.rejects.iter().map(|reject| reject.row));
        assert_eq!(rejected, [0, 1]);
    }

    #[test]
    fn without_columns_it_gives_the_bytes_or_json() {
        let as_bytes = run(r#""formats":["base64"]"#, &[b"gaFhAQI="]);
        let as_json = run(r#""formats":["base64","msgpack"]"#, &[b"gaFhAQI="]);

        let bytes = &as_bytes.outputs[0].computed.columns[0];
        let json = &as_json.outputs[0].computed.columns[0];
        assert_eq!(bytes.bytes(0), b"\x81\xa1a\x01\x02");
        assert_eq!(json.text(0), "{\"a\":1}\n2");
        assert!(json.is_null(1));
    }

    #[test]
    fn the_packed_column_is_passed_on_only_beside_a_prefixed_copy_or_by_name() {
        for (settings, copied) in [
            (r#""formats":["gzip"]"#, "tenant"),
            (r#""formats":["gzip"],"prefix":"un""#, "tenant packed"),
            (r#""formats":[],"columns":"a Bool""#, "tenant"),
            (
                r#""formats":[],"columns":"a Bool","keep":["packed"]"#,
                "packed",
            ),
        ] {
            let (_, plan) = configure(settings).unwrap();

            assert_eq!(plan.outputs[0].copied.join(" "), copied);
        }
    }

    #[test]
    fn a_wrong_config_is_refused_with_its_cure() {
        for (settings, cure) in [
            (r#""formats":[]"#, "nothing to do"),
            (r#""formats":["msgpack","gzip"]"#, "must be last"),
            (r#""formats":["lz4"]"#, "`zstd`"),
            (r#""formats":[],"columns":"""#, "a name and a type"),
            (r#""formats":[],"columns":"a.b Bool""#, "declare a Tuple"),
            (r#""formats":[],"columns":"tenant Bool""#, "`prefix`"),
            (r#""formats":["gzip"],"limit":1"#, "unknown field"),
        ] {
            let Error(reason) = configure(settings).err().unwrap();

            assert!(reason.contains(cure), "{reason}");
        }
    }

    #[test]
    fn a_value_that_gives_no_row_and_is_not_rejected_is_counted() {
        let values: [&[u8]; 5] = [b"", b"{}", b" ", b"[]", b"7"];

        run(r#""formats":[],"columns":"id UInt8""#, &values);

        assert_eq!(weirhouse_sdk::testing::counter("empty"), 3);
    }
}
