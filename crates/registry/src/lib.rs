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
use weirhouse_decode::{LookupError, RegisteredSchema, SchemaFile, SchemaKey, SchemaLookup};

/// How long an id is taken to be unknown, so that a run of bad messages makes one request.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Cache {
    schemas: HashMap<SchemaKey, RegisteredSchema>,
    /// When the registry said that it has no such id.
    unknown: HashMap<SchemaKey, Instant>,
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

    fn cached(&self, key: &SchemaKey) -> Result<RegisteredSchema, LookupError> {
        let cache = self.cache();
        if let Some(schemas) = cache.schemas.get(key) {
            return Ok(schemas.clone());
        }
        match cache.unknown.get(key) {
            Some(since) if since.elapsed() < UNKNOWN_FOR => Err(LookupError::Unknown),
            _ => Err(LookupError::Pending),
        }
    }

    /// Gives a decoder the cache. It never waits.
    pub fn lookup(self: &Arc<Self>) -> SchemaLookup {
        let registry = self.clone();
        Arc::new(move |key| registry.cached(key))
    }

    /// Puts the schema with this id in the cache, or that there is none.
    pub async fn fetch(self: &Arc<Self>, key: SchemaKey) -> Result<(), RegistryError> {
        let _only_fetch = self.fetching.lock().await;
        if !matches!(self.cached(&key), Err(LookupError::Pending)) {
            return Ok(());
        }
        let registry = self.clone();
        let fetched = tokio::task::spawn_blocking(move || registry.fetch_blocking(key)).await;
        fetched.map_err(|error| RegistryError::Unavailable(error.to_string()))?
    }

    /// As [`Registry::fetch`], on the calling thread.
    pub fn fetch_blocking(&self, key: SchemaKey) -> Result<(), RegistryError> {
        match self.client.by_id(&key) {
            Ok(schemas) => {
                self.cache().schemas.insert(key, schemas);
            }
            Err(RegistryError::Unknown) => {
                let mut cache = self.cache();
                cache
                    .unknown
                    .retain(|_, since| since.elapsed() < UNKNOWN_FOR);
                cache.unknown.insert(key, Instant::now());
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
    use std::sync::mpsc::Receiver;

    use weirhouse_decode::SchemaId;

    use super::*;

    const UNKNOWN: (u16, &str) = (404, r#"{"error_code":40403}"#);
    const INT: (u16, &str) = (200, r#"{"schema":"\"int\""}"#);

    /// A registry that gives these replies in turn, and then takes no more connections. It reports what it is asked for.
    fn registry(replies: &'static [(u16, &'static str)]) -> (Arc<Registry>, Receiver<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, targets) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for (status, body) in replies {
                let mut stream = listener.accept().unwrap().0;
                let mut lines = BufReader::new(&stream).lines();
                let request = lines.next().unwrap().unwrap();
                let _ = sender.send(request.split(' ').nth(1).unwrap().to_owned());
                while !lines.next().unwrap().unwrap().is_empty() {}
                let head = format!(
                    "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}",
                    body.len()
                );
                write!(stream, "{head}\r\n\r\n{body}").unwrap();
            }
        });
        let settings = RegistrySettings {
            url,
            ..RegistrySettings::default()
        };
        (Registry::new(&settings).unwrap(), targets)
    }

    fn key(subject: &str) -> SchemaKey {
        SchemaKey {
            id: SchemaId::Number(1),
            subject: subject.into(),
        }
    }

    #[tokio::test]
    async fn fetches_of_one_id_make_one_request_for_each_subject() {
        let (registry, targets) = registry(&[INT]);
        assert!(matches!(
            registry.lookup()(&key("a&b")),
            Err(LookupError::Pending)
        ));
        let (first, second) = tokio::join!(registry.fetch(key("a&b")), registry.fetch(key("a&b")));
        assert!(first.is_ok() && second.is_ok());
        assert_eq!(
            registry.lookup()(&key("a&b")).ok().unwrap().files[0].text,
            "\"int\""
        );
        assert_eq!(Vec::from_iter(targets), ["/schemas/ids/1?subject=a%26b"]);
        assert!(matches!(
            registry.lookup()(&key("other")),
            Err(LookupError::Pending)
        ));
    }

    #[tokio::test]
    async fn only_the_registrys_own_answer_makes_an_id_unknown() {
        let (registry, _) = registry(&[(404, "a proxy's page"), UNKNOWN, UNKNOWN]);
        assert!(registry.fetch(key("s")).await.is_err());
        assert!(matches!(
            registry.lookup()(&key("s")),
            Err(LookupError::Pending)
        ));
        registry.fetch(key("s")).await.unwrap();
        assert!(matches!(
            registry.lookup()(&key("s")),
            Err(LookupError::Unknown)
        ));
    }

    #[test]
    fn a_schema_of_another_subject_is_found_with_its_deleted_references() {
        const REFERS: &str =
            r#"{"schema":"x","references":[{"name":"n","subject":"r","version":2}]}"#;
        let (registry, targets) = registry(&[UNKNOWN, (200, REFERS), INT]);
        registry.fetch_blocking(key("s")).unwrap();
        assert_eq!(registry.lookup()(&key("s")).ok().unwrap().files.len(), 2);
        assert_eq!(
            Vec::from_iter(targets),
            [
                "/schemas/ids/1?subject=s",
                "/schemas/ids/1",
                "/subjects/r/versions/2?deleted=true"
            ]
        );
    }

    #[test]
    fn a_reference_that_is_gone_is_no_fault_of_the_message() {
        const REFERS: &str =
            r#"{"schema":"x","references":[{"name":"n","subject":"r","version":2}]}"#;
        let (registry, _) = registry(&[(200, REFERS), UNKNOWN]);
        let error = registry.fetch_blocking(key("s")).unwrap_err();
        assert!(error.to_string().contains("version 2 of the subject \"r\""));
        assert!(matches!(
            registry.lookup()(&key("s")),
            Err(LookupError::Pending)
        ));
    }
}
