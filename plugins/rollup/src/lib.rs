//! Gives a count, sums, minimums and maximums for each group of rows with the same keys and time bucket.
//!
//! Each batch is rolled up on its own, so one group can give many partial rows. The table must combine
//! them, as the one that it suggests to `weirhouse ddl` does.

mod column;
mod role;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{
    self, Batch, Column, Field, Kind, MergeFunction, MergedColumn, Outcome, Output, Plan, Rows,
    TableEngine, View,
};

use crate::column::{KeyPart, RollupColumn};
use crate::role::Role;

const DEFAULT_BUCKET_SECONDS: u32 = 60;
const COUNT_OUTPUT: &str = "count";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The columns to group by.
    keys: Vec<String>,
    /// A date or time column to group by too, which is cut to the start of its bucket.
    time: Option<String>,
    /// The length of a bucket. The default is a minute.
    bucket_seconds: Option<NonZeroU32>,
    /// Each of these gives the column `sum_NAME`.
    sum: Vec<String>,
    /// Each of these gives the column `min_NAME`.
    min: Vec<String>,
    /// Each of these gives the column `max_NAME`.
    max: Vec<String>,
}

struct Rollup {
    /// One for each input column, which gives the output column at the same index. `count` follows them.
    columns: Vec<RollupColumn>,
}

impl View for Rollup {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let bucket_seconds = config
            .bucket_seconds
            .map_or(DEFAULT_BUCKET_SECONDS, NonZeroU32::get);

        let names_by_role = [
            (Role::Time { bucket_seconds }, config.time.as_slice()),
            (Role::Key, config.keys.as_slice()),
            (Role::Sum, config.sum.as_slice()),
            (Role::Min, config.min.as_slice()),
            (Role::Max, config.max.as_slice()),
        ];
        let mut columns = Vec::new();
        for (role, names) in names_by_role {
            for name in names {
                let field = &raw::find(source, name)?[0];
                columns.push(RollupColumn::new(role, field)?);
            }
        }

        let mut computed = Vec::from_iter(columns.iter().map(RollupColumn::output_field));
        computed.push(Field::new(COUNT_OUTPUT, Kind::Uint(64)));
        let output = Output {
            name: "totals".into(),
            computed,
            copied: Vec::new(),
        };

        // With the bucket last, one key's rows lie together, in order of time.
        let mut table_key = config.keys;
        table_key.extend(config.time);
        let mut merged = Vec::from_iter(columns.iter().filter_map(RollupColumn::merged_column));
        merged.push(MergedColumn::new(COUNT_OUTPUT, MergeFunction::Sum));
        raw::suggest_table(&output.name, &TableEngine::Aggregating(merged), &table_key);

        let plan = Plan {
            reads: columns.iter().map(RollupColumn::input_field).collect(),
            outputs: vec![output],
        };
        Ok((Self { columns }, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let groups = self.group_rows(&input);

        let mut output = vec![Column::default(); self.columns.len()];
        let mut counts = Column::default();
        for rows in groups.values() {
            for (index, column) in self.columns.iter().enumerate() {
                column.summarize(&input.columns[index], rows, &mut output[index])?;
            }
            let count = rows.len() as u64;
            counts.push_fixed(&count.to_le_bytes());
        }
        output.push(counts);

        Ok(Outcome {
            outputs: vec![Rows::new(groups.len(), output, None)],
            rejects: Vec::new(),
        })
    }
}

impl Rollup {
    /// The numbers of the rows in each group. The map is ordered, so that output is repeatable.
    fn group_rows<'a>(&self, input: &'a Batch) -> BTreeMap<Vec<KeyPart<'a>>, Vec<usize>> {
        let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for row in 0..input.len as usize {
            let columns = self.columns.iter().zip(&input.columns);
            let key = columns.filter_map(|(column, values)| column.key_part(values, row));
            groups.entry(key.collect()).or_default().push(row);
        }
        groups
    }
}

weirhouse_sdk::export!(Rollup);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::testing;

    use super::*;

    fn integers(numbers: &[i128]) -> Column {
        let mut column = Column::default();
        for number in numbers {
            column.push_fixed(&number.to_le_bytes());
        }
        column
    }

    /// Rolls up a stream whose columns are `key` and `n`. `columns` are those that the config reads.
    fn roll_up(config: &str, columns: Vec<Column>) -> Result<Vec<Column>, Error> {
        let source = ["key", "n"].map(|name| Field::new(name, Kind::Int(128)));
        let (view, _) = Rollup::configure(config, &source)?;
        let len = columns[0].len;
        let mut outcome = view.transform(Batch { len, columns })?;
        Ok(outcome.outputs.remove(0).computed.columns)
    }

    #[test]
    fn it_suggests_a_table_that_combines_the_partial_rows() {
        let config = r#"{"keys":["route"],"time":"ts","sum":["n"],"min":["n"],"max":["n"]}"#;
        let source = [
            Field::new("ts", Kind::Timestamp(3)),
            Field::new("route", Kind::Text),
            Field::new("n", Kind::Uint(8)),
        ];

        Rollup::configure(config, &source).unwrap();

        let table = testing::suggested_table("totals").unwrap();
        let merged = vec![
            MergedColumn::new("sum_n", MergeFunction::Sum),
            MergedColumn::new("min_n", MergeFunction::Min),
            MergedColumn::new("max_n", MergeFunction::Max),
            MergedColumn::new("count", MergeFunction::Sum),
        ];
        assert_eq!(table.engine, TableEngine::Aggregating(merged));
        assert_eq!(table.key, ["route", "ts"]);
    }

    #[test]
    fn an_empty_batch_shows_that_it_aggregates() {
        let (view, _) = Rollup::configure("{}", &[]).unwrap();
        let columns = Vec::new();

        let outcome = view.transform(Batch { len: 0, columns }).unwrap();

        assert_eq!(outcome.outputs[0].computed.len, 0);
        assert_eq!(outcome.outputs[0].origins, None);
    }

    #[test]
    fn negative_numbers_are_summed_and_compared() {
        let config = r#"{"sum":["n"],"min":["n"],"max":["n"]}"#;
        let numbers = integers(&[3, -9, 4]);

        let output = roll_up(config, vec![numbers; 3]).unwrap();

        let [sum, min, max, count] = &output[..] else {
            panic!("there are {} columns", output.len());
        };
        assert_eq!(*sum, integers(&[-2]));
        assert_eq!(*min, integers(&[-9]));
        assert_eq!(*max, integers(&[4]));
        assert_eq!(count.values, 3u64.to_le_bytes());
    }

    #[test]
    fn a_null_key_makes_a_group_of_its_own() {
        let mut keys = integers(&[0, 0, 0]);
        keys.make_last_null();
        let numbers = integers(&[1, 2, 4]);

        let output = roll_up(r#"{"keys":["key"],"sum":["n"]}"#, vec![keys, numbers]).unwrap();

        assert!(output[0].is_null(0));
        assert_eq!(output[1], integers(&[4, 3]));
    }

    #[test]
    fn a_sum_that_overflows_fails_the_batch() {
        let numbers = integers(&[i128::MAX, 1]);

        let output = roll_up(r#"{"sum":["n"]}"#, vec![numbers]);

        assert_eq!(output, Err("a sum overflows".into()));
    }

    #[test]
    fn text_cannot_be_summed() {
        let source = [Field::new("route", Kind::Text)];

        let configured = Rollup::configure(r#"{"sum":["route"]}"#, &source);

        let Error(reason) = configured.err().unwrap();
        assert!(reason.contains("\"route\" has the wrong type"), "{reason}");
    }
}
