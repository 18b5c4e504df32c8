//! Binds a view's outputs to its tables as they are now.

use std::sync::Arc;

use weirhouse_clickhouse::{Binding, Hazard, Table, TargetReport};
use weirhouse_decode::Format;
use weirhouse_transform::{Delivery, Source, Target, View, check_marks_deletes};

use super::columns;
use super::error::{PlacedByFiles, TableError};
use super::loss_policy::LossPolicy;
use super::materialized_views::check_materialized_views;
use super::query::{bind_query, describe_query, unstable_placement};
use super::routed::bind_routed_view;
use crate::{Host, StreamConfig, StreamError};

pub(crate) struct BoundTable {
    pub target: Target,
    pub report: TargetReport,
    pub warnings: Vec<String>,
}

pub(super) struct BoundView {
    pub view: View,
    /// Set if a row's shard or partition can change with the version of a file, to why.
    pub placed_by_files: Option<PlacedByFiles>,
    pub warnings: Vec<String>,
}

/// Completes the binding, and refuses a table on which the delivery cannot be kept.
pub(crate) async fn bind_table(
    host: &Host,
    table: &Table,
    mut binding: Binding,
    delivery: Delivery,
) -> Result<BoundTable, StreamError> {
    let sink = &host.services().sink;
    let sent = binding.always_filled_columns(table);
    let report = sink.check_target(&table.name, &sent).await?;

    let is_exactly_once = delivery == Delivery::ExactlyOnce;
    let mut findings = Vec::new();
    let mut warnings = Vec::new();
    for finding in report.findings() {
        if finding.hazard.refuses(is_exactly_once) {
            findings.push(finding.text.clone());
        } else {
            warnings.push(finding.text.clone());
        }
    }
    if !findings.is_empty() {
        let error = if report.has(Hazard::Unusable) {
            TableError::Unusable { findings }
        } else {
            TableError::CannotDeduplicate { findings }
        };
        return Err(StreamError::table(error));
    }

    binding.work_around(report.server_bugs(), table);
    binding.check_by(report.rules(), table);
    // An at-least-once view does not notice when its table is swapped for one with another key.
    if is_exactly_once {
        binding.sort_by(report.sorting_key(), table);
    }
    let target = Target {
        binding,
        spends_tokens: report.spends_tokens(),
        checked: Arc::new(report.to_checked(is_exactly_once)),
        materialized_views: report.materialized_views().clone(),
        can_refuse: report.rules().can_refuse(),
        may_store_in_part: report.rules().may_store_in_part(),
    };
    Ok(BoundTable {
        target,
        report,
        warnings,
    })
}

/// Reads and checks the table of each of the view's outputs, and returns the view with its targets.
/// `given` is the stream as the config file has it.
pub(super) async fn bind_view(
    host: &Host,
    given: &StreamConfig,
    view: &View,
    source: Source<'_>,
    loss_policy: LossPolicy,
) -> Result<BoundView, StreamError> {
    if let Some(router) = &view.router {
        return bind_routed_view(host, given, view, router, source, loss_policy).await;
    }

    let mut targets = Vec::new();
    let mut placed_by_files = None;
    let mut warnings = Vec::new();
    let query = describe_query(host, view).await?;
    for (output, name) in view.tables.iter().enumerate() {
        let table = host.services().sink.table(name).await?;
        if view.last_step.is_none() && query.is_none() {
            check_copied_table(host, given, view, &table, source, loss_policy)?;
            check_marks_deletes(&given.decode, view.chain.output(), &table)
                .map_err(StreamError::table)?;
        }
        let binding = match &query {
            Some(query) => bind_query(host, view, query, &table, source.decoder.rules()).await?,
            None => bind_output(view, output, &table, source)?,
        };
        let bound = bind_table(host, &table, binding, view.config.delivery).await?;
        check_materialized_views(host, given, view, &bound.report, loss_policy).await?;
        let from_files = view.columns_from_files(output, source, query.as_ref());
        let mut placing = from_files.intersection(bound.report.placing_columns());
        if let Some(column) = placing.next()
            && view.config.delivery == Delivery::ExactlyOnce
        {
            let cause = PlacedByFiles {
                table: name.clone(),
                column: column.clone(),
            };
            warnings.push(format!(
                "{cause}; the view will be held if a host must finish a block without the version that began it"
            ));
            placed_by_files = Some(cause);
        }
        if let Some(query) = &query
            && view.config.delivery == Delivery::ExactlyOnce
        {
            warnings.extend(unstable_placement(query, &table, &bound.report));
        }
        warnings.extend(bound.warnings);
        if let Some(warning) = unfilled_columns(&table, &bound.target.binding) {
            warnings.push(warning);
        }
        targets.push(bound.target);
    }
    Ok(BoundView {
        view: view.with_targets(targets),
        placed_by_files,
        warnings,
    })
}

fn bind_output(
    view: &View,
    output: usize,
    table: &Table,
    source: Source<'_>,
) -> Result<Binding, StreamError> {
    let fields = view.columns_for(output, table, source);
    if fields.is_empty() {
        return Err(StreamError::table(TableError::NoSharedColumn(
            table.name.clone(),
        )));
    }
    Binding::new(table, fields, source.decoder.rules()).map_err(StreamError::table)
}

/// Fails if the table has lost a column that the view was filling. A view without a step sends
/// whatever columns its table shares with the stream, so nothing else would notice one going.
fn check_copied_table(
    host: &Host,
    given: &StreamConfig,
    view: &View,
    table: &Table,
    source: Source<'_>,
    loss_policy: LossPolicy,
) -> Result<(), StreamError> {
    let layout = &given.decode.value;
    let has_registry_schema =
        layout.framed && matches!(layout.format, Format::Avro | Format::Protobuf);
    let columns_come_from_tables =
        layout.columns.is_none() && layout.schema.is_empty() && !has_registry_schema;
    if columns_come_from_tables {
        // `infer_columns` skipped a table with an unsupported column. Raise that error again here, so
        // that the view is held.
        columns::fields_of(table, layout.format)?;
    }
    if loss_policy == LossPolicy::Accept {
        return Ok(());
    }

    for column in host.history().filled(&given.name, &view.name, &table.name) {
        // A column that has also left the config was removed on purpose.
        let is_still_given = columns_come_from_tables || stream_has_column(source, &column);
        if !table.takes(&column) && is_still_given {
            let table = table.name.clone();
            return Err(StreamError::table(TableError::LostColumn { table, column }));
        }
    }
    Ok(())
}

/// Whether the stream has a field of this name, or a Nested of which this is a member.
fn stream_has_column(source: Source<'_>, column: &str) -> bool {
    source.chain.output().fields().iter().any(|field| {
        let rest = column.strip_prefix(&field.name);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

/// A warning about the columns that get no value and have no default, which may be misspelt.
fn unfilled_columns(table: &Table, binding: &Binding) -> Option<String> {
    let without_default = table
        .columns
        .iter()
        .filter(|column| column.default_kind.is_empty());
    let filled = binding.filled_columns();
    let unfilled = without_default.filter(|column| !filled.contains(&column.name));
    let names: Vec<&str> = unfilled.map(|column| column.name.as_str()).collect();
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "nothing fills the columns {names:?} of {}; check the names, or give them a DEFAULT",
        table.name
    ))
}
