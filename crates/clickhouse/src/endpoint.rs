//! One URL of the config. A reply counts only if it shows that ClickHouse gave it.
//!
//! Queries go through the official client, for its typed rows. It hides a reply's status and headers, which are the
//! only proof that a statement ran, so statements are sent from here.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use clickhouse::{Row, RowOwned, RowRead};
use futures_util::stream;
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_LENGTH, HeaderMap, HeaderValue, USER_AGENT};
use hyper::{Request, Response, StatusCode};
use hyper_tls::HttpsConnector;
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use native_tls::TlsConnector;
use serde::Deserialize;
use url::Url;

use crate::error::exception_code;
use crate::pinned::{self, Pinned};
use crate::sql::text_list;
use crate::{Body, Error, ErrorKind, Settings, SettingsError};

pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(20);
/// Below the server's own keep-alive, so that no request meets a closing connection.
const IDLE_CONNECTION_KEPT: Duration = Duration::from_secs(2);
/// What is kept of the reply to a statement.
const MOST_REPLY_BYTES: usize = 64 << 10;

type RequestBody = BoxBody<Bytes, Infallible>;

/// The two are kept apart, since reading the system's certificates costs about 50 ms.
enum Statements {
    Plain(HttpClient<HttpConnector, RequestBody>),
    Tls(HttpClient<HttpsConnector<HttpConnector>, RequestBody>),
}

pub struct Endpoint {
    /// Without credentials.
    url: Url,
    database: String,
    headers: HeaderMap,
    statements: Statements,
    queries: clickhouse::Client,
    pinned: Pinned,
    /// The pinned settings that the server knows, since an unknown one would fail an insert. It is `None` until the
    /// server has shown that it is ClickHouse, and after an error, since it may come back as another version.
    known_settings: Mutex<Option<Arc<Pinned>>>,
}

#[derive(Row, Deserialize)]
struct SettingName {
    name: String,
}

fn header_value(text: &str) -> Result<HeaderValue, SettingsError> {
    let mut value =
        HeaderValue::from_bytes(text.as_bytes()).map_err(|_| SettingsError::ControlCharacter)?;
    value.set_sensitive(true);
    Ok(value)
}

fn tcp_connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(Duration::from_secs(60)));
    connector.set_connect_timeout(Some(Duration::from_secs(5)));
    connector
}

