//! Fills columns from the row that has a key, in a table that the host holds.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;

use serde::Deserialize;

use super::fill::{push_defaults, push_in_order};
use super::types::{TypeError, parse_result_type, parse_type};
use super::{Value, parse_json};
use crate::counter::count;
use crate::error::Error;
use crate::files::Table;
use crate::raw::{Column, Field, Kind, Outcome, Reject, Rows, columns, copy_row};

/// The counter of rows whose key the table lacks.
const MISSES_COUNTER: &str = "misses";
/// The cache is emptied when it holds about this many bytes.
const MAX_CACHE_BYTES: usize = 8 << 20;
/// What a key costs in the cache besides its text and its row.
const ENTRY_BYTES: usize = 64;

/// What becomes of a row whose key the table lacks.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    /// Each column has its type's default, which for a Nullable is NULL.
    #[default]
    Default,
    /// Each column is made Nullable, and is NULL. An Array, a Map or a Tuple cannot be, and is empty.
    Null,
    /// The row is left out.
    Drop,
    /// The row becomes a dead letter.
    Reject,
}

/// A column that a [`Join`] fills.
#[derive(Debug)]
pub struct JoinedColumn {
    /// The table's column, or a path in an `.mmdb` file's records.
    path: String,
    fields: Vec<Field>,
}

impl JoinedColumn {
    /// A column named `name`, which takes the table's `path`. `type_name` is as ClickHouse writes
    /// it, and any part of it that the contract lacks becomes text.
    ///
    /// # Errors
    ///
    /// If `type_name` is malformed.
    pub fn new(name: &str, path: &str, type_name: &str) -> Result<Self, TypeError> {
        Ok(Self {
            path: path.into(),
            fields: parse_result_type(name, type_name)?,
        })
    }

    fn name(&self) -> &str {
        &self.fields[0].name
    }
}

/// Gives columns the types that a config's `types` has for them.
///
/// # Errors
///
/// If a name is not that of a column, or its type is not one that a step can give.
pub fn set_types(
    joined: &mut [JoinedColumn],
    types: &BTreeMap<String, String>,
) -> Result<(), Error> {
    for (name, type_name) in types {
        let Some(column) = joined.iter_mut().find(|column| column.name() == name) else {
            let names = Vec::from_iter(joined.iter().map(JoinedColumn::name)).join(", ");
            return Err(Error(format!(
                "`types` has {name:?}, which is not a column that it adds; those are: {names}"
            )));
        };
        column.fields = parse_type(name, type_name)
            .map_err(|error| Error(format!("`types` is wrong for {name:?}: {error}")))?;
    }
    Ok(())
}

/// Looks each row's key up in one of the step's files, and gives the columns that it finds.
///
/// It remembers about 8 MiB of recent keys and their rows. It adds to the counter `misses` for each
/// row whose key the table lacks.
#[derive(Debug)]
pub struct Join {
    file: String,
    table: Table,
    paths: Vec<String>,
    schema: Vec<Field>,
    missing: Missing,
    respell: fn(&str) -> Option<String>,
    cache: RefCell<Cache>,
}

/// What the table has for a key.
#[derive(Clone, Debug)]
enum Found {
    /// This row of the cache.
    Row(usize),
    Nothing,
    /// A row that does not fit the columns, for this reason.
    Unfit(String),
}

#[derive(Debug)]
struct Cache {
    keys: HashMap<String, Found>,
    /// The rows that were found, already in their columns' types.
    rows: Vec<Column>,
    row_count: usize,
    key_bytes: usize,
}

impl Cache {
    fn new(field_count: usize) -> Self {
        Self {
            keys: HashMap::new(),
            rows: vec![Column::default(); field_count],
            row_count: 0,
            key_bytes: 0,
        }
    }

    fn is_full(&self) -> bool {
        let column_bytes = |column: &Column| column.values.len() + column.offsets.len();
        let row_bytes: usize = self.rows.iter().map(column_bytes).sum();
        self.key_bytes + row_bytes >= MAX_CACHE_BYTES
    }

    fn insert(&mut self, key: &str, found: Found) {
        self.key_bytes += ENTRY_BYTES + key.len();
        if let Found::Unfit(reason) = &found {
            self.key_bytes += reason.len();
        }
        self.keys.insert(key.into(), found);
    }
}

