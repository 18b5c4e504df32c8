//! A target as it was when it was checked, and the quick look with each insert that shows it still is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::check::catalog::{Members, Place, TableFacts, read_tables};
use crate::doubts::Stores;
use crate::sql::engine_setting;
use crate::{Endpoint, Error, ErrorKind, TableName};

/// A table's settings that decide whether it drops a retry.
const DEDUPLICATION_SETTINGS: [&str; 4] = [
    "non_replicated_deduplication_window",
    "replicated_deduplication_window",
    "replicated_deduplication_window_seconds",
    "async_insert",
];

/// What must not change about one table on one server.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Outline {
    identity: String,
    /// The table's own values for [`DEDUPLICATION_SETTINGS`].
    settings: [Option<String>; 4],
    views: BTreeSet<TableName>,
    /// Blocks may be sent sorted by it.
    sorting_key: Vec<String>,
}

/// The tables that rows pass at one place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Outlines {
    names: BTreeSet<TableName>,
    /// Each server that answered for all of the names, with those of the tables that it has.
    members: Members<BTreeMap<TableName, Outline>>,
}

/// A target as one URL showed it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sighting {
    pub places: BTreeMap<Place, Outlines>,
    pub stores: Arc<Stores>,
}

/// The default takes a token, and is not looked at again.
#[derive(Clone, Debug, Default)]
pub struct CheckedTarget {
    /// `None` for a target that is not looked at again.
    pub(crate) table: Option<TableName>,
    /// By URL. One that did not answer is missing.
    pub(crate) sightings: BTreeMap<String, Sighting>,
    pub(crate) omits_token: bool,
    pub(crate) is_exactly_once: bool,
    /// Whether another host may have sent these rows already.
    pub(crate) is_for_replay: bool,
}

impl Outline {
    fn of(facts: &TableFacts) -> Self {
        Self {
            identity: facts.identity(),
            settings: DEDUPLICATION_SETTINGS.map(|name| engine_setting(&facts.engine_full, name)),
            views: facts.views.clone(),
            sorting_key: facts.plain_sorting_key(),
        }
    }
}

impl Outlines {
    /// `found` has each server that answered.
    pub fn add(&mut self, name: &TableName, found: &Members<Option<TableFacts>>) {
        if self.names.is_empty() {
            self.members = found
                .keys()
                .map(|member| (*member, BTreeMap::new()))
                .collect();
        }
        self.names.insert(name.clone());
        self.members.retain(|member, _| found.contains_key(member));
        for (member, tables) in &mut self.members {
            if let Some(facts) = &found[member] {
                tables.insert(name.clone(), Outline::of(facts));
            }
        }
    }

    fn has_views(&self) -> bool {
        let mut outlines = self.members.values().flat_map(BTreeMap::values);
        outlines.any(|outline| !outline.views.is_empty())
    }
}

fn changed(endpoint: &Endpoint, table: &TableName) -> Error {
    let text = format!(
        "{table}, or what it feeds, has changed on {}, and is checked again",
        endpoint.name()
    );
    Error::new(ErrorKind::TargetChanged, text)
}

impl CheckedTarget {
    /// The same target, for rows whose loss to a changed table would harm nothing else.
    pub fn unwatched(&self) -> Self {
        Self {
            omits_token: self.omits_token,
            ..Self::default()
        }
    }

    /// The same target, for a block that is read again.
    pub fn for_replay(&self) -> Self {
        Self {
            is_for_replay: true,
            ..self.clone()
        }
    }

    /// Whether an insert that was prepared for one may be sent under the other.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.omits_token == other.omits_token
            && self.is_exactly_once == other.is_exactly_once
            && self.places_by_url().eq(other.places_by_url())
    }

    fn places_by_url(&self) -> impl Iterator<Item = (&String, &BTreeMap<Place, Outlines>)> {
        self.sightings
            .iter()
            .map(|(url, sighting)| (url, &sighting.places))
    }

    pub(crate) fn takes_token(&self) -> bool {
        !self.omits_token
    }

    /// Where an insert on this server ends up, if its retries must end up there too.
    pub(crate) fn stores(&self, endpoint: &Endpoint) -> Option<&Arc<Stores>> {
        let sighting = self.sightings.get(endpoint.name())?;
        self.is_exactly_once.then_some(&sighting.stores)
    }

    /// Asking every shard is costly, so they are asked only if they have SQL views, or for a retry.
    pub(crate) async fn ensure_unchanged(
        &self,
        endpoint: &Endpoint,
        is_retry: bool,
    ) -> Result<(), Error> {
        let Some(table) = &self.table else {
            return Ok(());
        };
        let Some(sighting) = self.sightings.get(endpoint.name()) else {
            // The server was away when the target was checked. If it still is, that is the error.
            endpoint.ping().await?;
            return Err(changed(endpoint, table));
        };
        let may_repeat = is_retry || self.is_for_replay;
        for (place, before) in &sighting.places {
            if *place != Place::Url && !may_repeat && !before.has_views() {
                continue;
            }
            for (member, tables) in read_tables(endpoint, place, &before.names).await? {
                if *place == Place::Url && !tables.contains_key(table) {
                    return Err(Error::no_table(format!(
                        "{} has no table {table}",
                        endpoint.name()
                    )));
                }
                if !before
                    .members
                    .get(&member)
                    .is_some_and(|outlines| self.agree(outlines, &tables))
                {
                    return Err(changed(endpoint, table));
                }
            }
        }
        Ok(())
    }

    fn agree(
        &self,
        before: &BTreeMap<TableName, Outline>,
        now: &BTreeMap<TableName, TableFacts>,
    ) -> bool {
        before.iter().all(|(name, outline)| {
            now.get(name).is_some_and(|facts| {
                // One URL may lead to several servers, whose tables need be the same ones only for exactly-once.
                if self.is_exactly_once {
                    Outline::of(facts) == *outline
                } else {
                    facts.views == outline.views
                }
            })
        })
    }

    /// ClickHouse acknowledges an insert whose SQL view is detached, and that view never gets the rows.
    pub(crate) async fn ensure_views_remain(&self, endpoint: &Endpoint) -> Result<(), Error> {
        let Some((table, sighting)) = self.table.as_ref().zip(self.sightings.get(endpoint.name()))
        else {
            return Ok(());
        };
        for (place, before) in sighting
            .places
            .iter()
            .filter(|(_, before)| before.has_views())
        {
            for (member, tables) in read_tables(endpoint, place, &before.names).await? {
                for (name, outline) in before.members.get(&member).into_iter().flatten() {
                    let remain = tables
                        .get(name)
                        .is_some_and(|facts| facts.views.is_superset(&outline.views));
                    if !outline.views.is_empty() && !remain {
                        return Err(changed(endpoint, table));
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_was_away_for_one_table_does_not_count_as_checked() {
        let mut outlines = Outlines::default();
        for (table, members) in [("first", [1, 2]), ("second", [1, 3])] {
            let name = TableName {
                database: "default".into(),
                table: table.into(),
            };
            let found = members.map(|member| (member, Some(TableFacts::default())));
            outlines.add(&name, &found.into());
        }
        assert_eq!(Vec::from_iter(outlines.members.keys()), [&1]);
        assert_eq!(outlines.members[&1].len(), 2);
    }
}
