//! Meets a slice's needs: reads each table, makes or alters it if the view says so, and checks it.
//!
//! Every step may be repeated, and other hosts may take the same ones at the same time. Whatever this host has asked
//! for, a route is made from the table as it is read afterwards.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::future::join_all;
use weirhouse_clickhouse::{ErrorKind, NameFilter, Table, TableName};
use weirhouse_model::ViewName;
use weirhouse_transform::{
    Program, RoutePlan, Router, Source, TableAccess, TableFacts, TableNeed, TableNeeds, View,
};
use weirhouse_types::Field;

use super::error::{SchemaChangeError, TableWaitError};
use super::listing::list_tables;
use crate::prepare::{LossPolicy, Prepared, bind_table, check_lost_materialized_views};
use crate::{Host, StreamError};

/// Reading and checking one table takes about ten queries, most of which wait for the network.
const TABLES_AT_ONCE: usize = 8;

/// Lets one slice of a view at a time work on its tables. The others mostly need the same ones.
#[derive(Default)]
pub(crate) struct TableLocks(Mutex<BTreeMap<(Arc<str>, ViewName), ViewLock>>);

type ViewLock = Arc<tokio::sync::Mutex<()>>;

impl TableLocks {
    fn of_view(&self, stream: &Arc<str>, view: &ViewName) -> ViewLock {
        let mut locks = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        locks
            .entry((stream.clone(), view.clone()))
            .or_default()
            .clone()
    }
}

/// Gives the view's router a route for each of the tables, so that the slice can be run again.
///
/// `program` is the one whose slice has the needs.
pub async fn meet_needs(
    host: &Host,
    program: &Program,
    needs: &TableNeeds,
) -> Result<(), StreamError> {
    let Some(view) = program.view(&needs.view) else {
        return Ok(());
    };
    let lock = host.table_locks().of_view(&program.stream, &view.name);
    let _guard = lock.lock().await;

    let work = TableWork::new(host, &program.stream, program.source(), view, &needs.router);
    let mut unmet = needs.tables.clone();
    unmet.retain(|need| !need.is_met(&needs.router));
    for outcome in work.meet_all(&unmet).await {
        for warning in outcome? {
            tracing::warn!(stream = &*program.stream, view = &*view.name, warning);
        }
    }
    Ok(())
}

/// Checks each table that the templates of a stream's views name now, and changes nothing. A host does that only when
/// a row names the table.
pub async fn check_routed_tables(host: &Host, prepared: &Prepared) -> Vec<StreamError> {
    let mut errors = Vec::new();
    for (index, view) in prepared.program.views.iter().enumerate() {
        if let Some(router) = &view.router
            && router.only_table().is_none()
            && prepared.runs(view)
        {
            let read_only_router = router.with_access(TableAccess::Read);
            let program = &prepared.program;
            let work = TableWork::new(
                host,
                &program.stream,
                program.source(),
                view,
                &read_only_router,
            );
            let view_errors = work.check_all().await.into_iter();
            errors.extend(view_errors.map(|error| error.in_view(index, &view.name)));
        }
    }
    errors
}

/// The work on one view's tables, as far as its router's access allows.
pub(crate) struct TableWork<'a> {
    host: &'a Host,
    stream: &'a str,
    source: Source<'a>,
    view: &'a View,
    router: &'a Router,
    /// How many tables the template names, once that has been asked.
    table_count: tokio::sync::Mutex<Option<usize>>,
}

impl<'a> TableWork<'a> {
    pub(crate) fn new(
        host: &'a Host,
        stream: &'a str,
        source: Source<'a>,
        view: &'a View,
        router: &'a Router,
    ) -> Self {
        Self {
            host,
            stream,
            source,
            view,
            router,
            table_count: tokio::sync::Mutex::default(),
        }
    }