impl Join {
    /// Opens the step's `file`, to find its rows by the column `key`.
    ///
    /// # Errors
    ///
    /// If the step has no such table, the table lacks a column, or two rows have the same key.
    pub fn open(
        file: &str,
        key: &str,
        joined: Vec<JoinedColumn>,
        missing: Missing,
    ) -> Result<Self, Error> {
        let mut paths = Vec::new();
        let mut schema = Vec::new();
        for mut column in joined {
            let field = &mut column.fields[0];
            let can_be_null = !matches!(field.kind, Kind::Array | Kind::Map | Kind::Struct(_));
            if missing == Missing::Null && can_be_null {
                field.nullable = true;
            }
            paths.push(column.path);
            schema.extend(column.fields);
        }

        Ok(Self {
            file: file.into(),
            table: Table::open_columns(file, key, &paths)?,
            cache: RefCell::new(Cache::new(schema.len())),
            paths,
            schema,
            missing,
            respell: |_| None,
        })
    }

    /// Makes it search once more after a miss, if `respell` gives another spelling of the key.
    #[must_use]
    pub fn with_other_spelling(self, respell: fn(&str) -> Option<String>) -> Self {
        Self { respell, ..self }
    }

    /// The schema of the columns that it gives.
    pub fn schema(&self) -> &[Field] {
        &self.schema
    }

