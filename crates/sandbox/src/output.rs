//! Checks what a guest returned, before Arrow or any table sees it, and gathers the copied columns.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use weirhouse_types::{Batch, Cells, Column, Reject};

use crate::guest::cut;
use crate::plan::Output;
use crate::wit::view;
use crate::{CallError, Plan};

/// One output's rows from one call, in the order of their origins.
#[derive(Clone, Debug)]
pub struct Rows {
    pub len: usize,
    /// As in [`Output::fields`].
    pub columns: Vec<Column>,
    /// The batch's row behind each. An aggregate has none.
    pub origins: Option<Vec<u32>>,
}

/// What one call gave. A batch has several only if it had to be halved.
#[derive(Clone, Debug)]
pub struct Piece {
    pub outputs: Vec<Rows>,
    /// No output has a row from these.
    pub rejects: Vec<Reject>,
}

impl Rows {
    /// Keeps these rows, in this order.
    pub fn take(&self, rows: &[u32]) -> Result<Self, String> {
        let columns = self
            .columns
            .iter()
            .map(|column| column.take(rows))
            .collect::<Result<_, _>>()?;
        let origins = self
            .origins
            .as_ref()
            .map(|origins| rows.iter().map(|row| origins[*row as usize]).collect());
        Ok(Self {
            len: rows.len(),
            columns,
            origins,
        })
    }
}

impl Piece {
    /// `rows` are the batch's rows that the guest was given, and `room` is the limit on bytes.
    #[doc(hidden)]
    pub fn check(
        outcome: view::Outcome,
        plan: &Plan,
        batch: &Batch,
        rows: &[u32],
        room: usize,
    ) -> Result<Self, CallError> {
        if outcome.outputs.len() != plan.outputs.len() {
            return Err(format!(
                "it returned {} outputs, and its plan has {}",
                outcome.outputs.len(),
                plan.outputs.len()
            )
            .into());
        }
        let (mut rejected, mut rejects) = (vec![false; rows.len()], Vec::new());
        for view::Reject { row, reason } in outcome.rejects {
            let seen = rejected
                .get_mut(row as usize)
                .ok_or_else(|| format!("it rejected row {row} of {}", rows.len()))?;
            if !std::mem::replace(seen, true) {
                rejects.push(Reject {
                    row: rows[row as usize],
                    reason: cut(reason),
                });
            }
        }
        let mut call = Call {
            batch,
            rows,
            rejected,
            room,
        };
        let mut outputs = Vec::new();
        for (given, output) in outcome.outputs.into_iter().zip(&plan.outputs) {
            outputs.push(call.gather(given, output).map_err(|error| match error {
                CallError::Failed(cause) => format!("output {:?}: {cause}", output.name).into(),
                other => other,
            })?);
        }
        Ok(Self { outputs, rejects })
    }
}

/// One call, while its outputs are checked.
struct Call<'a> {
    batch: &'a Batch,
    /// The batch's rows that the guest was given.
    rows: &'a [u32],
    /// For each of `rows`.
    rejected: Vec<bool>,
    /// The bytes that the outputs may still take.
    room: usize,
}

impl Call<'_> {
    fn spend(&mut self, bytes: usize) -> Result<(), CallError> {
        self.room = self
            .room
            .checked_sub(bytes)
            .ok_or(CallError::OutputTooLarge)?;
        Ok(())
    }

    fn gather(&mut self, given: view::Rows, output: &Output) -> Result<Rows, CallError> {
        let computed = self.computed_rows(given.computed, output)?;
        let Some(origins) = given.origins else {
            if !output.copied.is_empty() {
                return Err(CallError::Failed(
                    "it copies columns, so each row needs an origin".into(),
                ));
            }
            return Ok(computed);
        };
        let mut rows = self.with_origins(computed, &origins)?;
        let mut columns = self.copied_columns(&rows, output)?;
        for (index, column) in rows.columns.into_iter().enumerate() {
            if !output.holds_item_index(index) {
                columns.push(column);
            }
        }
        rows.columns = columns;
        Ok(rows)
    }

    fn computed_rows(&mut self, given: view::Batch, output: &Output) -> Result<Rows, CallError> {
        let len = given.len as usize;
        for column in &given.columns {
            self.spend(column.validity.len() + column.offsets.len() + column.values.len())?;
        }
        let mut given = given.columns.into_iter();
        let mut columns = Vec::new();
        for wire in &output.computed {
            let invalid =
                |cause: String| format!("column {:?} is invalid: {cause}", wire.field.name);
            let column = wire.column(&mut given).map_err(invalid)?;
            if column.len() != len {
                return Err(invalid(format!(
                    "it has {} rows, and its batch has {len}",
                    column.len()
                ))
                .into());
            }
            columns.push(column);
        }
        if given.next().is_some() {
            return Err(CallError::Failed(
                "it has more columns than its schema".into(),
            ));
        }
        Ok(Rows {
            len,
            columns,
            origins: None,
        })
    }

    /// Puts the rows in the order of their origins, and drops those of rejected ones.
    fn with_origins(&self, mut computed: Rows, origins: &[u32]) -> Result<Rows, String> {
        if origins.len() != computed.len {
            return Err(format!(
                "it has {} rows and {} origins",
                computed.len,
                origins.len()
            ));
        }
        if let Some(origin) = origins
            .iter()
            .find(|origin| **origin as usize >= self.rows.len())
        {
            return Err(format!("an origin is row {origin} of {}", self.rows.len()));
        }
        computed.origins = Some(
            origins
                .iter()
                .map(|origin| self.rows[*origin as usize])
                .collect(),
        );
        if origins.is_sorted() && !self.rejected.contains(&true) {
            return Ok(computed);
        }
        let is_kept = |row: &u32| !self.rejected[origins[*row as usize] as usize];
        let mut kept = Vec::from_iter((0..computed.len as u32).filter(is_kept));
        kept.sort_by_key(|row| origins[*row as usize]);
        computed.take(&kept)
    }

    fn copied_columns(
        &mut self,
        computed: &Rows,
        output: &Output,
    ) -> Result<Vec<Column>, CallError> {
        let origins = computed.origins.as_deref().unwrap_or_default();
        // Each row's item among all the items of an array, by the array's place.
        let mut items_of_arrays = BTreeMap::new();
        let mut columns = Vec::new();
        for copied in &output.copied {
            let source = self.batch.columns[copied.column].as_ref();
            let source = source
                .ok_or_else(|| "a copied column was not decoded".to_owned())?
                .cells();
            let Some(item) = copied.item else {
                columns.push(self.take(source, origins)?);
                continue;
            };
            let items = match items_of_arrays.entry(copied.column) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(items(
                    source,
                    origins,
                    &computed.columns[item.index_column],
                )?),
            };
            columns.push(self.take(source.child(0).child(item.member), items)?);
        }
        Ok(columns)
    }

    /// Four bytes can repeat a very large row, so it counts before it copies.
    fn take(&mut self, source: Cells<'_>, rows: &[u32]) -> Result<Column, CallError> {
        self.spend(source.bytes_to_take(rows))?;
        Ok(source.take(rows)?)
    }
}

