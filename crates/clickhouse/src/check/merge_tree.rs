//! Checks that one MergeTree, on one server, would deduplicate a retry.

use weirhouse_types::quote_name;

use super::cache::CatalogCache;
use super::destinations::Destination;
use super::finding::Hazard;
use super::report::UrlReport;
use super::route::Route;
use super::window::Window;
use crate::catalog::TableDefinition;
use crate::error::Error;
use crate::settings::Quorum;

/// A token must outlast a host's death, its session's timeout, and the next host's replay.
const MIN_WINDOW_SECONDS: u64 = 300;
const WINDOW_SECONDS_SETTING: &str = "replicated_deduplication_window_seconds";

/// The check of the MergeTree at the end of a route.
pub(super) struct MergeTreeCheck<'a, 'endpoint> {
    pub catalog: &'a mut CatalogCache<'endpoint>,
    pub report: &'a mut UrlReport,
    pub route: &'a Route,
    pub definition: &'a TableDefinition,
    pub quorum: Option<Quorum>,
}

impl MergeTreeCheck<'_, '_> {
    /// Adds the table's findings and its window to the report.
    pub(super) async fn run(mut self) -> Result<Destination, Error> {
        self.check_window().await?;
        self.check_async_insert().await?;
        self.check_partition_key().await?;
        if self.quorum.is_some() && !self.definition.is_replicated() {
            self.add_finding(
                Hazard::Notice,
                "is not replicated, so `quorum` does nothing for it",
            );
        }

        let token_store = self.read_token_store().await?;
        Ok(Destination {
            table: self.route.table().clone(),
            shard_insert: self.route.shard_insert().cloned(),
            is_replicated: self.definition.is_replicated(),
            token_store,
            has_rows: self.definition.has_rows,
        })
    }

    async fn check_window(&mut self) -> Result<(), Error> {
        let table = self.route.table();
        let setting = if self.definition.is_replicated() {
            Window::REPLICATED_SETTING
        } else {
            Window::NON_REPLICATED_SETTING
        };

        let Some(size) = self.setting(setting).await? else {
            self.add_finding(
                Hazard::Repeats,
                "may have no deduplication window; grant SELECT ON system.merge_tree_settings \
                 and system.replicated_merge_tree_settings, so that this can be checked",
            );
            return Ok(());
        };
        if size == 0 {
            let predicate = format!(
                "has no deduplication window, so a retry repeats rows; \
                 run: ALTER TABLE {table} MODIFY SETTING {setting} = 10000"
            );
            self.add_finding(Hazard::RepeatsUntilSwitch, &predicate);
        }

        let parts_to_delay = self.setting("parts_to_delay_insert").await?;
        self.report.windows.push(Window {
            table: table.clone(),
            setting,
            size,
            parts_to_delay: parts_to_delay.unwrap_or(0),
        });

        if self.definition.is_replicated()
            && let Some(seconds) = self.setting(WINDOW_SECONDS_SETTING).await?
            && seconds < MIN_WINDOW_SECONDS
        {
            let predicate = format!(
                "forgets a token after {seconds} s, so a later retry repeats rows; \
                 run: ALTER TABLE {table} MODIFY SETTING {WINDOW_SECONDS_SETTING} = 3600"
            );
            self.add_finding(Hazard::Repeats, &predicate);
        }
        Ok(())
    }

    async fn check_async_insert(&mut self) -> Result<(), Error> {
        if self.setting("async_insert").await? == Some(1) {
            let predicate = format!(
                "has async_insert = 1, under which a retry is not deduplicated; \
                 run: ALTER TABLE {} MODIFY SETTING async_insert = 0",
                self.route.table()
            );
            self.add_finding(Hazard::TokenDropsRows, &predicate);
        }
        Ok(())
    }

    /// A table deduplicates within each partition, so a retry must land in the same ones.
    async fn check_partition_key(&mut self) -> Result<(), Error> {
        let route = self.route;
        let columns = self.catalog.columns(route.server(), route.table()).await?;
        for column in columns.iter().filter(|column| column.is_in_partition_key) {
            self.report.placing_columns.insert(column.name.clone());
            if let Some(origin) = route.source().unstable_origin(&columns, &column.name) {
                let predicate = format!(
                    "is partitioned by {}, which comes from {origin}, so a retry can land in \
                     another partition; partition by a value from the message, such as _timestamp",
                    quote_name(&column.name)
                );
                self.add_finding(Hazard::Repeats, &predicate);
            }
        }
        Ok(())
    }

    /// What holds the table's tokens: its ZooKeeper path, or else its UUID.
    async fn read_token_store(&mut self) -> Result<Option<String>, Error> {
        if !self.definition.engine.starts_with("Replicated") {
            return Ok(Some(self.definition.uuid.clone()));
        }

        let route = self.route;
        let path = self
            .catalog
            .zookeeper_path(route.server(), route.table())
            .await?;
        if path.is_none() {
            self.add_finding(
                Hazard::Notice,
                "cannot be compared with its replicas; grant SELECT ON system.replicas",
            );
        }
        Ok(path)
    }

    async fn setting(&mut self, name: &str) -> Result<Option<u64>, Error> {
        self.catalog
            .merge_tree_setting(self.route.server(), self.definition, name)
            .await
    }

    fn add_finding(&mut self, hazard: Hazard, predicate: &str) {
        let finding = self.route.finding(hazard, predicate);
        self.report.findings.push(finding);
    }
}
