//! Keeps and renames columns, filters rows by simple conditions, and explodes an array.

mod condition;
mod planner;

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Batch, Column, Field, Outcome, Plan, Rows, View};

use crate::condition::{Condition, Filter};
use crate::planner::{Planner, Route, Scope};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The columns to keep. The default is every declared column.
    keep: Option<Vec<String>>,
    /// From a kept column's name, or an exploded member's, to its name in the table.
    rename: BTreeMap<String, String>,
    /// A row is kept if all of these hold.
    #[serde(rename = "where")]
    conditions: Vec<Condition>,
    /// An array that gives a row for each item. A tuple's members become columns.
    explode: Option<String>,
}

struct Select {
    /// One for each of the first input columns, which it tests.
    filters: Vec<Filter>,
    /// The exploded array's index in the input.
    exploded_array: Option<usize>,
    routes: Vec<Route>,
    /// The output's schema, without the columns that the host copies.
    computed: Vec<Field>,
}

impl View for Select {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let mut planner = Planner::new(source, config.rename);

        let mut filters = Vec::new();
        for condition in config.conditions {
            let filter = Filter::new(condition, source)?;
            planner.read(&[filter.input_field()]);
            filters.push(filter);
        }

        let exploded_array = match &config.explode {
            Some(name) => Some(planner.explode(name)?),
            None => None,
        };

        let kept = match config.keep {
            Some(names) => names,
            None => raw::declared(source).map(String::from).collect(),
        };
        for name in kept {
            if config.explode.as_ref() == Some(&name) {
                planner.leave_out(&name);
            } else {
                planner.keep(name)?;
            }
        }

        let (plan, routes) = planner.finish()?;
        let view = Self {
            filters,
            exploded_array,
            routes,
            computed: plan.outputs[0].computed.clone(),
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut output = vec![Column::default(); self.computed.len()];
        let mut origins = Vec::new();

        for row in 0..input.len as usize {
            if !self.passes_filters(&input.columns, row) {
                continue;
            }
            for item in self.items(&input.columns, row) {
                self.write_row(&input.columns, row, item, &mut output);
                origins.push(row as u32);
            }
        }

        let rows = Rows::new(origins.len(), output, Some(origins));
        Ok(Outcome {
            outputs: vec![rows],
            rejects: Vec::new(),
        })
    }
}

impl Select {
    fn passes_filters(&self, input: &[Column], row: usize) -> bool {
        let mut filters = self.filters.iter().zip(input);
        filters.all(|(filter, column)| filter.passes(column, row))
    }

    /// The items of a row that each give an output row. With nothing to explode, it has one, which no
    /// route reads.
    fn items(&self, input: &[Column], row: usize) -> Range<usize> {
        match self.exploded_array {
            Some(array) => input[array].span(row),
            None => 0..1,
        }
    }

    fn write_row(&self, input: &[Column], row: usize, item: usize, output: &mut [Column]) {
        for route in &self.routes {
            let source_row = match route.scope {
                Scope::Row => row,
                Scope::Item => item,
            };
            raw::copy_row(
                &self.computed[route.output..],
                &input[route.input..],
                source_row,
                &mut output[route.output..],
            );
        }
    }
}

weirhouse_sdk::export!(Select);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::raw::Kind;

    use super::*;

    /// Which of the rows 4, 5, 6 and NULL pass a condition.
    fn rows_that_pass(condition: &str) -> Vec<u32> {
        let config = format!(r#"{{"where":[{{"column":"n",{condition}}}]}}"#);
        let (view, _) = Select::configure(&config, &[Field::new("n", Kind::Int(32))]).unwrap();

        let mut column = Column::default();
        for number in [4i128, 5, 6, 0] {
            column.push_fixed(&number.to_le_bytes());
        }
        column.make_last_null();
        let batch = Batch {
            len: column.len,
            columns: vec![column],
        };

        let mut outcome = view.transform(batch).unwrap();
        outcome.outputs.remove(0).origins.unwrap()
    }

    fn orders() -> Vec<Field> {
        vec![
            Field::new("id", Kind::Uint(8)),
            Field::new("note", Kind::Text),
            Field::new("items", Kind::Array),
            Field::new("", Kind::Struct(1)),
            Field::new("units", Kind::Uint(8)),
        ]
    }

    #[test]
    fn a_null_passes_no_comparison() {
        assert_eq!(rows_that_pass(r#""op":">=","value":5"#), [1, 2]);
        assert_eq!(rows_that_pass(r#""op":"!=","value":5"#), [0, 2]);
        assert_eq!(rows_that_pass(r#""op":"<","value":4.5"#), [0]);
        assert_eq!(rows_that_pass(r#""op":"in","value":[4,6]"#), [0, 2]);
        assert_eq!(rows_that_pass(r#""op":"is null""#), [3]);
    }

    #[test]
    fn an_exploded_row_is_repeated_for_each_item() {
        let config = r#"{"explode":"items","rename":{"id":"order_id"}}"#;
        let (view, plan) = Select::configure(config, &orders()).unwrap();
        let [mut items, mut tuples, mut units, mut ids]: [Column; 4] = Default::default();
        for count in [3, 4] {
            tuples.push_fixed(&[]);
            units.push_fixed(&[count]);
        }
        items.push_end(units.len);
        ids.push_fixed(&[7]);
        let columns = vec![items, tuples, units, ids];

        let outcome = view.transform(Batch { len: 1, columns }).unwrap();

        let names = Vec::from_iter(view.computed.iter().map(|field| &field.name));
        assert_eq!(names, ["units", "order_id"]);
        assert_eq!(plan.outputs[0].copied, ["note"]);
        assert_eq!(outcome.outputs[0].computed.columns[0].values, [3, 4]);
        assert_eq!(outcome.outputs[0].computed.columns[1].values, [7, 7]);
    }

    #[test]
    fn a_config_that_does_not_suit_the_stream_is_refused() {
        let cases = [
            (r#"{"explode":"id"}"#, "is not an Array"),
            (r#"{"keep":[],"rename":{"id":"a"}}"#, "`rename` has \"id\""),
            (r#"{"where":[{"column":"items"}]}"#, "is not a scalar"),
            (r#"{"where":[{"column":"id","value":""}]}"#, "does not fit"),
        ];

        for (config, expected) in cases {
            let Error(reason) = Select::configure(config, &orders()).err().unwrap();

            assert!(reason.contains(expected), "{config}: {reason}");
        }
    }
}
