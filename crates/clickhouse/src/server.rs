//! The connection to ClickHouse: queries, inserts with pinned settings, and failing over.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use clickhouse::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use url::{Host, Url};

use crate::{Body, Error, ErrorKind};

/// What a user's profile must not change, since delivery rests on it. `docs/delivery.md` says why.
const PINNED: [(&str, &str); 21] = [
    ("async_insert", "0"),
    ("wait_for_async_insert", "1"),
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("materialized_views_ignore_errors", "0"),
    ("timeout_overflow_mode", "throw"),
    ("use_strict_insert_block_limits", "0"),
    ("input_format_max_block_wait_ms", "0"),
    ("max_insert_threads", "1"),
    ("min_insert_block_size_rows", "1048449"),
    ("min_insert_block_size_bytes", "268402944"),
    ("distributed_foreground_insert", "1"),
    ("insert_distributed_sync", "1"),
    ("send_progress_in_http_headers", "0"),
    ("input_format_native_allow_types_conversion", "0"),
    ("input_format_skip_unknown_fields", "0"),
    ("input_format_null_as_default", "1"),
    ("input_format_try_infer_dates", "0"),
    ("input_format_try_infer_datetimes", "0"),
    ("max_partitions_per_insert_block", "0"),
];
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// LZ4, except on loopback, where it costs both sides more CPU than it saves.
    #[default]
    Auto,
    Lz4,
    None,
}

/// Has no `Debug`, because it holds a password.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub urls: Vec<String>,
    pub database: String,
    pub user: String,
    pub password: String,
    pub ca_file: Option<PathBuf>,
    pub compression: Compression,
    pub insert_timeout: Duration,
}

struct Endpoint {
    client: Client,
    /// Without credentials.
    name: String,
    /// The pinned settings that it knows. An unknown one would fail the insert.
    known: Mutex<Option<HashSet<String>>>,
}

pub struct Server {
    endpoints: Vec<Endpoint>,
    current: AtomicUsize,
    database: String,
    compress: bool,
    insert_timeout: Duration,
}

fn tls(settings: &Settings) -> Result<native_tls::TlsConnector, String> {
    let mut builder = native_tls::TlsConnector::builder();
    if let Some(path) = &settings.ca_file {
        let pem = std::fs::read(path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let certificates = native_tls::Certificate::stack_from_pem(&pem)
            .ok()
            .filter(|all| !all.is_empty());
        for certificate in
            certificates.ok_or_else(|| format!("{} holds no PEM certificate", path.display()))?
        {
            builder.add_root_certificate(certificate);
        }
    }
    builder.build().map_err(|error| error.to_string())
}

impl Server {
    /// Connects to nothing yet.
    pub fn new(settings: &Settings) -> Result<Self, String> {
        let mut http = HttpConnector::new();
        http.enforce_http(false);
        http.set_nodelay(true);
        http.set_keepalive(Some(Duration::from_secs(60)));
        http.set_connect_timeout(Some(Duration::from_secs(5)));
        let mut pool =
            hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new());
        // Below the server's own keep-alive, so that no request meets a closing connection.
        pool.pool_idle_timeout(Duration::from_secs(2));
        let (mut endpoints, mut remote) = (Vec::new(), false);
        // Made for the first URL that needs it, since reading the system's certificates costs about 50 ms.
        let mut https = None;
        for text in &settings.urls {
            let url = Url::parse(text)
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or(
                "a ClickHouse URL is that of its HTTP interface, such as http://127.0.0.1:8123",
            )?;
            if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
                return Err(
                    "a ClickHouse URL takes no credentials or query; use `user`, `password` and `database`".into()
                );
            }
            remote |= match url.host() {
                Some(Host::Ipv4(address)) => !address.is_loopback(),
                Some(Host::Ipv6(address)) => !address.is_loopback(),
                name => name != Some(Host::Domain("localhost")),
            };
            if url.scheme() == "https" && https.is_none() {
                https = Some(hyper_tls::HttpsConnector::from((
                    http.clone(),
                    tls(settings)?.into(),
                )));
            }
            // The HTTPS connector also serves plain URLs.
            let client = match &https {
                Some(https) => Client::with_http_client(pool.build(https.clone())),
                None => Client::with_http_client(pool.build(http.clone())),
            };
            let client = client
                .with_url(url.as_str())
                .with_database(&settings.database)
                .with_user(&settings.user)
                .with_password(&settings.password)
                .with_compression(clickhouse::Compression::None)
                .with_product_info("weirhouse", env!("CARGO_PKG_VERSION"));
            endpoints.push(Endpoint {
                client,
                name: url.into(),
                known: Mutex::default(),
            });
        }
        if endpoints.is_empty() {
            return Err("give at least one ClickHouse URL".into());
        }
        let compress = settings.compression == Compression::Lz4
            || (settings.compression == Compression::Auto && remote);
        let (database, insert_timeout) = (settings.database.clone(), settings.insert_timeout);
        Ok(Self {
            endpoints,
            current: AtomicUsize::new(0),
            database,
            compress,
            insert_timeout,
        })
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn compresses(&self) -> bool {
        self.compress
    }

    pub fn fails_over(&self) -> bool {
        self.endpoints.len() > 1
    }

    /// The server in use, and a way to report how it did.
    fn endpoint(&self) -> (&Endpoint, impl Fn(&Error)) {
        let at = self.current.load(Ordering::Relaxed);
        let next = (at + 1) % self.endpoints.len();
        let failed = move |error: &Error| {
            let moved = || {
                self.current
                    .compare_exchange(at, next, Ordering::Relaxed, Ordering::Relaxed)
                    .is_ok()
            };
            if error.kind != ErrorKind::NeedsPerson && next != at && moved() {
                tracing::warn!(to = self.endpoints[next].name, %error, "failing over to another ClickHouse server");
            }
        };
        (&self.endpoints[at], failed)
    }

    /// Runs a statement on the first server that answers. A statement that is not a query gives no rows.
    pub async fn query<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.query_within(sql, QUERY_TIMEOUT).await
    }

    /// As [`Server::query`], for a statement that reads or rewrites a table's rows.
    pub async fn query_slowly<T: DeserializeOwned>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.query_within(sql, self.insert_timeout).await
    }

    async fn query_within<T: DeserializeOwned>(
        &self,
        sql: &str,
        timeout: Duration,
    ) -> Result<Vec<T>, Error> {
        let mut tries = self.endpoints.len();
        loop {
            let (endpoint, failed) = self.endpoint();
            tries -= 1;
            match endpoint.query(sql, timeout).await.inspect_err(failed) {
                Err(error) if error.kind == ErrorKind::Unreachable && tries > 0 => {}
                result => return result,
            }
        }
    }

    pub async fn execute(&self, sql: &str) -> Result<(), Error> {
        self.query::<serde::de::IgnoredAny>(sql).await.map(drop)
    }

    /// How long the server has been running.
    pub async fn uptime(&self) -> Result<Duration, Error> {
        let rows: Vec<(u64,)> = self.query("SELECT uptime()").await?;
        Ok(Duration::from_secs(rows.first().map_or(0, |row| row.0)))
    }

    /// Sends one block in one INSERT. After an error, any of its rows may be stored.
    pub async fn insert(&self, body: &Body, token: &str) -> Result<(), Error> {
        let (endpoint, failed) = self.endpoint();
        let sent = tokio::time::timeout(self.insert_timeout, endpoint.insert(body, token)).await;
        sent.unwrap_or_else(|_| Err(endpoint.timed_out()))
            .inspect_err(failed)
    }
}

