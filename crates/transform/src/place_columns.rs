//! Fills a table's `_topic`, `_partition` and `_offset` for a plugin that does not give them.
//!
//! Each row of a plugin has an origin, so the host can take them from that row. To a binding they follow the
//! output's own columns, in the order of [`PLACE_COLUMNS`].

use weirhouse_clickhouse::{PLACE_COLUMNS, Table};
use weirhouse_sandbox::Rows;
use weirhouse_types::{
    Batch, Builder, Column, Field, Rules, Strictness, TakeError, Type, check_convertible,
};

use crate::step::Step;
use crate::view::{Target, View};

impl View {
    /// The index of each of the [`PLACE_COLUMNS`] among those that the last step is given.
    pub(crate) fn place_indexes(&self) -> Vec<usize> {
        let fields = self.chain.output().fields();
        let index_of = |name| fields.iter().position(|field| field.name == name);
        PLACE_COLUMNS.into_iter().filter_map(index_of).collect()
    }

    /// The place columns that the table takes and the output lacks, each with its index for the binding.
    pub(crate) fn place_columns_for(
        &self,
        step: &Step,
        output_fields: &[Field],
        table: &Table,
    ) -> Vec<(usize, &Field)> {
        let mut columns = Vec::new();
        for (position, index) in self.place_indexes().into_iter().enumerate() {
            let field = &self.chain.output().fields()[index];
            let is_in_output = output_fields.iter().any(|other| other.name == field.name);
            if !is_in_output && can_take(table, field) {
                columns.push((output_fields.len() + position, field));
            }
        }
        if !columns.is_empty() && step.transform().is_aggregate() {
            return Vec::new();
        }
        columns
    }

    /// Whether the host fills a place column for any of the view's tables.
    pub(crate) fn sends_place_columns(&self, step: &Step) -> bool {
        let outputs = step.transform().plan().outputs().iter();
        let mut pairs = outputs.zip(&self.targets);
        pairs.any(|(output, target)| reads_beyond(target, output.fields().len()))
    }
}

fn can_take(table: &Table, field: &Field) -> bool {
    let column_type = table.column(&field.name).map(|column| &column.ty);
    let Some(Ok(column_type)) = column_type else {
        return false;
    };
    table.takes(&field.name) && check_convertible(&field.ty, column_type, Strictness::Parse).is_ok()
}

fn reads_beyond(target: &Target, column_count: usize) -> bool {
    target.binding.sources().any(|index| index >= column_count)
}

/// The columns of a step's input that say where each row is in Kafka.
#[derive(Default)]
pub(crate) struct Places(Vec<Column>);

impl Places {
    pub(crate) fn of_input(view: &View, input: &Batch) -> Self {
        let indexes = view.place_indexes().into_iter();
        Self(
            indexes
                .filter_map(|index| input.columns[index].clone())
                .collect(),
        )
    }

    /// Adds the place columns to an output's columns, if its table takes any. Rows that have no origins get defaults.
    pub(crate) fn append_to(&self, rows: &mut Rows, target: &Target) -> Result<(), TakeError> {
        if !reads_beyond(target, rows.columns.len()) {
            return Ok(());
        }
        for place in &self.0 {
            let column = match &rows.origins {
                Some(origins) => place.take_rows(origins)?,
                None => missing_values(place.ty(), rows.len),
            };
            rows.columns.push(column);
        }
        Ok(())
    }
}

/// A column of what a missing key gives.
pub(crate) fn missing_values(ty: &Type, row_count: usize) -> Column {
    let mut builder = Builder::new(ty, &Rules::default());
    for _ in 0..row_count {
        builder.push_missing();
    }
    builder.finish()
}
