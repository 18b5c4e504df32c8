//! Writes the SQL that hands the topics over to Weirhouse, and the SQL that hands them back.
//!
//! The engine gives each block only to the materialized views that it has at that moment. So the switch drops a Kafka
//! table before any of its views. The way back creates the views first, on a Null table that stands in for it.

use std::collections::BTreeMap;

use weirhouse_clickhouse::sql::tokens;
use weirhouse_clickhouse::{Error, Layout, TableName};
use weirhouse_runtime::sink::DeadLetterTable;
use weirhouse_types::quote_name;

use super::catalog::{Catalog, system_table};
use super::engine::EngineTable;
use super::error_view::ErrorView;
use super::guards::Guards;
use super::plan::{StreamPlan, TablePlan};
use super::select::{Edit, apply_edits};
use super::settings::{HIDDEN, is_secret};
use super::source::stores_errors;
use super::windows::{MissingWindow, find_missing_windows};
use crate::connections::Connections;

/// How many deduplication tokens a table is told to remember, if it remembers none.
const DEDUPLICATION_WINDOW: u64 = 10_000;

/// Statements in order, with a comment before each group of them.
#[derive(Default)]
struct Script {
    text: String,
}

impl Script {
    fn add(&mut self, comment: &str, statements: Vec<String>) {
        if statements.is_empty() {
            return;
        }
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        for line in comment.lines() {
            self.text += &format!("-- {line}\n");
        }
        for statement in statements {
            self.text += &format!("{statement};\n");
        }
    }
}

/// Writes `switch.sql` and `back.sql`.
pub(super) struct ScriptWriter<'a> {
    connections: &'a Connections,
    streams: &'a [StreamPlan],
    tables: Vec<&'a TablePlan>,
    error_views: Vec<ErrorView>,
    missing_windows: BTreeMap<TableName, MissingWindow>,
}

impl<'a> ScriptWriter<'a> {
    /// What the scripts cannot do is added to `untranslated`.
    pub(super) fn new(
        connections: &'a Connections,
        streams: &'a [StreamPlan],
        untranslated: &mut Vec<String>,
    ) -> Result<Self, Error> {
        let tables: Vec<&TablePlan> = streams.iter().flat_map(StreamPlan::tables).collect();
        for table in &tables {
            if without_secrets(&table.engine.definition.create_statement).contains(HIDDEN) {
                untranslated.push(format!(
                    "{} has a secret in its definition; put it in place of {HIDDEN} in back.sql",
                    table.engine.name()
                ));
            }
        }

        let mut error_views = Vec::new();
        for stream in streams {
            let engine = &stream.table.engine;
            for view in engine
                .views
                .iter()
                .filter(|view| stores_errors(engine, view))
            {
                match ErrorView::new(connections, stream, view) {
                    Some(error_view) => error_views.push(error_view),
                    None => untranslated.push(format!(
                        "{} stores bad messages, and has no TO table or reads its source twice; \
                         read bad messages from the dead-letter table",
                        view.name
                    )),
                }
            }
        }

        let mut missing_windows = BTreeMap::new();
        for stream in streams {
            find_missing_windows(
                connections,
                stream.table.engine.name(),
                &mut missing_windows,
            )?;
        }
        Ok(Self {
            connections,
            streams,
            tables,
            error_views,
            missing_windows,
        })
    }

    pub(super) fn switch_sql(&self, catalog: &Catalog) -> Result<String, Error> {
        let guards = self.guards();
        let mut script = Script::default();
        script.add(
            "Stop at the first error. These only look, and fail if the server has changed since the import.",
            vec![
                guards.groups_are_whole(catalog),
                guards.views_are_unchanged(),
                guards.tables_hold_no_rows(),
            ],
        );
        script.add(
            "These tables must remember tokens, for exactly-once.",
            self.set_windows(DEDUPLICATION_WINDOW)?,
        );

        let create_dead_letters = DeadLetterTable::create_statements(
            self.connections.clickhouse(),
            self.connections.config(),
        );
        script.add(
            "Bad messages go here.",
            self.connections.block_on(create_dead_letters)?,
        );
        script.add(
            "From there they go on to where they went before.",
            self.create_error_views()?,
        );

        script.add(
            "The engine stores and commits its last block. Kafka may count it as a member for 45 s more.",
            self.drop_tables()?,
        );
        script.add("Weirhouse does the work of these.", self.drop_views()?);

        let mut null_tables = Vec::new();
        for stream in self.streams.iter().filter(|stream| stream.has_null_table()) {
            null_tables.push(self.create_null_table(&stream.table.engine)?);
        }
        script.add(
            "Weirhouse inserts here, for the materialized views that stay.",
            null_tables,
        );
        Ok(script.text)
    }

