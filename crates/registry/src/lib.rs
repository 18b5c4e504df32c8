//! The schemas of a Confluent schema registry, fetched once and kept.
//!
//! A decoder only ever reads the cache, so a registry that hangs holds up no worker. When it meets an
//! id that is not there, its caller awaits [`Registry::fetch`] and decodes again.

mod client;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use client::Client;
pub use client::{RegistryError, RegistrySettings, SettingsError};
use weirhouse_decode::{LookupError, SchemaFile, SchemaLookup};

/// How long an id is taken to be unknown, so that a run of bad messages makes one request.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Cache {
    schemas: HashMap<u32, Vec<SchemaFile>>,
    /// When the registry said that it has no such id.
    unknown: HashMap<u32, Instant>,
}

pub struct Registry {
    client: Client,
    cache: Mutex<Cache>,
    /// Held during a fetch, so that many partitions which meet a new id make one request.
    fetching: tokio::sync::Mutex<()>,
}

impl Registry {
    /// Connects to nothing yet.
    pub fn new(settings: &RegistrySettings) -> Result<Arc<Self>, SettingsError> {
        Ok(Arc::new(Self {
            client: Client::new(settings)?,
            cache: Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
        }))
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cached(&self, id: u32) -> Result<Vec<SchemaFile>, LookupError> {
        let cache = self.cache();
        if let Some(schemas) = cache.schemas.get(&id) {
            return Ok(schemas.clone());
        }
        match cache.unknown.get(&id) {
            Some(since) if since.elapsed() < UNKNOWN_FOR => Err(LookupError::Unknown),
            _ => Err(LookupError::Pending),
        }
    }

    /// Gives a decoder the cache. It never waits.
    pub fn lookup(self: &Arc<Self>) -> SchemaLookup {
        let registry = self.clone();
        Arc::new(move |id| registry.cached(id))
    }

    /// Puts the schema with this id in the cache, or that there is none.
    pub async fn fetch(self: &Arc<Self>, id: u32) -> Result<(), RegistryError> {
        let _only_fetch = self.fetching.lock().await;
        if !matches!(self.cached(id), Err(LookupError::Pending)) {
            return Ok(());
        }
        let registry = self.clone();
        let fetched = tokio::task::spawn_blocking(move || registry.fetch_blocking(id)).await;
        fetched.map_err(|error| RegistryError::Unavailable(error.to_string()))?
    }

    /// As [`Registry::fetch`], on the calling thread.
    pub fn fetch_blocking(&self, id: u32) -> Result<(), RegistryError> {
        match self.client.by_id(id) {
            Ok(schemas) => {
                self.cache().schemas.insert(id, schemas);
            }
            Err(RegistryError::Unknown) => {
                let mut cache = self.cache();
                cache
                    .unknown
                    .retain(|_, since| since.elapsed() < UNKNOWN_FOR);
                cache.unknown.insert(id, Instant::now());
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// A subject's newest schema, and then those that it refers to. It is not cached.
    pub fn latest_blocking(&self, subject: &str) -> Result<Vec<SchemaFile>, RegistryError> {
        self.client.latest(subject)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// A registry that gives these replies in turn, and then takes no more connections.
    fn registry(replies: &'static [(u16, &'static str)]) -> Arc<Registry> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for (status, body) in replies {
                let mut stream = listener.accept().unwrap().0;
                let mut lines = BufReader::new(&stream).lines();
                while !lines.next().unwrap().unwrap().is_empty() {}
                let head = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}",
                    body.len()
                );
                write!(stream, "{head}\r\n\r\n{body}").unwrap();
            }
        });
        Registry::new(&RegistrySettings {
            url,
            ..RegistrySettings::default()
        })
        .unwrap()
    }

    #[tokio::test]
    async fn fetches_of_one_id_make_one_request() {
        let registry = registry(&[(200, r#"{"schema":"\"int\""}"#)]);
        assert!(matches!(registry.lookup()(1), Err(LookupError::Pending)));
        let (first, second) = tokio::join!(registry.fetch(1), registry.fetch(1));
        assert!(first.is_ok() && second.is_ok());
        assert_eq!(registry.lookup()(1).ok().unwrap()[0].text, "\"int\"");
    }

    #[tokio::test]
    async fn only_the_registrys_own_answer_makes_an_id_unknown() {
        let registry = registry(&[(404, "a proxy's page"), (404, r#"{"error_code":40403}"#)]);
        assert!(registry.fetch(1).await.is_err());
        assert!(matches!(registry.lookup()(1), Err(LookupError::Pending)));
        registry.fetch(1).await.unwrap();
        assert!(matches!(registry.lookup()(1), Err(LookupError::Unknown)));
    }
}