    /// Gives the router a route for the table. Returns what its checks warn of.
    ///
    /// It reads the table, creates it if it is missing, adds the columns that it lacks, and checks it. After each
    /// change it reads the table again. A router that may not change tables gets those changes only in memory.
    pub(crate) async fn meet(
        &self,
        need: &TableNeed,
        loss_policy: LossPolicy,
    ) -> Result<Vec<String>, StreamError> {
        let may_change = self.router.access() == TableAccess::Change;
        let mut found = self.read(&need.name).await?;
        if found.is_none() {
            self.ensure_it_may_be_made(&need.name).await?;
            if !may_change {
                need.meet_in_memory(self.router, None, TableFacts::default())
                    .map_err(StreamError::table)?;
                return Ok(Vec::new());
            }
            self.create(need).await?;
            found = self.read(&need.name).await?;
        }
        let not_shown_yet = || StreamError::outage(TableWaitError::NotShownYet(need.name.clone()));
        let (table, facts) = found.ok_or_else(not_shown_yet)?;

        let new_columns = need.columns_to_add(self.router, &table);
        if new_columns.is_empty() {
            return self.check(table, facts, loss_policy).await;
        }
        if !may_change {
            let warnings = self.check_as_it_is(&table, &facts, loss_policy).await?;
            need.meet_in_memory(self.router, Some(table), facts)
                .map_err(StreamError::table)?;
            return Ok(warnings);
        }

        self.add_columns(&need.name, &new_columns).await?;
        let (table, facts) = self.read(&need.name).await?.ok_or_else(not_shown_yet)?;
        if !new_columns.iter().all(|field| table.has(&field.name)) {
            return Err(not_shown_yet());
        }
        self.check(table, facts, loss_policy).await
    }

    /// Meets a few at a time, and stops after those if a server is away. Returns what came of each that was tried.
    async fn meet_all(&self, needs: &[TableNeed]) -> Vec<Result<Vec<String>, StreamError>> {
        let mut outcomes = Vec::new();
        for chunk in needs.chunks(TABLES_AT_ONCE) {
            let meetings = chunk.iter().map(|need| self.meet(need, LossPolicy::Hold));
            outcomes.extend(join_all(meetings).await);
            let mut errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
            if errors.any(StreamError::is_outage) {
                break;
            }
        }
        outcomes
    }

    async fn check_all(&self) -> Vec<StreamError> {
        let tables = match list_tables(self.host, self.router.place()).await {
            Ok(tables) => tables,
            Err(error) => return vec![error],
        };
        let needs: Vec<TableNeed> = tables
            .into_iter()
            .map(|table| TableNeed::of_table(table.name))
            .collect();
        let outcomes = self.meet_all(&needs).await;
        outcomes.into_iter().filter_map(Result::err).collect()
    }

    /// `None` if there is no such table. Its definition is read first, so that a later change never goes unnoticed.
    async fn read(&self, name: &TableName) -> Result<Option<(Table, TableFacts)>, StreamError> {
        let sink = &self.host.services().sink;
        let Some(listed) = sink.list_tables(&NameFilter::only(name)).await?.pop() else {
            return Ok(None);
        };
        let table = sink.table_named(name).await?;
        let storage = sink.storage_of(name).await?;

        let mut alter_prefixes = vec![storage.alter_prefix.clone()];
        alter_prefixes.extend(storage.front_alter_prefix.clone());
        let facts = TableFacts {
            definition: listed.definition,
            replacing_key: storage.replacing_key,
            key_columns: storage.key_columns,
            alter_prefixes,
        };
        Ok(Some((table, facts)))
    }