    /// Joins a batch. `key_of` gives a row's key as text, `None` for a NULL, or a reason to reject it.
    ///
    /// A NULL is not a miss and is never rejected: it is dropped under [`Missing::Drop`], and
    /// otherwise gives defaults.
    ///
    /// # Errors
    ///
    /// If the host cannot search the file.
    pub fn run<'a, E: Display>(
        &self,
        row_count: u32,
        key_of: impl Fn(usize) -> Result<Option<Cow<'a, str>>, E>,
    ) -> Result<Outcome, Error> {
        let mut cache = self.cache.borrow_mut();
        let mut computed = vec![Column::default(); self.schema.len()];
        let mut origins = Vec::new();
        let mut rejects = Vec::new();
        let mut miss_count = 0;

        for row in 0..row_count {
            let key = match key_of(row as usize) {
                Ok(key) => key,
                Err(error) => {
                    let reason = error.to_string();
                    rejects.push(Reject { row, reason });
                    continue;
                }
            };
            let found = match &key {
                Some(key) => self.find(key, &mut cache)?,
                None => Found::Nothing,
            };
            let is_miss = key.is_some() && matches!(found, Found::Nothing);
            if is_miss {
                miss_count += 1;
            }

            match found {
                Found::Row(cached_row) => {
                    self.copy(&cache.rows, cached_row, &mut computed);
                    origins.push(row);
                }
                Found::Unfit(reason) => rejects.push(Reject { row, reason }),
                Found::Nothing if self.missing == Missing::Drop => {}
                Found::Nothing if self.missing == Missing::Reject && is_miss => {
                    let reason = self.describe_miss();
                    rejects.push(Reject { row, reason });
                }
                Found::Nothing => {
                    push_defaults(&self.schema, &mut computed);
                    origins.push(row);
                }
            }
        }

        count(MISSES_COUNTER, miss_count);
        let rows = Rows::new(origins.len(), computed, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects,
        })
    }

    fn describe_miss(&self) -> String {
        let file = &self.file;
        format!("the file {file:?} has no row with this key; add one, or change `missing`")
    }

    fn find(&self, key: &str, cache: &mut Cache) -> Result<Found, Error> {
        if let Some(found) = cache.keys.get(key) {
            return Ok(found.clone());
        }
        // Starting afresh costs one more search for each key in use, and a hit then needs no bookkeeping.
        if cache.is_full() {
            *cache = Cache::new(self.schema.len());
        }

        let mut json = self.table.find_json(key)?;
        if json.is_none()
            && let Some(other_spelling) = (self.respell)(key)
        {
            json = self.table.find_json(&other_spelling)?;
        }
        let found = match json {
            Some(json) => self.convert(&json, cache)?,
            None => Found::Nothing,
        };
        cache.insert(key, found.clone());
        Ok(found)
    }

    /// Appends a row of the table to the cache's columns.
    fn convert(&self, json: &str, cache: &mut Cache) -> Result<Found, Error> {
        let parsed = parse_json(json)?;
        let [Value::Object(pairs)] = parsed.as_slice() else {
            return Err("the host gave a row that is not one JSON object".into());
        };
        let value_at = |path: &String| match pairs.iter().find(|(key, _)| key == path) {
            Some((_, value)) => value,
            None => &Value::Null,
        };

        let row = cache.row_count;
        cache.row_count += 1;
        let values = self.paths.iter().map(value_at);
        if let Err(error) = push_in_order(&self.schema, values, &mut cache.rows) {
            let file = &self.file;
            return Ok(Found::Unfit(format!("in the file {file:?}, {error}")));
        }
        Ok(Found::Row(row))
    }

    fn copy(&self, from: &[Column], row: usize, into: &mut [Column]) {
        let mut start = 0;
        for column in columns(&self.schema) {
            copy_row(column, &from[start..], row, &mut into[start..]);
            start += column.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing;

    fn seats_column() -> JoinedColumn {
        JoinedColumn::new("seats", "seats", "UInt8").unwrap()
    }

    fn open(missing: Missing) -> Join {
        let columns = [("id", "String"), ("seats", "String")];
        let rows = [r#"["a", "3"]"#, r#"["b", "many"]"#, r#"["c", "5"]"#];
        testing::set_table("plans", &columns, &rows);
        Join::open("plans", "id", vec![seats_column()], missing).unwrap()
    }

    fn run(join: &Join, keys: &[Option<&str>]) -> Outcome {
        let key_of = |row: usize| Ok::<_, &str>(keys[row].map(Cow::from));
        join.run(keys.len() as u32, key_of).unwrap()
    }

    #[test]
    fn missing_decides_what_becomes_of_a_miss_and_a_null_is_never_rejected() {
        for (missing, origins, is_null, reject_count) in [
            (Missing::Default, vec![0, 1, 2], false, 0),
            (Missing::Null, vec![0, 1, 2], true, 0),
            (Missing::Drop, vec![0], false, 0),
            (Missing::Reject, vec![0, 2], false, 1),
        ] {
            let outcome = run(&open(missing), &[Some("a"), Some("x"), None]);

            let rows = &outcome.outputs[0];
            assert_eq!(rows.origins, Some(origins), "{missing:?}");
            assert_eq!(rows.computed.columns[0].values[0], 3);
            assert_eq!(rows.computed.columns[0].is_null(1), is_null);
            assert_eq!(outcome.rejects.len(), reject_count);
        }
    }

    #[test]
    fn a_miss_is_counted_for_each_row_even_if_it_is_cached() {
        let join = open(Missing::Default);

        run(&join, &[Some("x"), Some("x"), Some("a"), None]);

        assert_eq!(testing::counter("misses"), 2);
    }

    #[test]
    fn a_row_of_the_table_that_does_not_fit_rejects_only_its_own_key() {
        let join = open(Missing::Default);

        let outcome = run(&join, &[Some("b"), Some("c"), Some("b"), Some("a")]);

        assert_eq!(outcome.outputs[0].computed.columns[0].values, [5, 3]);
        assert_eq!(outcome.rejects.len(), 2);
        let reason = &outcome.rejects[1].reason;
        assert!(reason.contains(r#"column seats: "many""#), "{reason}");
    }

    #[test]
    fn a_full_cache_is_emptied_and_the_rows_stay_right() {
        let join = open(Missing::Drop);
        let huge_key = "x".repeat(MAX_CACHE_BYTES);

        let outcome = run(&join, &[Some("a"), Some(&huge_key), Some("c"), Some("a")]);

        assert_eq!(outcome.outputs[0].computed.columns[0].values, [3, 5, 3]);
        assert_eq!(join.cache.borrow().keys.len(), 2);
    }

    #[test]
    fn a_type_for_a_column_that_is_not_added_is_refused() {
        let types = BTreeMap::from([("saets".into(), "UInt8".into())]);

        let Error(reason) = set_types(&mut [seats_column()], &types).unwrap_err();

        assert!(reason.ends_with("those are: seats"), "{reason}");
    }

    #[test]
    fn the_other_spelling_is_tried_only_after_a_miss() {
        let join = open(Missing::Default).with_other_spelling(|_| Some("c".into()));

        let outcome = run(&join, &[Some("a"), Some("x")]);

        assert_eq!(outcome.outputs[0].computed.columns[0].values, [3, 5]);
        assert_eq!(testing::counter("misses"), 0);
    }
}
