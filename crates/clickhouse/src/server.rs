//! The servers of the config, used as one.

use std::path::Path;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use clickhouse::{RowOwned, RowRead};
use native_tls::{Certificate, TlsConnector};
use url::{Host, Url};

use crate::doubts::Doubts;
use crate::endpoint::QUERY_TIMEOUT;
use crate::failover::{Outcome, on_any_server};
use crate::pinned::Pinned;
use crate::{
    Body, CheckedTarget, Compression, Endpoint, Error, ErrorKind, Settings, SettingsError,
};

/// How long a server may be silent before the next is asked as well.
const PATIENCE: Duration = Duration::from_secs(4);
/// An insert gets this many times as long as the last one took, so that slow inserts are not all sent twice.
const INSERT_PATIENCE_FACTOR: u32 = 3;

pub struct Server {
    endpoints: Vec<Endpoint>,
    /// The index of the endpoint that is tried first.
    current: AtomicUsize,
    last_insert_millis: AtomicU64,
    doubts: Doubts,
    settings: Settings,
    compresses: bool,
}

fn parse_url(text: &str) -> Result<Url, SettingsError> {
    let url = Url::parse(text).map_err(|_| SettingsError::NotHttp)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(SettingsError::NotHttp);
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(SettingsError::CredentialsInUrl);
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

fn read_certificates(path: &Path) -> Result<Vec<Certificate>, SettingsError> {
    let pem = std::fs::read(path).map_err(|cause| SettingsError::UnreadableCaFile {
        path: path.into(),
        cause,
    })?;
    match Certificate::stack_from_pem(&pem) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(SettingsError::NoCertificate(path.into())),
    }
}

fn tls_connector(settings: &Settings) -> Result<TlsConnector, SettingsError> {
    let mut builder = TlsConnector::builder();
    if let Some(path) = &settings.ca_file {
        for certificate in read_certificates(path)? {
            builder.add_root_certificate(certificate);
        }
    }
    Ok(builder.build()?)
}

impl Server {
    /// Connects to nothing yet.
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let urls: Vec<Url> = settings
            .urls
            .iter()
            .map(|text| parse_url(text))
            .collect::<Result<_, _>>()?;
        if urls.is_empty() {
            return Err(SettingsError::NoUrl);
        }
        let compresses = match settings.compression {
            Compression::Auto => !urls.iter().all(is_loopback),
            Compression::Lz4 => true,
            Compression::None => false,
        };
        let mut tls = None;
        if urls.iter().any(|url| url.scheme() == "https") {
            tls = Some(tls_connector(settings)?);
        }
        let endpoints = urls
            .into_iter()
            .map(|url| Endpoint::new(url, settings, tls.as_ref()));
        Ok(Self {
            endpoints: endpoints.collect::<Result<_, _>>()?,
            current: AtomicUsize::new(0),
            last_insert_millis: AtomicU64::new(0),
            doubts: Doubts::default(),
            settings: settings.clone(),
            compresses,
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn database(&self) -> &str {
        &self.settings.database
    }

    pub fn compresses(&self) -> bool {
        self.compresses
    }

    pub fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    /// `request` is given an endpoint's index. Later requests begin with the server that did it.
    async fn fail_over<T, Attempt: Future<Output = Result<T, Error>>>(
        &self,
        patience: Duration,
        request: impl Fn(usize) -> Attempt,
    ) -> Result<T, Error> {
        let first = self.current.load(Ordering::Relaxed);
        let Outcome {
            result,
            server,
            left_for,
        } = on_any_server(first, self.endpoints.len(), patience, request).await;
        let mut next = server;
        let mut reason = left_for;
        if let Err(error) = &result {
            if matches!(
                error.kind,
                ErrorKind::NeedsPerson | ErrorKind::TargetChanged
            ) {
                return result;
            }
            next = (server + 1) % self.endpoints.len();
            reason = Some(error.clone());
        }
        let exchange =
            self.current
                .compare_exchange(first, next, Ordering::Relaxed, Ordering::Relaxed);
        if next != first && exchange.is_ok() {
            tracing::warn!(
                from = self.endpoints[first].name(),
                to = self.endpoints[next].name(),
                error = reason.map_or("it has not answered in time".into(), |error| error
                    .to_string()),
                "failing over to another ClickHouse server"
            );
        }
        result
    }

    /// Asks the first server that can answer.
    pub(crate) async fn ask<'a, T, Attempt: Future<Output = Result<T, Error>>>(
        &'a self,
        request: impl Fn(&'a Endpoint) -> Attempt,
    ) -> Result<T, Error> {
        self.fail_over(PATIENCE, |index| request(&self.endpoints[index]))
            .await
    }

    /// As [`Endpoint::query`], on the first server that can answer.
    pub async fn query<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.ask(|endpoint| endpoint.query(sql)).await
    }

    /// As [`Server::query`], for a query that reads a table's rows. It fails if a shard is away.
    pub async fn query_rows<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.leave_silent_servers().await?;
        let settings = Pinned::from([("skip_unavailable_shards", "0".to_owned())]);
        let timeout = self.settings.insert_timeout;
        self.fail_over(timeout, |index| {
            self.endpoints[index].query_with(sql, &settings, timeout)
        })
        .await
    }

