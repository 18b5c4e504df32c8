//! Queries, statements and inserts on one URL of the config.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use clickhouse::error::Error as ClientError;
use clickhouse::{Row, RowOwned, RowRead};
use hyper::StatusCode;
use native_tls::TlsConnector;
use serde::Deserialize;
use url::Url;

use crate::error::{Error, exception_code};
use crate::http::{StatementClient, query_client};
use crate::insert_settings::{self, QuerySettings};
use crate::native::{Body, Statement};
use crate::select::{Select, parse_json_values};
use crate::settings::{Settings, SettingsError};
use crate::sql::text_list;

/// How long a query of the system tables, or a change of schema, may take.
pub(crate) const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// The most that is read of the result of a [`Select`].
const MAX_SELECTED_BYTES: usize = 256 << 20;

/// The settings of a query whose result is read as JSON. They fix the form of that, and keep it from writing.
const JSON_RESULT_SETTINGS: [(&str, &str); 10] = [
    ("default_format", "JSONCompactEachRowWithNamesAndTypes"),
    ("date_time_output_format", "iso"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("output_format_json_quote_64bit_floats", "0"),
    ("output_format_json_quote_decimals", "1"),
    ("output_format_json_quote_denormals", "1"),
    ("output_format_json_named_tuples_as_objects", "1"),
    ("output_format_json_validate_utf8", "0"),
    ("wait_end_of_query", "1"),
    ("readonly", "2"),
];

/// One URL of the config. A reply from it counts only if it shows that ClickHouse gave it.
pub struct Endpoint {
    statements: StatementClient,
    queries: clickhouse::Client,
    wanted_settings: PinnedSettings,
    /// Those of the wanted settings that the server knows, since an unknown one fails an insert.
    ///
    /// It is `None` until the server has shown that it is ClickHouse, and again after any error,
    /// since the server may come back as another version.
    supported_settings: Mutex<Option<PinnedSettings>>,
}

#[derive(Clone)]
struct PinnedSettings {
    of_insert: Arc<QuerySettings>,
    /// Those that a view's `sql` adds.
    of_query: Arc<QuerySettings>,
}

#[derive(Row, Deserialize)]
struct SettingRow {
    name: String,
}

impl Endpoint {
    /// Connects to nothing yet.
    pub(crate) fn new(
        url: Url,
        settings: &Settings,
        tls: Option<&TlsConnector>,
    ) -> Result<Self, SettingsError> {
        let queries = query_client(&url, settings, tls);
        Ok(Self {
            statements: StatementClient::new(url, settings, tls)?,
            queries,
            wanted_settings: PinnedSettings {
                of_insert: insert_settings::for_config(settings).into(),
                of_query: insert_settings::for_query().into(),
            },
            supported_settings: Mutex::default(),
        })
    }

    /// Its URL, which has no credentials and so may be shown.
    pub fn url(&self) -> &str {
        self.statements.url()
    }

    /// Succeeds if ClickHouse itself answers here, and accepts the credentials.
    pub async fn ping(&self) -> Result<(), Error> {
        self.with_timeout(QUERY_TIMEOUT, self.select_one()).await
    }

    /// Runs a query that takes a few seconds at most, such as one of the system tables.
    ///
    /// The columns of `sql` must have the names and the types of `T`'s fields.
    pub async fn query<T: RowOwned + RowRead>(&self, sql: &str) -> Result<Vec<T>, Error> {
        self.query_with(sql, &QuerySettings::new(), QUERY_TIMEOUT)
            .await
    }

    pub(crate) async fn query_with<T: RowOwned + RowRead>(
        &self,
        sql: &str,
        settings: &QuerySettings,
        timeout: Duration,
    ) -> Result<Vec<T>, Error> {
        // The official client would take any web page for rows. This shows that ClickHouse is here.
        self.insert_settings().await?;
        self.with_timeout(timeout, self.fetch(sql, settings)).await
    }

    /// Runs a query of the user's, and returns its result as lines of JSON. It stops reading past `max_bytes`.
    pub(crate) async fn read_query(
        &self,
        sql: &str,
        max_bytes: usize,
        timeout: Duration,
    ) -> Result<Vec<u8>, Error> {
        let body = vec![Bytes::from(sql.to_owned())];
        let settings = [
            &JSON_RESULT_SETTINGS[..],
            &insert_settings::FOR_WHOLE_RESULT,
        ]
        .concat();
        let request = self
            .statements
            .post_and_read(&settings, None, body, max_bytes);
        let mut result = self.with_timeout(timeout, request).await?;
        result.shrink_to_fit();
        Ok(result)
    }

    /// Runs a query over the rows that come with it, as an insert would. Gives each row's values as JSON.
    pub(crate) async fn select(
        &self,
        select: &Select,
        timeout: Duration,
    ) -> Result<Vec<Vec<String>>, Error> {
        let supported = self.supported_settings().await?;
        let mut settings = JSON_RESULT_SETTINGS.to_vec();
        settings.push(("date_time_input_format", "best_effort"));
        for (name, value) in supported.of_query.iter() {
            settings.push((name, value));
        }

        let frames = select.frames().to_vec();
        let content_type = Some(select.content_type());
        let request =
            self.statements
                .post_and_read(&settings, content_type, frames, MAX_SELECTED_BYTES);
        let result = self.with_timeout(timeout, request).await?;
        if result.len() > MAX_SELECTED_BYTES {
            return Err(Error::result_too_large(MAX_SELECTED_BYTES));
        }
        parse_json_values(&result).map_err(|error| Error::unreadable_reply(self.url(), &error))
    }

    /// Runs a statement that gives no rows, and returns only once it has ended.
    pub(crate) async fn execute(
        &self,
        sql: &str,
        settings: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<(), Error> {
        let mut parameters = settings.to_vec();
        parameters.push(("wait_end_of_query", "1"));
        let body = vec![Bytes::from(sql.to_owned())];

        let request = self.statements.post(&parameters, body);
        self.with_timeout(timeout, request).await?;
        Ok(())
    }

    /// Sends one block in one INSERT. After an error, any of its rows may be stored.
    pub(crate) async fn insert(
        &self,
        body: &Body,
        token: Option<&str>,
        query_id: Option<&str>,
        timeout: Duration,
    ) -> Result<(), Error> {
        let supported = self.supported_settings().await?;
        let mut settings = Arc::unwrap_or_clone(supported.of_insert);
        let mut parameters = Vec::new();
        match body.statement() {
            Statement::Plain(text) => parameters.push(("query", &**text)),
            Statement::WithQuery(_) => settings.extend(Arc::unwrap_or_clone(supported.of_query)),
        }
        if let Some(query_id) = query_id {
            parameters.push(("query_id", query_id));
        }
        match token {
            Some(token) => parameters.push(("insert_deduplication_token", token)),
            None => insert_settings::turn_off_deduplication(&mut settings),
        }
        if body.is_compressed() {
            parameters.push(("decompress", "1"));
        }
        for (name, value) in &settings {
            parameters.push((name, value));
        }

        let request = self.statements.post(&parameters, body.request_frames());
        let reply = self.with_timeout(timeout, request).await?;
        if !reply.is_empty() {
            return Err(self.error_in_reply_to_insert(&reply));
        }
        Ok(())
    }

    /// A good reply to an insert is empty. An exception that comes after the headers have gone out
    /// shows only as text, somewhere in the body.
    fn error_in_reply_to_insert(&self, reply: &[u8]) -> Error {
        let text = String::from_utf8_lossy(reply);
        if let Some(start) = text.find("Code: ")
            && let Some(code) = exception_code(&text[start..])
        {
            return Error::of_exception(self.url(), code, &text[start..]);
        }
        Error::of_proxy(self.url(), StatusCode::OK.as_u16(), reply)
    }

    /// The settings that go with each insert to this server.
    pub(crate) async fn insert_settings(&self) -> Result<Arc<QuerySettings>, Error> {
        Ok(self.supported_settings().await?.of_insert)
    }

    async fn supported_settings(&self) -> Result<PinnedSettings, Error> {
        if let Some(supported) = &*self.lock_supported_settings() {
            return Ok(supported.clone());
        }

        let request = self.read_supported_settings();
        let supported = self.with_timeout(QUERY_TIMEOUT, request).await?;
        *self.lock_supported_settings() = Some(supported.clone());
        Ok(supported)
    }

    async fn read_supported_settings(&self) -> Result<PinnedSettings, Error> {
        self.select_one().await?;

        let wanted = &self.wanted_settings;
        let wanted_names = text_list(wanted.of_insert.keys().chain(wanted.of_query.keys()));
        let sql = format!("SELECT name FROM system.settings WHERE name IN ({wanted_names})");
        let rows: Vec<SettingRow> = self.fetch(&sql, &QuerySettings::new()).await?;
        let known_names: BTreeSet<String> = rows.into_iter().map(|row| row.name).collect();

        let only_known = |settings: &QuerySettings| {
            let mut known = settings.clone();
            known.retain(|name, _| known_names.contains(*name));
            Arc::new(known)
        };
        Ok(PinnedSettings {
            of_insert: only_known(&wanted.of_insert),
            of_query: only_known(&wanted.of_query),
        })
    }

    fn lock_supported_settings(&self) -> MutexGuard<'_, Option<PinnedSettings>> {
        self.supported_settings
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a request. If it fails, what is known of the server is forgotten.
    async fn with_timeout<T>(
        &self,
        timeout: Duration,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let result = match tokio::time::timeout(timeout, request).await {
            Ok(result) => result,
            Err(_elapsed) => Err(Error::timed_out(self.url())),
        };
        // A refused row is no sign that the server has changed, and a search for such rows fails many times.
        if result
            .as_ref()
            .is_err_and(|error| error.refusal().is_none())
        {
            *self.lock_supported_settings() = None;
        }
        result
    }

    async fn select_one(&self) -> Result<(), Error> {
        let body = vec![Bytes::from_static(b"SELECT 1")];
        self.statements.post(&[], body).await?;
        Ok(())
    }

    async fn fetch<T: RowOwned + RowRead>(
        &self,
        sql: &str,
        settings: &QuerySettings,
    ) -> Result<Vec<T>, Error> {
        let mut query = self.queries.query_raw(sql);
        for (name, value) in settings {
            query = query.with_setting(*name, value);
        }
        let error = match query.fetch_all().await {
            Ok(rows) => return Ok(rows),
            Err(error) => error,
        };

        if let ClientError::Network(cause) = &error {
            return Err(Error::of_connection(self.url(), cause.as_ref()));
        }
        if let ClientError::BadResponse(text) = &error
            && let Some(code) = exception_code(text)
        {
            return Err(Error::of_exception(self.url(), code, text));
        }
        // If a proxy is still answering in ClickHouse's place, this fails with its status.
        self.select_one().await?;
        Err(Error::unreadable_reply(self.url(), &error))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{SocketAddr, TcpListener};

    use super::*;
    use crate::error::ErrorKind;

    fn endpoint(scheme: &str, address: SocketAddr) -> Endpoint {
        let url = format!("{scheme}://{address}").parse().unwrap();
        let tls = TlsConnector::new().unwrap();
        Endpoint::new(url, &Settings::default(), Some(&tls)).unwrap()
    }

    #[tokio::test]
    async fn https_to_a_server_without_tls_needs_a_person() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = endpoint("https", listener.local_addr().unwrap());
        let plain_server = std::thread::spawn(move || {
            let (mut connection, _) = listener.accept().unwrap();
            connection.read_exact(&mut [0]).unwrap();
            connection
                .write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                .unwrap();
            // It stays open until the join, so that the client sees the reply and not a reset.
            connection
        });

        let error = endpoint.ping().await.unwrap_err();

        assert_eq!(error.kind(), ErrorKind::NeedsPerson, "{error}");
        assert!(error.to_string().contains("`ca_file`"));
        plain_server.join().unwrap();
    }
}
