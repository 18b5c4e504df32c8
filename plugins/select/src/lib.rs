//! Keeps and renames columns, filters rows by conditions, and explodes arrays.

mod columns;
mod comparison;
mod condition;
mod input;
mod planner;
mod time;

use std::collections::BTreeMap;

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Batch, Column, Field, Keep, Outcome, Plan, Rows, View};

use crate::columns::{Columns, Explode};
use crate::comparison::Truth;
use crate::condition::{Condition, Filter};
use crate::input::InputLayout;
use crate::planner::{OutputLayout, Planner};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The source's columns to keep. The default is `"*"`, for every declared one.
    keep: Option<Keep>,
    /// From a kept column's name, or an exploded member's name or path, to its name in the table.
    rename: BTreeMap<String, String>,
    /// A row is kept if all of these hold. They may test the exploded items.
    #[serde(rename = "where")]
    conditions: Vec<Condition>,
    /// An array that gives a row for each item, or several, each inside the items of the one before.
    /// A tuple's members become columns.
    explode: Option<Explode>,
}

struct Select {
    /// For each level, the filters that can first be decided there.
    filters_by_level: Vec<Vec<Filter>>,
    /// The index in the input of each exploded array, outermost first.
    arrays: Vec<usize>,
    layout: OutputLayout,
    /// The output's schema, without the columns that the host copies.
    computed: Vec<Field>,
}

/// The rows that one call has given so far.
struct Selected {
    columns: Vec<Column>,
    origins: Vec<u32>,
}

impl View for Select {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let config: Config = raw::config(config)?;
        let exploded = match config.explode {
            Some(explode) => explode.into_names(source),
            None => Vec::new(),
        };
        let columns = Columns::new(source, &exploded)?;
        let mut input = InputLayout::default();

        let mut filters_by_level = Vec::new();
        filters_by_level.resize_with(exploded.len() + 1, Vec::new);
        for condition in config.conditions {
            let filter = Filter::new(condition, &columns, &mut input)?;
            filters_by_level[filter.level()].push(filter);
        }

        let kept = config.keep.unwrap_or(Keep::All).copied(source, &[]);
        let mut planner = Planner::new(&columns, &mut input, config.rename);
        planner.keep_items(&kept)?;
        for name in kept {
            if exploded.first() == Some(&name) {
                planner.leave_out(&name);
            } else {
                planner.keep(name)?;
            }
        }
        let (output, layout) = planner.finish()?;
        input.read_arrays(columns.of_items());

        let view = Self {
            filters_by_level,
            arrays: input.arrays,
            layout,
            computed: output.computed.clone(),
        };
        let plan = Plan {
            reads: input.reads,
            outputs: vec![output],
        };
        Ok((view, plan))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let mut selected = Selected {
            columns: vec![Column::default(); self.computed.len()],
            origins: Vec::new(),
        };

        let mut rows = vec![0; self.filters_by_level.len()];
        for row in 0..input.len as usize {
            rows[0] = row;
            self.visit(&input.columns, 0, &mut rows, &mut selected);
        }

        let Selected { columns, origins } = selected;
        Ok(Outcome {
            outputs: vec![Rows::new(origins.len(), columns, Some(origins))],
            rejects: Vec::new(),
        })
    }
}

impl Select {
    /// Walks the exploded arrays depth first, and gives a row for each innermost item that passes.
    ///
    /// `rows[0]` is the batch's row, and `rows[n]` is the item at level `n`, counted over the whole batch.
    /// They are set up to and including `level`.
    fn visit(&self, input: &[Column], level: usize, rows: &mut [usize], selected: &mut Selected) {
        let mut filters = self.filters_by_level[level].iter();
        if !filters.all(|filter| filter.test(input, rows) == Truth::True) {
            return;
        }

        let Some(&array) = self.arrays.get(level) else {
            self.write_row(input, rows, selected);
            return;
        };
        for item in input[array].span(rows[level]) {
            rows[level + 1] = item;
            self.visit(input, level + 1, rows, selected);
        }
    }

    fn write_row(&self, input: &[Column], rows: &[usize], selected: &mut Selected) {
        for route in &self.layout.routes {
            raw::copy_row(
                &self.computed[route.output..],
                &input[route.input.index..],
                rows[route.input.level],
                &mut selected.columns[route.output..],
            );
        }

        if let Some(column) = self.layout.item_index {
            // The host counts items from the start of the row's own array.
            let first_item = input[self.arrays[0]].span(rows[0]).start;
            let index = (rows[1] - first_item) as u32;
            selected.columns[column].push_fixed(&index.to_le_bytes());
        }
        selected.origins.push(rows[0] as u32);
    }
}

weirhouse_sdk::export!(Select);