    /// Fails unless the view has `create`. A table that a template names must also fit within `max_tables`, and is
    /// counted here, if the router may change tables.
    async fn ensure_it_may_be_made(&self, name: &TableName) -> Result<(), StreamError> {
        let config = self.router.config();
        let place = self.router.place();
        let is_named_in_config =
            self.router.only_table().is_some() || place.otherwise.as_ref() == Some(name);
        if !config.create && is_named_in_config {
            // The server's own error names the table, and says how to make it.
            self.host.services().sink.table_named(name).await?;
        }
        if !config.create {
            return Err(StreamError::outage(TableWaitError::Gone(name.clone())));
        }
        if is_named_in_config || self.router.access() != TableAccess::Change {
            return Ok(());
        }

        let mut table_count = self.table_count.lock().await;
        let count = match *table_count {
            Some(count) => count,
            None => list_tables(self.host, place).await?.len(),
        };
        if count >= config.max_tables {
            return Err(StreamError::outage(TableWaitError::TooMany {
                table: name.clone(),
                max_tables: config.max_tables,
            }));
        }
        *table_count = Some(count + 1);
        Ok(())
    }

    async fn create(&self, need: &TableNeed) -> Result<(), StreamError> {
        let sink = &self.host.services().sink;
        let from_files = self.view.columns_from_files(0, self.source, None);
        let table = need
            .new_table(self.router, from_files)
            .map_err(StreamError::table)?;
        let layout = sink.layout(&need.name.database).await?;

        let created = sink.create(&table.statements_beside_others(&layout)).await;
        // It can fail because another host is making the same table.
        if let Err(cause) = created
            && self.read(&need.name).await?.is_none()
        {
            return Err(schema_change_error("create", &need.name, cause));
        }
        tracing::info!(
            stream = self.stream,
            view = &*self.view.name,
            table = need.name.to_string(),
            "created a table"
        );
        Ok(())
    }

    async fn add_columns(&self, name: &TableName, fields: &[Field]) -> Result<(), StreamError> {
        let added = self.host.services().sink.add_columns(name, fields).await;
        added.map_err(|cause| schema_change_error("add columns to", name, cause))?;

        let columns: Vec<String> = fields.iter().map(ToString::to_string).collect();
        tracing::info!(
            stream = self.stream,
            view = &*self.view.name,
            table = name.to_string(),
            columns = columns.join(", "),
            "added columns"
        );
        Ok(())
    }

    /// For a table that has yet to get its columns, and so may share none with the view.
    async fn check_as_it_is(
        &self,
        table: &Table,
        facts: &TableFacts,
        loss_policy: LossPolicy,
    ) -> Result<Vec<String>, StreamError> {
        let has_route = self.router.route(&table.name).is_some();
        if has_route || RoutePlan::new(self.router, table.clone()).is_err() {
            return Ok(Vec::new());
        }
        self.check(table.clone(), facts.clone(), loss_policy).await
    }

    /// Checks the table as any view's is, and gives the router its route.
    async fn check(
        &self,
        table: Table,
        facts: TableFacts,
        loss_policy: LossPolicy,
    ) -> Result<Vec<String>, StreamError> {
        let plan = RoutePlan::new(self.router, table).map_err(StreamError::table)?;
        let delivery = self.view.config.delivery;
        let bound = bind_table(self.host, plan.table(), plan.binding(), delivery).await?;

        let stream = self.stream;
        check_lost_materialized_views(self.host, stream, self.view, &bound.report, loss_policy)?;
        if self.router.access() == TableAccess::Change {
            let history = self.host.history();
            if let Err(error) =
                history.record_materialized_views(stream, &self.view.name, &bound.target)
            {
                tracing::warn!(%error, "cannot write to `host.state_dir`");
            }
        }

        self.router.add_route(plan.into_route(bound.target, facts));
        Ok(bound.warnings)
    }
}

fn schema_change_error(
    action: &'static str,
    table: &TableName,
    cause: weirhouse_clickhouse::Error,
) -> StreamError {
    let needs_person = cause.kind() == ErrorKind::NeedsPerson;
    let error = SchemaChangeError {
        action,
        table: table.clone(),
        cause,
    };
    if needs_person {
        return StreamError::table(error);
    }
    StreamError::outage(error)
}
