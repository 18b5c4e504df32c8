//! Keeps the engine's error stream going, with a materialized view on the dead-letter table.

use weirhouse_clickhouse::TableName;
use weirhouse_types::{quote_name, quote_text};

use super::engine::MaterializedView;
use super::plan::StreamPlan;
use super::source::{over_rows, table_constant};
use crate::connections::Connections;

/// Gives the same rows for dead letters as one of the engine's views did for bad messages.
pub(super) struct ErrorView {
    pub name: TableName,
    pub target: TableName,
    pub select: String,
}

impl ErrorView {
    /// `None` if `view` has no `TO` table, or does not read the Kafka table once.
    pub(super) fn new(
        connections: &Connections,
        stream: &StreamPlan,
        view: &MaterializedView,
    ) -> Option<Self> {
        let bad_messages = format!("({})", bad_messages_query(connections, stream, view));
        let engine = &stream.table.engine;
        let constants = Vec::from_iter(table_constant(engine, &stream.name));
        Some(Self {
            name: TableName::new(
                &view.name.database,
                format!("{}_dead_letters", view.name.table),
            ),
            target: view.target()?,
            select: over_rows(engine, &view.select, &bad_messages, &constants)?,
        })
    }
}

/// A query that shows dead letters as the engine shows bad messages: as defaults, with the virtual columns filled in.
fn bad_messages_query(
    connections: &Connections,
    stream: &StreamPlan,
    view: &MaterializedView,
) -> String {
    let engine = &stream.table.engine;
    let mut columns = Vec::new();
    for column in engine.parsed_columns() {
        let ty = quote_text(&column.type_text);
        columns.push(format!(
            "defaultValueOfTypeName({ty}) AS {}",
            quote_name(&column.name)
        ));
    }
    for column in engine.virtual_columns() {
        if view.reads(column.name) {
            columns.push(format!(
                "{} AS {}",
                column.of_letter,
                quote_name(column.name)
            ));
        }
    }

    let mut condition = format!(
        "letter.stream = {} AND letter.stage = 'decode'",
        quote_text(&stream.name)
    );
    // A view that has fallen behind decodes a message again, and makes a letter of its own. Only one may count.
    if let [first_view, _, ..] = stream.view_names()[..] {
        condition += &format!(" AND has(letter.missed_by, {})", quote_text(first_view));
    }

    let configured_name = &connections.config().dead_letter_table;
    let dead_letters = TableName::to_create(configured_name, connections.clickhouse().database());
    format!(
        "SELECT {} FROM {dead_letters} AS letter WHERE {condition}",
        columns.join(", ")
    )
}
