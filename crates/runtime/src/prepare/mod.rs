//! Checks a stream against Kafka and ClickHouse, and makes what it runs.
//!
//! A start, a reload and a table that has changed all come through [`Host::prepare`], and give a
//! new [`Prepared`]. It reports a missing topic or an unusable table without failing, since a
//! stream that has run before goes on with the rest.

mod columns;
mod history;
mod offline;
mod recipes;
mod sql_views;
mod state_file;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use columns::infer_columns;
pub(crate) use history::TableHistory;
pub use offline::Offline;
use offline::Parts;
pub(crate) use recipes::RecipeStore;
use tables::bind_view;
pub(crate) use tables::{BoundTable, bind_table};
use weirhouse_kafka::Topic;
use weirhouse_ledger::{MetadataLimit, fingerprint_matches, view_id};
use weirhouse_model::{TopicName, ViewName};
use weirhouse_registry::Registry;
use weirhouse_transform::{Program, Replay, View};

use crate::sink::DeadLetterTable;
use crate::{Host, StreamConfig, StreamError, StreamErrorKind};

/// What to do when a table has lost a column that its view was filling, or a SQL view that it was
/// feeding.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Losses {
    /// It may have been renamed or detached, and values would then be lost without a word.
    Hold,
    /// An operator has asked for a reload.
    Accept,
}

/// All that a stream runs. It never changes.
pub struct Prepared {
    /// As the config file has it.
    pub given: StreamConfig,
    /// With the schema and the columns that were looked up.
    pub config: StreamConfig,
    /// It has every view of the config. One that is held has no targets.
    pub program: Program,
    /// Fetches the schemas that messages name, if the stream has a registry.
    pub registry: Option<Arc<Registry>>,
    /// Each topic of the config, or why it cannot be read.
    pub topics: BTreeMap<TopicName, Result<Topic, StreamError>>,
    /// The views whose tables cannot be used.
    pub holds: BTreeMap<ViewName, StreamError>,
    /// What the checks found that does not keep the stream from running.
    pub warnings: Vec<String>,
}

/// One view as of some fingerprint, bound to its tables as they are now.
pub struct ViewVersion {
    /// It has only that view.
    pub program: Program,
    /// Fetches the schemas that its decoder asks for.
    pub registry: Option<Arc<Registry>>,
}

impl Prepared {
    /// Why some topics or views cannot run. A paused view's table may be missing.
    pub fn errors(&self) -> Vec<StreamError> {
        let mut errors = Vec::new();
        for topic in self.topics.values() {
            if let Err(error) = topic {
                errors.push(error.clone());
            }
        }
        for view in &self.config.views {
            let Some(error) = self.holds.get(view.name.as_str()) else {
                continue;
            };
            let is_excused = view.paused && error.kind == StreamErrorKind::MissingTable;
            if !is_excused {
                errors.push(error.clone());
            }
        }
        errors
    }

    /// Whether the same views are held for the same reasons, and the others have the same tables.
    pub(crate) fn has_same_tables(&self, other: &Self) -> bool {
        let mut views = self.program.views.iter().zip(&other.program.views);
        let reasons =
            |prepared: &Self| Vec::from_iter(prepared.holds.values().map(ToString::to_string));
        reasons(self) == reasons(other) && views.all(|(ours, theirs)| ours.has_same_targets(theirs))
    }

    /// Whether this is one view that reads apart from the stream's others.
    pub fn is_read_alone(&self, views: &[ViewName]) -> bool {
        views.len() == 1 && self.config.views.iter().filter(|view| !view.paused).count() > 1
    }

    pub(crate) fn unpaused_holds(&self) -> impl Iterator<Item = (&ViewName, &StreamError)> {
        self.holds
            .iter()
            .filter(|(name, _)| self.config.view(name).is_some_and(|view| !view.paused))
    }

