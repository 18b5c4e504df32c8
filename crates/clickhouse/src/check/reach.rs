//! All that an insert on one server reaches, and whether two servers can stand in for each other.

use std::collections::{BTreeMap, BTreeSet};

use super::{Finding, Hazard, SqlViews};
use crate::TableName;
use crate::doubts::Stores;

/// A MergeTree in which rows end up.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Store {
    pub table: TableName,
    /// `None` unless a Distributed table sent the rows.
    pub send: Option<Send>,
    pub is_replicated: bool,
    /// What holds its tokens: its ZooKeeper path or its UUID. `None` if the user may not see that.
    pub storage: Option<String>,
    pub has_rows: bool,
}

/// An INSERT that a Distributed table makes on one shard. Each carries our token unchanged.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Send {
    /// The tables that the rows passed, up to the Distributed one.
    pub path: Vec<TableName>,
    pub shard: u32,
}

#[derive(Clone, Default)]
pub(super) struct Reach {
    pub views: SqlViews,
    /// Of the views on a version that makes the UUID part of the token.
    pub view_uuids: BTreeMap<TableName, String>,
    pub stores: BTreeSet<Store>,
    /// Some of it could not be seen.
    pub is_partial: bool,
}

fn describe(path: &[TableName]) -> String {
    Vec::from_iter(path.iter().map(ToString::to_string)).join(" → ")
}

impl Reach {
    pub fn unseen() -> Self {
        Self {
            is_partial: true,
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: Self) {
        self.views.extend(other.views);
        self.view_uuids.extend(other.view_uuids);
        self.stores.extend(other.stores);
        self.is_partial |= other.is_partial;
    }

    pub fn to_stores(&self) -> Stores {
        let mut stores = Stores::new();
        for store in &self.stores {
            let contents = stores.entry(store.table.clone()).or_default();
            contents.storages.extend(store.storage.clone());
            contents.has_rows |= store.has_rows;
        }
        stores
    }

    /// A table that gets one token from two INSERTs takes the second for a retry, and drops its rows.
    pub fn token_collisions(&self) -> Vec<Finding> {
        let sent: Vec<(&Store, &Send)> = self
            .stores
            .iter()
            .filter_map(|store| Some((store, store.send.as_ref()?)))
            .collect();
        let mut findings = Vec::new();
        for (index, (first, first_send)) in sent.iter().enumerate() {
            for (second, second_send) in &sent[index + 1..] {
                let table = &first.table;
                let share_replicas = first.is_replicated
                    && first.storage.is_some()
                    && first.storage == second.storage;
                let text = if first.table == second.table && first_send.path != second_send.path {
                    format!(
                        "{table} gets rows through a Distributed table in two ways, {} and {}, so it would drop one way's rows \
                         as repeats; join the two views with UNION ALL, or let them write to {table} itself",
                        describe(&first_send.path),
                        describe(&second_send.path)
                    )
                } else if share_replicas && first_send.shard != second_send.shard {
                    format!(
                        "{table} is replicated across the shards {} and {}, so it would drop one shard's rows as repeats; \
                         put {{shard}} in its ZooKeeper path",
                        first_send.shard, second_send.shard
                    )
                } else {
                    continue;
                };
                findings.push(Hazard::TokenDropsRows.because(text));
            }
        }
        findings
    }

    /// The views that one server has and the other lacks.
    pub fn compare_views(&self, name: &str, other: &Self, other_name: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (has, with, lacks, without) in [
            (self, name, other, other_name),
            (other, other_name, self, name),
        ] {
            for (table, views) in &has.views {
                let Some(other_views) = lacks.views.get(table) else {
                    continue;
                };
                for view in views.difference(other_views) {
                    findings.push(Hazard::Unusable.because(format!(
                        "{without} lacks the SQL view {view}, which {with} has, so it would miss rows; create it on both"
                    )));
                }
            }
        }
        findings
    }

    /// Why a retry on one server would not be known for one by the other.
    pub fn compare_tokens(&self, name: &str, other: &Self, other_name: &str) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (view, uuid) in &self.view_uuids {
            if other.view_uuids.get(view) != Some(uuid) && other.views.contains_key(view) {
                findings.push(Hazard::Repeats.because(format!(
                    "the SQL view {view} has different UUIDs on {name} and {other_name}, so before ClickHouse 25.8 a retry on \
                     the other server repeats its rows; create it ON CLUSTER, or upgrade both"
                )));
            }
        }
        let is_whole = !self.is_partial && !other.is_partial;
        let lacks_views = !self.compare_views(name, other, other_name).is_empty();
        for (ours, theirs) in [(self, other), (other, self)] {
            for store in &ours.stores {
                let mut counterparts = theirs
                    .stores
                    .iter()
                    .filter(|other| other.table == store.table && other.shard() == store.shard());
                let differs = match counterparts.next() {
                    Some(other) => store
                        .storage
                        .as_ref()
                        .zip(other.storage.as_ref())
                        .is_some_and(|(ours, theirs)| ours != theirs),
                    None => is_whole && !lacks_views,
                };
                if differs {
                    findings.push(Hazard::Repeats.because(format!(
                        "{name} and {other_name} do not write to replicas of one {}, so a retry on the other server repeats rows; \
                         use the replicas of one shard, or a Distributed table",
                        store.table
                    )));
                }
            }
        }
        findings
    }
}

impl Store {
    fn shard(&self) -> Option<u32> {
        self.send.as_ref().map(|send| send.shard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(table: &str) -> TableName {
        TableName {
            database: "d".into(),
            table: table.into(),
        }
    }

    /// Each store is of the table `t`, and has the view that sends to it, its shard and its ZooKeeper path.
    fn reach(stores: &[(&str, u32, &str)]) -> Reach {
        let stores = stores.iter().map(|&(view, shard, storage)| Store {
            table: name("t"),
            send: Some(Send {
                path: vec![name(view)],
                shard,
            }),
            is_replicated: true,
            storage: Some(storage.into()),
            has_rows: false,
        });
        Reach {
            stores: stores.collect(),
            ..Reach::default()
        }
    }

    #[test]
    fn a_token_collides_only_where_two_sends_end_in_one_table() {
        assert!(
            reach(&[("v", 1, "/1"), ("v", 2, "/2")])
                .token_collisions()
                .is_empty()
        );
        assert_eq!(
            reach(&[("v", 1, "/1"), ("w", 1, "/1")])
                .token_collisions()
                .len(),
            1
        );
        assert_eq!(
            reach(&[("v", 1, "/all"), ("v", 2, "/all")])
                .token_collisions()
                .len(),
            1
        );
    }

    #[test]
    fn a_shard_that_one_server_could_not_see_is_no_difference() {
        let whole = reach(&[("v", 1, "/1"), ("v", 2, "/2")]);
        let mut first_shard = reach(&[("v", 1, "/1")]);
        assert!(!whole.compare_tokens("a", &first_shard, "b").is_empty());
        first_shard.is_partial = true;
        assert!(whole.compare_tokens("a", &first_shard, "b").is_empty());
    }
}