impl Endpoint {
    /// Connects to nothing yet.
    pub(crate) fn new(
        url: Url,
        settings: &Settings,
        tls: Option<&TlsConnector>,
    ) -> Result<Self, SettingsError> {
        let mut headers = HeaderMap::new();
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("weirhouse/", env!("CARGO_PKG_VERSION"))),
        );
        headers.insert("X-ClickHouse-User", header_value(&settings.user)?);
        headers.insert("X-ClickHouse-Key", header_value(&settings.password)?);
        let mut pool = HttpClient::builder(hyper_util::rt::TokioExecutor::new());
        pool.pool_idle_timeout(IDLE_CONNECTION_KEPT);
        let statements;
        let queries;
        if let Some(tls) = tls {
            let connector = HttpsConnector::from((tcp_connector(), tls.clone().into()));
            statements = Statements::Tls(pool.build(connector.clone()));
            queries = clickhouse::Client::with_http_client(pool.build(connector));
        } else {
            statements = Statements::Plain(pool.build(tcp_connector()));
            queries = clickhouse::Client::with_http_client(pool.build(tcp_connector()));
        }
        let queries = queries
            .with_url(url.as_str())
            .with_database(&settings.database)
            .with_user(&settings.user)
            .with_password(&settings.password)
            .with_compression(clickhouse::Compression::None)
            .with_product_info("weirhouse", env!("CARGO_PKG_VERSION"));
        Ok(Self {
            url,
            database: settings.database.clone(),
            headers,
            statements,
            queries,
            pinned: pinned::for_inserts(settings),
            known_settings: Mutex::default(),
        })
    }

    /// Its URL.
    pub fn name(&self) -> &str {
        self.url.as_str()
    }

    fn known_settings(&self) -> MutexGuard<'_, Option<Arc<Pinned>>> {
        self.known_settings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn within<T>(
        &self,
        timeout: Duration,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let result = tokio::time::timeout(timeout, request).await;
        let result = result.unwrap_or_else(|_| Err(Error::timed_out(self.name())));
        if result.is_err() {
            *self.known_settings() = None;
        }
        result
    }

    /// The settings that go with each insert.
    pub(crate) async fn pinned_settings(&self) -> Result<Arc<Pinned>, Error> {
        if let Some(known) = &*self.known_settings() {
            return Ok(known.clone());
        }
        let names = text_list(self.pinned.keys());
        let sql = format!("SELECT name FROM system.settings WHERE name IN ({names})");
        let ask = async {
            self.probe().await?;
            self.fetch::<SettingName>(&sql, &Pinned::new()).await
        };
        let rows = self.within(QUERY_TIMEOUT, ask).await?;
        let names: BTreeSet<String> = rows.into_iter().map(|row| row.name).collect();
        let mut known = self.pinned.clone();
        known.retain(|name, _| names.contains(*name));
        Ok(self.known_settings().insert(Arc::new(known)).clone())
    }

    /// The columns of `sql` must have the names and the types of `T`'s fields.
    pub async fn query<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.query_with(sql, &Pinned::new(), QUERY_TIMEOUT).await
    }

    pub(crate) async fn query_with<T: RowOwned + RowRead>(
        &self,
        sql: &str,
        settings: &Pinned,
        timeout: Duration,
    ) -> Result<Vec<T>, Error> {
        // The client would take any page for rows, so ClickHouse must first have been seen here.
        self.pinned_settings().await?;
        self.within(timeout, self.fetch(sql, settings)).await
    }

    async fn fetch<T: RowOwned + RowRead>(
        &self,
        sql: &str,
        settings: &Pinned,
    ) -> Result<Vec<T>, Error> {
        use clickhouse::error::Error as ClientError;

        let mut query = self.queries.query_raw(sql);
        for (name, value) in settings {
            query = query.with_setting(*name, value);
        }
        let error = match query.fetch_all().await {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };
        if let ClientError::Network(cause) = &error {
            return Err(Error::of_connection(self.name(), &**cause));
        }
        if let ClientError::BadResponse(text) = &error
            && let Some(code) = exception_code(text)
        {
            return Err(Error::of_exception(self.name(), code, text));
        }
        // This finds the status, if a proxy is still answering in ClickHouse's place.
        self.probe().await?;
        let cause = weirhouse_types::excerpt(error.to_string().as_bytes());
        let text = format!("{} gave a reply that cannot be read: {cause}", self.name());
        Err(Error::new(ErrorKind::Unreachable, text))
    }

    /// Succeeds if ClickHouse answers here.
    pub async fn ping(&self) -> Result<(), Error> {
        self.within(QUERY_TIMEOUT, self.probe()).await
    }

    async fn probe(&self) -> Result<(), Error> {
        self.post(&[], vec![Bytes::from_static(b"SELECT 1")])
            .await?;
        Ok(())
    }

    /// Runs a statement that gives no rows, and returns only once it has ended.
    pub(crate) async fn execute(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<(), Error> {
        let parameters = [settings, &[("wait_end_of_query", "1")]].concat();
        let body = vec![Bytes::from(sql.to_owned())];
        self.within(timeout, self.post(&parameters, body)).await?;
        Ok(())
    }

    /// Sends one block in one INSERT. After an error, any of its rows may be stored.
    pub(crate) async fn insert(
        &self,
        body: &Body,
        token: Option<&str>,
        timeout: Duration,
    ) -> Result<(), Error> {
        let mut pinned = Pinned::clone(&*self.pinned_settings().await?);
        let mut parameters = vec![("query", &*body.statement)];
        match token {
            Some(token) => parameters.push(("insert_deduplication_token", token)),
            None => pinned::turn_off_deduplication(&mut pinned),
        }
        if body.compressed {
            parameters.push(("decompress", "1"));
        }
        parameters.extend(pinned.iter().map(|(name, value)| (*name, value.as_str())));
        let reply = self
            .within(timeout, self.post(&parameters, body.frames.clone()))
            .await?;
        if reply.is_empty() {
            return Ok(());
        }
        // An error can come after the headers have gone out.
        let text = String::from_utf8_lossy(&reply);
        let exception = text.find("Code: ").map(|start| &text[start..]);
        match exception.zip(exception.and_then(exception_code)) {
            Some((text, code)) => Err(Error::of_exception(self.name(), code, text)),
            None => Err(Error::of_proxy(
                self.name(),
                StatusCode::OK.as_u16(),
                &reply,
            )),
        }
    }

    /// Returns the start of the reply's body, if the reply is ClickHouse's and reports success.
    async fn post(
        &self,
        parameters: &[(&str, &str)],
        frames: Vec<Bytes>,
    ) -> Result<Vec<u8>, Error> {
        let mut url = self.url.clone();
        url.query_pairs_mut()
            .append_pair("database", &self.database)
            .extend_pairs(parameters);
        // With a stated length, a body that is cut short is an error, wherever it was cut.
        let length: usize = frames.iter().map(Bytes::len).sum();
        let frames = stream::iter(frames.into_iter().map(|frame| Ok(Frame::data(frame))));
        let request = Request::post(url.as_str())
            .header(CONTENT_LENGTH, length)
            .body(StreamBody::new(frames).boxed());
        let mut request = request.map_err(|error| {
            Error::new(
                ErrorKind::NeedsPerson,
                format!("cannot make a request to {}: {error}", self.name()),
            )
        })?;
        request.headers_mut().extend(self.headers.clone());
        let response = match &self.statements {
            Statements::Plain(client) => client.request(request).await,
            Statements::Tls(client) => client.request(request).await,
        };
        self.read_reply(response.map_err(|error| Error::of_connection(self.name(), &error))?)
            .await
    }

    async fn read_reply(&self, response: Response<Incoming>) -> Result<Vec<u8>, Error> {
        let (head, mut incoming) = response.into_parts();
        let code_header = head.headers.get("X-ClickHouse-Exception-Code");
        let header_code = code_header.and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while body.len() < MOST_REPLY_BYTES {
            match incoming.frame().await {
                Some(Ok(frame)) => body.extend(frame.into_data().unwrap_or_default()),
                // The server may hang up after an error, and the number is known already.
                Some(Err(_)) if header_code.is_some() => break,
                Some(Err(error)) => return Err(Error::of_connection(self.name(), &error)),
                None => break,
            }
        }
        let text = String::from_utf8_lossy(&body);
        if let Some(code) = header_code.or_else(|| exception_code(&text)) {
            return Err(Error::of_exception(self.name(), code, &text));
        }
        if head.status != StatusCode::OK || !head.headers.contains_key("X-ClickHouse-Summary") {
            return Err(Error::of_proxy(self.name(), head.status.as_u16(), &body));
        }
        Ok(body)
    }
}
