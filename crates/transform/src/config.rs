//! A view as the config file describes it, with files read and defaults filled in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use weirhouse_decode::SpecError;
use weirhouse_model::Start;
use weirhouse_sandbox::Limits;

/// One `[[stream.view]]` of the config.
#[derive(Clone, Default)]
pub struct ViewConfig {
    /// Unique in its stream. Cursors and deduplication tokens go by it, so a new name is a new
    /// view.
    pub name: String,
    /// The bytes of its `.wasm` file. Without one, the view copies the stream's columns to its
    /// table.
    pub plugin: Option<Arc<[u8]>>,
    /// The plugin's own settings, as JSON.
    pub config: String,
    /// The table for each of the plugin's outputs. The key is empty where the view names one
    /// `table`.
    pub tables: BTreeMap<String, String>,
    /// What the plugin may use.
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
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ConfigError {
    /// The key at fault, under the stream or the view.
    pub key: Vec<String>,
    /// What is wrong with that key's value, and how to fix it.
    pub cause: String,
}

impl ConfigError {
    /// An error in a key that is directly under the stream or the view.
    pub fn new(key: &str, cause: impl ToString) -> Self {
        Self {
            key: vec![key.to_owned()],
            cause: cause.to_string(),
        }
    }
}

impl From<SpecError> for ConfigError {
    fn from(error: SpecError) -> Self {
        Self {
            key: error.key().to_vec(),
            cause: error.to_string(),
        }
    }
}
