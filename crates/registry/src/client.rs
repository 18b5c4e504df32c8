//! A client for the Confluent schema registry's REST API.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use ureq::tls::{PemItem, RootCerts, TlsConfig, TlsProvider};
use url::Url;
use weirhouse_decode::{Format, RegisteredSchema, SchemaFile, SchemaId, SchemaKey};

const TIMEOUT: Duration = Duration::from_secs(5);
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

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("`registry` is a URL, such as https://registry.example:8081")]
    Url,
    #[error("cannot read {}: {cause}", path.display())]
    CaFile {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
}

#[derive(Deserialize)]
struct Reply {
    schema: String,
    /// It is left out for Avro.
    #[serde(rename = "schemaType")]
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub(crate) struct Client {
    agent: ureq::Agent,
    /// Without credentials.
    base: Url,
    authorization: Option<String>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The settings' own credentials come before those in the URL.
fn authorization(settings: &RegistrySettings, url: &Url) -> Option<String> {
    if let Some(token) = &settings.token {
        return Some(format!("Bearer {token}"));
    }
    let user = match &settings.user {
        Some(user) => user.clone(),
        None if url.username().is_empty() => return None,
        None => decoded(url.username()),
    };
    let password = settings
        .password
        .clone()
        .or_else(|| url.password().map(decoded));
    let pair = format!("{user}:{}", password.unwrap_or_default());
    Some(format!(
        "Basic {}",
        base64::engine::general_purpose::STANDARD.encode(pair)
    ))
}

fn read_certificates(path: &Path) -> Result<RootCerts, SettingsError> {
    let pem = std::fs::read(path).map_err(|cause| SettingsError::CaFile {
        path: path.into(),
        cause,
    })?;
    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(SettingsError::NoCertificate(path.into()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}

impl Client {
    pub fn new(settings: &RegistrySettings) -> Result<Self, SettingsError> {
        let mut base = Url::parse(&settings.url).map_err(|_| SettingsError::Url)?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(SettingsError::Url);
        }
        let authorization = authorization(settings, &base);
        base.set_username("").map_err(|()| SettingsError::Url)?;
        base.set_password(None).map_err(|()| SettingsError::Url)?;
        let roots = match &settings.ca_file {
            Some(path) => read_certificates(path)?,
            None => RootCerts::PlatformVerifier,
        };
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(roots);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false);
        Ok(Self {
            agent: config.build().into(),
            base,
            authorization,
        })
    }

    /// The schema with this id, and then those that it refers to, each before any that needs it.
    pub fn by_id(&self, key: &SchemaKey) -> Result<RegisteredSchema, RegistryError> {
        let id = key.id.to_string();
        let reply = match key.id {
            SchemaId::Guid(_) => self.get(&["schemas", "guids", &id], &[])?,
            SchemaId::Number(_) => {
                match self.get(&["schemas", "ids", &id], &[("subject", &key.subject)]) {
                    // Some registries want the schema to be in that subject, and producers may name theirs otherwise.
                    Err(RegistryError::Unknown) => self.get(&["schemas", "ids", &id], &[])?,
                    reply => reply?,
                }
            }
        };
        let format = match reply.schema_type.as_deref() {
            Some("AVRO") => Some(Format::Avro),
            Some("PROTOBUF") => Some(Format::Protobuf),
            Some("JSON") => Some(Format::Json),
            _ => None,
        };
        Ok(RegisteredSchema {
            files: self.with_references(reply)?,
            format,
        })
    }

    /// As [`Client::by_id`], for a subject's newest schema.
    pub fn latest(&self, subject: &str) -> Result<Vec<SchemaFile>, RegistryError> {
        self.with_references(self.get(&["subjects", subject, "versions", "latest"], &[])?)
    }

    fn with_references(&self, reply: Reply) -> Result<Vec<SchemaFile>, RegistryError> {
        let mut schemas = vec![SchemaFile {
            name: SchemaFile::REGISTERED.into(),
            text: reply.schema,
        }];
        self.follow(reply.references, &mut Vec::new(), &mut schemas)
            .map(|()| schemas)
    }

    fn follow(
        &self,
        references: Vec<Reference>,
        seen: &mut Vec<String>,
        schemas: &mut Vec<SchemaFile>,
    ) -> Result<(), RegistryError> {
        for Reference {
            name,
            subject,
            version,
        } in references
        {
            if !seen.contains(&name) && seen.len() < MAX_REFERENCES {
                seen.push(name.clone());
                let reply = self.referred(&subject, version)?;
                self.follow(reply.references, seen, schemas)?;
                schemas.push(SchemaFile {
                    name,
                    text: reply.schema,
                });
            }
        }
        Ok(())
    }

    /// A version that has been soft-deleted still serves the schemas that refer to it.
    fn referred(&self, subject: &str, version: i64) -> Result<Reply, RegistryError> {
        match self.get(
            &["subjects", subject, "versions", &version.to_string()],
            &[("deleted", "true")],
        ) {
            // The message's own id is good, so the message is not to blame.
            Err(RegistryError::Unknown) => Err(RegistryError::Unavailable(format!(
                "a schema refers to version {version} of the subject {subject:?}, which the schema registry lacks; register it again"
            ))),
            reply => reply,
        }
    }

    fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Reply, RegistryError> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_the_url_are_percent_decoded_and_keep_their_plus() {
        let url = Url::parse("https://a%40b:c+d%2F=&@registry.example").unwrap();
        let expected = base64::engine::general_purpose::STANDARD.encode("a@b:c+d/=&");
        assert_eq!(
            authorization(&RegistrySettings::default(), &url),
            Some(format!("Basic {expected}"))
        );
    }
}
