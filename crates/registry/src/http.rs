//! Sends GET requests to the registry, within limits on time and size.

use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION};
use reqwest::{Certificate, Proxy, StatusCode};
use tokio::sync::OnceCell;
use url::Url;

use crate::error::{RequestError, SettingsError};
use crate::proxy::ProxyRules;
use crate::settings::RegistrySettings;

/// For a whole request, from resolving the name to the reply's last byte.
const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_REPLY_BYTES: usize = 10 << 20;
const ACCEPTED_TYPES: &str = "application/vnd.schemaregistry.v1+json, application/json";
const USER_AGENT: &str = concat!("weirhouse/", env!("CARGO_PKG_VERSION"));

pub(crate) struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

pub(crate) struct HttpClient {
    /// Without credentials.
    base: Url,
    authorization: Option<String>,
    /// If set, these are trusted in place of the system's.
    roots: Option<Vec<Certificate>>,
    proxy_rules: Option<ProxyRules>,
    /// Built for the first request, since that reads all of the system's certificates.
    client: OnceCell<reqwest::Client>,
}

impl HttpClient {
    pub(crate) fn new(settings: &RegistrySettings) -> Result<Self, SettingsError> {
        let mut base = settings.parse_url()?;
        let authorization = settings.authorization(&base);
        base.set_username("").map_err(|()| SettingsError::Url)?;
        base.set_password(None).map_err(|()| SettingsError::Url)?;

        Ok(Self {
            base,
            authorization,
            roots: settings.read_ca_file()?,
            proxy_rules: ProxyRules::from_environment(),
            client: OnceCell::new(),
        })
    }

    /// The URL of these path segments under the base. Each is percent-encoded.
    pub(crate) fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url
    }

    /// Returns the reply, whatever its status.
    pub(crate) async fn get(&self, url: &Url) -> Result<Reply, RequestError> {
        let build = || async { self.build_client() };
        let client = self.client.get_or_try_init(build).await?;

        let mut request = client.get(url.clone()).header(ACCEPT, ACCEPTED_TYPES);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let mut response = request.send().await?;

        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() + chunk.len() > MOST_REPLY_BYTES {
                return Err(RequestError::TooLarge(MOST_REPLY_BYTES));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            status: response.status(),
            body,
        })
    }

    fn build_client(&self) -> reqwest::Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .user_agent(USER_AGENT)
            // After a redirect it would show the first URL to another host.
            .referer(false)
            // A connection dies with the runtime that opened it, and each blocking call has its own.
            .pool_max_idle_per_host(0);
        if let Some(roots) = self.roots.clone() {
            builder = builder.tls_certs_only(roots);
        }
        builder = match self.proxy_rules.clone() {
            Some(rules) => builder.proxy(Proxy::custom(move |target| rules.proxy_for(target))),
            None => builder.no_proxy(),
        };
        builder.build()
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::test_server::TestServer;

    fn client_of(url: String) -> HttpClient {
        let settings = RegistrySettings {
            url,
            ..RegistrySettings::default()
        };
        HttpClient::new(&settings).unwrap()
    }

    async fn get_base(url: String) -> Result<Reply, RequestError> {
        let client = client_of(url);
        client.get(&client.url(&[])).await
    }

    #[tokio::test]
    async fn a_reply_may_be_as_large_as_the_limit_and_no_larger() {
        let largest = "x".repeat(MOST_REPLY_BYTES);
        let too_large = "x".repeat(MOST_REPLY_BYTES + 1);
        let server = TestServer::start(&[(200, &largest), (200, &too_large)]);

        let first = get_base(server.url()).await;
        let second = get_base(server.url()).await;

        assert_eq!(first.unwrap().body.len(), MOST_REPLY_BYTES);
        assert!(matches!(second, Err(RequestError::TooLarge(_))));
    }

    #[tokio::test]
    async fn a_request_goes_through_the_proxy() {
        let registry = TestServer::start(&[(200, "direct")]);
        let proxy = TestServer::start(&[(200, "through the proxy")]);
        let mut client = client_of(registry.url());
        client.proxy_rules = ProxyRules::from_variables(|name| match name {
            "HTTPS_PROXY" => Some(proxy.url()),
            _ => None,
        });

        let reply = client.get(&client.url(&[])).await.unwrap();

        assert_eq!(reply.body, b"through the proxy");
    }

    #[tokio::test]
    async fn a_server_that_never_answers_times_out_with_the_cause_and_without_secrets() {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent.local_addr().unwrap();

        let reply = get_base(format!("http://user:secret@{address}/?key=secret")).await;

        let error = reply.err().unwrap();
        assert!(error.to_string().contains("timed out"), "{error}");
        assert!(!format!("{error} {error:?}").contains("secret"));
    }
}