    /// The view with the tables that it was checked with, if that is the version with this fingerprint.
    pub(crate) fn version_for_replay(&self, name: &str, fingerprint: u64) -> Option<ViewVersion> {
        let view = self.program.view(name)?;
        if !self.runs(view) || !fingerprint_matches(fingerprint, view.fingerprint) {
            return None;
        }
        let mut targets = view.targets.clone();
        for target in &mut targets {
            target.checked = Arc::new(target.checked.for_replay());
        }
        let view = Arc::new(view.with_targets(targets));
        Some(ViewVersion {
            program: self.program.with_views(vec![view]),
            registry: self.registry.clone(),
        })
    }

    /// Whether the view is neither paused nor held.
    pub fn runs(&self, view: &View) -> bool {
        !view.config.paused && !self.holds.contains_key(&view.name)
    }
}

impl Host {
    /// Checks a stream, and binds its views to their tables. It changes nothing in Kafka or
    /// ClickHouse.
    pub async fn prepare(
        self: &Arc<Self>,
        given: StreamConfig,
        losses: Losses,
    ) -> Result<Prepared, Vec<StreamError>> {
        let _permit = self.preparations.acquire().await;
        check_views_fit(&given, self.config.metadata_limit).map_err(|error| vec![error])?;
        let (config, parts) = self.make_parts(given.clone()).await?;
        let Parts {
            decoder,
            views,
            registry,
        } = parts;

        let mut errors = Vec::new();
        let mut topics = BTreeMap::new();
        match self.describe_topics(&config).await {
            Ok(described) => topics = described,
            Err(error) => errors.push(error),
        }

        let mut bound_views = Vec::new();
        let mut holds = BTreeMap::new();
        let mut warnings = Vec::new();
        for (index, view) in views.into_iter().enumerate() {
            match bind_view(self, &given, &view, &decoder, losses).await {
                Ok(bound) => {
                    for warning in &bound.warnings {
                        warnings.push(format!("view {:?}: {warning}", view.name));
                    }
                    bound_views.push(bound.view);
                }
                Err(error) if error.is_of_table() => {
                    holds.insert(view.name.clone(), error.in_view(index, &view.name));
                    bound_views.push(view);
                }
                // A fault of the connection would only be repeated for each view.
                Err(error) => {
                    errors.push(error);
                    return Err(errors);
                }
            }
        }

        match self.find_dead_letters().await {
            Ok(Some(table)) => warnings.extend_from_slice(table.warnings()),
            Ok(None) => {}
            Err(error) => errors.push(error),
        }
        if !errors.is_empty() {
            errors.extend(topics.into_values().filter_map(Result::err));
            errors.extend(holds.into_values());
            return Err(errors);
        }

        let program = Program::narrowed(&config.name, decoder, bound_views)
            .map_err(|error| vec![error.into()])?;
        Ok(Prepared {
            given,
            config,
            program,
            registry,
            topics,
            holds,
            warnings,
        })
    }

    /// Completes the config, and starts its plugins.
    async fn make_parts(
        self: &Arc<Self>,
        given: StreamConfig,
    ) -> Result<(StreamConfig, Parts), Vec<StreamError>> {
        let mut config = self
            .call_blocking(move || given.with_schemas())
            .await
            .map_err(|error| vec![error])?;
        let unread_tables = infer_columns(self, &mut config)
            .await
            .map_err(|error| vec![error])?;
        let host = self.clone();
        let completed = config.clone();
        match self
            .call_blocking(move || Parts::new(&completed, &host.sandbox))
            .await
        {
            Ok(parts) => Ok((config, parts)),
            Err(error) if unread_tables.is_empty() => Err(vec![error]),
            // The columns that it lacks are those of these tables.
            Err(_) => Err(unread_tables),
        }
    }

    async fn describe_topics(
        &self,
        config: &StreamConfig,
    ) -> Result<BTreeMap<TopicName, Result<Topic, StreamError>>, StreamError> {
        let described = self
            .shared_cluster()
            .await?
            .describe_topics(config.topics.clone())
            .await?;
        Ok(described
            .into_iter()
            .map(|(name, topic)| (name, topic.map_err(StreamError::of_topic)))
            .collect())
    }