    pub(super) fn back_sql(&self) -> Result<String, Error> {
        let mut script = Script::default();
        script.add(
            "First stop every Weirhouse host with SIGTERM, and see `weirhouse import --check-back` succeed.\n\
             Stop at the first error.",
            vec![self.guards().tables_hold_no_rows()],
        );

        let mut drop_error_views = Vec::new();
        for view in &self.error_views {
            drop_error_views.push(format!("DROP VIEW IF EXISTS {}", self.placed(&view.name)?));
        }
        script.add(
            "The engine will store bad messages itself.",
            drop_error_views,
        );

        script.add(
            "The engine sends no tokens, so with a window a block that equals an earlier one could be dropped.",
            self.set_windows(0)?,
        );

        let mut create_views = Vec::new();
        let mut create_tables = Vec::new();
        for table in &self.tables {
            let engine = &table.engine;
            create_views.push(self.create_null_table(engine)?);
            for view in table.views.iter().filter(|view| !view.is_kept()) {
                create_views.push(self.create_again(&view.view.name, &view.create_statement)?);
            }
            let statement = without_secrets(&engine.definition.create_statement);
            create_tables.push(self.create_again(engine.name(), &statement)?);
        }
        script.add(
            "The engine consumes as soon as it has one view, so all its views come first, on a Null table.",
            create_views,
        );
        script.add("The views stay.", self.drop_tables()?);
        script.add(
            "The engine goes on from the offsets that Weirhouse has committed.",
            create_tables,
        );
        Ok(script.text)
    }

    fn guards(&self) -> Guards<'_> {
        Guards {
            system_tables: system_table(self.connections, "tables"),
            tables: &self.tables,
        }
    }

    fn layout(&self, name: &TableName) -> Result<Layout, Error> {
        self.connections
            .block_on(self.connections.clickhouse().layout(&name.database))
    }

    /// A name, followed by the config's `ON CLUSTER` unless its database passes statements on by itself.
    fn placed(&self, name: &TableName) -> Result<String, Error> {
        Ok(format!("{name}{}", self.layout(name)?.on_cluster_clause()))
    }

    /// Sets the size of each deduplication window that was 0 at the import.
    fn set_windows(&self, size: u64) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        for (table, window) in &self.missing_windows {
            let placed_table = match &window.cluster {
                Some(cluster) if self.layout(table)? == Layout::OneServer => {
                    format!("{table} ON CLUSTER {}", quote_name(cluster))
                }
                _ => self.placed(table)?,
            };
            statements.push(format!(
                "ALTER TABLE {placed_table} MODIFY SETTING {} = {size}",
                window.setting
            ));
        }
        Ok(statements)
    }

    fn create_error_views(&self) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        for ErrorView {
            name,
            target,
            select,
        } in &self.error_views
        {
            statements.push(format!(
                "CREATE MATERIALIZED VIEW IF NOT EXISTS {} TO {target} AS {select}",
                self.placed(name)?
            ));
        }
        Ok(statements)
    }

    fn drop_tables(&self) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        for table in &self.tables {
            statements.push(format!(
                "DROP TABLE IF EXISTS {} SYNC",
                self.placed(table.engine.name())?
            ));
        }
        Ok(statements)
    }

    fn drop_views(&self) -> Result<Vec<String>, Error> {
        let mut statements = Vec::new();
        for view in self.tables.iter().flat_map(|table| &table.views) {
            if !view.is_kept() {
                statements.push(format!(
                    "DROP VIEW IF EXISTS {} SYNC",
                    self.placed(&view.view.name)?
                ));
            }
        }
        Ok(statements)
    }

    /// The Null table has the engine's columns, and as real ones the virtual columns that some view reads.
    fn create_null_table(&self, engine: &EngineTable) -> Result<String, Error> {
        let mut columns = Vec::new();
        for column in &engine.columns {
            let name = quote_name(&column.name);
            let definition = format!(
                "{name} {} {} {}",
                column.type_text, column.default_kind, column.expression
            );
            columns.push(definition.trim_end().to_owned());
        }
        for column in engine.virtual_columns() {
            if engine.views.iter().any(|view| view.reads(column.name)) {
                columns.push(format!(
                    "{} {}{}",
                    quote_name(column.name),
                    column.ty,
                    column.default_clause()
                ));
            }
        }

        Ok(format!(
            "CREATE TABLE IF NOT EXISTS {} (\n    {}\n) ENGINE = Null",
            self.placed(engine.name())?,
            columns.join(",\n    ")
        ))
    }

    /// A `CREATE` as the server prints it, made fit to be repeated and to run on the cluster.
    fn create_again(&self, name: &TableName, statement: &str) -> Result<String, Error> {
        let tokens = tokens(statement);
        let Some([database, _, table]) = tokens.array_windows().find(|[_, dot, _]| dot.text == ".")
        else {
            return Ok(statement.to_owned());
        };
        let edit = Edit {
            bytes: database.start..table.start + table.text.len(),
            text: format!("IF NOT EXISTS {}", self.placed(name)?),
        };
        Ok(apply_edits(statement, vec![edit]))
    }
}

/// The engine's statement, without the secrets that some servers show.
fn without_secrets(statement: &str) -> String {
    let mut edits = Vec::new();
    for [name, equals, value] in tokens(statement).array_windows() {
        if equals.text == "=" && value.text.starts_with('\'') && is_secret(name.text, value.text) {
            edits.push(Edit {
                bytes: value.start..value.start + value.text.len(),
                text: format!("'{HIDDEN}'"),
            });
        }
    }
    apply_edits(statement, edits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_secret_is_hidden_and_a_public_url_is_not() {
        let statement = |password: &str, url: &str| {
            format!(
                "Kafka(shared, kafka_sasl_password = '{password}') \
                 SETTINGS kafka_sasl_password = '{password}', format_avro_schema_registry_url = '{url}'"
            )
        };

        let with_credentials = without_secrets(&statement(r"it\'s", "http://a:b@c"));
        let with_public_url = without_secrets(&statement("x", "http://c"));

        assert_eq!(with_credentials, statement(HIDDEN, HIDDEN));
        assert_eq!(with_public_url, statement(HIDDEN, "http://c"));
    }
}