/// For each origin, the place among all of the array's items of its item with this index.
fn items(array: Cells<'_>, origins: &[u32], indexes: &Column) -> Result<Vec<u32>, String> {
    let offsets = array.offsets();
    let indexes = indexes.cells().values().as_chunks().0;
    let mut items = Vec::with_capacity(origins.len());
    for (origin, index) in origins.iter().zip(indexes) {
        let first = offsets[*origin as usize] as u32;
        let count = offsets[*origin as usize + 1] as u32 - first;
        let index = u32::from_le_bytes(*index);
        if index >= count {
            return Err(format!(
                "a row copies from item {index} of an array of {count}; the first item is 0"
            ));
        }
        items.push(first + index);
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use weirhouse_types::{Builder, Field, Rules, Value};

    use super::*;

    fn source() -> Field {
        Field::new(
            "items",
            "Array(Tuple(n UInt8, text String))".parse().unwrap(),
        )
    }

    /// Three rows, whose items have the texts `a` and `b`, none, and `c`.
    fn batch() -> Batch {
        let mut arrays = Builder::new(&source().ty, &Rules::default());
        for texts in [&["a", "b"][..], &[], &["c"]] {
            for text in texts {
                let item = arrays.child(0);
                item.child(0).push_missing();
                item.child(1).push(Value::Text(text.as_bytes())).unwrap();
                item.end_row().unwrap();
            }
            arrays.end_row().unwrap();
        }
        Batch {
            len: 3,
            columns: vec![Some(arrays.finish())],
        }
    }

    fn plan(copied: &str, index_kind: view::Kind) -> Result<Plan, String> {
        let index = view::Field {
            name: "items[]".into(),
            kind: index_kind,
            nullable: false,
        };
        let output = view::Output {
            name: "out".into(),
            computed: vec![index],
            copied: vec![copied.into()],
        };
        let declared = view::Plan {
            reads: Vec::new(),
            outputs: vec![output],
        };
        Plan::new(&declared, &[source()])
    }

    /// The guest was given the batch's rows 0 and 2, and returns these origins and indexes.
    fn copied_texts(origins: &[u32], indexes: &[u32], room: usize) -> Result<String, CallError> {
        let len = origins.len() as u32;
        let column = view::Column {
            len,
            validity: Vec::new(),
            offsets: Vec::new(),
            values: indexes
                .iter()
                .flat_map(|index| index.to_le_bytes())
                .collect(),
        };
        let rows = view::Rows {
            computed: view::Batch {
                len,
                columns: vec![column],
            },
            origins: Some(origins.into()),
        };
        let outcome = view::Outcome {
            outputs: vec![rows],
            rejects: Vec::new(),
        };
        let plan = plan("items[].text", view::Kind::Uint(32))?;
        let piece = Piece::check(outcome, &plan, &batch(), &[0, 2], room)?;
        let [texts] = &piece.outputs[0].columns[..] else {
            panic!("the index is not a column of the output");
        };
        Ok(String::from_utf8_lossy(texts.cells().values()).into())
    }

    #[test]
    fn an_items_members_are_copied_by_its_index_in_the_origins_array() {
        assert_eq!(
            copied_texts(&[1, 0, 0, 0], &[0, 1, 0, 1], 1000).unwrap(),
            "babc"
        );
    }

    #[test]
    fn an_index_past_its_own_array_fails_the_call() {
        let error = copied_texts(&[0], &[2], 1000).unwrap_err().to_string();
        assert!(error.contains("item 2 of an array of 2"), "{error}");
    }

    #[test]
    fn copied_members_count_against_the_output_limit() {
        // Each row has an index and an offset of four bytes, and one letter.
        assert!(copied_texts(&[0; 10], &[0; 10], 90).is_ok());
        assert!(matches!(
            copied_texts(&[0; 10], &[0; 10], 89),
            Err(CallError::OutputTooLarge)
        ));
    }

    #[test]
    fn a_plan_that_copies_from_items_needs_the_member_and_a_u32_index() {
        for (copied, index_kind, cause) in [
            ("items[].txet", view::Kind::Uint(32), "member \"txet\""),
            (
                "itmes[].text",
                view::Kind::Uint(32),
                "which the stream lacks",
            ),
            ("items[].text", view::Kind::Uint(64), "as the UInt32"),
        ] {
            let error = plan(copied, index_kind).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