#[cfg(test)]
mod tests {
    use weirhouse_sdk::raw::Kind;

    use super::*;

    /// Which of the rows 4, 5, 6 and NULL pass a condition.
    fn rows_that_pass(condition: &str) -> Vec<u32> {
        rows_where(&format!(r#"{{"column":"n",{condition}}}"#))
    }

    /// The same for a whole entry of `where`, in which the column is `n`.
    fn rows_where(entry: &str) -> Vec<u32> {
        let config = format!(r#"{{"where":[{entry}]}}"#);
        let (view, plan) = Select::configure(&config, &[Field::new("n", Kind::Int(32))]).unwrap();

        let mut column = Column::default();
        for number in [4i128, 5, 6, 0] {
            column.push_fixed(&number.to_le_bytes());
        }
        column.make_last_null();
        let batch = Batch {
            len: column.len,
            columns: vec![column; plan.reads.len()],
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
        let config = r#"{"explode":"items","rename":{"id":"order_id","units":"count"}}"#;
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
        assert_eq!(names, ["count", "order_id"]);
        assert_eq!(plan.outputs[0].copied, ["note"]);
        assert_eq!(outcome.outputs[0].computed.columns[0].values, [3, 4]);
        assert_eq!(outcome.outputs[0].computed.columns[1].values, [7, 7]);
    }

    const IS_4: &str = r#"{"column":"n","value":4}"#;
    const OVER_5: &str = r#"{"column":"n","op":">","value":5}"#;
    const IS_NULL: &str = r#"{"column":"n","op":"is null"}"#;

    fn not(part: &str) -> String {
        format!(r#"{{"not":{part}}}"#)
    }

    fn any(first: &str, second: &str) -> String {
        format!(r#"{{"any":[{first},{second}]}}"#)
    }

    fn all(first: &str, second: &str) -> String {
        format!(r#"{{"all":[{first},{second}]}}"#)
    }

    #[test]
    fn conditions_nest() {
        assert_eq!(rows_where(&any(IS_4, OVER_5)), [0, 2]);
        assert_eq!(rows_where(&not(&any(IS_4, OVER_5))), [1]);
        assert_eq!(
            rows_where(&any(IS_4, &all(&not(IS_4), &not(OVER_5)))),
            [0, 1]
        );
    }

    #[test]
    fn a_null_is_unknown_under_not_unless_another_part_decides() {
        assert_eq!(rows_where(&not(IS_4)), [1, 2]);
        assert_eq!(rows_where(&not(IS_NULL)), [0, 1, 2]);
        assert_eq!(rows_where(&any(IS_4, IS_NULL)), [0, 3]);
        assert_eq!(rows_where(&not(&all(IS_4, &not(IS_NULL)))), [1, 2, 3]);
    }

    /// `id UInt8, orders Array(Tuple(note String, id UInt8, lines Array(Tuple(id UInt8))))`.
    fn customers() -> Vec<Field> {
        vec![
            Field::new("id", Kind::Uint(8)),
            Field::new("orders", Kind::Array),
            Field::new("", Kind::Struct(3)),
            Field::new("note", Kind::Text),
            Field::new("id", Kind::Uint(8)),
            Field::new("lines", Kind::Array),
            Field::new("", Kind::Struct(1)),
            Field::new("id", Kind::Uint(8)),
        ]
    }

    fn read_names(plan: &Plan) -> Vec<&str> {
        let names = plan.reads.iter().map(|field| field.name.as_str());
        names.filter(|name| !name.is_empty()).collect()
    }

    #[test]
    fn a_filter_reads_only_what_it_tests_and_passes_everything_on() {
        let config = r#"{"where":[{"column":"id","value":1}]}"#;

        let (_, plan) = Select::configure(config, &orders()).unwrap();

        assert_eq!(read_names(&plan), ["id"]);
        assert_eq!(plan.outputs[0].copied, ["id", "note", "items"]);
    }

    #[test]
    fn the_host_copies_an_items_members_and_only_the_narrowest_is_read() {
        let config = r#"{"explode":"orders","keep":[]}"#;

        let (_, plan) = Select::configure(config, &customers()).unwrap();

        assert_eq!(read_names(&plan), ["orders", "id"]);
        let copied = ["orders[].note", "orders[].id", "orders[].lines"];
        assert_eq!(plan.outputs[0].copied, copied);
    }

    #[test]
    fn a_name_that_two_levels_have_needs_its_path() {
        let cases = [
            (r#""rename":{}"#, "would both be the column \"id\""),
            (r#""rename":{"id":"a"}"#, "\"id\" is ambiguous"),
            (r#""where":[{"column":"di"}]"#, "orders.id, orders.lines.id"),
        ];

        for (setting, expected) in cases {
            let config = format!(r#"{{"explode":"orders.lines",{setting}}}"#);

            let Error(reason) = Select::configure(&config, &customers()).err().unwrap();

            assert!(reason.contains(expected), "{setting}: {reason}");
        }
    }

    #[test]
    fn a_column_whose_name_has_a_dot_comes_before_a_path() {
        let mut source = orders();
        source.push(Field::new("items.units", Kind::Array));
        source.push(Field::new("", Kind::Uint(8)));
        let renaming = r#"{"explode":"items","rename":{"items.units":"all_units"}}"#;

        let (_, exploded) = Select::configure(r#"{"explode":"items.units"}"#, &source).unwrap();
        let (_, renamed) = Select::configure(renaming, &source).unwrap();

        assert_eq!(read_names(&exploded), ["items.units"]);
        assert_eq!(
            renamed.outputs[0].computed[0],
            Field::new("all_units", Kind::Array)
        );
    }

    fn array_column(ends: &[u32]) -> Column {
        let mut column = Column::default();
        for end in ends {
            column.push_end(*end);
        }
        column
    }

    #[test]
    fn two_levels_give_a_row_for_each_inner_item_that_passes() {
        let config = r#"{
            "explode": ["orders", "lines"],
            "rename": {"orders.id": "order_id", "orders.lines.id": "line_id"},
            "where": [{"any": [
                {"column": "orders.id", "value": 22},
                {"column": "orders.lines.id", "op": "in", "value": [2, 3]}
            ]}]
        }"#;
        let (view, plan) = Select::configure(config, &customers()).unwrap();
        // The first customer has the orders 10 and 11, the second none, and the third 21 and 22.
        let orders = array_column(&[2, 2, 4]);
        let order_ids = [10, 11, 21, 22];
        let lines = array_column(&[2, 2, 4, 5]);
        let line_ids = [1, 2, 3, 4, 5];
        let mut columns: Vec<Column> = Vec::new();
        for (index, field) in plan.reads.iter().enumerate() {
            let column = match field.name.as_str() {
                "orders" => orders.clone(),
                "lines" => lines.clone(),
                "id" if plan.reads[index - 2].name == "orders" => integers(field, &order_ids),
                "id" => integers(field, &line_ids),
                _ => Column::default(),
            };
            columns.push(column);
        }

        let mut outcome = view.transform(Batch { len: 3, columns }).unwrap();

        let rows = outcome.outputs.remove(0);
        let [order_ids, line_ids, order_indexes] = &rows.computed.columns[..] else {
            panic!("there are {} columns", rows.computed.columns.len());
        };
        assert_eq!(plan.outputs[0].copied, ["id", "orders[].note"]);
        assert_eq!(rows.origins.unwrap(), [0, 2, 2]);
        assert_eq!(order_ids.values, [10, 21, 22]);
        assert_eq!(line_ids.values, [2, 3, 5]);
        assert_eq!(
            order_indexes.values,
            [0u32, 0, 1].map(u32::to_le_bytes).concat()
        );
    }

    fn integers(field: &Field, numbers: &[i128]) -> Column {
        let width = field.kind.width().unwrap();
        let mut column = Column::default();
        for number in numbers {
            column.push_fixed(&number.to_le_bytes()[..width]);
        }
        column
    }

    #[test]
    fn a_config_that_does_not_suit_the_stream_is_refused() {
        let cases = [
            (r#"{"explode":"id"}"#, "is not an Array"),
            (r#"{"keep":[],"rename":{"id":"a"}}"#, "`rename` has \"id\""),
            (r#"{"where":[{"column":"items"}]}"#, "is not a scalar"),
            (r#"{"where":[{"column":"id","value":""}]}"#, "does not fit"),
            (r#"{"where":[{"any":[]}]}"#, "is empty"),
            (r#"{"where":[{}]}"#, "exactly one of"),
            (r#"{"where":[{"column":"id","any":[]}]}"#, "exactly one of"),
            (r#"{"where":[{"not":{"op":"<"}}]}"#, "needs a `column`"),
            (r#"{"where":[{"not":[]}]}"#, "`not` takes one condition"),
            (r#"{"where":[{"not":{"colum":"id"}}]}"#, "unknown field"),
            (r#"{"explode":1}"#, "a list of names"),
            (r#"{"explode":"items.units"}"#, "is not an Array"),
            (r#"{"explode":["items","note"]}"#, "they have: units"),
            (r#"{"explode":"items","keep":["units"]}"#, "always kept"),
        ];

        for (config, expected) in cases {
            let Error(reason) = Select::configure(config, &orders()).err().unwrap();

            assert!(reason.contains(expected), "{config}: {reason}");
        }
    }
}
