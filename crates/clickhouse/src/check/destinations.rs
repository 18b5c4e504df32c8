//! Where an insert on one server ends up, and whether two servers can stand in for each other.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, Hazard};
use super::route::{Route, ShardInsert};
use crate::table_name::TableName;
use crate::unconfirmed::StoringTables;

/// Each table that rows were seen to pass, with the materialized views that read it.
pub type MaterializedViews = BTreeMap<TableName, BTreeSet<TableName>>;

/// A MergeTree in which rows end up.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Destination {
    pub table: TableName,
    /// `None` unless a Distributed table sent the rows.
    pub shard_insert: Option<ShardInsert>,
    pub is_replicated: bool,
    /// What holds its tokens: its ZooKeeper path or its UUID. `None` if that is not known.
    pub token_store: Option<String>,
    pub has_rows: bool,
}

impl Destination {
    fn shard(&self) -> Option<u32> {
        self.shard_insert.as_ref().map(|insert| insert.shard)
    }

    /// A table that gets one token from two INSERTs takes the second for a retry, and drops its rows.
    fn token_collision_with(&self, other: &Self) -> Option<Finding> {
        let table = &self.table;
        let first = self.shard_insert.as_ref()?;
        let second = other.shard_insert.as_ref()?;
        let are_replicas = self.is_replicated
            && self.token_store.is_some()
            && self.token_store == other.token_store;

        let text = if self.table == other.table && first.path != second.path {
            format!(
                "{table} gets rows through a Distributed table in two ways, {} and {}, so it \
                 would drop one way's rows as repeats; join the two views with UNION ALL, or let \
                 them write to {table} itself",
                describe_path(&first.path),
                describe_path(&second.path)
            )
        } else if are_replicas && first.shard != second.shard {
            format!(
                "{table} is replicated across the shards {} and {}, so it would drop one shard's \
                 rows as repeats; put {{shard}} in its ZooKeeper path",
                first.shard, second.shard
            )
        } else {
            return None;
        };
        Some(Finding::new(Hazard::TokenDropsRows, text))
    }

    fn is_known_not_to_share_tokens_with(&self, other: &Self) -> bool {
        self.token_store.is_some()
            && other.token_store.is_some()
            && self.token_store != other.token_store
    }
}

fn describe_path(path: &[TableName]) -> String {
    let names: Vec<String> = path.iter().map(TableName::to_string).collect();
    names.join(" → ")
}

/// All that an insert on one server feeds.
#[derive(Default)]
pub(super) struct Destinations {
    /// For messages: the server, or the shard, on which the insert is made.
    origin: String,
    tables: BTreeSet<Destination>,
    materialized_views: MaterializedViews,
    /// The UUIDs of the materialized views on servers that make those part of the token.
    uuids_in_tokens: BTreeMap<TableName, String>,
    /// Whether there may be more, which could not be seen.
    is_partial: bool,
}

impl Destinations {
    /// The route's rows are stored in no MergeTree.
    pub(super) fn none(route: &Route) -> Self {
        Self::default().named(&route.server().name)
    }

    /// The route's rows are stored in this MergeTree.
    pub(super) fn one(route: &Route, destination: Destination) -> Self {
        Self {
            tables: BTreeSet::from([destination]),
            ..Self::none(route)
        }
    }

    /// The route's rows cannot be followed.
    pub(super) fn unknown(route: &Route) -> Self {
        Self {
            is_partial: true,
            ..Self::none(route)
        }
    }

    /// Changes how findings refer to where the insert is made.
    pub(super) fn named(mut self, origin: impl Into<String>) -> Self {
        self.origin = origin.into();
        self
    }

    /// Turns what was seen on one unknown shard into what is known of all shards.
    ///
    /// The token stores are forgotten, since the next URL may show another shard's.
    pub(super) fn into_sample_of_shards(mut self) -> Self {
        self.is_partial = true;
        for mut destination in std::mem::take(&mut self.tables) {
            destination.token_store = None;
            self.tables.insert(destination);
        }
        self
    }

    pub(super) fn add_materialized_views(
        &mut self,
        table: &TableName,
        views: &BTreeSet<TableName>,
    ) {
        self.materialized_views.insert(table.clone(), views.clone());
    }

    pub(super) fn add_uuid_in_token(&mut self, view: &TableName, uuid: &str) {
        self.uuids_in_tokens.insert(view.clone(), uuid.to_owned());
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.tables.extend(other.tables);
        self.materialized_views.extend(other.materialized_views);
        self.uuids_in_tokens.extend(other.uuids_in_tokens);
        self.is_partial |= other.is_partial;
    }

    pub(super) fn origin(&self) -> &str {
        &self.origin
    }

    pub(super) fn materialized_views(&self) -> &MaterializedViews {
        &self.materialized_views
    }

    /// Every table that is seen gets an entry in `materialized_views`, if only an empty one.
    pub(super) fn has_seen_any_table(&self) -> bool {
        !self.materialized_views.is_empty()
    }

    pub(super) fn unreplicated(&self) -> impl Iterator<Item = &Destination> {
        self.tables.iter().filter(|table| !table.is_replicated)
    }

