//! Views and steps as the config file describes them, with plugins read and defaults filled in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use weirhouse_decode::SpecError;
use weirhouse_model::Start;
use weirhouse_sandbox::{
    ColumnUse, Files, Limits, PlanError, PluginError, UnusablePluginError, list_fields,
};
use weirhouse_types::Field;

use crate::files::{FileContents, FileId};
use crate::routing::{RoutingConfig, TemplateError};

pub(crate) const AGGREGATE_COMES_LAST: &str = "it is an aggregate, whose rows do not say which row they \
    came from, so it must be the last step of a view";

/// One `[[stream.step]]` or `[[stream.view.step]]` of the config, or a view's `plugin`.
#[derive(Clone, Default, PartialEq)]
pub struct StepConfig {
    /// Unique among the steps that a row goes through. Counters go by it.
    pub name: String,
    /// Whether the view names it as its `plugin`. It is then the only one, and messages need not name it.
    pub is_inline: bool,
    /// The bytes of its `.wasm` file.
    pub plugin: Arc<[u8]>,
    /// The plugin's own settings, as JSON.
    pub config: String,
    /// Its reference data, by the names under which the plugin asks for it.
    pub files: BTreeMap<String, FileId>,
    /// What the plugin may use.
    pub limits: Limits,
}

impl StepConfig {
    /// Its name, where messages should give that.
    pub fn shown_name(&self) -> Option<&str> {
        if self.is_inline {
            return None;
        }
        Some(&self.name)
    }

    /// The config key of its table, under its stream or its view, given its index there.
    pub fn key(&self, index: usize) -> Vec<String> {
        if self.is_inline {
            return Vec::new();
        }
        vec!["step".to_owned(), index.to_string()]
    }

    /// Whether this is one of its files.
    pub fn reads_file(&self, id: &FileId) -> bool {
        self.files.values().any(|other| other == id)
    }

    /// Its files, each with what it now holds.
    pub fn files_from(&self, contents: &FileContents) -> Result<Files, StepConfigError> {
        let mut files = Files::new();
        for (name, id) in &self.files {
            let Some(data) = contents.get(id) else {
                return Err(StepConfigError::FileNotLoaded(name.clone()));
            };
            files.insert(name.clone(), data.clone());
        }
        Ok(files)
    }

    pub(crate) fn error(&self, index: usize, cause: StepConfigError) -> ConfigError {
        ConfigError::Step {
            key: self.key(index),
            name: self.shown_name().map(String::from),
            cause: Box::new(cause),
        }
    }
}

/// One `[[stream.view]]` of the config.
#[derive(Clone, Default)]
pub struct ViewConfig {
    /// Unique in its stream. Cursors and deduplication tokens go by it, so a new name is a new
    /// view.
    pub name: String,
    /// In the order in which they run. Without any, the view copies the stream's columns to its table.
    pub steps: Vec<StepConfig>,
    /// A query that the server runs over what the steps give.
    pub sql: Option<String>,
    /// The table for each of the last step's outputs. The key is empty where the view names one
    /// `table`.
    pub tables: BTreeMap<String, String>,
    /// Set if its `table` is a template, or it has `create` or `evolve`.
    pub routing: Option<RoutingConfig>,
    /// Those of each step that does not set its own.
    pub limits: Limits,
    /// A paused view keeps its cursors, and reads nothing.
    pub paused: bool,
    /// Where it begins in a partition in which it has no cursor, if not where its stream says.
    pub start: Option<Start>,
    /// Whether it insists on tables that deduplicate.
    pub delivery: Delivery,
    /// Which version finishes a block that was open when the view changed.
    pub replay: Replay,
}

impl ViewConfig {
    /// Its `table`. It is empty for a view that has `tables`.
    pub fn table(&self) -> &str {
        self.tables.get("").map_or("", String::as_str)
    }

    /// Each table or template that it names, once.
    pub fn table_names(&self) -> Vec<String> {
        let mut names: BTreeSet<&String> = self.tables.values().collect();
        if let Some(routing) = &self.routing {
            names.extend(&routing.otherwise);
        }
        names.into_iter().cloned().collect()
    }
}

/// What a view promises of each row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    /// Each row is stored once. A table that cannot deduplicate a retry is refused.
    #[default]
    ExactlyOnce,
    /// No row is lost, and a retry may store one twice. Such a table is only warned about.
    AtLeastOnce,
}

/// Which version of a view finishes a block that another version left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Replay {
    /// The version that began it, from `state_dir`, so that the retry has the same rows.
    #[default]
    Original,
    /// The present version. If the first attempt was stored, its rows stay as they were.
    Current,
}

