//! Keeps and renames columns, filters by simple conditions, and explodes an array.

mod condition;

use std::collections::BTreeMap;

use condition::{Condition, Test};
use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Batch, Column, Field, Kind, Outcome, Output, Plan, Rows, View};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    /// The default is every declared column.
    keep: Option<Vec<String>>,
    /// From the stream's name, or an exploded member's, to the table's.
    rename: BTreeMap<String, String>,
    /// A row is kept if all of these hold.
    r#where: Vec<Condition>,
    /// An array that gives a row for each item. A tuple's members become columns.
    explode: Option<String>,
}

/// A column that is computed: its places in the input and the output, and whether it is of the exploded item.
struct Move {
    from: usize,
    to: usize,
    of_item: bool,
}

struct Select {
    /// Each reads the input column at its own place.
    tests: Vec<Test>,
    moves: Vec<Move>,
    /// The exploded array's place in the input.
    array: Option<usize>,
    computed: Vec<Field>,
}

impl View for Select {
    fn configure(config: &str, source: &[Field]) -> Result<(Self, Plan), Error> {
        let Config {
            keep,
            mut rename,
            r#where,
            explode,
        } = raw::config(config)?;
        let tests = r#where
            .into_iter()
            .map(|condition| condition.compile(source));
        let (tests, mut reads): (Vec<_>, Vec<_>) = tests.collect::<Result<_, _>>()?;
        let mut view = Self {
            tests,
            moves: Vec::new(),
            array: None,
            computed: Vec::new(),
        };
        let mut compute = |reads: &[Field], from: usize, name: String, of_item: bool| {
            let to = view.computed.len();
            view.moves.push(Move { from, to, of_item });
            view.computed
                .extend_from_slice(raw::subtree(&reads[from..]));
            view.computed[to].name = name;
        };
        if let Some(name) = &explode {
            let (fields, at) = (raw::as_bytes(raw::find(source, name)?), reads.len());
            if fields[0].kind != Kind::Array {
                return Err(format!("{name:?} is not an Array, and so cannot be exploded").into());
            }
            reads.extend(fields);
            let members = raw::children(&reads[at + 1..]).map(|member| at + 1 + member);
            let mut named: Vec<_> = members.map(|from| (from, &reads[from].name)).collect();
            if named.first().is_none_or(|(_, name)| name.is_empty()) {
                named = vec![(at + 1, name)];
            }
            for (from, name) in named {
                compute(
                    &reads,
                    from,
                    rename.remove(name).unwrap_or_else(|| name.clone()),
                    true,
                );
            }
            view.array = Some(at);
        }
        let mut copied = Vec::new();
        for name in keep.unwrap_or_else(|| raw::declared(source).map(String::from).collect()) {
            match rename.remove(&name) {
                _ if explode.as_ref() == Some(&name) => {}
                None => copied.push(name),
                Some(new) => {
                    let from = reads.len();
                    reads.extend(raw::as_bytes(raw::find(source, &name)?));
                    compute(&reads, from, new, false);
                }
            }
        }
        if let Some(name) = rename.keys().next() {
            return Err(format!(
                "`rename` has {name:?}, which is not among the columns that are kept"
            )
            .into());
        }
        let outputs = vec![Output {
            name: "rows".into(),
            computed: view.computed.clone(),
            copied,
        }];
        Ok((view, Plan { reads, outputs }))
    }

    fn transform(&self, input: Batch) -> Result<Outcome, Error> {
        let (mut columns, mut origins) = (vec![Column::default(); self.computed.len()], Vec::new());
        let kept = |row: &usize| {
            self.tests
                .iter()
                .zip(&input.columns)
                .all(|(test, column)| test.holds(column, *row))
        };
        for row in (0..input.len as usize).filter(kept) {
            for item in self.array.map_or(0..1, |at| input.columns[at].span(row)) {
                for &Move { from, to, of_item } in &self.moves {
                    let at = if of_item { item } else { row };
                    raw::copy_row(
                        &self.computed[to..],
                        &input.columns[from..],
                        at,
                        &mut columns[to..],
                    );
                }
                origins.push(row as u32);
            }
        }
        Ok(Outcome {
            outputs: vec![Rows::new(origins.len(), columns, Some(origins))],
            rejects: Vec::new(),
        })
    }
}

weirhouse_sdk::export!(Select);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_passes_no_comparison() {
        let mut column = Column::default();
        [4i128, 5, 6, 0]
            .iter()
            .for_each(|number| column.push_fixed(&number.to_le_bytes()));
        column.make_last_null();
        for (condition, kept) in [
            (r#""op":">=","value":5"#, &[1, 2][..]),
            (r#""op":"!=","value":5"#, &[0, 2]),
            (r#""op":"<","value":4.5"#, &[0]),
            (r#""op":"in","value":[4,6]"#, &[0, 2]),
            (r#""op":"is null""#, &[3]),
        ] {
            let config = format!(r#"{{"where":[{{"column":"n",{condition}}}]}}"#);
            let (view, _) = Select::configure(&config, &[Field::new("n", Kind::Int(32))]).unwrap();
            let outcome = view
                .transform(Batch {
                    len: 4,
                    columns: vec![column.clone()],
                })
                .unwrap();
            assert_eq!(
                outcome.outputs[0].origins.as_deref(),
                Some(kept),
                "{condition}"
            );
        }
    }
}
