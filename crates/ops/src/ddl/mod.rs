//! Writes a `CREATE TABLE` for each output of each view.

mod of_query;
mod suggestion;

use std::collections::BTreeMap;

pub use suggestion::SuggestionError;
use weirhouse_clickhouse::{Error, Layout, Merging, NewTable, TableDesign, TableName};
use weirhouse_decode::EnvelopeKind;
use weirhouse_model::ViewName;
use weirhouse_runtime::StreamError;
use weirhouse_runtime::prepare::{Offline, describe_query};
use weirhouse_sandbox::Output;
use weirhouse_transform::{
    Program, RouteError, Router, Step, TableNeed, TableTemplate, View, mirror_table,
};
use weirhouse_types::Field;

use self::of_query::table_of_query;
use self::suggestion::SuggestedTable;
use crate::connections::Connections;

/// The SQL that creates one of a view's tables.
pub struct TableDefinition {
    /// The view that writes to the table.
    pub view: ViewName,
    /// The table, as the config names it.
    pub table: String,
    /// The steps that the table's rows go through, the stream's first. Empty for a view's only plugin.
    pub steps: Vec<StepSummary>,
    /// One statement, or two where there are shards: the local table, and the Distributed table over it.
    pub statements: Result<Vec<String>, DefinitionError>,
}

