//! Decides the streams and the views that take over from the Kafka tables.

use weirhouse_clickhouse::TableName;

use super::catalog::Catalog;
use super::engine::{EngineDefinition, EngineTable, MaterializedView};
use super::error::ImportError;
use super::select::ViewSelect;
use super::settings::{BROKERS, Value};
use super::views::{DescribedView, Fate, KeptBecause};
use crate::connections::Connections;

/// The name of a stream or a view may have 100 bytes. This leaves room for a number.
const MAX_NAME_BYTES: usize = 90;

/// The settings in which two tables may differ and still give the same rows.
const SETTINGS_OF_ONE_CONSUMER: [&str; 3] = [BROKERS, "kafka_client_id", "kafka_num_consumers"];

/// A Kafka table, and what becomes of its materialized views.
pub(super) struct TablePlan {
    pub engine: EngineTable,
    /// One for each of the engine's views.
    pub views: Vec<ViewPlan>,
}

pub(super) struct ViewPlan {
    pub view: MaterializedView,
    /// That of the stream's view, if it becomes one.
    pub name: String,
    pub fate: Fate,
    /// Brings the materialized view back, if the switch drops it.
    pub create_statement: String,
}

impl ViewPlan {
    pub(super) fn is_kept(&self) -> bool {
        matches!(self.fate, Fate::Kept(_))
    }

    pub(super) fn is_sql(&self) -> bool {
        matches!(self.fate, Fate::Sql(_))
    }
}

/// One stream of the config.
pub(super) struct StreamPlan {
    /// Also that of the view into the Null table, if there is one.
    pub name: String,
    pub table: TablePlan,
    /// The tables that are copies of that one, and only take some of its partitions. The switch drops them.
    pub copies: Vec<TablePlan>,
}

impl StreamPlan {
    pub(super) fn tables(&self) -> impl Iterator<Item = &TablePlan> {
        std::iter::once(&self.table).chain(&self.copies)
    }

    /// A stream needs a view, so one with no `sql` view has a Null table even if nothing reads that.
    pub(super) fn has_null_table(&self) -> bool {
        let views = &self.table.views;
        views.iter().any(ViewPlan::is_kept) || !views.iter().any(ViewPlan::is_sql)
    }

    /// The names of its views, in the config's order.
    pub(super) fn view_names(&self) -> Vec<&str> {
        let sql_views = self.table.views.iter().filter(|view| view.is_sql());
        let mut names: Vec<&str> = sql_views.map(|view| view.name.as_str()).collect();
        if self.has_null_table() {
            names.push(&self.name);
        }
        names
    }
}

/// With `keeps_views`, every materialized view stays behind a Null table.
pub(super) fn plan_streams(
    connections: &Connections,
    catalog: &Catalog,
    moved: &[&EngineDefinition],
    keeps_views: bool,
) -> Result<Vec<StreamPlan>, ImportError> {
    let mut streams: Vec<StreamPlan> = Vec::new();
    let mut stream_names = Names::default();
    for definition in moved {
        let engine = EngineTable::read(connections, catalog, definition)?;
        let original = streams.iter_mut().find(|stream| {
            let earlier = &stream.table.engine.definition;
            earlier.shares_partitions_with(definition)
        });
        match original {
            Some(stream) => add_copy(connections, stream, engine)?,
            None => {
                let name = stream_names.give_out(&definition.name);
                streams.push(StreamPlan {
                    table: plan_table(connections, engine, &name, keeps_views)?,
                    name,
                    copies: Vec::new(),
                });
            }
        }
    }
    Ok(streams)
}

fn add_copy(
    connections: &Connections,
    stream: &mut StreamPlan,
    engine: EngineTable,
) -> Result<(), ImportError> {
    let keeps_views = false;
    let copy = plan_table(connections, engine, &stream.name, keeps_views)?;
    // A view that cannot be dropped would be left with no rows.
    if !does_the_same(&stream.table.engine, &copy.engine)
        || copy.views.iter().any(ViewPlan::is_kept)
    {
        return Err(ImportError::DividedTopic {
            first: stream.table.engine.name().clone(),
            second: copy.engine.name().clone(),
        });
    }
    stream.copies.push(copy);
    Ok(())
}

/// Whether a message gives the same rows in the same tables, whichever of the two reads it.
fn does_the_same(first: &EngineTable, second: &EngineTable) -> bool {
    first.parsed_structure() == second.parsed_structure()
        && settings_of_rows(first) == settings_of_rows(second)
        && work_of_views(first) == work_of_views(second)
}

fn settings_of_rows(engine: &EngineTable) -> Vec<(&str, &Value)> {
    let settings = engine.definition.settings.iter();
    settings
        .filter(|(name, _)| !SETTINGS_OF_ONE_CONSUMER.contains(name))
        .collect()
}

/// Each view's table, and its query without the Kafka table's name.
fn work_of_views(engine: &EngineTable) -> Vec<(TableName, Option<String>)> {
    let mut work = Vec::new();
    for view in &engine.views {
        let select = ViewSelect::parse(&view.select, engine.name());
        work.push((
            view.destination(),
            select.map(|select| select.reading("source", &[])),
        ));
    }
    work.sort();
    work
}

fn plan_table(
    connections: &Connections,
    engine: EngineTable,
    stream_name: &str,
    keeps_views: bool,
) -> Result<TablePlan, ImportError> {
    let mut names = Names {
        taken: vec![stream_name.to_owned()],
    };
    let mut views = Vec::new();
    for view in &engine.views {
        let mut plan = ViewPlan {
            view: view.clone(),
            name: names.give_out(&view.name),
            fate: Fate::Kept(KeptBecause::Chosen),
            create_statement: view.create_statement.clone(),
        };
        if !keeps_views {
            match DescribedView::read(connections, &engine, view) {
                Ok(described) => {
                    plan.fate = described
                        .translate(connections, stream_name)
                        .unwrap_or_else(Fate::Kept);
                    plan.create_statement = described.create_statement();
                }
                Err(reason) => plan.fate = Fate::Kept(reason),
            }
        }

        if let Fate::Kept(reason) = &plan.fate
            && let Some(outage) = reason.outage()
        {
            return Err(outage.clone().into());
        }
        views.push(plan);
    }
    Ok(TablePlan { engine, views })
}

/// Gives out names for streams or for views, each only once.
#[derive(Default)]
struct Names {
    taken: Vec<String>,
}

impl Names {
    fn give_out(&mut self, table: &TableName) -> String {
        let stem = plain_name(&table.table);
        let mut name = stem.clone();
        let mut number = 1;
        while self.taken.contains(&name) {
            number += 1;
            name = format!("{stem}_{number}");
        }
        self.taken.push(name.clone());
        name
    }
}

/// A name from ClickHouse, made fit to name a stream, a view or a folder.
pub(super) fn plain_name(name: &str) -> String {
    let mut plain = name.replace(|character: char| !character.is_alphanumeric(), "_");
    plain.truncate(plain.floor_char_boundary(MAX_NAME_BYTES));
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_and_never_given_twice() {
        let mut names = Names::default();
        let mut give_out = |table: &str| names.give_out(&TableName::new("d", table));

        assert_eq!(give_out("a:b"), "a_b");
        assert_eq!(give_out("a.b"), "a_b_2");
        assert_eq!(give_out(&"é".repeat(80)), "é".repeat(45));
    }
}
