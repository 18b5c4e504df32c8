//! The way in: all servers of the config, used as one.

use std::time::Duration;

use clickhouse::{RowOwned, RowRead};
use weirhouse_types::Field;

use crate::binding::Binding;
use crate::catalog::{self, ListedTable, NameFilter};
use crate::check::{self, TargetReport};
use crate::checked::CheckedTarget;
use crate::create::{Layout, SCHEMA_SETTINGS};
use crate::endpoint::{Endpoint, QUERY_TIMEOUT};
use crate::endpoints::Endpoints;
use crate::error::Error;
use crate::insert::Inserter;
use crate::mutation::Mutation;
use crate::native::Body;
use crate::new_columns::add_columns;
use crate::query::{QueryError, SourceColumn, ViewQuery};
use crate::select::Select;
use crate::settings::{Compression, Settings, SettingsError};
use crate::storage::Storage;
use crate::table::Table;
use crate::table_name::TableName;

const LARGE_MUTATION_TIMEOUT: Duration = Duration::from_secs(3600);

/// ClickHouse, behind one URL or several.
///
/// A request goes to the server that last answered, and fails over to the others. Beyond that
/// nothing is retried: [`Error::kind`] tells the caller whether to try again.
pub struct Server {
    endpoints: Endpoints,
    inserter: Inserter,
    settings: Settings,
}