/// Why a view's table cannot be defined.
#[derive(Debug, thiserror::Error)]
pub enum DefinitionError {
    /// The table that its plugin suggests does not fit its output.
    #[error(transparent)]
    Suggestion(#[from] SuggestionError),
    /// The server does not take its `sql`, or cannot be asked.
    #[error(transparent)]
    Query(#[from] StreamError),
    /// Its `otherwise` table cannot be made.
    #[error(transparent)]
    Otherwise(#[from] RouteError),
    /// Its `table` is a template.
    #[error("its tables are known only once rows name them")]
    Template,
    /// It leaves its columns to its table.
    #[error("its columns are known only once rows come, since the stream has no `columns`")]
    NoColumns,
    /// It mirrors change events, and the config does not say what their key is.
    #[error("its key is known only once rows come, since the stream has no `debezium.key`")]
    NoKey,
}

/// What one step does to the columns.
pub struct StepSummary {
    /// The step's name.
    pub name: String,
    /// The columns that it makes, as against those that it passes on.
    pub makes: Vec<String>,
    /// The columns that it passes on.
    pub passes_on: Vec<String>,
}

impl StepSummary {
    fn new(step: &Step, output: usize) -> Self {
        let mut summary = Self {
            name: step.name().to_owned(),
            makes: Vec::new(),
            passes_on: Vec::new(),
        };
        let output = &step.transform().plan().outputs()[output];
        for (index, field) in output.fields().iter().enumerate() {
            match output.source_of(index) {
                Some(_) => summary.passes_on.push(field.name.clone()),
                None => summary.makes.push(field.name.clone()),
            }
        }
        summary
    }
}

/// Whether the table exists, whatever its columns.
pub fn table_exists(connections: &Connections, table: &str) -> Result<bool, Error> {
    match connections.block_on(connections.clickhouse().table(table)) {
        Ok(_) => Ok(true),
        Err(error) if error.is_missing_table() => Ok(false),
        Err(error) => Err(error),
    }
}

/// Runs the statements of a [`TableDefinition`].
pub fn create_table(connections: &Connections, statements: &[String]) -> Result<(), Error> {
    connections.block_on(connections.clickhouse().create(statements))
}

/// Defines a table for each output of the program's views. ClickHouse is asked only about its shards and
/// replicas, and about any `sql`.
pub fn define_tables(
    connections: &Connections,
    stream: &Offline,
) -> Result<Vec<TableDefinition>, Error> {
    let program = &stream.program;
    let mut database_layouts = BTreeMap::new();
    let mut definitions = Vec::new();
    for (view_index, view) in program.views.iter().enumerate() {
        let tables = tables_of_view(connections, stream, view_index);
        for (index, (name, table)) in tables.into_iter().enumerate() {
            let default_database = connections.clickhouse().database();
            let database = TableTemplate::parse(&name)
                .database_or(default_database)
                .to_owned();
            if !database_layouts.contains_key(&database) {
                let layout = read_layout(connections, &database)?;
                database_layouts.insert(database.clone(), layout);
            }

            definitions.push(TableDefinition {
                view: view.name.clone(),
                table: name,
                steps: summarize_steps(program, view, index),
                statements: table.map(|table| table.statements(&database_layouts[&database])),
            });
        }
    }
    Ok(definitions)
}

/// A table's name as the config has it, and its design.
type NamedTable = (String, Result<NewTable, DefinitionError>);

fn tables_of_view(
    connections: &Connections,
    stream: &Offline,
    view_index: usize,
) -> Vec<NamedTable> {
    let program = &stream.program;
    let view = &program.views[view_index];
    let spec = &stream.config.decode;
    let key = &spec.debezium.key;
    let lacks_key = spec.envelope == Some(EnvelopeKind::Debezium) && key.is_empty();

    let mut tables = Vec::new();
    if let Some(router) = &view.router {
        tables = tables_of_routed_view(program, view, router, key);
    } else {
        for (index, name) in view.tables.iter().enumerate() {
            let table = match connections.block_on(describe_query(connections.host(), view)) {
                Ok(Some(query)) => Ok(table_of_query(name, view, program.source(), &query)),
                Ok(None) => {
                    table_of_output(program, view, index, key).map_err(DefinitionError::from)
                }
                Err(error) => Err(error.in_view(view_index, &view.name).into()),
            };
            tables.push((name.clone(), table));
        }
    }

    // A plain MergeTree would keep every change of a row.
    let only_copies = view.config.steps.is_empty() && view.config.sql.is_none();
    if lacks_key
        && only_copies
        && let Some((_, table @ Ok(_))) = tables.first_mut()
    {
        *table = Err(DefinitionError::NoKey);
    }
    tables
}

/// The tables of a routed view that can be defined before any row is seen.
fn tables_of_routed_view(
    program: &Program,
    view: &View,
    router: &Router,
    key: &[String],
) -> Vec<NamedTable> {
    let mut tables = Vec::new();
    let table = view.config.table().to_owned();
    if router.only_table().is_none() {
        tables.push((table, Err(DefinitionError::Template)));
    } else if !router.has_declared_columns() {
        tables.push((table, Err(DefinitionError::NoColumns)));
    } else {
        tables.push((
            table,
            table_of_output(program, view, 0, key).map_err(DefinitionError::from),
        ));
    }

    if let Some(name) = &router.config().otherwise
        && let Some(place) = router.place().otherwise.clone()
    {
        let from_files = view.columns_from_files(0, program.source(), None);
        let table = TableNeed::of_table(place).new_table(router, from_files);
        tables.push((name.clone(), table.map_err(DefinitionError::from)));
    }
    tables
}

/// `key` is the primary key of the stream's change events, if the config gives one.
fn table_of_output(
    program: &Program,
    view: &View,
    index: usize,
    key: &[String],
) -> Result<NewTable, SuggestionError> {
    let (output, fields) = view.outputs().swap_remove(index);
    let suggested = suggested_table(program, view, &output, &fields)?;
    let from_files = view.columns_from_files(index, program.source(), None);

    let mut design = TableDesign::new(TableName::to_create(&view.tables[index], ""), from_files);
    for field in &fields {
        let combined_type = suggested
            .as_ref()
            .and_then(|suggested| suggested.combined_type(field));
        match combined_type.or_else(|| declared_default(program, view, field)) {
            Some(definition) => design.add_field_as(field, &definition),
            None => design.add_field(field),
        }
    }
    if let Some(suggested) = suggested
        && (!suggested.key.is_empty() || suggested.merging != Merging::None)
    {
        return Ok(design.into_keyed(suggested.merging, &suggested.key));
    }

    let last_step = view.last_step.as_ref();
    if !last_step.is_some_and(|step| step.transform().is_aggregate()) {
        design.add_place_columns();
    }
    match mirror_table(&fields, key) {
        Some((merging, key)) => Ok(design.into_keyed(merging, &key)),
        None => Ok(design.into_log()),
    }
}

/// The type and the `DEFAULT` with which the stream declares a column that the view copies.
fn declared_default(program: &Program, view: &View, field: &Field) -> Option<String> {
    if view.last_step.is_some() {
        return None;
    }
    let default = program.source().default_of(&field.name)?;
    Some(default.definition.clone())
}

fn summarize_steps(program: &Program, view: &View, output: usize) -> Vec<StepSummary> {
    let earlier = program.chain.plugins().chain(view.chain.plugins());
    let mut steps: Vec<StepSummary> = earlier.map(|step| StepSummary::new(step, 0)).collect();
    if let Some(last) = &view.last_step
        && !steps.is_empty()
    {
        steps.push(StepSummary::new(last, output));
    }
    steps
}

/// The table that the view's last step suggests, or else the latest of the steps before it.
///
/// An earlier step's suggestion no longer applies if a later one has dropped its columns. Nothing tells whether a
/// later one gives several rows for a key, unless it copies from an array's items, so the operator is warned.
fn suggested_table(
    program: &Program,
    view: &View,
    output: &str,
    fields: &[Field],
) -> Result<Option<SuggestedTable>, SuggestionError> {
    if let Some(suggestion) = view.suggestion(output) {
        return SuggestedTable::new(suggestion, fields).map(Some);
    }
    let Some((step, suggestion)) = view.earlier_suggestion(program.source()) else {
        return Ok(None);
    };
    match SuggestedTable::new(suggestion, fields) {
        Err(SuggestionError::NoSuchColumn(column)) => {
            tracing::warn!(
                view = &*view.name,
                step = step.name(),
                column,
                "a later step drops a column of the table that this step suggests, so it gets a plain MergeTree"
            );
            Ok(None)
        }
        Ok(_) if explodes_after(step, program, view) => {
            Err(SuggestionError::Exploded(step.name().to_owned()))
        }
        Ok(table) => {
            if view.last_step.is_some() {
                tracing::warn!(
                    view = &*view.name,
                    step = step.name(),
                    "the table is the one that this step suggests, which is right if later steps keep its key \
                     and give at most one row for each of its rows"
                );
            }
            Ok(Some(table))
        }
        Err(error) => Err(error),
    }
}

fn explodes_after(step: &Step, program: &Program, view: &View) -> bool {
    let steps = program.chain.plugins().chain(view.steps());
    let later_steps = steps
        .skip_while(|other| other.name() != step.name())
        .skip(1);
    let mut outputs = later_steps.flat_map(|later| later.transform().plan().outputs());
    outputs.any(Output::copies_from_items)
}

/// Asks how the table's database is replicated and sharded.
///
/// With no `cluster` in the config an error is passed over, so that tables can be printed while ClickHouse is down.
fn read_layout(connections: &Connections, database: &str) -> Result<Layout, Error> {
    let clickhouse = connections.clickhouse();
    let has_cluster = connections.config().clickhouse.cluster.is_some();
    match connections.block_on(clickhouse.layout(database)) {
        Ok(layout) => Ok(layout),
        Err(error) if has_cluster => Err(error),
        Err(error) => {
            tracing::debug!(%error, "assuming that the database is not Replicated");
            Ok(Layout::OneServer)
        }
    }
}
