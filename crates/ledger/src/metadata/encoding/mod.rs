//! Commit metadata as text: `weirhouse:`, a version, a colon and base64.
//!
//! `docs/commit-metadata.md` gives the layout. Every version that was released is read for ever.

mod bytes;
mod error;
mod limit;
mod short;
#[cfg(test)]
mod tests;
mod version_1;
mod version_2;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use weirhouse_model::TopicName;

use super::Metadata;
use bytes::Reader;
pub use error::MetadataError;
use error::MetadataError::Damaged;
pub use limit::MetadataLimit;
pub use short::{fingerprint_matches, view_id};
pub(super) use short::{is_stand_in, stand_in};
use version_2::Form;

const PREFIX: &str = "weirhouse:";
const NEWEST_VERSION: u32 = 2;

pub(super) fn encode(metadata: &Metadata, topic: TopicName, limit: MetadataLimit) -> String {
    let mut bytes = version_2::write(metadata, topic, Form::Named);
    if bytes.len() > limit.bytes() {
        bytes = version_2::write(metadata, topic, Form::Short);
    }
    format!("{PREFIX}{NEWEST_VERSION}:{}", BASE64.encode(bytes))
}

/// Gives `None` for text that is not Weirhouse's.
pub(super) fn decode(text: &[u8], topic: TopicName) -> Result<Option<Metadata>, MetadataError> {
    let Some(text) = text.strip_prefix(PREFIX.as_bytes()) else {
        return Ok(None);
    };
    let text = std::str::from_utf8(text).map_err(|_| Damaged)?;
    let (version, body) = text.split_once(':').ok_or(Damaged)?;
    let read_version = match version.parse() {
        Ok(1) => version_1::read,
        Ok(2) => version_2::read,
        Ok(0) | Err(_) => return Err(Damaged),
        Ok(version) => return Err(MetadataError::Newer(version)),
    };

    let bytes = BASE64.decode(body).map_err(|_| Damaged)?;
    let mut reader = Reader::new(&bytes);
    let metadata = read_version(&mut reader, topic)?;
    if !reader.is_at_end() {
        return Err(Damaged);
    }
    Ok(Some(metadata))
}
