//! Why a registry cannot be set up, or gave no schema. No error holds a credential.

use std::error::Error;
use std::path::PathBuf;

/// The settings cannot work, whatever the registry would answer.
#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// The URL is malformed, or is neither HTTP nor HTTPS. It is not quoted: it may hold a password.
    #[error("`registry` is a URL, such as https://registry.example:8081")]
    Url,
    /// The CA file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    CaFile {
        /// The file that the settings name.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// The CA file at this path has no certificate in it.
    #[error("{} holds no PEM certificate", .0.display())]
    NoCertificate(PathBuf),
    /// The CA file at this path has a certificate that cannot be parsed.
    #[error("{} holds a damaged PEM certificate; replace or remove it", .0.display())]
    DamagedCertificate(PathBuf),
}

/// Why the registry gave no schema. Only [`RegistryError::Unknown`] can be a message's fault.
#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    /// The registry itself says that there is no such schema or subject.
    #[error("the schema registry has no such schema")]
    Unknown,
    /// The schema exists, but one that it refers to does not.
    #[error(
        "a schema refers to version {version} of the subject {subject:?}, which the schema registry lacks; \
         register it again"
    )]
    MissingReference {
        /// The subject that is referred to.
        subject: String,
        /// The version of it that is missing.
        version: i64,
    },
    /// A request had no usable reply.
    #[error("the schema registry at {location}: {cause}")]
    Unavailable {
        /// The request's URL, without its credentials and its query.
        location: String,
        /// What went wrong.
        cause: RequestError,
    },
    /// A blocking call could not start the thread or the runtime that sends its requests.
    #[error("cannot start a thread to ask the schema registry: {0}")]
    NoThread(std::io::Error),
}

/// Why one request had no usable reply.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// The connection failed or timed out. The text has the whole chain of causes.
    #[error("{}", with_causes(.0))]
    Transport(reqwest::Error),
    /// The reply has more than this many bytes.
    #[error("the reply is over {0} bytes; check `registry`")]
    TooLarge(usize),
    /// The reply reports success, but is not the JSON of a schema.
    #[error("the reply is not a schema; check `registry`")]
    NotSchema,
    /// The registry refused access, with this HTTP status.
    #[error("status {0}; check the registry's credentials")]
    AccessDenied(u16),
    /// The reply has this unexpected HTTP status.
    #[error("status {0}")]
    Status(u16),
}

impl From<reqwest::Error> for RequestError {
    fn from(error: reqwest::Error) -> Self {
        // The URL's query could hold a secret.
        Self::Transport(error.without_url())
    }
}

/// reqwest's own text is only "error sending request". What happened is further down the chain.
fn with_causes(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let texts: Vec<String> = chain.map(ToString::to_string).collect();
    texts.join(": ")
}