impl Server {
    /// Checks the settings, and connects to nothing yet.
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        Ok(Self {
            endpoints: Endpoints::new(settings)?,
            inserter: Inserter::new(settings.insert_timeout),
            settings: settings.clone(),
        })
    }

    /// The database of each table that the config names without one.
    pub fn database(&self) -> &str {
        &self.settings.database
    }

    /// Whether the bodies of inserts should be compressed.
    pub fn compresses(&self) -> bool {
        match self.settings.compression {
            Compression::Auto => !self.endpoints.are_all_on_loopback(),
            Compression::Lz4 => true,
            Compression::None => false,
        }
    }

    /// Each URL on its own, in the config's order, for what must be asked of every server.
    pub fn endpoints(&self) -> &[Endpoint] {
        self.endpoints.as_slice()
    }

    /// How long the server that answers has been running.
    pub async fn uptime(&self) -> Result<Duration, Error> {
        self.endpoints.uptime().await
    }

    /// As [`Endpoint::query`], on the first server that can answer.
    pub async fn query<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.endpoints.query(sql).await
    }

    /// As [`Server::query`], for a query that reads a table's rows.
    ///
    /// It may take as long as an insert, and fails if a shard is down.
    pub async fn query_rows<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        let timeout = self.settings.insert_timeout;
        self.endpoints.query_rows(sql, timeout).await
    }

    /// Runs a query for reference data, and returns its result as JSONCompactEachRowWithNamesAndTypes.
    ///
    /// It may take as long as an insert. A result of over `max_bytes` is cut somewhere past that.
    pub async fn read_query(&self, sql: &str, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let timeout = self.settings.insert_timeout;
        self.endpoints.read_query(sql, max_bytes, timeout).await
    }

    /// Has the server check a view's `sql` over these columns, and say what it gives.
    pub async fn describe_query(
        &self,
        sql: &str,
        source: &[SourceColumn],
    ) -> Result<ViewQuery, QueryError> {
        ViewQuery::describe(&self.endpoints, sql, source).await
    }

    /// Fails unless the server can run the binding's query, which the config spells as `sql`. Nothing is stored.
    pub async fn rehearse_query(&self, binding: &Binding, sql: &str) -> Result<(), QueryError> {
        let Some(body) = binding.rehearsal() else {
            return Ok(());
        };
        let rehearsing = self
            .endpoints
            .ask(|endpoint| endpoint.insert(&body, None, None, QUERY_TIMEOUT));
        rehearsing
            .await
            .map_err(|error| QueryError::of_server(error, sql))
    }

    /// Runs a query over the rows that come with it, and gives each row's values as JSON.
    pub async fn select(&self, select: &Select) -> Result<Vec<Vec<String>>, Error> {
        self.endpoints
            .select(select, self.settings.insert_timeout)
            .await
    }

    /// Fails unless the target is still as it was checked. [`Server::insert`] does that too.
    pub async fn verify_target(&self, target: &CheckedTarget) -> Result<(), Error> {
        let is_retry = false;
        self.endpoints
            .ask(|endpoint| target.ensure_unchanged(endpoint, is_retry))
            .await
    }

    /// Reads a table that the config names, from the first server that has it.
    pub async fn table(&self, name: &str) -> Result<Table, Error> {
        self.endpoints
            .ask(|endpoint| catalog::find_table(endpoint, name, self.database()))
            .await
    }

    /// Reads the table of exactly this name, from the first server that has it.
    pub async fn table_named(&self, name: &TableName) -> Result<Table, Error> {
        self.endpoints
            .ask(|endpoint| catalog::read_table_columns(endpoint, name))
            .await
    }

    /// Whether the database exists, and this user can see it.
    pub async fn has_database(&self, database: &str) -> Result<bool, Error> {
        Ok(catalog::database_engine(&self.endpoints, database)
            .await?
            .is_some())
    }

    /// The tables that fit the filter, on the first server that can answer.
    pub async fn list_tables(&self, filter: &NameFilter) -> Result<Vec<ListedTable>, Error> {
        filter.list(&self.endpoints).await
    }

    /// Finds out whether an insert into a table, and all that it feeds, is stored whole and once.
    ///
    /// `sent_columns` are those that always get a value, and so never their DEFAULT. One URL that
    /// answers is enough: any other has the target checked again before it takes an insert.
    pub async fn check_target(
        &self,
        table: &TableName,
        sent_columns: &[String],
    ) -> Result<TargetReport, Error> {
        check::check_target(self.endpoints(), table, sent_columns, self.settings.quorum).await
    }

    /// Stores one block, on any server. After an error, any of its rows may be stored.
    ///
    /// A retry must have the same body and the same deduplication token.
    pub async fn insert(
        &self,
        body: &Body,
        token: &str,
        target: &CheckedTarget,
    ) -> Result<(), Error> {
        self.inserter
            .insert(&self.endpoints, body, token, target)
            .await
    }

    /// Lets inserts whose outcome is unknown go to the tables that have replaced theirs.
    ///
    /// Those may already have the rows, so call it only when an operator asks.
    pub fn accept_replaced_tables(&self) {
        self.inserter.forget_unconfirmed();
    }

    /// Where a database's new tables must be created.
    ///
    /// A Replicated database is its own cluster. Any other is on the config's `cluster`, if set.
    pub async fn layout(&self, database: &str) -> Result<Layout, Error> {
        Layout::read(&self.endpoints, database, self.settings.cluster.as_deref()).await
    }

    /// Runs what [`NewTable::statements`](crate::NewTable::statements) gave, up to the first error.
    pub async fn create(&self, statements: &[String]) -> Result<(), Error> {
        for statement in statements {
            self.change_schema(statement).await?;
        }
        Ok(())
    }

    /// Runs a CREATE or an ALTER that may be repeated.
    ///
    /// It does not wait for a server of the cluster that is down, which runs it on its return.
    pub async fn change_schema(&self, sql: &str) -> Result<(), Error> {
        self.endpoints.execute(sql, &SCHEMA_SETTINGS).await
    }

    /// Adds those of these columns that the table lacks, also to the table behind it if it is Distributed.
    pub async fn add_columns(&self, table: &TableName, fields: &[Field]) -> Result<(), Error> {
        add_columns(&self.endpoints, table, fields).await
    }

    /// The table that holds a table's rows: itself, or the one behind it if it is Distributed.
    pub async fn storage_of(&self, table: &TableName) -> Result<Storage, Error> {
        Storage::read(&self.endpoints, table).await
    }

    /// Changes a table's rows. It returns once every replica of every shard has run this mutation,
    /// and so all earlier ones.
    pub async fn mutate(&self, table: &TableName, mutation: &Mutation<'_>) -> Result<(), Error> {
        let timeout = self.settings.insert_timeout;
        mutation.run(&self.endpoints, table, timeout).await
    }

    /// As [`Server::mutate`], for a table of any size.
    pub async fn mutate_large(
        &self,
        table: &TableName,
        mutation: &Mutation<'_>,
    ) -> Result<(), Error> {
        mutation
            .run(&self.endpoints, table, LARGE_MUTATION_TIMEOUT)
            .await
    }
}
