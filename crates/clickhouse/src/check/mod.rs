//! Finds out whether an insert into a table, and into all that it feeds, is stored whole and only once.
//!
//! Each URL is walked on its own, through every SQL view and onto every replica of every shard. Servers that may
//! take each other's retries are then compared: the URLs with each other, and the replicas of each shard.

mod cache;
pub(crate) mod catalog;
mod profiles;
mod reach;
mod stability;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use cache::{Catalog, Site};
use catalog::Place;
use futures_util::future::join_all;
use profiles::check_profile;
use reach::Reach;
use walk::{Arrival, Walk};

use crate::checked::Sighting;
use crate::{CheckedTarget, Endpoint, Error, ErrorKind, Flaws, Server, TableName};

/// How long one of several URLs may take to show that it is there.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

/// Each table that rows were seen to pass, with the materialized views that read it.
pub type SqlViews = BTreeMap<TableName, BTreeSet<TableName>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// Rows would be lost, or every insert refused.
    Unusable,
    /// A deduplication token would make a table drop or refuse rows, so none may be sent.
    TokenDropsRows,
    /// A retry would repeat rows.
    Repeats,
    /// As `Repeats`, until the statements of a move from the Kafka engine have run.
    RepeatsUntilSwitch,
    /// A Null table has no SQL view.
    Discards,
    /// A table could not be seen.
    Unchecked,
    /// A Distributed table's shards could not be seen.
    UncheckedShards,
    Notice,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub hazard: Hazard,
    /// The table, the cause and the cure.
    pub text: String,
}

/// How many tokens a MergeTree remembers.
#[derive(Clone, Debug)]
pub struct Window {
    pub table: TableName,
    pub setting: &'static str,
    pub size: u64,
    /// The parts in one partition at which the server slows inserts.
    pub parts_to_delay: u64,
}

#[derive(Clone, Debug, Default)]
pub struct TargetReport {
    pub findings: Vec<Finding>,
    /// One for each MergeTree that the rows reach.
    pub windows: Vec<Window>,
    pub views: SqlViews,
    /// Those of every URL that answered.
    pub flaws: Flaws,
    /// The columns by which every URL sorts an insert, where nothing else sees the order of its rows. Otherwise none.
    pub sorting_key: Vec<String>,
    has_unreplicated_store: bool,
    /// Whether two URLs lead to tables that are not replicas of each other.
    urls_differ: bool,
    table: Option<TableName>,
    sightings: BTreeMap<String, Sighting>,
}

/// What the walk from one URL found.
struct Walked {
    report: TargetReport,
    /// `None` if the server lacks the table.
    reach: Option<Reach>,
    sighting: Sighting,
}

/// A server that has gone away since the check's first question is missing from the later answers. That must not
/// pass for a server on which nothing is wrong.
fn stopped_answering(server: &str) -> Error {
    let text = format!("{server} stopped answering while it was checked");
    Error::new(ErrorKind::Unreachable, text)
}

impl Window {
    pub fn is_replicated(&self) -> bool {
        self.setting.starts_with("replicated")
    }
}

impl Hazard {
    fn because(self, text: String) -> Finding {
        Finding { hazard: self, text }
    }

    /// Whether a table with it must be refused.
    pub fn refuses(self, is_exactly_once: bool) -> bool {
        match self {
            Self::Unusable => true,
            Self::TokenDropsRows | Self::Repeats | Self::RepeatsUntilSwitch => is_exactly_once,
            Self::Discards | Self::Unchecked | Self::UncheckedShards | Self::Notice => false,
        }
    }
}

impl TargetReport {
    fn add(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    fn add_all(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            self.add(finding);
        }
    }

    /// Of a table's replicas, the one with the smallest window counts.
    fn add_window(&mut self, window: Window) {
        match self
            .windows
            .iter_mut()
            .find(|known| known.table == window.table)
        {
            Some(known) if window.size < known.size => *known = window,
            Some(_) => {}
            None => self.windows.push(window),
        }
    }

    pub fn has(&self, hazard: Hazard) -> bool {
        self.findings.iter().any(|finding| finding.hazard == hazard)
    }

    /// Whether a storage error may leave a token recorded and its rows not stored.
    pub fn spends_tokens(&self) -> bool {
        self.has_unreplicated_store || self.has(Hazard::Unchecked)
    }

    /// Whether rows can end up in a table that the other servers do not see.
    pub fn has_separate_stores(&self) -> bool {
        self.has_unreplicated_store || self.urls_differ
    }

