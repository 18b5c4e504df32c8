//! A view as the config file describes it, with files read and defaults filled in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use weirhouse_decode::SpecError;
use weirhouse_model::Start;
use weirhouse_sandbox::{Limits, PluginError};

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
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The format or the columns cannot be used.
    #[error(transparent)]
    Decoder(#[from] SpecError),
    /// The view's plugin does not load, or refuses its config.
    #[error("the plugin cannot be used: {0}")]
    Plugin(PluginError),
    /// A view without a plugin has `tables`.
    #[error("a view without a plugin has one output; write table = \"…\"")]
    TablesWithoutPlugin,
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
        let key = match self {
            Self::Decoder(error) => return error.key().to_vec(),
            Self::Plugin(PluginError::Refused(_)) => "config",
            Self::Plugin(PluginError::Unusable(_)) => "plugin",
            Self::TablesWithoutPlugin | Self::TablesDifferFromOutputs { .. } => "tables",
        };
        vec![key.to_owned()]
    }
}