    /// The destinations by name, with all shards of each taken together.
    pub(super) fn storing_tables(&self) -> StoringTables {
        let mut tables = StoringTables::new();
        for destination in &self.tables {
            let table = tables.entry(destination.table.clone()).or_default();
            if let Some(token_store) = &destination.token_store {
                table.token_stores.insert(token_store.clone());
            }
            table.has_rows |= destination.has_rows;
            table.is_on_shards |= destination.shard_insert.is_some();
        }
        tables
    }

    /// The tables that would get the same token twice from one insert.
    pub(super) fn token_collisions(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (index, first) in self.tables.iter().enumerate() {
            for second in self.tables.iter().skip(index + 1) {
                if let Some(finding) = first.token_collision_with(second) {
                    findings.push(finding);
                }
            }
        }
        findings
    }

    /// The materialized views that either server has and the other lacks.
    pub(super) fn compare_materialized_views(&self, other: &Self) -> Vec<Finding> {
        let mut findings = self.materialized_views_missing_from(other);
        findings.extend(other.materialized_views_missing_from(self));
        findings
    }

    fn materialized_views_missing_from(&self, other: &Self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (table, views) in &self.materialized_views {
            let Some(other_views) = other.materialized_views.get(table) else {
                continue;
            };
            for view in views.difference(other_views) {
                let text = format!(
                    "{} lacks the materialized view {view}, which {} has, so it would miss rows; \
                     create it on both",
                    other.origin, self.origin
                );
                findings.push(Finding::new(Hazard::Unusable, text));
            }
        }
        findings
    }

    /// Why one server would not recognize a retry of an insert that went to the other.
    pub(super) fn compare_deduplication(&self, other: &Self) -> Vec<Finding> {
        let servers = format!("{} and {}", self.origin, other.origin);
        let mut findings = Vec::new();

        for (view, uuid) in &self.uuids_in_tokens {
            let is_on_both = other.materialized_views.contains_key(view);
            if is_on_both && other.uuids_in_tokens.get(view) != Some(uuid) {
                let text = format!(
                    "the materialized view {view} has different UUIDs on {servers}, so before ClickHouse \
                     25.8 a retry on the other server repeats its rows; create it ON CLUSTER, \
                     or upgrade both"
                );
                findings.push(Finding::new(Hazard::Repeats, text));
            }
        }

        let mut unshared_tables = self.tables_not_shared_with(other);
        unshared_tables.extend(other.tables_not_shared_with(self));
        for table in unshared_tables {
            let text = format!(
                "{servers} do not write to replicas of one {table}, so a retry on the other \
                 server repeats rows; use the replicas of one shard, or a Distributed table"
            );
            findings.push(Finding::new(Hazard::Repeats, text));
        }
        findings
    }

    /// The tables here of which the other server writes to no replica.
    fn tables_not_shared_with(&self, other: &Self) -> Vec<&TableName> {
        // A table that the other side lacks may just not have been seen, or may be behind a missing
        // materialized view, which has a finding of its own.
        let is_absence_explained = self.is_partial
            || other.is_partial
            || !self.compare_materialized_views(other).is_empty();

        let mut tables = Vec::new();
        for destination in &self.tables {
            let is_shared = match other.counterpart_of(destination) {
                Some(counterpart) => !destination.is_known_not_to_share_tokens_with(counterpart),
                None => is_absence_explained,
            };
            if !is_shared {
                tables.push(&destination.table);
            }
        }
        tables
    }

    /// The destination here with the same name, on the same shard.
    fn counterpart_of(&self, destination: &Destination) -> Option<&Destination> {
        self.tables.iter().find(|candidate| {
            candidate.table == destination.table && candidate.shard() == destination.shard()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A replicated table `t`, to which a materialized view sends rows through a Distributed table.
    fn destination(view: &str, shard: u32, zookeeper_path: &str) -> Destination {
        Destination {
            table: TableName::new("d", "t"),
            shard_insert: Some(ShardInsert {
                path: vec![TableName::new("d", view)],
                shard,
            }),
            is_replicated: true,
            token_store: Some(zookeeper_path.into()),
            has_rows: false,
        }
    }

    fn destinations(tables: impl Into<BTreeSet<Destination>>) -> Destinations {
        Destinations {
            tables: tables.into(),
            ..Destinations::default()
        }
    }

    #[test]
    fn a_token_collides_only_where_two_inserts_end_in_one_table() {
        let two_shards = destinations([destination("v", 1, "/1"), destination("v", 2, "/2")]);
        let two_views = destinations([destination("v", 1, "/1"), destination("w", 1, "/1")]);
        let one_path = destinations([destination("v", 1, "/all"), destination("v", 2, "/all")]);

        assert!(two_shards.token_collisions().is_empty());
        assert_eq!(two_views.token_collisions().len(), 1);
        assert_eq!(one_path.token_collisions().len(), 1);
    }

    #[test]
    fn a_shard_that_one_server_could_not_see_is_no_difference() {
        let both_shards = destinations([destination("v", 1, "/1"), destination("v", 2, "/2")]);
        let mut first_shard = destinations([destination("v", 1, "/1")]);
        assert!(!both_shards.compare_deduplication(&first_shard).is_empty());

        first_shard.is_partial = true;

        assert!(both_shards.compare_deduplication(&first_shard).is_empty());
    }
}