/// A stream's config from which no decoder or view can be made.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The format or the columns cannot be used.
    #[error(transparent)]
    Decoder(#[from] SpecError),
    /// A step cannot be started.
    #[error("{}{cause}", step_prefix(name.as_deref()))]
    Step {
        /// As [`StepConfig::key`].
        key: Vec<String>,
        /// As [`StepConfig::shown_name`].
        name: Option<String>,
        /// What is wrong with it.
        cause: Box<StepConfigError>,
    },
    /// A view without a plugin, or with `sql`, has `tables`.
    #[error("a view without a plugin, or with `sql`, has one output; write table = \"…\"")]
    TablesWithoutPlugin,
    /// A view's `sql` follows a step that has this many outputs.
    #[error("`sql` reads one table, and the view's last step has {0} outputs")]
    QueryAfterSeveralOutputs(usize),
    /// A routed view's `table` cannot be filled in.
    #[error(transparent)]
    Template(#[from] TemplateError),
    /// `tables` does not have exactly the plugin's outputs.
    #[error(
        "name one table for each of the plugin's outputs: tables = {{ {} }}",
        example_tables(.outputs)
    )]
    TablesDifferFromOutputs {
        /// The names of the plugin's outputs.
        outputs: Vec<String>,
    },
}

/// Why a step cannot be started.
#[derive(Debug, thiserror::Error)]
pub enum StepConfigError {
    /// Its plugin does not load, or refuses its config.
    #[error("the plugin cannot be used: {0}")]
    Plugin(PluginError),
    /// It names a column that the step before it does not give.
    #[error(
        "it {usage} the column {name:?}, which the step before it does not give; have the earlier steps \
         pass it on, as with `keep`\n  that step gives: {}",
        list_fields(available)
    )]
    NotPassedOn {
        /// What it wants of the column.
        usage: ColumnUse,
        /// The name that it gave.
        name: String,
        /// What the step before it gives.
        available: Vec<Field>,
    },
    /// It is not the last of a view, and has this many outputs.
    #[error("it has {0} outputs, and only the last step of a view may have more than one")]
    SeveralOutputs(usize),
    /// It is not the last of a view, and gives no origins.
    #[error("{AGGREGATE_COMES_LAST}")]
    Aggregate,
    /// It is the last of a routed view, and is an aggregate or has several outputs.
    #[error(
        "a view with a template, `create` or `evolve` needs a plugin with one output, whose rows say which row they came from"
    )]
    CannotBeRouted,
    /// The caller has not loaded the file of this name.
    #[error("its file {0:?} has not been loaded")]
    FileNotLoaded(String),
}

impl From<PluginError> for StepConfigError {
    fn from(error: PluginError) -> Self {
        Self::Plugin(error)
    }
}

/// What goes before a message about a step.
pub(crate) fn step_prefix(name: Option<&str>) -> String {
    match name {
        Some(name) => format!("step {name:?}: "),
        None => String::new(),
    }
}

fn example_tables(outputs: &[String]) -> String {
    let pairs: Vec<String> = outputs
        .iter()
        .map(|output| format!("{output} = \"…\""))
        .collect();
    pairs.join(", ")
}

impl ConfigError {
    /// The config key at fault, under the stream or the view.
    pub fn key(&self) -> Vec<String> {
        match self {
            Self::Decoder(error) => error.key().to_vec(),
            Self::Step { key, cause, .. } => [key.as_slice(), &[cause.key().to_owned()]].concat(),
            Self::Template(_) => vec!["table".to_owned()],
            Self::QueryAfterSeveralOutputs(_) => vec!["sql".to_owned()],
            Self::TablesWithoutPlugin | Self::TablesDifferFromOutputs { .. } => {
                vec!["tables".to_owned()]
            }
        }
    }
}

impl StepConfigError {
    /// The same error for a step that follows another, where adding to the stream's `columns` is no cure.
    pub(crate) fn after_another_step(self) -> Self {
        match self {
            Self::Plugin(PluginError::Unusable(UnusablePluginError::Plan(
                PlanError::UnknownColumn {
                    usage,
                    name,
                    available,
                },
            ))) => Self::NotPassedOn {
                usage,
                name,
                available,
            },
            other => other,
        }
    }

    /// The key at fault, in the step's table.
    fn key(&self) -> &'static str {
        match self {
            Self::Plugin(PluginError::Refused(_)) => "config",
            Self::Plugin(PluginError::Unusable(_))
            | Self::NotPassedOn { .. }
            | Self::SeveralOutputs(_)
            | Self::CannotBeRouted
            | Self::Aggregate => "plugin",
            Self::FileNotLoaded(_) => "files",
        }
    }
}
