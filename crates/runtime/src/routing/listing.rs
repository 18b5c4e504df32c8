//! Finds out which tables a view's template names now.

use std::collections::BTreeMap;

use weirhouse_clickhouse::{Layout, ListedTable, NameFilter, TableName};
use weirhouse_transform::{Router, RoutingConfig, ServerPlace, TableTemplate, ViewConfig};

use crate::prepare::Prepared;
use crate::{Host, StreamConfig, StreamError};

/// How many of the newest tables a replay tries to do without.
const MOST_TABLES_TAKEN_BACK: usize = 128;

/// What the names in a routed view's config stand for.
pub(crate) async fn server_place(
    host: &Host,
    view: &ViewConfig,
    routing: &RoutingConfig,
) -> Result<ServerPlace, StreamError> {
    let default_database = &host.config().clickhouse.database;
    let mut template = TableTemplate::parse(view.table());
    if !template.has_placeholders() {
        template = TableTemplate::of_table(&resolve_table_name(host, view.table()).await?);
    }

    let mut otherwise = None;
    if let Some(name) = &routing.otherwise {
        otherwise = Some(resolve_table_name(host, name).await?);
    }

    let database = template.database_or(default_database);
    let layout = host.services().sink.layout(database).await?;
    let dead_letters = &host.config().dead_letter_table;
    Ok(ServerPlace {
        default_database: default_database.clone(),
        otherwise,
        dead_letters: Some(TableName::to_create(dead_letters, default_database)),
        has_shards: matches!(
            layout,
            Layout::Cluster {
                has_shards: true,
                ..
            }
        ),
        template,
    })
}

/// The full name of the table if it exists, or else the name under which it would be created.
async fn resolve_table_name(host: &Host, name: &str) -> Result<TableName, StreamError> {
    match host.services().sink.table(name).await {
        Ok(table) => Ok(table.name),
        Err(error) if error.is_missing_table() => Ok(TableName::to_create(
            name,
            &host.config().clickhouse.database,
        )),
        Err(error) => Err(error.into()),
    }
}

/// The tables and the views that a row could name.
async fn list_names(host: &Host, place: &ServerPlace) -> Result<Vec<ListedTable>, StreamError> {
    let mut listed = host.services().sink.list_tables(&place.filter()).await?;
    if place.template.has_placeholders() {
        listed.retain(|table| !place.is_reserved(&table.name));
    }
    Ok(listed)
}

/// Only the tables.
pub(super) async fn list_tables(
    host: &Host,
    place: &ServerPlace,
) -> Result<Vec<ListedTable>, StreamError> {
    let mut listed = list_names(host, place).await?;
    listed.retain(|table| !table.is_view);
    Ok(listed)
}

/// The tables that exist of those which a routed view writes to, `otherwise` included. Empty for any other view.
pub async fn routed_tables(
    host: &Host,
    view: &ViewConfig,
) -> Result<Vec<ListedTable>, StreamError> {
    let Some(routing) = &view.routing else {
        return Ok(Vec::new());
    };
    let place = server_place(host, view, routing).await?;
    let mut tables = list_tables(host, &place).await?;
    tables.extend(list_otherwise(host, &place).await?);
    Ok(tables)
}

async fn list_otherwise(host: &Host, place: &ServerPlace) -> Result<Vec<ListedTable>, StreamError> {
    let Some(name) = &place.otherwise else {
        return Ok(Vec::new());
    };
    let filter = NameFilter::only(name);
    Ok(host.services().sink.list_tables(&filter).await?)
}

/// Gives each routed view the list of its tables, where that is part of its recipe.
pub(crate) async fn fill_table_lists(
    host: &Host,
    config: &mut StreamConfig,
) -> Result<(), StreamError> {
    for view in &mut config.views {
        let Some(routing) = &view.routing else {
            continue;
        };
        let place = server_place(host, view, routing).await?;
        let listed = list_names(host, &place).await?;
        view.routing = Some(place.with_lists(routing, &listed));
    }
    Ok(())
}

/// Lists the tables of each routed view, and has those that have changed read again.
///
/// Returns whether some view's recipe would now have another list, so that the stream must be prepared anew.
pub(crate) async fn have_table_lists_changed(
    host: &Host,
    prepared: &Prepared,
) -> Result<bool, StreamError> {
    let mut have_changed = false;
    for view in &prepared.program.views {
        if let Some(router) = &view.router
            && prepared.runs(view)
        {
            let listed = look_for_changes(host, router).await?;
            let config = router.config();
            have_changed |= router.place().with_lists(config, &listed) != *config;
        }
    }
    Ok(have_changed)
}

async fn look_for_changes(host: &Host, router: &Router) -> Result<Vec<ListedTable>, StreamError> {
    // A route that is made after the listing could be of a table that the listing lacks.
    let routes = router.routes();
    let listed = list_names(host, router.place()).await?;
    let otherwise = list_otherwise(host, router.place()).await?;

    let all_tables = listed.iter().chain(&otherwise);
    let by_name: BTreeMap<&TableName, &ListedTable> =
        all_tables.map(|table| (&table.name, table)).collect();
    for route in routes {
        route.compare_with(by_name.get(route.table_name()).copied());
    }
    Ok(listed)
}

/// The lists that another host may have had a short while ago, for a block whose recipe this host never had.
///
/// Tables are mostly added, so an earlier list lacks some of the newest. The first candidate is the present list. Each
/// of the newest tables then gives two more: the list without that table, and the list of only the older ones.
pub(crate) async fn earlier_table_lists(
    host: &Host,
    router: &Router,
) -> Result<Vec<RoutingConfig>, StreamError> {
    let mut listed = list_names(host, router.place()).await?;
    listed.sort_by_key(|table| table.changed_at);
    let config_of = |tables: &[ListedTable]| router.place().with_lists(router.config(), tables);

    let mut configs = vec![config_of(&listed)];
    for index in (0..listed.len()).rev().take(MOST_TABLES_TAKEN_BACK) {
        let without_one = [&listed[..index], &listed[index + 1..]].concat();
        configs.push(config_of(&without_one));
        configs.push(config_of(&listed[..index]));
    }
    configs.dedup();
    Ok(configs)
}
