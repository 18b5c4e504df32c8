//! The schemas of a Confluent schema registry, fetched once and kept.
//!
//! A decoder only ever reads the cache, so a registry that hangs holds up no decoding. When it meets
//! an id that is not there, its caller awaits [`Registry::fetch`] and decodes again.

mod client;
mod error;
mod http;
mod proxy;
mod registry;
mod settings;
#[cfg(test)]
mod test_server;

pub use error::{RegistryError, RequestError, SettingsError};
pub use registry::Registry;
pub use settings::RegistrySettings;
