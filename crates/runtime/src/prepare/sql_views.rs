//! Holds a view whose table has lost a SQL view. ClickHouse would take its rows, and that SQL view
//! never get them.

use weirhouse_clickhouse::{Hazard, TargetReport};
use weirhouse_transform::{Delivery, View};

use super::earlier_runs::views_that_have_run;
use super::losses::Losses;
use crate::{Host, StreamConfig, StreamError};

pub(super) async fn check_sql_views(
    host: &Host,
    stream: &StreamConfig,
    view: &View,
    report: &TargetReport,
    losses: Losses,
) -> Result<(), StreamError> {
    let discards_all =
        report.has(Hazard::Discards) && view.config.delivery == Delivery::ExactlyOnce;
    let is_accepted = losses == Losses::Accept;

    for (table, present) in report.sql_views() {
        let known = host.history.sql_views(&stream.name, &view.name, table);
        let Some(lost) = known
            .iter()
            .find(|name| present.iter().all(|view| view.to_string() != **name))
        else {
            continue;
        };
        let cure = if discards_all {
            "attach or create it again, or name another table"
        } else if !is_accepted {
            "attach or create it again, or reload the host to go on without it"
        } else {
            continue;
        };
        return Err(StreamError::table(format!(
            "{table} no longer feeds the SQL view {lost}, which would miss these rows; {cure}"
        )));
    }

    // A host that is new to a view cannot know what its Null table used to feed.
    let known_views = host.history.views(&stream.name);
    let is_new_here = !known_views.iter().any(|name| **name == *view.name);
    if discards_all
        && !is_accepted
        && is_new_here
        && views_that_have_run(host, stream)
            .await?
            .contains(&*view.name)
    {
        return Err(StreamError::table(
            "its rows end in a Null table that has no SQL view; attach or create that again, \
             or reload the host to drop them",
        ));
    }
    Ok(())
}