    /// Does what must come before a prepared stream runs, and logs its warnings.
    pub async fn activate(
        self: &Arc<Self>,
        prepared: &Arc<Prepared>,
    ) -> Result<Arc<DeadLetterTable>, StreamError> {
        let dead_letters = self.dead_letters().await?;
        let stream = prepared.config.name.as_str();
        for warning in &prepared.warnings {
            tracing::warn!(stream, warning);
        }
        let host = self.clone();
        let to_save = prepared.clone();
        if let Err(error) = self.call_blocking(move || host.save_state(&to_save)).await {
            let warning = format!(
                "cannot write to {}: {error}; a block left open by a crash cannot be replayed \
                 after the view changes, and a restart forgets which columns a view fills. \
                 Set `host.state_dir`",
                self.config.state_dir.display()
            );
            tracing::warn!(stream, warning);
        }
        Ok(dead_letters)
    }

    fn save_state(&self, prepared: &Prepared) -> std::io::Result<()> {
        let recorded = self.history.record(&prepared.program);
        for view in &prepared.config.views {
            self.recipes.save(&prepared.config.decode, view)?;
        }
        recorded
    }

    /// The view as of a fingerprint, to finish `unfinished`. Its tables are read again, since they
    /// may have changed.
    pub async fn view_version(
        self: &Arc<Self>,
        current: &Prepared,
        name: &str,
        fingerprint: u64,
        unfinished: &str,
    ) -> Result<ViewVersion, StreamError> {
        let missing = || StreamError::outage(format!("the view {name:?} has left the config"));
        let mut view = current.program.view(name).ok_or_else(missing)?.clone();
        let mut program = current.program.clone();
        let mut registry = current.registry.clone();
        if !fingerprint_matches(fingerprint, view.fingerprint)
            && view.config.replay == Replay::Original
        {
            let older = self
                .load_version(&current.config, &view, fingerprint, unfinished)
                .await?;
            program = older.program;
            registry = older.registry;
            view = program.view(name).ok_or_else(missing)?.clone();
        }
        let bound = bind_view(self, &current.given, &view, &program.decoder, Losses::Hold).await?;
        Ok(ViewVersion {
            program: program.with_views(vec![Arc::new(bound.view)]),
            registry,
        })
    }

    async fn load_version(
        self: &Arc<Self>,
        stream: &StreamConfig,
        view: &View,
        fingerprint: u64,
        unfinished: &str,
    ) -> Result<Offline, StreamError> {
        let cause = format!(
            "another version of the view ({fingerprint:016x}) left {unfinished} open, and its \
             files are not in {}; run that version until it is stored, or set \
             replay = \"current\" on the view to finish it with this one",
            self.recipes.folder().display()
        );
        let host = self.clone();
        let stream = stream.clone();
        let view = view.config.clone();
        self.call_blocking(move || {
            let (decode, view) = host
                .recipes
                .load(fingerprint, &view)
                .ok_or_else(|| StreamError::config(&[], cause))?;
            let config = StreamConfig {
                decode,
                views: vec![view],
                ..stream
            };
            Offline::of_completed(config, &host.sandbox)
        })
        .await
    }
}

fn check_views_fit(config: &StreamConfig, limit: MetadataLimit) -> Result<(), StreamError> {
    let most = limit.most_views();
    if config.views.len() > most {
        let cause = format!(
            "only {most} views fit in {} bytes of Kafka's commit metadata; \
             move the others to a second stream",
            limit.0
        );
        return Err(StreamError::config(&["view", &most.to_string()], cause));
    }
    let mut names = BTreeMap::new();
    for (index, view) in config.views.iter().enumerate() {
        if let Some(other) = names.insert(view_id(&view.name), &view.name) {
            let cause = format!(
                "its name has the same checksum as {other:?}, and commit metadata could not tell \
                 them apart; rename it"
            );
            return Err(StreamError::config(&["view", &index.to_string()], cause));
        }
    }
    Ok(())
}
