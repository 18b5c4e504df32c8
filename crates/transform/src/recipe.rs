//! All of the config that decides a view's rows. An open block names its recipe by fingerprint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weirhouse_decode::Spec;
use weirhouse_sandbox::Limits;

use crate::config::ViewConfig;

/// All of the config that decides a view's rows.
///
/// Its JSON is hashed into the fingerprints of open blocks, and later releases read it from
/// `state_dir`. So no field may be renamed or moved, and a new one needs a default.
#[derive(Serialize, Deserialize)]
pub struct Recipe {
    /// The stream's format and columns, with any schema that was looked up.
    pub decode: Spec,
    /// The plugin's SHA-256.
    pub plugin: Option<String>,
    /// As [`ViewConfig::config`].
    pub config: String,
    /// As [`ViewConfig::tables`].
    pub tables: BTreeMap<String, String>,
    /// They count, since a limit can decide which rows are rejected.
    pub limits: Limits,
}

/// SHA-256, in hex.
pub fn hex_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Recipe {
    /// The recipe of a view, in a stream that decodes in this way.
    pub fn new(decode: &Spec, view: &ViewConfig) -> Self {
        Self {
            decode: decode.clone(),
            plugin: view.plugin.as_deref().map(hex_digest),
            config: view.config.clone(),
            tables: view.tables.clone(),
            limits: view.limits,
        }
    }

    /// The form in which it is stored and hashed.
    pub fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The number by which an open block names this recipe.
    pub fn fingerprint(&self) -> u64 {
        Self::fingerprint_of(&self.json())
    }

    /// The first eight bytes of the JSON's SHA-256.
    pub fn fingerprint_of(json: &[u8]) -> u64 {
        let digest = Sha256::digest(json);
        digest.first_chunk().copied().map_or(0, u64::from_be_bytes)
    }
}
