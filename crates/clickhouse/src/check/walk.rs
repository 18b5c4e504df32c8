//! Follows an insert from one URL through SQL views and Distributed tables, to every table that stores its rows.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use weirhouse_types::quote_name;

use super::cache::{Catalog, Site};
use super::catalog::{Cluster, Place, Shard, TableFacts, read_cluster};
use super::profiles::check_shard_profiles;
use super::reach::{Reach, Send, Store};
use super::stability::Source;
use super::{Hazard, TargetReport, Window};
use crate::sql::{DistributedEngine, view_target};
use crate::{Error, TableName};

/// A token must outlast a host's death, its session's timeout, and the next host's replay.
const FEWEST_WINDOW_SECONDS: u64 = 300;
/// Before this version, a view's UUID is part of the token that its table sees.
const VIEW_TOKENS_WITHOUT_UUID: [u32; 2] = [25, 8];

/// How rows come to a table.
#[derive(Clone)]
pub(super) struct Arrival {
    table: TableName,
    /// The tables that they have passed.
    path: Vec<TableName>,
    /// For messages: the last step, in brackets.
    via: String,
    source: Source,
    send: Option<Send>,
}

pub(super) struct Walk<'a> {
    pub catalog: Catalog<'a>,
    pub report: TargetReport,
    pub has_quorum: bool,
}

impl Arrival {
    pub fn of_insert(table: &TableName, sent: &[String]) -> Self {
        Self {
            table: table.clone(),
            path: Vec::new(),
            via: String::new(),
            source: Source::Insert(sent.to_vec()),
            send: None,
        }
    }

    fn on_to(&self, table: TableName, how: &str) -> Self {
        Self {
            table,
            path: [&self.path[..], std::slice::from_ref(&self.table)].concat(),
            via: format!(" ({how} {})", self.table),
            source: self.source.clone(),
            send: self.send.clone(),
        }
    }
}

/// Where a materialized view writes: its TO table, or its own inner one.
fn target_of_view(view: &TableName, facts: &TableFacts) -> TableName {
    if let Some(target) = view_target(&facts.create) {
        return target;
    }
    let table = if facts.uuid.trim_matches(['0', '-']).is_empty() {
        format!(".inner.{}", view.table)
    } else {
        format!(".inner_id.{}", facts.uuid)
    };
    TableName {
        database: view.database.clone(),
        table,
    }
}

