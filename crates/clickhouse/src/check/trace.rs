//! Follows an insert from one URL, through materialized views and Distributed tables, to every table that
//! stores its rows.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::cache::{CatalogCache, ServerRef};
use super::destinations::Destinations;
use super::finding::{Finding, Hazard};
use super::merge_tree::MergeTreeCheck;
use super::profiles::check_shard_profiles;
use super::report::UrlReport;
use super::route::Route;
use crate::catalog::{Cluster, Shard, TableDefinition};
use crate::engine::DistributedEngine;
use crate::error::Error;
use crate::settings::Quorum;
use crate::sql::identifiers;
use crate::version::Version;

/// Before this release, a materialized view's UUID is part of the token that its table sees.
const VIEW_TOKENS_OMIT_UUID_SINCE: Version = Version::new(25, 8);
/// Stands for whichever shard the URL's own server is in. Real shards count from 1.
const UNKNOWN_SHARD: u32 = 0;

/// A depth-first search of the tables that an insert feeds.
///
/// Each `follow` method takes the route to one table, reports what is wrong with it and beyond it,
/// and returns where its rows end up. The search ends, since it enters no materialized view that the route
/// has passed, and goes through at most one Distributed table.
pub(super) struct Tracer<'a, 'endpoint> {
    catalog: &'a mut CatalogCache<'endpoint>,
    report: &'a mut UrlReport,
    quorum: Option<Quorum>,
}

impl<'a, 'endpoint> Tracer<'a, 'endpoint> {
    pub(super) fn new(
        catalog: &'a mut CatalogCache<'endpoint>,
        report: &'a mut UrlReport,
        quorum: Option<Quorum>,
    ) -> Self {
        Self {
            catalog,
            report,
            quorum,
        }
    }

