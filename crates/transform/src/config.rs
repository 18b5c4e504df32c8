//! A view as the config file describes it, with files read and defaults filled in.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use weirhouse_decode::SpecError;
use weirhouse_model::Start;
use weirhouse_sandbox::Limits;

#[derive(Clone, Default)]
pub struct ViewConfig {
    pub name: String,
    pub plugin: Option<Arc<[u8]>>,
    /// JSON.
    pub config: String,
    /// By output. The key is empty where the view names one `table`.
    pub tables: BTreeMap<String, String>,
    pub limits: Limits,
    pub paused: bool,
    pub start: Option<Start>,
    pub delivery: Delivery,
    pub replay: Replay,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    #[default]
    ExactlyOnce,
    AtLeastOnce,
}

/// What replays a block that another version of the view left open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Replay {
    #[default]
    Original,
    Current,
}

/// A stream's config from which no decoder or view can be made.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ConfigError {
    /// The key at fault, under the stream or the view.
    pub key: Vec<String>,
    pub cause: String,
}

impl ConfigError {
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
            key: error.key,
            cause: error.cause,
        }
    }
}