impl Walk<'_> {
    /// Says what is wrong with the table that rows arrive at. `rest` goes on from its name.
    fn note(&mut self, hazard: Hazard, site: &Site, arrival: &Arrival, rest: &str) {
        self.report.add(hazard.because(format!(
            "{}{} on {} {rest}",
            arrival.table, arrival.via, site.name
        )));
    }

    pub fn follow<'s>(
        &'s mut self,
        site: &'s Site,
        arrival: Arrival,
    ) -> BoxFuture<'s, Result<Reach, Error>> {
        async move {
            if arrival.path.contains(&arrival.table) && arrival.send.is_none() {
                self.note(
                    Hazard::Unusable,
                    site,
                    &arrival,
                    "feeds itself; drop one of its SQL views",
                );
                return Ok(Reach::default());
            }
            let Some(facts) = self.catalog.table(site, &arrival.table).await? else {
                return Ok(self.unseen(site, &arrival));
            };
            let mut reach = self.follow_engine(site, &arrival, &facts).await?;
            reach
                .views
                .insert(arrival.table.clone(), facts.views.clone());
            for view in facts
                .views
                .iter()
                .filter(|view| !arrival.path.contains(view))
            {
                reach.add(
                    self.follow(site, arrival.on_to(view.clone(), "a view of"))
                        .await?,
                );
            }
            Ok(reach)
        }
        .boxed()
    }

    fn unseen(&mut self, site: &Site, arrival: &Arrival) -> Reach {
        let rest =
            "is missing, or this user cannot see it; make sure that it has a deduplication window";
        self.note(Hazard::Unchecked, site, arrival, rest);
        Reach::unseen()
    }

    async fn follow_engine(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        facts: &TableFacts,
    ) -> Result<Reach, Error> {
        if facts.is_merge_tree() {
            return self.check_merge_tree(site, arrival, facts).await;
        }
        if let Some(engine) = DistributedEngine::parse(&facts.engine_full, &arrival.table.database)
        {
            return self.follow_distributed(site, arrival, &engine).await;
        }
        match facts.engine.as_str() {
            "MaterializedView" => return self.follow_view(site, arrival, facts).await,
            "Null" if facts.views.is_empty() => self.note(
                Hazard::Discards,
                site,
                arrival,
                "has the engine Null and no SQL view, so it drops every row",
            ),
            "Null" | "View" => {}
            "Kafka" => {
                let rest = "has the engine Kafka; run the switch.sql that `weirhouse import` wrote, or name another table";
                self.note(Hazard::RepeatsUntilSwitch, site, arrival, rest);
            }
            "Buffer" => {
                let rest = "is a Buffer, which repeats rows and can lose them; write to the table behind it";
                self.note(Hazard::Repeats, site, arrival, rest);
            }
            engine => {
                let rest =
                    format!("has the engine {engine}, which cannot deduplicate; use a MergeTree");
                self.note(Hazard::Repeats, site, arrival, &rest);
            }
        }
        Ok(Reach::default())
    }

    async fn follow_view(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        facts: &TableFacts,
    ) -> Result<Reach, Error> {
        let mut next = arrival.on_to(
            target_of_view(&arrival.table, facts),
            "the target of the view",
        );
        next.source = Source::View(facts.select.clone());
        let mut reach = self.follow(site, next).await?;
        if self.catalog.version(site).await?[..] < VIEW_TOKENS_WITHOUT_UUID[..] {
            reach
                .view_uuids
                .insert(arrival.table.clone(), facts.uuid.clone());
        }
        Ok(reach)
    }

    async fn check_merge_tree(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        facts: &TableFacts,
    ) -> Result<Reach, Error> {
        let table = &arrival.table;
        self.check_window(site, arrival, facts).await?;
        if self.catalog.setting(site, facts, "async_insert").await? == Some(1) {
            let rest = format!(
                "has async_insert = 1, under which a retry is not deduplicated; run: ALTER TABLE {table} MODIFY SETTING async_insert = 0"
            );
            self.note(Hazard::TokenDropsRows, site, arrival, &rest);
        }
        let columns = self.catalog.columns(site, table).await?;
        for column in columns.iter().filter(|column| column.in_partition_key) {
            if let Some(origin) = arrival.source.unstable_origin(&columns, &column.name) {
                let rest = format!(
                    "is partitioned by {}, which comes from {origin}, so a retry can land in another partition; \
                     partition by a value from the message, such as _timestamp",
                    quote_name(&column.name)
                );
                self.note(Hazard::Repeats, site, arrival, &rest);
            }
        }
        if self.has_quorum && !facts.is_replicated() {
            self.note(
                Hazard::Notice,
                site,
                arrival,
                "is not replicated, so `quorum` does nothing for it",
            );
        }
        let mut storage = Some(facts.uuid.clone());
        if facts.engine.starts_with("Replicated") {
            storage = self.catalog.zookeeper_path(site, table).await?;
            if storage.is_none() {
                self.note(
                    Hazard::Notice,
                    site,
                    arrival,
                    "cannot be compared with its replicas; grant SELECT ON system.replicas",
                );
            }
        }
        let store = Store {
            table: table.clone(),
            send: arrival.send.clone(),
            is_replicated: facts.is_replicated(),
            storage,
            has_rows: facts.has_rows,
        };
        Ok(Reach {
            stores: [store].into(),
            ..Reach::default()
        })
    }

    async fn check_window(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        facts: &TableFacts,
    ) -> Result<(), Error> {
        let table = &arrival.table;
        let setting = if facts.is_replicated() {
            "replicated_deduplication_window"
        } else {
            "non_replicated_deduplication_window"
        };
        let Some(size) = self.catalog.setting(site, facts, setting).await? else {
            let rest = "may have no deduplication window; grant SELECT ON system.merge_tree_settings and \
                system.replicated_merge_tree_settings, so that this can be checked";
            self.note(Hazard::Repeats, site, arrival, rest);
            return Ok(());
        };
        if size == 0 {
            let rest = format!(
                "has no deduplication window, so a retry repeats rows; run: ALTER TABLE {table} MODIFY SETTING {setting} = 10000"
            );
            self.note(Hazard::RepeatsUntilSwitch, site, arrival, &rest);
        }
        let parts_to_delay = self
            .catalog
            .setting(site, facts, "parts_to_delay_insert")
            .await?;
        self.report.add_window(Window {
            table: table.clone(),
            setting,
            size,
            parts_to_delay: parts_to_delay.unwrap_or(0),
        });
        let in_seconds = "replicated_deduplication_window_seconds";
        if facts.is_replicated()
            && let Some(seconds @ ..FEWEST_WINDOW_SECONDS) =
                self.catalog.setting(site, facts, in_seconds).await?
        {
            let rest = format!(
                "forgets a token after {seconds} s, so a later retry repeats rows; run: ALTER TABLE {table} MODIFY SETTING {in_seconds} = 3600"
            );
            self.note(Hazard::Repeats, site, arrival, &rest);
        }
        Ok(())
    }

    async fn follow_distributed(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        engine: &DistributedEngine,
    ) -> Result<Reach, Error> {
        if arrival.send.is_some() {
            let rest = "is a second Distributed table on the rows' way, so its shards would drop rows as repeats; \
                let the first one's shards write to local tables";
            self.note(Hazard::TokenDropsRows, site, arrival, rest);
            return Ok(Reach::unseen());
        }
        let columns = self.catalog.columns(site, &arrival.table).await?;
        if arrival
            .source
            .is_unstable_expression(&columns, &engine.sharding_key)
        {
            let rest = format!(
                "shards by {}, so a retry sends rows to other shards; shard by a hash of columns that the view sends",
                engine.sharding_key
            );
            self.note(Hazard::Repeats, site, arrival, &rest);
        }
        let mut next = arrival.on_to(engine.table.clone(), "behind");
        match self.follow_shards(site, &next, &engine.cluster).await {
            Err(error) if error.is_forbidden() => {
                let rest = format!(
                    "is checked only here, and not on its shards; grant SELECT ON system.clusters and REMOTE ON *.* ({error})"
                );
                self.note(Hazard::UncheckedShards, site, &next, &rest);
                next.send = Some(Send {
                    path: next.path.clone(),
                    shard: 0,
                });
                let mut reach = self.follow(site, next).await?;
                reach.is_partial = true;
                // They may be another shard's on the next URL.
                reach.stores = reach
                    .stores
                    .into_iter()
                    .map(|store| Store {
                        storage: None,
                        ..store
                    })
                    .collect();
                Ok(reach)
            }
            result => result,
        }
    }

    /// `site` has the Distributed table, and `arrival` is at the table behind it.
    async fn follow_shards(
        &mut self,
        site: &Site,
        arrival: &Arrival,
        cluster: &str,
    ) -> Result<Reach, Error> {
        let cluster = read_cluster(self.catalog.endpoint, cluster).await?;
        if cluster.shards.is_empty() {
            let rest = format!(
                "is on the cluster {:?}, which this server does not know",
                cluster.name
            );
            self.note(Hazard::Unusable, site, arrival, &rest);
            return Ok(Reach::unseen());
        }
        if !cluster.is_only_this_server() {
            let place = Place::Cluster(cluster.name.clone());
            let answers = self.catalog.table_on_all(&place, &arrival.table).await?;
            let members = answers.keys().copied().collect();
            let findings = check_shard_profiles(self.catalog.endpoint, &cluster, &members).await?;
            self.report.add_all(findings);
        }
        let mut reach = Reach::default();
        for (number, shard) in &cluster.shards {
            let mut arrival = arrival.clone();
            arrival.send = Some(Send {
                path: arrival.path.clone(),
                shard: *number,
            });
            if cluster.is_only_this_server() {
                reach.add(self.follow(site, arrival).await?);
                continue;
            }
            let of_shard = self.follow_shard(&cluster, shard, &arrival).await?;
            self.report.add_all(reach.compare_views(
                "another shard",
                &of_shard,
                &format!("the shard {number}"),
            ));
            reach.add(of_shard);
        }
        Ok(reach)
    }

    async fn follow_shard(
        &mut self,
        cluster: &Cluster,
        shard: &Shard,
        arrival: &Arrival,
    ) -> Result<Reach, Error> {
        let mut first: Option<(Site, Reach)> = None;
        for replica in &shard.replicas {
            let site = Site {
                place: Place::Cluster(cluster.name.clone()),
                member: replica.member,
                name: replica.address.clone(),
            };
            if !self
                .catalog
                .table_on_all(&site.place, &arrival.table)
                .await?
                .contains_key(&site.member)
            {
                self.note(
                    Hazard::Notice,
                    &site,
                    arrival,
                    "is not checked, since that server does not answer",
                );
                continue;
            }
            let reach = self.follow(&site, arrival.clone()).await?;
            let replicas_alternate = shard.internal_replication && shard.replicas.len() > 1;
            if replicas_alternate {
                for store in reach.stores.iter().filter(|store| !store.is_replicated) {
                    self.report.add(Hazard::Repeats.because(format!(
                        "{} on {} is not replicated, and the cluster {:?} writes to one replica of each shard, so a retry on \
                         another repeats rows; make it a ReplicatedMergeTree",
                        store.table, site.name, cluster.name
                    )));
                }
            }
            match &first {
                Some((first_site, first_reach)) if !first_reach.views.is_empty() => {
                    self.report.add_all(first_reach.compare_views(
                        &first_site.name,
                        &reach,
                        &site.name,
                    ));
                    if replicas_alternate {
                        self.report.add_all(first_reach.compare_tokens(
                            &first_site.name,
                            &reach,
                            &site.name,
                        ));
                    }
                }
                _ => first = Some((site, reach)),
            }
        }
        Ok(first.map_or(Reach::unseen(), |(_, reach)| reach))
    }
}

impl Cluster {
    fn is_only_this_server(&self) -> bool {
        self.shards
            .values()
            .flat_map(|shard| &shard.replicas)
            .all(|replica| replica.is_local)
    }
}