impl Endpoint {
    fn timed_out(&self) -> Error {
        Error::new(&clickhouse::error::Error::TimedOut, &self.name)
    }

    async fn query<T: DeserializeOwned>(
        &self,
        sql: &str,
        timeout: Duration,
    ) -> Result<Vec<T>, Error> {
        let query = self
            .client
            .query_raw(sql)
            .with_setting("output_format_json_quote_64bit_integers", "0");
        let fetch = async { query.fetch_bytes("JSONCompactEachRow")?.collect().await };
        let reply = tokio::time::timeout(timeout, fetch)
            .await
            .map_err(|_| self.timed_out())?;
        let reply = reply.map_err(|error| Error::new(&error, &self.name))?;
        let rows = serde_json::Deserializer::from_str(&String::from_utf8_lossy(&reply))
            .into_iter()
            .collect::<Result<_, _>>();
        rows.map_err(|_| {
            let reply = weirhouse_types::excerpt(&reply);
            Error::needs_person(format!(
                "{} answered {reply}, which is not ClickHouse's way; check `clickhouse.url`",
                self.name
            ))
        })
    }

    async fn insert(&self, body: &Body, token: &str) -> Result<(), Error> {
        let mut insert = self
            .client
            .insert_formatted_with(&*body.statement)
            .with_setting("insert_deduplication_token", token);
        let mut cached = self.known.lock().await;
        let known = match &mut *cached {
            Some(known) => known,
            empty => {
                let names = PINNED.map(|(name, _)| format!("'{name}'")).join(", ");
                let rows: Vec<(String,)> = self
                    .query(
                        &format!("SELECT name FROM system.settings WHERE name IN ({names})"),
                        QUERY_TIMEOUT,
                    )
                    .await?;
                empty.insert(rows.into_iter().map(|row| row.0).collect())
            }
        };
        for (name, value) in PINNED.iter().filter(|pinned| known.contains(pinned.0)) {
            insert = insert.with_setting(*name, *value);
        }
        drop(cached);
        if body.compressed {
            insert = insert.with_setting("decompress", "1");
        }
        let sent = async {
            for frame in &body.frames {
                insert.send(frame.clone()).await?;
            }
            insert.end().await
        };
        let Err(error) = sent.await else {
            return Ok(());
        };
        // The server may come back as another version.
        *self.known.lock().await = None;
        Err(Error::new(&error, &self.name))
    }
}
