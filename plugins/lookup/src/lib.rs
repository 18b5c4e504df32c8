//! Adds the columns of the row that has the same key, in a file or in a query's result.
//!
//! The host holds the table and searches it. Only the rows that are found enter the sandbox.

mod key;
mod name;

use std::collections::BTreeMap;
use std::convert::Infallible;

use serde::Deserialize;
use weirhouse_sdk::files::TableColumn;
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

    fn open_join(&self) -> Result<Join, Error> {
        let available = files::columns(self.file())?;
        let key = self.find(self.key(), "key", &available)?;
        let added = self.added_columns(key, &available)?;

        let mut joined = Vec::new();
        for (name, column) in &added {
            joined.push(JoinedColumn::new(name, &column.name, &column.type_name)?);
        }
        enrich::set_types(&mut joined, &self.types_by_added_name(&added, &available)?)?;
        Join::open(self.file(), &key.name, joined, self.missing)
    }

    /// The table's columns to add, each with the name that it gets.
    fn added_columns<'a>(
        &'a self,
        key: &TableColumn,
        available: &'a [TableColumn],
    ) -> Result<Vec<(&'a str, &'a TableColumn)>, Error> {
        let mut added = Vec::new();
        if let Some(names) = &self.columns {
            for name in names {
                added.push((name.as_str(), self.find(name, "columns", available)?));
            }
            return Ok(added);
        }

        for column in available.iter().filter(|column| column.name != key.name) {
            let mut added_name = column.name.as_str();
            for name in self.types.keys() {
                if self.find(name, "types", available)?.name == column.name {
                    added_name = name;
                }
            }
            added.push((added_name, column));
        }
        Ok(added)
    }

    /// `types` may spell a name in another way than `columns` does.
    fn types_by_added_name(
        &self,
        added: &[(&str, &TableColumn)],
        available: &[TableColumn],
    ) -> Result<BTreeMap<String, String>, Error> {
        let mut types = BTreeMap::new();
        for (name, type_name) in &self.types {
            let typed = self.find(name, "types", available)?;
            let found = added.iter().find(|(_, column)| column.name == typed.name);
            let added_name = found.map_or(name.as_str(), |(added_name, _)| added_name);
            let earlier = types.insert(added_name.to_owned(), type_name.clone());
            if earlier.is_some() {
                return Err(Error(format!(
                    "`types` has the column {added_name:?} twice; take one out"
                )));
            }
        }
        Ok(types)
    }

    fn find<'a>(
        &self,
        name: &str,
        setting: &str,
        available: &'a [TableColumn],
    ) -> Result<&'a TableColumn, Error> {
        let problem = match name::matching(available, name)[..] {
            [column] => return Ok(column),
            [] => "no column",
            _ => "several columns like",
        };
        let file = self.file();
        let names = Vec::from_iter(available.iter().map(|column| column.name.as_str())).join(", ");
        Err(Error(format!(
            "the file {file:?} has {problem} {name:?}; choose `{setting}` from: {names}"
        )))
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

        let join = config.open_join()?;
        let join = join.with_other_spelling(key_type.other_spelling());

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

    /// The added columns, for a table with these text columns.
    fn added(header: &[&str], settings: &str) -> Result<Vec<Field>, Error> {
        let columns = Vec::from_iter(header.iter().map(|name| (*name, "String")));
        testing::set_table("table", &columns, &[]);
        let config = format!(r#"{{"column":"id",{settings}}}"#);
        let (_, plan) = Lookup::configure(&config, &[Field::new("id", Kind::Text)])?;
        Ok(plan.outputs[0].computed.clone())
    }

    #[test]
    fn a_name_may_differ_in_case_and_spaces_and_the_configs_spelling_is_kept() {
        for (settings, name, is_typed) in [
            (r#""key":" Id ""#, "Plan", false),
            (r#""columns":["plan"]"#, "plan", false),
            (r#""types":{"PLAN":"Date"}"#, "PLAN", true),
            (
                r#""columns":["plan"],"types":{"PLAN":"Date"}"#,
                "plan",
                true,
            ),
        ] {
            let fields = added(&["ID", "Plan"], settings).unwrap();

            assert_eq!(fields.len(), 1, "{settings}");
            assert_eq!(fields[0].name, name);
            assert_eq!(fields[0].kind == Kind::Date, is_typed, "{settings}");
        }
    }

    #[test]
    fn an_exact_name_comes_first_and_an_unclear_one_is_refused() {
        let header = ["ID", "id", "Plan"];

        let fields = added(&header, r#""key":"id""#).unwrap();
        let Error(unclear) = added(&header, r#""key":"Id""#).unwrap_err();
        let Error(twice) = added(&header, r#""types":{"plan":"Date","PLAN":"Bool"}"#).unwrap_err();

        assert_eq!(fields[0].name, "ID");
        assert!(unclear.contains("several columns"), "{unclear}");
        assert!(twice.contains("twice"), "{twice}");
    }

    #[test]
    fn only_some_types_of_key_have_another_spelling() {
        let mapped = std::net::Ipv4Addr::new(1, 2, 3, 4)
            .to_ipv6_mapped()
            .octets();
        let cases: [(Kind, &[u8], &str, bool); 7] = [
            (Kind::Fixed(4), b"DE\0\0", "DE", true),
            (Kind::Fixed(4), b"DE\0\0", r"DE\u0000\u0000", true),
            (Kind::Ipv6, &mapped, "1.2.3.4", true),
            (Kind::Uint(8), &7u128.to_le_bytes(), "7.0", true),
            (Kind::Int(8), &(-7i128).to_le_bytes(), "-7.0", true),
            (Kind::Text, b"7", "7.0", false),
            (Kind::Text, b"DE\0", "DE", false),
        ];
        for (kind, value, table_key, is_found) in cases {
            let row = format!(r#"["{table_key}", "gold"]"#);
            testing::set_table("table", &[("id", "String"), ("plan", "String")], &[&row]);
            let source = [Field::new("id", kind)];
            let (view, plan) = Lookup::configure(r#"{"column":"id"}"#, &source).unwrap();
            let mut keys = Column::default();
            if plan.reads[0].kind == Kind::Text {
                keys.push_bytes(value);
            } else {
                keys.push_fixed(value);
            }
            let input = Batch {
                len: 1,
                columns: vec![keys],
            };

            let outcome = view.transform(input).unwrap();

            let found = outcome.outputs[0].computed.columns[0].text(0);
            assert_eq!(found == "gold", is_found, "{kind:?} {table_key}");
        }
    }
}
