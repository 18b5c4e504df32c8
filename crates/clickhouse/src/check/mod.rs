//! Finds out whether an insert into a table, and into all that it feeds, is stored whole and once.
//!
//! The insert is traced from each URL on its own, through every materialized view and onto every replica of
//! every shard. Servers that may take each other's retries are then compared: the URLs with each
//! other, and the replicas of each shard.

mod cache;
mod destinations;
mod finding;
mod merge_tree;
mod profiles;
mod report;
mod route;
mod stability;
mod trace;
mod window;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use self::cache::{CatalogCache, ServerRef};
use self::destinations::Destinations;
pub use self::destinations::MaterializedViews;
pub use self::finding::{Finding, Hazard};
use self::profiles::check_url_profile;
pub use self::report::TargetReport;
use self::report::UrlReport;
use self::route::Route;
pub(crate) use self::stability::{unstable_columns, unstable_function};
use self::trace::Tracer;
pub use self::window::Window;
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::server_bugs::ServerBugs;
use crate::settings::Quorum;
use crate::table_name::TableName;

/// How long one of several URLs may take to show that it is there.
const PING_TIMEOUT: Duration = Duration::from_secs(3);

/// The check of one target, from any URL.
struct TargetCheck<'a> {
    table: &'a TableName,
    sent_columns: &'a [String],
    quorum: Option<Quorum>,
    url_count: usize,
}

/// The result of a check from one URL.
struct CheckedUrl {
    report: UrlReport,
    /// `None` if the server lacks the table.
    destinations: Option<Destinations>,
}

/// Checks the target from all URLs at once. It succeeds if any of them has the table.
pub(crate) async fn check_target(
    endpoints: &[Endpoint],
    table: &TableName,
    sent_columns: &[String],
    quorum: Option<Quorum>,
) -> Result<TargetReport, Error> {
    let check = TargetCheck {
        table,
        sent_columns,
        quorum,
        url_count: endpoints.len(),
    };
    let results = join_all(endpoints.iter().map(|endpoint| check.run_from(endpoint))).await;

    let mut report = TargetReport::new(table);
    let mut destinations_by_url = Vec::new();
    let mut errors = Vec::new();
    for (endpoint, result) in endpoints.iter().zip(results) {
        match result {
            Ok(checked) => {
                report.add_url(endpoint.url(), checked.report);
                match checked.destinations {
                    Some(destinations) => destinations_by_url.push(destinations),
                    None => errors.push(Error::no_table(endpoint.url(), table)),
                }
            }
            Err(error) if error.allows_failover() => errors.push(error),
            Err(error) => return Err(error),
        }
    }

    if destinations_by_url.is_empty()
        && let Some(error) = errors.iter().cloned().reduce(Error::and)
    {
        return Err(error);
    }
    for error in errors {
        let text = format!("one ClickHouse URL cannot be used for now: {error}");
        report.add_finding(Finding::new(Hazard::Notice, text));
    }

    for destinations in &destinations_by_url {
        report.add_destinations(destinations, endpoints.len());
    }
    if let Some((first, others)) = destinations_by_url.split_first() {
        for other in others {
            report.compare_urls(first, other);
        }
    }
    Ok(report)
}

impl TargetCheck<'_> {
    async fn run_from(&self, endpoint: &Endpoint) -> Result<CheckedUrl, Error> {
        if self.url_count > 1 {
            ping_briefly(endpoint).await?;
        }

        let server = ServerRef::behind_url(endpoint);
        let mut catalog = CatalogCache::new(endpoint);
        let mut report = UrlReport::default();
        let Some(definition) = catalog.table(&server, self.table).await? else {
            report.snapshot.scopes = catalog.into_snapshots();
            return Ok(CheckedUrl {
                report,
                destinations: None,
            });
        };

        report.sorting_key = definition.plain_sorting_key();
        report.server_bugs = ServerBugs::probe(endpoint).await?;
        if let Some(finding) = check_url_profile(endpoint).await? {
            report.findings.push(finding);
        }

        let route = Route::of_insert(server, self.table, self.sent_columns);
        let mut tracer = Tracer::new(&mut catalog, &mut report, self.quorum);
        let destinations = tracer.follow(route).await?;

        report.snapshot.scopes = catalog.into_snapshots();
        report.snapshot.storing_tables = Arc::new(destinations.storing_tables());
        Ok(CheckedUrl {
            report,
            destinations: Some(destinations),
        })
    }
}

/// Keeps one silent URL from holding up the check of the others.
async fn ping_briefly(endpoint: &Endpoint) -> Result<(), Error> {
    match tokio::time::timeout(PING_TIMEOUT, endpoint.ping()).await {
        Ok(result) => result,
        Err(_elapsed) => Err(Error::timed_out(endpoint.url())),
    }
}
