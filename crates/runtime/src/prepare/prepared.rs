//! A stream that has been checked, and is ready to run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_kafka::Topic;
use weirhouse_ledger::fingerprint_matches;
use weirhouse_model::{TopicName, ViewName};
use weirhouse_registry::Registry;
use weirhouse_transform::{FileId, Program, Recipe, Router, View};

use crate::files::LoadedFiles;
use crate::{StreamConfig, StreamError, StreamErrorKind};

/// All that a stream runs. It never changes.
#[derive(Clone)]
pub struct Prepared {
    /// As the config file has it.
    pub given: StreamConfig,
    /// With the topics, the schema and the columns that were looked up.
    pub config: StreamConfig,
    /// It has every view of the config. One that is held has no targets.
    pub program: Program,
    /// Fetches the schemas that messages name, if the stream has a registry.
    pub registry: Option<Arc<Registry>>,
    /// Each topic of the config, or why it cannot be read.
    pub topics: BTreeMap<TopicName, Result<Topic, StreamError>>,
    /// Those that are read from their first message where the group has no offset, whatever `start` says.
    pub(crate) whole_topics: BTreeSet<TopicName>,
    /// The views whose tables or files cannot be used.
    pub holds: BTreeMap<ViewName, StreamError>,
    /// What the checks found that does not keep the stream from running.
    pub warnings: Vec<String>,
    pub(crate) files: LoadedFiles,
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
        let view = Arc::new(View {
            router: view.router.as_ref().map(Router::for_replay),
            ..view.with_targets(targets)
        });
        Some(ViewVersion {
            program: self.program.with_views(vec![view]),
            registry: self.registry.clone(),
        })
    }

    /// The version that is to finish what ClickHouse has refused in the version with this fingerprint.
    ///
    /// It is the deployed version, which may have been deployed to fix the refusal. That is safe because a refused
    /// block has stored no rows, and because a later attempt is refused too, and so chooses the same version.
    ///
    /// The block keeps its own version in two cases:
    ///
    /// - The versions differ only in reference data, on which hosts do not agree.
    /// - The view is routed, and so may have stored the block's rows in other tables already.
    pub fn fingerprint_after_refusal(&self, name: &str, fingerprint: u64) -> u64 {
        match self.program.view(name) {
            Some(view) if view.router.is_some() => fingerprint,
            Some(view) if !Recipe::differ_only_in_contents(fingerprint, view.version) => {
                view.fingerprint
            }
            _ => fingerprint,
        }
    }

    /// Whether every view that reads the file has started, which shows its version to be a good one.
    pub(super) fn has_started_with(&self, file: &FileId) -> bool {
        let mut not_started = self.program.views.iter().filter(|view| !view.has_started());
        !not_started.any(|view| view.config.steps.iter().any(|step| step.reads_file(file)))
    }

    /// Whether the view is neither paused nor held.
    pub fn runs(&self, view: &View) -> bool {
        !view.config.paused && !self.holds.contains_key(&view.name)
    }
}
