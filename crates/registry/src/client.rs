//! The Confluent schema registry's REST API: a schema, with all those that it refers to.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use reqwest::StatusCode;
use serde::Deserialize;
use url::Url;
use weirhouse_decode::{Format, RegisteredSchema, SchemaFile, SchemaId, SchemaKey};

use crate::error::{RegistryError, RequestError, SettingsError};
use crate::http::{HttpClient, Reply};
use crate::settings::RegistrySettings;

/// The most schemas that are fetched for the references of one. Any further ones are left out.
const MOST_REFERENCES: usize = 500;
/// The registry's error codes for an unknown subject, version and schema.
const UNKNOWN_CODES: RangeInclusive<u64> = 40401..=40403;

#[derive(Deserialize)]
struct SchemaReply {
    schema: String,
    /// It is left out for Avro.
    #[serde(rename = "schemaType")]
    schema_type: Option<String>,
    #[serde(default)]
    references: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    /// The name by which the referring schema imports it.
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct ErrorReply {
    error_code: u64,
}

/// A schema that has been fetched, with those of its references that have not been followed yet.
struct OpenSchema {
    file: SchemaFile,
    references: std::vec::IntoIter<Reference>,
}

impl OpenSchema {
    fn new(name: String, reply: SchemaReply) -> Self {
        Self {
            file: SchemaFile {
                name,
                text: reply.schema,
            },
            references: reply.references.into_iter(),
        }
    }
}

pub(crate) struct Client {
    http: HttpClient,
}

impl Client {
    pub(crate) fn new(settings: &RegistrySettings) -> Result<Self, SettingsError> {
        let http = HttpClient::new(settings)?;
        Ok(Self { http })
    }

    /// The schema with this id, and then those that it refers to, each before any that needs it.
    pub(crate) async fn by_id(&self, key: &SchemaKey) -> Result<RegisteredSchema, RegistryError> {
        let id = key.id.to_string();
        let reply = match key.id {
            SchemaId::Guid(_) => self.get(&self.http.url(&["schemas", "guids", &id])).await?,
            SchemaId::Number(_) => self.get_by_number(&id, &key.subject).await?,
        };

        let format = match reply.schema_type.as_deref() {
            Some("AVRO") => Some(Format::Avro),
            Some("PROTOBUF") => Some(Format::Protobuf),
            Some("JSON") => Some(Format::Json),
            _ => None,
        };
        let files = self.with_references(reply).await?;
        Ok(RegisteredSchema { files, format })
    }

    /// As [`Client::by_id`], for a subject's newest schema.
    pub(crate) async fn latest(&self, subject: &str) -> Result<Vec<SchemaFile>, RegistryError> {
        let url = self.http.url(&["subjects", subject, "versions", "latest"]);
        let reply = self.get(&url).await?;
        self.with_references(reply).await
    }

    async fn get_by_number(&self, id: &str, subject: &str) -> Result<SchemaReply, RegistryError> {
        let in_any_subject = self.http.url(&["schemas", "ids", id]);
        let mut in_subject = in_any_subject.clone();
        in_subject.query_pairs_mut().append_pair("subject", subject);

        match self.get(&in_subject).await {
            // Some registries want the schema to be in that subject, but a producer may use another.
            Err(RegistryError::Unknown) => self.get(&in_any_subject).await,
            reply => reply,
        }
    }

    /// Follows references depth first, and fetches each name once.
    ///
    /// A schema is listed when it leaves the stack, and so after all that it refers to. The root
    /// leaves last, and is then moved to the front.
    async fn with_references(&self, root: SchemaReply) -> Result<Vec<SchemaFile>, RegistryError> {
        let mut files = Vec::new();
        let mut seen_names = HashSet::new();
        let mut stack = vec![OpenSchema::new(SchemaFile::REGISTERED.into(), root)];
        while let Some(mut schema) = stack.pop() {
            let Some(reference) = schema.references.next() else {
                files.push(schema.file);
                continue;
            };
            stack.push(schema);

            if seen_names.len() < MOST_REFERENCES && seen_names.insert(reference.name.clone()) {
                let reply = self.get_referred(&reference).await?;
                stack.push(OpenSchema::new(reference.name, reply));
            }
        }

        files.rotate_right(1);
        Ok(files)
    }

    async fn get_referred(&self, reference: &Reference) -> Result<SchemaReply, RegistryError> {
        let version = reference.version.to_string();
        let path = ["subjects", &reference.subject, "versions", &version];
        let mut url = self.http.url(&path);
        // A version that has been soft-deleted still serves the schemas that refer to it.
        url.query_pairs_mut().append_pair("deleted", "true");

        match self.get(&url).await {
            // The message's own id is good, so the message is not to blame.
            Err(RegistryError::Unknown) => Err(RegistryError::MissingReference {
                subject: reference.subject.clone(),
                version: reference.version,
            }),
            reply => reply,
        }
    }

    async fn get(&self, url: &Url) -> Result<SchemaReply, RegistryError> {
        let unavailable = |cause| RegistryError::Unavailable {
            location: url.origin().ascii_serialization() + url.path(),
            cause,
        };

        let reply = self.http.get(url).await.map_err(unavailable)?;
        if says_unknown(&reply) {
            return Err(RegistryError::Unknown);
        }
        parse_schema(&reply).map_err(unavailable)
    }
}

/// Only the registry's own error code counts. A bare 404 may come from a proxy, or a wrong path.
fn says_unknown(reply: &Reply) -> bool {
    if reply.status != StatusCode::NOT_FOUND {
        return false;
    }
    let error = serde_json::from_slice::<ErrorReply>(&reply.body);
    error.is_ok_and(|error| UNKNOWN_CODES.contains(&error.error_code))
}

fn parse_schema(reply: &Reply) -> Result<SchemaReply, RequestError> {
    match reply.status {
        StatusCode::OK => serde_json::from_slice(&reply.body).map_err(|_| RequestError::NotSchema),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Err(RequestError::AccessDenied(reply.status.as_u16()))
        }
        status => Err(RequestError::Status(status.as_u16())),
    }
}
