//! The cache of schemas, and the calls that fill it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use weirhouse_decode::{LookupError, RegisteredSchema, SchemaFile, SchemaKey, SchemaLookup};

use crate::client::Client;
use crate::error::{RegistryError, SettingsError};
use crate::settings::RegistrySettings;

/// How long an id is taken to be unknown, so that a run of bad messages makes one request.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Cache {
    schemas: HashMap<SchemaKey, RegisteredSchema>,
    /// When the registry said that it has no such id.
    unknown_since: HashMap<SchemaKey, Instant>,
}

impl Cache {
    fn get(&self, key: &SchemaKey) -> Result<RegisteredSchema, LookupError> {
        if let Some(schema) = self.schemas.get(key) {
            return Ok(schema.clone());
        }
        match self.unknown_since.get(key) {
            Some(since) if since.elapsed() < UNKNOWN_FOR => Err(LookupError::Unknown),
            _ => Err(LookupError::Pending),
        }
    }

    fn insert(&mut self, key: SchemaKey, schema: RegisteredSchema) {
        self.schemas.insert(key, schema);
    }

    /// Also forgets the ids that have expired, so that random ids cannot fill the memory.
    fn insert_unknown(&mut self, key: SchemaKey) {
        self.unknown_since
            .retain(|_, since| since.elapsed() < UNKNOWN_FOR);
        self.unknown_since.insert(key, Instant::now());
    }
}

/// One schema registry, with every schema that has been fetched from it. None is ever evicted.
pub struct Registry {
    client: Client,
    cache: Mutex<Cache>,
    /// Held during a fetch, so that many partitions which meet a new id make one request.
    fetch_lock: tokio::sync::Mutex<()>,
}

impl Registry {
    /// Checks the settings and reads the CA file. It connects to nothing yet.
    pub fn new(settings: &RegistrySettings) -> Result<Arc<Self>, SettingsError> {
        Ok(Arc::new(Self {
            client: Client::new(settings)?,
            cache: Mutex::default(),
            fetch_lock: tokio::sync::Mutex::default(),
        }))
    }

    /// Gives a decoder the cache. A lookup never waits for the registry.
    pub fn lookup(self: &Arc<Self>) -> SchemaLookup {
        let registry = self.clone();
        Arc::new(move |key| registry.cache().get(key))
    }

    /// Caches the schema with this id, or the fact that there is none, unless that is known already.
    ///
    /// Each request is given five seconds. An error is never the fault of the message with the id.
    ///
    /// From its first poll on, the fetch is a task of its own. A caller that is busy with other
    /// partitions could otherwise let it time out, and keep every other fetch waiting.
    pub async fn fetch(self: &Arc<Self>, key: SchemaKey) -> Result<(), RegistryError> {
        let registry = self.clone();
        let task = tokio::spawn(async move { registry.fetch_unless_cached(key).await });
        match task.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The process is ending, and has dropped the task.
            Err(_) => std::future::pending().await,
        }
    }

    async fn fetch_unless_cached(&self, key: SchemaKey) -> Result<(), RegistryError> {
        let _guard = self.fetch_lock.lock().await;
        let is_pending = matches!(self.cache().get(&key), Err(LookupError::Pending));
        if is_pending {
            self.fetch_into_cache(key).await?;
        }
        Ok(())
    }

    /// As [`Registry::fetch`], but it blocks the calling thread, and always asks the registry.
    pub fn fetch_blocking(&self, key: SchemaKey) -> Result<(), RegistryError> {
        block_on(self.fetch_into_cache(key))
    }

    /// A subject's newest schema, and then those that it refers to. It blocks, and is not cached.
    pub fn latest_blocking(&self, subject: &str) -> Result<Vec<SchemaFile>, RegistryError> {
        block_on(self.client.latest(subject))
    }

    async fn fetch_into_cache(&self, key: SchemaKey) -> Result<(), RegistryError> {
        match self.client.by_id(&key).await {
            Ok(schema) => self.cache().insert(key, schema),
            Err(RegistryError::Unknown) => self.cache().insert_unknown(key),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Waits for requests from synchronous code.
///
/// They run on a thread of their own, because tokio panics if a thread that is in one runtime
/// blocks on another. So it does not matter whether the caller is in a runtime.
fn block_on<T: Send>(
    requests: impl Future<Output = Result<T, RegistryError>> + Send,
) -> Result<T, RegistryError> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .name("registry".into())
            .spawn_scoped(scope, || run_on_new_runtime(requests))
            .map_err(RegistryError::NoThread)?;
        match thread.join() {
            Ok(result) => result,
            Err(panic) => std::panic::resume_unwind(panic),
        }
    })
}