    /// Runs a CREATE or an ALTER that may be repeated. A server of the cluster that is away runs it when it returns.
    pub async fn change_schema(&self, sql: &str) -> Result<(), Error> {
        let settings = [
            ("distributed_ddl_output_mode", "null_status_on_timeout"),
            ("distributed_ddl_task_timeout", "10"),
        ];
        self.leave_silent_servers().await?;
        self.fail_over(QUERY_TIMEOUT, |index| {
            self.endpoints[index].execute(sql, &settings, QUERY_TIMEOUT)
        })
        .await
    }

    /// Runs a statement that must not run twice. It goes to another server only if the last has surely not taken it.
    pub(crate) async fn execute_once(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
    ) -> Result<(), Error> {
        self.leave_silent_servers().await?;
        let timeout = self.settings.insert_timeout;
        let attempt = async |index: usize| {
            let result = self.endpoints[index].execute(sql, settings, timeout).await;
            result.map_err(Error::final_if_it_may_have_run)
        };
        // Each attempt ends before the patience does.
        self.fail_over(2 * timeout, attempt).await
    }

    /// For before a request that may rightly take long, and so cannot tell a server that hangs.
    async fn leave_silent_servers(&self) -> Result<(), Error> {
        if self.endpoints.len() > 1 {
            self.uptime().await?;
        }
        Ok(())
    }

    /// How long the server has been running.
    pub async fn uptime(&self) -> Result<Duration, Error> {
        let seconds: Vec<u32> = self.query("SELECT uptime()").await?;
        Ok(Duration::from_secs(
            seconds.first().copied().unwrap_or(0).into(),
        ))
    }

    /// Stores one block, on any server. After an error, any of its rows may be stored.
    pub async fn insert(
        &self,
        body: &Body,
        token: &str,
        target: &CheckedTarget,
    ) -> Result<(), Error> {
        let last_insert = Duration::from_millis(self.last_insert_millis.load(Ordering::Relaxed));
        let patience = PATIENCE.max(INSERT_PATIENCE_FACTOR * last_insert);
        self.fail_over(patience, |index| {
            self.insert_on(&self.endpoints[index], body, token, target)
        })
        .await?;
        self.doubts.settle(token);
        Ok(())
    }

    /// The target is looked at before the insert, and its SQL views again after it. So no rows go to a table that
    /// has not been checked, and none count as stored while a view was away.
    async fn insert_on(
        &self,
        endpoint: &Endpoint,
        body: &Body,
        token: &str,
        target: &CheckedTarget,
    ) -> Result<(), Error> {
        let is_retry = self.doubts.has(token);
        if let Err(mut error) = target.ensure_unchanged(endpoint, is_retry).await {
            error.unsent = true;
            return Err(error);
        }
        if let Some(stores) = target.stores(endpoint) {
            self.doubts.begin_attempt(token, endpoint.name(), stores)?;
        }
        let began = Instant::now();
        let sent_token = target.takes_token().then_some(token);
        if let Err(error) = endpoint
            .insert(body, sent_token, self.settings.insert_timeout)
            .await
        {
            if error.unsent {
                self.doubts.withdraw_attempt(token);
            }
            return Err(error);
        }
        self.last_insert_millis
            .store(began.elapsed().as_millis() as u64, Ordering::Relaxed);
        target.ensure_views_remain(endpoint).await
    }

    /// An operator accepts that inserts with no known outcome go to the tables that have replaced theirs.
    pub fn accept_replaced_tables(&self) {
        self.doubts.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_refused_connection_counts_as_unsent() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let settings = Settings {
            urls: vec![format!("http://{}", listener.local_addr().unwrap())],
            ..Settings::default()
        };
        let server = Server::new(&settings).unwrap();
        let hang_up = async move { drop(listener.accept().await) };
        let (cut, ()) = tokio::join!(server.uptime(), hang_up);
        let errors = [cut.unwrap_err(), server.uptime().await.unwrap_err()];
        assert_eq!(
            errors.map(|error| (error.kind, error.unsent)),
            [false, true].map(|unsent| (ErrorKind::Unreachable, unsent))
        );
    }
}
