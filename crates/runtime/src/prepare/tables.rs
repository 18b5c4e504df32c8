//! Binds a view's outputs to its tables as they are now.

use weirhouse_clickhouse::{Binding, Table};
use weirhouse_decode::{Decoder, Format};
use weirhouse_transform::{Delivery, Target, View};
use weirhouse_types::{Field, Rules};

use super::{LostColumns, columns};
use crate::{Host, StreamConfig, StreamError};

pub(crate) struct BoundTable {
    pub target: Target,
    pub warnings: Vec<String>,
}

pub(super) struct BoundView {
    pub view: View,
    pub warnings: Vec<String>,
}

/// Binds the fields, and refuses a table on which the delivery cannot be kept.
pub(crate) async fn bind_table(
    host: &Host,
    table: &Table,
    fields: Vec<(usize, &Field)>,
    rules: &Rules,
    delivery: Delivery,
) -> Result<BoundTable, StreamError> {
    let sink = &host.services.sink;
    let binding = Binding::new(table, fields, rules).map_err(StreamError::table)?;
    let never_null = binding.fields().filter(|field| !field.ty.is_nullable());
    let found = sink
        .deduplication(
            &table.name,
            never_null.map(|field| field.name.clone()).collect(),
        )
        .await?;
    let mut problems = [found.until_switch, found.problems].concat();
    if let Some(local) = found.not_replicated.first()
        && sink.fails_over()
        && !found.distributed
    {
        problems.push(format!("{local} is not replicated, so a retry on another server repeats rows; give one ClickHouse URL"));
    }
    if delivery == Delivery::ExactlyOnce && !problems.is_empty() {
        let problems = problems.join("\n  ");
        return Err(StreamError::table(format!(
            "{problems}\n  or accept duplicates with delivery = \"at-least-once\""
        )));
    }
    let spends_tokens = !found.not_replicated.is_empty() || !found.unchecked.is_empty();
    Ok(BoundTable {
        target: Target {
            binding,
            spends_tokens,
        },
        warnings: [problems, found.unchecked].concat(),
    })
}

/// `given` is the stream as the config file has it.
pub(super) async fn bind_view(
    host: &Host,
    given: &StreamConfig,
    view: &View,
    decoder: &Decoder,
    lost_columns: LostColumns,
) -> Result<BoundView, StreamError> {
    let mut targets = Vec::new();
    let mut warnings = Vec::new();
    for (output, name) in view.tables.iter().enumerate() {
        let table = host.services.sink.table(name).await?;
        if view.plugin.is_none() {
            check_copied_table(host, given, view, &table, decoder, lost_columns)?;
        }
        let fields = view.columns_for(output, &table, decoder);
        if fields.is_empty() {
            return Err(StreamError::table(format!(
                "{} has none of the stream's columns; names must match exactly",
                table.name
            )));
        }
        let bound = bind_table(host, &table, fields, decoder.rules(), view.config.delivery).await?;
        warnings.extend(bound.warnings);
        warnings.extend(unfilled_columns(&table, &bound.target.binding));
        targets.push(bound.target);
    }
    Ok(BoundView {
        view: view.with_targets(targets),
        warnings,
    })
}

/// A view without a plugin sends whatever columns its table shares with the stream, so nothing else would notice one going.
fn check_copied_table(
    host: &Host,
    given: &StreamConfig,
    view: &View,
    table: &Table,
    decoder: &Decoder,
    lost_columns: LostColumns,
) -> Result<(), StreamError> {
    let layout = &given.decode.value;
    let has_registry_schema =
        layout.framed && matches!(layout.format, Format::Avro | Format::Protobuf);
    let columns_come_from_tables =
        layout.columns.is_none() && layout.schema.is_empty() && !has_registry_schema;
    if columns_come_from_tables {
        // Such a table gave the stream none of its columns.
        columns::fields_of(table, layout.format)?;
    }
    if lost_columns == LostColumns::Accept {
        return Ok(());
    }
    let stream_has = |column: &str| {
        let is_member_of = |field: &Field| {
            column
                .strip_prefix(&field.name)
                .is_some_and(|rest| rest.starts_with('.'))
        };
        decoder
            .fields()
            .iter()
            .any(|field| field.name == column || is_member_of(field))
    };
    for column in host.columns.filled(&given.name, &view.name, &table.name) {
        // A column that has also left the config was removed on purpose.
        if !table.takes(&column) && (columns_come_from_tables || stream_has(&column)) {
            let cure = "put it back, or reload the host to go on without it";
            return Err(StreamError::table(format!(
                "{} no longer has the column {column:?}; {cure}",
                table.name
            )));
        }
    }
    Ok(())
}

/// A misspelt name shows as a column that stays empty.
fn unfilled_columns(table: &Table, binding: &Binding) -> Option<String> {
    let without_default = table
        .columns
        .iter()
        .filter(|column| column.default_kind.is_empty());
    let unfilled =
        without_default.filter(|column| binding.fields().all(|field| field.name != column.name));
    let names: Vec<&str> = unfilled.map(|column| column.name.as_str()).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "nothing fills the columns {names:?} of {}; check the names, or give them a DEFAULT",
        table.name
    ))
}