fn run_on_new_runtime<T>(
    requests: impl Future<Output = Result<T, RegistryError>>,
) -> Result<T, RegistryError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(RegistryError::NoThread)?;
    let result = runtime.block_on(requests);

    // Dropping the runtime would wait for a name server that has outlasted the timeout.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use weirhouse_decode::SchemaId;

    use super::*;
    use crate::test_server::TestServer;

    const UNKNOWN: (u16, &str) = (404, r#"{"error_code":40403}"#);
    const INT: (u16, &str) = (200, r#"{"schema":"\"int\""}"#);
    const WITH_REFERENCE: (u16, &str) = (
        200,
        r#"{"schema":"x","references":[{"name":"n","subject":"r","version":2}]}"#,
    );

    fn registry_at(url: String) -> Arc<Registry> {
        let settings = RegistrySettings {
            url,
            ..RegistrySettings::default()
        };
        Registry::new(&settings).unwrap()
    }

    fn key(subject: &str) -> SchemaKey {
        SchemaKey {
            id: SchemaId::Number(1),
            subject: subject.into(),
        }
    }

    #[tokio::test]
    async fn fetches_of_one_id_make_one_request_for_each_subject() {
        let server = TestServer::start(&[INT]);
        let registry = registry_at(server.url());
        let lookup = registry.lookup();
        assert!(matches!(lookup(&key("a&b")), Err(LookupError::Pending)));

        let (first, second) = tokio::join!(registry.fetch(key("a&b")), registry.fetch(key("a&b")));

        assert!(first.is_ok() && second.is_ok());
        assert_eq!(lookup(&key("a&b")).ok().unwrap().files[0].text, "\"int\"");
        assert_eq!(server.targets(), ["/schemas/ids/1?subject=a%26b"]);
        assert!(matches!(lookup(&key("other")), Err(LookupError::Pending)));
    }

    #[tokio::test]
    async fn a_fetch_goes_on_while_its_caller_is_busy() {
        let server = TestServer::start(&[INT]);
        let registry = registry_at(server.url());
        let lookup = registry.lookup();

        let mut fetch = Box::pin(registry.fetch(key("s")));
        let first_poll = fetch.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(first_poll.is_pending());

        let until_cached = async {
            while lookup(&key("s")).is_err() {
                tokio::task::yield_now().await;
            }
        };
        let waited = tokio::time::timeout(Duration::from_secs(20), until_cached).await;
        assert!(waited.is_ok(), "the schema was never cached");
    }

    #[tokio::test]
    async fn only_the_registrys_own_answer_makes_an_id_unknown() {
        let server = TestServer::start(&[(404, "a proxy's page"), UNKNOWN, UNKNOWN]);
        let registry = registry_at(server.url());
        let lookup = registry.lookup();

        assert!(registry.fetch(key("s")).await.is_err());
        assert!(matches!(lookup(&key("s")), Err(LookupError::Pending)));

        registry.fetch(key("s")).await.unwrap();
        assert!(matches!(lookup(&key("s")), Err(LookupError::Unknown)));
    }

    #[test]
    fn a_schema_of_another_subject_is_found_with_its_deleted_references() {
        let server = TestServer::start(&[UNKNOWN, WITH_REFERENCE, INT]);
        let registry = registry_at(server.url());

        registry.fetch_blocking(key("s")).unwrap();

        assert_eq!(registry.lookup()(&key("s")).ok().unwrap().files.len(), 2);
        assert_eq!(
            server.targets(),
            [
                "/schemas/ids/1?subject=s",
                "/schemas/ids/1",
                "/subjects/r/versions/2?deleted=true"
            ]
        );
    }

    #[test]
    fn a_reference_that_is_gone_is_no_fault_of_the_message() {
        let server = TestServer::start(&[WITH_REFERENCE, UNKNOWN]);
        let registry = registry_at(server.url());

        let error = registry.fetch_blocking(key("s")).unwrap_err();

        assert!(error.to_string().contains("version 2 of the subject \"r\""));
        let lookup = registry.lookup();
        assert!(matches!(lookup(&key("s")), Err(LookupError::Pending)));
    }

    #[test]
    fn references_are_listed_once_and_before_those_that_need_them() {
        let root = r#"{"schema":"root","references":[
            {"name":"outer","subject":"o","version":1}, {"name":"n","subject":"r","version":2}]}"#;
        let server = TestServer::start(&[(200, root), WITH_REFERENCE, INT]);

        let files = registry_at(server.url()).latest_blocking("s").unwrap();

        let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
        assert_eq!(names, [SchemaFile::REGISTERED, "n", "outer"]);
    }

    #[tokio::test]
    async fn a_blocking_call_works_inside_a_runtime() {
        let server = TestServer::start(&[INT]);

        let files = registry_at(server.url()).latest_blocking("s").unwrap();

        assert_eq!(files[0].text, "\"int\"");
    }

    #[test]
    fn an_error_names_the_request_and_no_credential() {
        let server = TestServer::start(&[(401, "")]);
        let url = server.url();
        let registry = registry_at(url.replace("//", "//user:secret@"));

        let error = registry.fetch_blocking(key("s")).unwrap_err();

        let cause = "status 401; check the registry's credentials";
        let expected = format!("the schema registry at {url}/schemas/ids/1: {cause}");
        assert_eq!(error.to_string(), expected);
    }
}
