//! Adds the columns of the row that has the same key, in a file or in a query's result.
//!
//! The host holds the table and searches it. Only the rows that are found enter the sandbox.

mod key;

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Deserialize;
use weirhouse_sdk::raw::enrich::{self, Join, JoinedColumn, Missing, NewColumns};
use weirhouse_sdk::raw::{self, Batch, Field, Keep, Outcome, Plan, View};
use weirhouse_sdk::{Error, files};

use crate::key::KeyType;

const DEFAULT_FILE: &str = "table";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    /// The column that holds the keys.
    column: String,
    /// The table's name in the step's `files`.
    file: Option<String>,
    /// The table's column of keys. By default it has the same name as `column`.
    key: Option<String>,
    /// The table's columns to add. By default, all but the key.
    columns: Option<Vec<String>>,
    /// Types for added columns, in place of the table's own.
    #[serde(default)]
    types: BTreeMap<String, String>,
    #[serde(default)]
    missing: Missing,
    #[serde(default)]
    prefix: String,
    keep: Option<Keep>,
}

impl Config {
    fn file(&self) -> &str {
        self.file.as_deref().unwrap_or(DEFAULT_FILE)
    }

    fn key(&self) -> &str {
        self.key.as_deref().unwrap_or(&self.column)
    }

    fn joined_columns(&self) -> Result<Vec<JoinedColumn>, Error> {
        let available = files::columns(self.file())?;
        let find = |name: &str, setting: &str| {
            let column = available.iter().find(|column| column.name == name);
            column.ok_or_else(|| self.describe_absent(name, setting, &available))
        };
        find(self.key(), "key")?;

        let all_names = available.iter().map(|column| &column.name);
        let names = match &self.columns {
            Some(names) => Vec::from_iter(names),
            None => Vec::from_iter(all_names.filter(|name| *name != self.key())),
        };
        let mut joined = Vec::new();
        for name in names {
            let type_name = &find(name, "columns")?.type_name;
            joined.push(JoinedColumn::new(name, name, type_name)?);
        }
        enrich::set_types(&mut joined, &self.types)?;
        Ok(joined)
    }

    fn describe_absent(
        &self,
        name: &str,
        setting: &str,
        available: &[files::TableColumn],
    ) -> Error {
        let file = self.file();
        let names = Vec::from_iter(available.iter().map(|column| column.name.as_str())).join(", ");
        Error(format!(
            "the file {file:?} has no column {name:?}; choose `{setting}` from: {names}"
        ))
    }
}

struct Lookup {
    key_type: KeyType,
    join: Join,
}

impl View for Lookup {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let column = &config.column;
        let Some(key_type) = KeyType::of(raw::find(source, column)?[0].kind) else {
            return Err(Error(format!(
                "{column:?} cannot be a key; declare it as an integer, a String, a UUID or an IP address"
            )));
        };

        let joined = config.joined_columns()?;
        let join = Join::open(config.file(), config.key(), joined, config.missing)?;

        let new_columns = NewColumns {
            fields: join.schema().to_vec(),
            prefix: &config.prefix,
            keep: config.keep,
            replaces: None,
        };
        let plan = Plan {
            reads: vec![enrich::nullable(column, key_type.read_kind())],
            outputs: vec![new_columns.into_output(source)?],
        };
        Ok((Self { key_type, join }, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let keys = &input.columns[0];
        self.join.run(input.len, |row| {
            Ok::<_, Infallible>(self.key_type.read(keys, row))
        })
    }
}

weirhouse_sdk::export!(Lookup);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::raw::{Column, Kind};
    use weirhouse_sdk::testing;

    use super::*;

    fn configure(config: &str) -> Result<(Lookup, Plan), Error> {
        let columns = [
            ("id", "UInt64"),
            ("plan", "Enum8('free' = 1, 'gold' = 2)"),
            ("since", "DateTime('Asia/Tokyo')"),
        ];
        let row = r#"[7, "gold", "1970-01-01T00:01:00Z"]"#;
        testing::set_table("table", &columns, &[row]);
        let source = [
            Field::new("id", Kind::Uint(32)),
            Field::new("price", Kind::Float(64)),
        ];
        Lookup::configure(config, &source)
    }

    #[test]
    fn every_column_but_the_key_is_added_in_its_own_type() {
        let (view, plan) = configure(r#"{"column":"id"}"#).unwrap();
        let mut ids = Column::default();
        ids.push_fixed(&7u128.to_le_bytes());
        let input = Batch {
            len: 1,
            columns: vec![ids],
        };

        let outcome = view.transform(input).unwrap();

        let expected = [
            Field::new("plan", Kind::Bytes),
            Field::new("since", Kind::Timestamp(0)),
        ];
        assert_eq!(plan.outputs[0].computed, expected);
        assert_eq!(plan.outputs[0].copied, ["id", "price"]);
        let columns = &outcome.outputs[0].computed.columns;
        assert_eq!(columns[0].text(0), "gold");
        assert_eq!(i64::from_le_bytes(columns[1].fixed(0)), 60);
    }

    #[test]
    fn columns_types_and_prefix_shape_what_is_added() {
        let config =
            r#"{"column":"id","columns":["since"],"types":{"since":"Date"},"prefix":"paid_"}"#;

        let (_, plan) = configure(config).unwrap();

        let expected = [Field::new("paid_since", Kind::Date)];
        assert_eq!(plan.outputs[0].computed, expected);
    }

    #[test]
    fn a_wrong_config_is_refused_with_its_cure() {
        for (config, cure) in [
            (r#"{"column":"price"}"#, "declare it as an integer"),
            (r#"{"column":"id","key":"di"}"#, "`key` from: id, plan"),
            (r#"{"column":"id","columns":["x"]}"#, "`columns` from: id"),
            (r#"{"column":"id","columns":["id"]}"#, "`prefix`"),
            (r#"{"column":"id","missing":"skip"}"#, "`drop`"),
            (r#"{"column":"id","on":"id"}"#, "unknown field"),
        ] {
            let Error(reason) = configure(config).err().unwrap();

            assert!(reason.contains(cure), "{reason}");
        }
    }
}
