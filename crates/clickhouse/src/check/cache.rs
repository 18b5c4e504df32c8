//! Remembers what one check has read through one URL, since a query of a cluster answers for all
//! of its servers at once.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::{
    ByServer, Scope, ServerNumber, TableDefinition, Values, read_columns, read_tables, read_values,
};
use crate::endpoint::Endpoint;
use crate::engine::engine_setting;
use crate::error::Error;
use crate::snapshot::ScopeSnapshot;
use crate::table::TableColumn;
use crate::table_name::TableName;
use crate::version::Version;

/// One server, as it is reached through a URL.
#[derive(Clone)]
pub(super) struct ServerRef {
    pub scope: Scope,
    pub number: ServerNumber,
    /// For messages: its URL, or its address in the cluster.
    pub name: String,
}

impl ServerRef {
    pub(super) fn behind_url(endpoint: &Endpoint) -> Self {
        Self {
            scope: Scope::Url,
            number: Scope::URL_SERVER,
            name: endpoint.url().to_owned(),
        }
    }

    fn answer_among<'a, T>(&self, answers: &'a ByServer<T>) -> Result<&'a T, Error> {
        answers
            .get(&self.number)
            .ok_or_else(|| Error::stopped_answering(&self.name))
    }
}

/// The system tables as one check sees them. Each query is run once.
pub(super) struct CatalogCache<'a> {
    endpoint: &'a Endpoint,
    tables: BTreeMap<(Scope, TableName), ByServer<Option<TableDefinition>>>,
    columns: BTreeMap<(Scope, TableName), ByServer<Vec<TableColumn>>>,
    /// By the query. `None` if the user may not run it.
    values: BTreeMap<(Scope, String), Option<ByServer<Values>>>,
}

impl<'a> CatalogCache<'a> {
    pub(super) fn new(endpoint: &'a Endpoint) -> Self {
        Self {
            endpoint,
            tables: BTreeMap::new(),
            columns: BTreeMap::new(),
            values: BTreeMap::new(),
        }
    }

    pub(super) fn endpoint(&self) -> &'a Endpoint {
        self.endpoint
    }

    /// The servers that answer when they are asked for this table, whether or not they have it.
    pub(super) async fn answering_servers(
        &mut self,
        scope: &Scope,
        table: &TableName,
    ) -> Result<BTreeSet<ServerNumber>, Error> {
        let answers = self.table_by_server(scope, table).await?;
        Ok(answers.keys().copied().collect())
    }

    /// `None` if the server lacks the table, or hides it from this user.
    pub(super) async fn table(
        &mut self,
        server: &ServerRef,
        table: &TableName,
    ) -> Result<Option<TableDefinition>, Error> {
        let answers = self.table_by_server(&server.scope, table).await?;
        server.answer_among(answers).cloned()
    }

    async fn table_by_server(
        &mut self,
        scope: &Scope,
        table: &TableName,
    ) -> Result<&ByServer<Option<TableDefinition>>, Error> {
        let entry = match self.tables.entry((scope.clone(), table.clone())) {
            Entry::Occupied(entry) => return Ok(entry.into_mut()),
            Entry::Vacant(entry) => entry,
        };

        let names = BTreeSet::from([table.clone()]);
        let mut answers = ByServer::new();
        for (server, mut definitions) in read_tables(self.endpoint, scope, &names).await? {
            answers.insert(server, definitions.remove(table));
        }
        Ok(entry.insert(answers))
    }

    pub(super) async fn columns(
        &mut self,
        server: &ServerRef,
        table: &TableName,
    ) -> Result<Vec<TableColumn>, Error> {
        let answers = match self.columns.entry((server.scope.clone(), table.clone())) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let answers = read_columns(self.endpoint, &server.scope, table).await?;
                entry.insert(answers)
            }
        };
        server.answer_among(answers).cloned()
    }

    /// A MergeTree's own value for a setting, or else its server's. `None` if that cannot be seen.
    pub(super) async fn merge_tree_setting(
        &mut self,
        server: &ServerRef,
        definition: &TableDefinition,
        setting: &str,
    ) -> Result<Option<u64>, Error> {
        if let Some(value) = engine_setting(&definition.engine_full, setting) {
            return Ok(Some(setting_as_number(&value)));
        }

        let system_table = if definition.is_replicated() {
            "system.replicated_merge_tree_settings"
        } else {
            "system.merge_tree_settings"
        };
        // One query brings every setting that a check asks for.
        let select_body = format!(
            "name, value FROM {system_table} WHERE name LIKE '%deduplication_window%' \
             OR name IN ('async_insert', 'parts_to_delay_insert')"
        );
        let value = self.value(server, &select_body, setting).await?;
        Ok(value.as_deref().map(setting_as_number))
    }

    /// `None` if the user may not read system.replicas.
    pub(super) async fn zookeeper_path(
        &mut self,
        server: &ServerRef,
        table: &TableName,
    ) -> Result<Option<String>, Error> {
        let select_body = format!(
            "'path' AS name, concat(zookeeper_name, ':', zookeeper_path) AS value \
             FROM system.replicas WHERE {}",
            table.condition("table")
        );
        self.value(server, &select_body, "path").await
    }

    pub(super) async fn version(&mut self, server: &ServerRef) -> Result<Version, Error> {
        let select_body = "'version' AS name, version() AS value";
        let version = self.value(server, select_body, "version").await?;
        Ok(Version::parse(&version.unwrap_or_default()))
    }

    /// The value of this name among a query's rows. It is `None` too if the user lacks a grant.
    async fn value(
        &mut self,
        server: &ServerRef,
        select_body: &str,
        name: &str,
    ) -> Result<Option<String>, Error> {
        let key = (server.scope.clone(), select_body.to_owned());
        let answers = match self.values.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                match read_values(self.endpoint, &server.scope, select_body).await {
                    Ok(answers) => entry.insert(Some(answers)),
                    Err(error) if error.is_forbidden() => entry.insert(None),
                    Err(error) => return Err(error),
                }
            }
        };

        let Some(answers) = answers else {
            return Ok(None);
        };
        let values = server.answer_among(answers)?;
        Ok(values.get(name).cloned())
    }

    /// A snapshot of every table that was asked for.
    pub(super) fn into_snapshots(self) -> BTreeMap<Scope, ScopeSnapshot> {
        let mut snapshots = BTreeMap::<Scope, ScopeSnapshot>::new();
        for ((scope, table), answers) in self.tables {
            snapshots.entry(scope).or_default().add(&table, &answers);
        }
        snapshots
    }
}

/// A setting that is a Bool may be spelt `true` or `false`.
fn setting_as_number(value: &str) -> u64 {
    match value {
        "true" => 1,
        number => number.parse().unwrap_or(0),
    }
}
