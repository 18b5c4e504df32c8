//! A client for the Confluent schema registry's REST API.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use serde::Deserialize;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use url::Url;

/// How long an id is taken to be unknown, so that a run of bad messages makes one request.
const UNKNOWN_FOR: Duration = Duration::from_secs(10);
const MAX_REFERENCES: usize = 500;

/// Has no `Debug`, because it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct RegistrySettings {
    pub url: String,
    pub user: Option<String>,
    pub password: Option<String>,
    pub token: Option<String>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistryError {
    /// The registry itself says that there is no such schema or subject.
    #[error("the schema registry has no such schema")]
    Unknown,
    /// Anything else, refused credentials too: no message is to blame.
    #[error("{0}")]
    Unavailable(String),
}

/// A schema's text, under the name by which others refer to it.
#[derive(Clone, Debug)]
pub struct Schema {
    pub name: String,
    pub text: String,
}

#[derive(Deserialize)]
struct Reply {
    schema: String,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub struct Registry {
    agent: ureq::Agent,
    /// Without credentials.
    base: Url,
    authorization: Option<String>,
    unknown: Mutex<HashMap<u32, Instant>>,
}

fn decoded(text: &str) -> String {
    url::form_urlencoded::parse(
        text.replace('+', "%2B")
            .replace('=', "%3D")
            .replace('&', "%26")
            .as_bytes(),
    )
    .map(|(text, _)| text)
    .collect()
}

impl Registry {
    pub fn new(settings: &RegistrySettings) -> Result<Self, String> {
        let base = Url::parse(&settings.url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base = base.ok_or("`registry` is a URL, such as https://registry.example:8081")?;
        let user = settings
            .user
            .clone()
            .or_else(|| Some(decoded(base.username())).filter(|user| !user.is_empty()));
        let password = settings
            .password
            .clone()
            .or_else(|| base.password().map(decoded))
            .unwrap_or_default();
        let _ = (base.set_username(""), base.set_password(None));
        let basic = |user| {
            format!(
                "Basic {}",
                base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))
            )
        };
        let authorization = settings
            .token
            .as_ref()
            .map(|token| format!("Bearer {token}"))
            .or(user.map(basic));
        let roots = match &settings.ca_file {
            None => RootCerts::PlatformVerifier,
            Some(path) => {
                let pem = std::fs::read(path)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
                let items = ureq::tls::parse_pem(&pem).flatten();
                let certificates: Vec<_> = items
                    .filter_map(|item| {
                        if let PemItem::Certificate(each) = item {
                            Some(each)
                        } else {
                            None
                        }
                    })
                    .collect();
                if certificates.is_empty() {
                    return Err(format!("{} holds no PEM certificate", path.display()));
                }
                RootCerts::new_with_certs(&certificates)
            }
        };
        let config = ureq::Agent::config_builder()
            .tls_config(
                TlsConfig::builder()
                    .provider(TlsProvider::NativeTls)
                    .root_certs(roots)
                    .build(),
            )
            .timeout_global(Some(Duration::from_secs(5)))
            .http_status_as_error(false);
        Ok(Self {
            agent: config.build().into(),
            base,
            authorization,
            unknown: Mutex::default(),
        })
    }

    /// The schema with this id, and then those that it refers to, each before any that needs it.
    pub fn by_id(&self, id: u32) -> Result<Vec<Schema>, RegistryError> {
        let unknown = || self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        if unknown()
            .get(&id)
            .is_some_and(|since| since.elapsed() < UNKNOWN_FOR)
        {
            return Err(RegistryError::Unknown);
        }
        let reply = self
            .get(&["schemas", "ids", &id.to_string()])
            .inspect_err(|error| {
                let mut unknown = unknown();
                unknown.retain(|_, since| since.elapsed() < UNKNOWN_FOR);
                unknown
                    .extend(matches!(error, RegistryError::Unknown).then(|| (id, Instant::now())));
            });
        self.with_references(reply?)
    }

    /// As [`Registry::by_id`], for a subject's newest schema.
    pub fn latest(&self, subject: &str) -> Result<Vec<Schema>, RegistryError> {
        self.with_references(self.get(&["subjects", subject, "versions", "latest"])?)
    }

    fn with_references(&self, reply: Reply) -> Result<Vec<Schema>, RegistryError> {
        let mut schemas = vec![Schema {
            name: "registered-schema".into(),
            text: reply.schema,
        }];
        self.follow(reply.references, &mut Vec::new(), &mut schemas)
            .map(|()| schemas)
    }

    fn follow(
        &self,
        references: Vec<Reference>,
        seen: &mut Vec<String>,
        schemas: &mut Vec<Schema>,
    ) -> Result<(), RegistryError> {
        for Reference {
            name,
            subject,
            version,
        } in references
        {
            if !seen.contains(&name) && seen.len() < MAX_REFERENCES {
                seen.push(name.clone());
                let reply = self.get(&["subjects", &subject, "versions", &version.to_string()])?;
                self.follow(reply.references, seen, schemas)?;
                schemas.push(Schema {
                    name,
                    text: reply.schema,
                });
            }
        }
        Ok(())
    }

    fn get(&self, path: &[&str]) -> Result<Reply, RegistryError> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let failed = |cause: String| {
            RegistryError::Unavailable(format!(
                "the schema registry at {}{}: {cause}",
                url.origin().ascii_serialization(),
                url.path()
            ))
        };
        let mut request = self.agent.get(url.as_str()).header(
            "Accept",
            "application/vnd.schemaregistry.v1+json, application/json",
        );
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(|error| failed(error.to_string()))?;
        let body = response
            .body_mut()
            .read_to_vec()
            .map_err(|error| failed(error.to_string()))?;
        let code = serde_json::from_slice::<serde_json::Value>(&body)
            .ok()
            .and_then(|reply| reply["error_code"].as_u64());
        match (response.status().as_u16(), code) {
            (200, _) => serde_json::from_slice(&body)
                .map_err(|_| failed("the reply is not a schema; check `registry`".into())),
            // A bare 404 may be a proxy's, or a wrong path's.
            (404, Some(40401..=40403)) => Err(RegistryError::Unknown),
            (status @ (401 | 403), _) => Err(failed(format!(
                "status {status}; check the registry's credentials"
            ))),
            (status, _) => Err(failed(format!("status {status}"))),
        }
    }
}
