//! Binds a routed view, whose tables are mostly read only when a row names them.

use weirhouse_transform::{Router, Source, TableAccess, TableNeed, View};

use super::error::TableError;
use super::loss_policy::LossPolicy;
use super::tables::BoundView;
use crate::routing::{TableWork, server_place};
use crate::{Host, StreamConfig, StreamError};

/// Returns the view with a router that may read and change its tables. Those that the config names are checked now,
/// so that a mistake there is found at the start. Nothing is changed.
pub(super) async fn bind_routed_view(
    host: &Host,
    given: &StreamConfig,
    view: &View,
    router: &Router,
    source: Source<'_>,
    loss_policy: LossPolicy,
) -> Result<BoundView, StreamError> {
    let place = server_place(host, &view.config, router.config()).await?;
    let database = place.template.database_or(&place.default_database);
    if !host.services().sink.has_database(database).await? {
        return Err(StreamError::table(TableError::NoDatabase(
            database.to_owned(),
        )));
    }
    let router = router.on_server(place);

    let mut warnings = placeholder_warnings(given, &router, source);
    let read_only_router = router.with_access(TableAccess::Read);
    let work = TableWork::new(host, &given.name, source, view, &read_only_router);
    let named_tables = router
        .only_table()
        .into_iter()
        .chain(router.place().otherwise.clone());
    for name in named_tables {
        let need = TableNeed::of_table(name);
        warnings.extend(work.meet(&need, loss_policy).await?);
    }

    Ok(BoundView {
        view: view.with_router(router),
        placed_by_files: None,
        warnings,
    })
}

/// A placeholder that is misspelt would leave every row without a table.
fn placeholder_warnings(given: &StreamConfig, router: &Router, source: Source<'_>) -> Vec<String> {
    let mut groups = given
        .patterns
        .iter()
        .flat_map(|pattern| pattern.group_names());
    let has_names_to_misspell =
        groups.next().is_some() || source.decoder.declared().next().is_some();
    if !has_names_to_misspell {
        return Vec::new();
    }
    let warn = |name| {
        format!(
            "{{{name}}} is neither a group of a topic pattern nor a declared column, so it is looked for among each message's keys"
        )
    };
    router.undeclared_placeholders().map(warn).collect()
}