    /// The future is boxed because the search is recursive.
    pub(super) fn follow(&mut self, route: Route) -> BoxFuture<'_, Result<Destinations, Error>> {
        async move { self.follow_table(&route).await }.boxed()
    }

    async fn follow_table(&mut self, route: &Route) -> Result<Destinations, Error> {
        if route.is_loop() {
            let predicate = "feeds itself; drop one of its materialized views";
            self.add_finding(route, Hazard::Unusable, predicate);
            return Ok(Destinations::none(route));
        }
        let Some(definition) = self.catalog.table(route.server(), route.table()).await? else {
            let predicate = "is missing, or this user cannot see it; \
                make sure that it has a deduplication window";
            self.add_finding(route, Hazard::Unchecked, predicate);
            return Ok(Destinations::unknown(route));
        };

        if route.is_direct() {
            let columns = self.catalog.columns(route.server(), route.table()).await?;
            self.report
                .rules
                .add_table(route.table(), &definition, &columns);
        }

        let mut destinations = self.follow_engine(route, &definition).await?;
        destinations.add_materialized_views(route.table(), &definition.materialized_views);
        for view in &definition.materialized_views {
            if !route.has_passed(view) {
                let through_view = self
                    .follow(route.to_materialized_view(view.clone()))
                    .await?;
                destinations.merge(through_view);
            }
        }
        Ok(destinations)
    }

    /// Where the table's own engine puts the rows, leaving aside the materialized views that read it.
    async fn follow_engine(
        &mut self,
        route: &Route,
        definition: &TableDefinition,
    ) -> Result<Destinations, Error> {
        if definition.is_merge_tree() {
            let check = MergeTreeCheck {
                catalog: self.catalog,
                report: self.report,
                route,
                definition,
                quorum: self.quorum,
            };
            let destination = check.run().await?;
            return Ok(Destinations::one(route, destination));
        }

        let database = &route.table().database;
        if let Some(engine) = DistributedEngine::parse(&definition.engine_full, database) {
            return self.follow_distributed(route, &engine).await;
        }
        if definition.engine == "MaterializedView" {
            return self.follow_materialized_view(route, definition).await;
        }

        if let Some(finding) = check_other_engine(route, definition) {
            self.report.findings.push(finding);
        }
        Ok(Destinations::none(route))
    }

    async fn follow_materialized_view(
        &mut self,
        route: &Route,
        definition: &TableDefinition,
    ) -> Result<Destinations, Error> {
        let target = definition.target_of_view(route.table());
        let to_target = route.to_view_target(target, &definition.select);
        let mut destinations = self.follow(to_target).await?;

        if self.catalog.version(route.server()).await? < VIEW_TOKENS_OMIT_UUID_SINCE {
            destinations.add_uuid_in_token(route.table(), &definition.uuid);
        }
        Ok(destinations)
    }

    async fn follow_distributed(
        &mut self,
        route: &Route,
        engine: &DistributedEngine,
    ) -> Result<Destinations, Error> {
        if route.shard_insert().is_some() {
            let predicate = "is a second Distributed table on the rows' way, so its shards would \
                drop rows as repeats; let the first one's shards write to local tables";
            self.add_finding(route, Hazard::TokenDropsRows, predicate);
            return Ok(Destinations::unknown(route));
        }

        let sharding_key = &engine.sharding_key;
        if route.is_direct() {
            self.report.rules.add_sharding_key(sharding_key);
        }
        for identifier in identifiers(sharding_key) {
            self.report.placing_columns.insert(identifier.name);
        }
        let columns = self.catalog.columns(route.server(), route.table()).await?;
        if route
            .source()
            .is_unstable_expression(&columns, sharding_key)
        {
            let predicate = format!(
                "shards by {sharding_key}, so a retry sends rows to other shards; \
                 shard by a hash of columns that the view sends"
            );
            self.add_finding(route, Hazard::Repeats, &predicate);
        }

        let to_local_table = route.to_local_table(engine.table.clone());
        match self.follow_cluster(&to_local_table, &engine.cluster).await {
            Err(error) if error.is_forbidden() => {
                self.follow_without_shards(&to_local_table, &error).await
            }
            result => result,
        }
    }

    /// For a user who may not look at the shards: checks the local table on this server alone.
    async fn follow_without_shards(
        &mut self,
        route: &Route,
        denial: &Error,
    ) -> Result<Destinations, Error> {
        let predicate = format!(
            "is checked only here, and not on its shards; \
             grant SELECT ON system.clusters and REMOTE ON *.* ({denial})"
        );
        self.add_finding(route, Hazard::UncheckedShards, &predicate);

        let destinations = self.follow(route.on_shard(UNKNOWN_SHARD)).await?;
        Ok(destinations.into_sample_of_shards())
    }

    /// `route` leads to the table behind a Distributed one, on the server that has the latter.
    async fn follow_cluster(
        &mut self,
        route: &Route,
        cluster_name: &str,
    ) -> Result<Destinations, Error> {
        let endpoint = self.catalog.endpoint();
        let cluster = Cluster::read(endpoint, cluster_name).await?;
        if cluster.shards.is_empty() {
            let predicate = format!(
                "is on the cluster {:?}, which this server does not know",
                cluster.name
            );
            self.add_finding(route, Hazard::Unusable, &predicate);
            return Ok(Destinations::unknown(route));
        }

        let mut destinations = Destinations::none(route);
        if cluster.is_local() {
            for &number in cluster.shards.keys() {
                destinations.merge(self.follow(route.on_shard(number)).await?);
            }
            return Ok(destinations);
        }

        let scope = cluster.scope();
        let servers = self
            .catalog
            .answering_servers(&scope, route.table())
            .await?;
        let findings = check_shard_profiles(endpoint, &cluster, &servers).await?;
        self.report.findings.extend(findings);

        let mut earlier_shards = destinations.named("another shard");
        for (&number, shard) in &cluster.shards {
            let on_shard = self
                .follow_shard(&route.on_shard(number), &cluster, shard)
                .await?;
            let on_shard = on_shard.named(format!("the shard {number}"));
            let findings = earlier_shards.compare_materialized_views(&on_shard);
            self.report.findings.extend(findings);
            earlier_shards.merge(on_shard);
        }
        Ok(earlier_shards.named(&route.server().name))
    }

    /// Follows the rows on each replica. The first one that has the table stands for the shard,
    /// and the later ones are compared with it.
    async fn follow_shard(
        &mut self,
        route: &Route,
        cluster: &Cluster,
        shard: &Shard,
    ) -> Result<Destinations, Error> {
        let scope = cluster.scope();
        let answering = self
            .catalog
            .answering_servers(&scope, route.table())
            .await?;
        let retry_may_change_replica = shard.internal_replication && shard.replicas.len() > 1;

        let mut reference: Option<Destinations> = None;
        for replica in &shard.replicas {
            let to_replica = route.on_server(ServerRef {
                scope: scope.clone(),
                number: replica.server,
                name: replica.address.clone(),
            });
            if !answering.contains(&replica.server) {
                let predicate = "is not checked, since that server does not answer";
                self.add_finding(&to_replica, Hazard::Notice, predicate);
                continue;
            }

            let on_replica = self.follow(to_replica).await?;
            let findings = &mut self.report.findings;
            if retry_may_change_replica {
                findings.extend(check_replicated(&on_replica, cluster));
            }
            match &reference {
                Some(reference) if reference.has_seen_any_table() => {
                    findings.extend(reference.compare_materialized_views(&on_replica));
                    if retry_may_change_replica {
                        findings.extend(reference.compare_deduplication(&on_replica));
                    }
                }
                _ => reference = Some(on_replica),
            }
        }
        Ok(reference.unwrap_or_else(|| Destinations::unknown(route)))
    }

    fn add_finding(&mut self, route: &Route, hazard: Hazard, predicate: &str) {
        self.report.findings.push(route.finding(hazard, predicate));
    }
}

/// For an engine that neither deduplicates rows nor sends them to a table that can be followed.
fn check_other_engine(route: &Route, definition: &TableDefinition) -> Option<Finding> {
    let finding = match definition.engine.as_str() {
        "Null" if definition.materialized_views.is_empty() => route.finding(
            Hazard::Discards,
            "has the engine Null and no materialized view, so it drops every row",
        ),
        "Null" | "View" => return None,
        "Kafka" => route.finding(
            Hazard::RepeatsUntilSwitch,
            "has the engine Kafka; run the switch.sql that `weirhouse import` wrote, \
             or name another table",
        ),
        "Buffer" => route.finding(
            Hazard::Repeats,
            "is a Buffer, which repeats rows and can lose them; write to the table behind it",
        ),
        engine => route.finding(
            Hazard::Repeats,
            &format!("has the engine {engine}, which cannot deduplicate; use a MergeTree"),
        ),
    };
    Some(finding)
}

/// For a shard whose replicas take each other's retries, and so must share their tokens.
fn check_replicated(on_replica: &Destinations, cluster: &Cluster) -> Vec<Finding> {
    let mut findings = Vec::new();
    for destination in on_replica.unreplicated() {
        let text = format!(
            "{} on {} is not replicated, and the cluster {:?} writes to one replica of each \
             shard, so a retry on another repeats rows; make it a ReplicatedMergeTree",
            destination.table,
            on_replica.origin(),
            cluster.name
        );
        findings.push(Finding::new(Hazard::Repeats, text));
    }
    findings
}