    /// What inserts need. Where repeats are accepted, no token is sent unless it is known to do no harm.
    pub fn to_checked(&self, is_exactly_once: bool) -> CheckedTarget {
        let token_may_harm = self.has(Hazard::TokenDropsRows) || self.has(Hazard::UncheckedShards);
        CheckedTarget {
            table: self.table.clone(),
            sightings: self.sightings.clone(),
            omits_token: token_may_harm && !is_exactly_once,
            is_exactly_once,
            is_for_replay: false,
        }
    }

    /// `reaches` are by URL.
    fn compare_urls(&mut self, reaches: &[(&str, Reach)], may_fail_over: bool) {
        for (url, reach) in reaches {
            self.views.extend(reach.views.clone());
            self.add_all(reach.token_collisions());
            for store in reach.stores.iter().filter(|store| !store.is_replicated) {
                self.has_unreplicated_store = true;
                if may_fail_over && store.send.is_none() {
                    self.add(Hazard::Repeats.because(format!(
                        "{} on {url} is not replicated, so a retry on another server repeats rows; \
                         make it a ReplicatedMergeTree, or give one ClickHouse URL",
                        store.table
                    )));
                }
            }
        }
        let Some(((first_url, first), others)) = reaches.split_first() else {
            return;
        };
        for (url, reach) in others {
            self.add_all(first.compare_views(first_url, reach, url));
            let differences = first.compare_tokens(first_url, reach, url);
            self.urls_differ |= !differences.is_empty();
            self.add_all(differences);
        }
    }
}

impl Server {
    /// `sent` are the columns that always get a value, and so never their DEFAULT.
    ///
    /// One URL that answers is enough. The others are checked before they get an insert.
    pub async fn check_target(
        &self,
        table: &TableName,
        sent: &[String],
    ) -> Result<TargetReport, Error> {
        let walks = self
            .endpoints()
            .iter()
            .map(|endpoint| self.walk_from(endpoint, table, sent));
        let mut report = TargetReport {
            table: Some(table.clone()),
            ..TargetReport::default()
        };
        let mut reaches = Vec::new();
        let mut errors = Vec::new();
        for (endpoint, walked) in self.endpoints().iter().zip(join_all(walks).await) {
            let url = endpoint.name();
            let walked = match walked {
                Ok(walked) => walked,
                Err(error) if error.is_of_one_server => {
                    errors.push(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            if report.sightings.is_empty() {
                report.sorting_key = walked.report.sorting_key;
            } else if report.sorting_key != walked.report.sorting_key {
                report.sorting_key.clear();
            }
            report.sightings.insert(url.to_owned(), walked.sighting);
            report.add_all(walked.report.findings);
            report.flaws.add(walked.report.flaws);
            for window in walked.report.windows {
                report.add_window(window);
            }
            match walked.reach {
                Some(reach) => reaches.push((url, reach)),
                None => errors.push(Error::no_table(format!("{url} has no table {table}"))),
            }
        }
        if reaches.is_empty()
            && let Some(error) = errors.iter().cloned().reduce(Error::and)
        {
            return Err(error);
        }
        for error in errors {
            report.add(Hazard::Notice.because(format!(
                "one ClickHouse URL cannot be used for now: {error}"
            )));
        }
        report.compare_urls(&reaches, self.endpoints().len() > 1);
        Ok(report)
    }

    async fn walk_from(
        &self,
        endpoint: &Endpoint,
        table: &TableName,
        sent: &[String],
    ) -> Result<Walked, Error> {
        if self.endpoints().len() > 1 {
            let answer = tokio::time::timeout(ANSWER_TIMEOUT, endpoint.ping()).await;
            answer.map_err(|_| Error::timed_out(endpoint.name()))??;
        }
        let site = Site {
            place: Place::Url,
            member: 0,
            name: endpoint.name().to_owned(),
        };
        let mut walk = Walk {
            catalog: Catalog::new(endpoint),
            report: TargetReport::default(),
            has_quorum: self.settings().quorum.is_some(),
        };
        let mut reach = None;
        if let Some(facts) = walk.catalog.table(&site, table).await? {
            walk.report.sorting_key = facts.plain_sorting_key();
            walk.report.flaws = Flaws::read(endpoint).await?;
            walk.report.findings.extend(check_profile(endpoint).await?);
            reach = Some(walk.follow(&site, Arrival::of_insert(table, sent)).await?);
        }
        let sighting = Sighting {
            places: walk.catalog.into_outlines(),
            stores: Arc::new(reach.as_ref().map(Reach::to_stores).unwrap_or_default()),
        };
        Ok(Walked {
            report: walk.report,
            reach,
            sighting,
        })
    }
}
