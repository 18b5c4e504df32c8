//! The answers that one check has had from one URL, since a cluster's are for all of its servers at once.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::catalog::{
    Members, Place, TableFacts, Values, read_columns, read_tables, read_values_by_member,
};
use super::stopped_answering;
use crate::checked::Outlines;
use crate::sql::{engine_setting, version_numbers};
use crate::{Endpoint, Error, TableColumn, TableName};

/// One server, as reached from a URL.
#[derive(Clone)]
pub(super) struct Site {
    pub place: Place,
    pub member: u32,
    /// Its URL, or its address in the cluster.
    pub name: String,
}

pub(super) struct Catalog<'a> {
    pub endpoint: &'a Endpoint,
    tables: BTreeMap<(Place, TableName), Members<Option<TableFacts>>>,
    columns: BTreeMap<(Place, TableName), Members<Vec<TableColumn>>>,
    /// By the query. `None` if the user may not run that.
    values: BTreeMap<(Place, String), Option<Members<Values>>>,
}

impl Site {
    fn own_answer<'a, T>(&self, answers: &'a Members<T>) -> Result<&'a T, Error> {
        answers
            .get(&self.member)
            .ok_or_else(|| stopped_answering(&self.name))
    }
}

impl<'a> Catalog<'a> {
    pub fn new(endpoint: &'a Endpoint) -> Self {
        Self {
            endpoint,
            tables: BTreeMap::new(),
            columns: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    /// Each server that answers, with the table if it has it.
    pub async fn table_on_all(
        &mut self,
        place: &Place,
        name: &TableName,
    ) -> Result<&Members<Option<TableFacts>>, Error> {
        Ok(match self.tables.entry((place.clone(), name.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let members = read_tables(self.endpoint, place, &[name.clone()].into()).await?;
                entry.insert(
                    members
                        .into_iter()
                        .map(|(member, mut tables)| (member, tables.remove(name)))
                        .collect(),
                )
            }
        })
    }

    pub async fn table(
        &mut self,
        site: &Site,
        name: &TableName,
    ) -> Result<Option<TableFacts>, Error> {
        let members = self.table_on_all(&site.place, name).await?;
        site.own_answer(members).cloned()
    }

    pub async fn columns(
        &mut self,
        site: &Site,
        name: &TableName,
    ) -> Result<Vec<TableColumn>, Error> {
        let members = match self.columns.entry((site.place.clone(), name.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(read_columns(self.endpoint, &site.place, name).await?)
            }
        };
        site.own_answer(members).cloned()
    }

    /// `None` also if the user lacks a grant for `select`.
    async fn value(
        &mut self,
        site: &Site,
        select: &str,
        name: &str,
    ) -> Result<Option<String>, Error> {
        let answers = match self.values.entry((site.place.clone(), select.to_owned())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                match read_values_by_member(self.endpoint, &site.place, select).await {
                    Err(error) if error.is_forbidden() => entry.insert(None),
                    answers => entry.insert(Some(answers?)),
                }
            }
        };
        let Some(answers) = answers else {
            return Ok(None);
        };
        Ok(site.own_answer(answers)?.get(name).cloned())
    }

    /// A MergeTree's own value for a setting, or else its server's.
    pub async fn setting(
        &mut self,
        site: &Site,
        facts: &TableFacts,
        name: &str,
    ) -> Result<Option<u64>, Error> {
        let mut value = engine_setting(&facts.engine_full, name);
        if value.is_none() {
            let prefix = if facts.is_replicated() {
                "replicated_"
            } else {
                ""
            };
            let select = format!(
                "SELECT name, value FROM system.{prefix}merge_tree_settings \
                 WHERE name LIKE '%deduplication_window%' OR name IN ('async_insert', 'parts_to_delay_insert')"
            );
            value = self.value(site, &select, name).await?;
        }
        Ok(value.map(|value| {
            if value == "true" {
                1
            } else {
                value.parse().unwrap_or(0)
            }
        }))
    }

    pub async fn zookeeper_path(
        &mut self,
        site: &Site,
        table: &TableName,
    ) -> Result<Option<String>, Error> {
        let select = format!(
            "SELECT 'path' AS name, concat(zookeeper_name, ':', zookeeper_path) AS value FROM system.replicas WHERE {}",
            table.condition("table")
        );
        self.value(site, &select, "path").await
    }

    /// As its year and its month.
    pub async fn version(&mut self, site: &Site) -> Result<Vec<u32>, Error> {
        let version = self
            .value(
                site,
                "SELECT 'version' AS name, version() AS value",
                "version",
            )
            .await?;
        Ok(version_numbers(&version.unwrap_or_default()))
    }

    /// Every table that was asked for.
    pub fn into_outlines(self) -> BTreeMap<Place, Outlines> {
        let mut places = BTreeMap::<Place, Outlines>::new();
        for ((place, name), found) in self.tables {
            places.entry(place).or_default().add(&name, &found);
        }
        places
    }
}
