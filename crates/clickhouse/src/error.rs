//! Sorts ClickHouse's errors by number. None of them is a bad row: values are checked before a block is sealed.

use std::io;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No reply came. The insert may have landed.
    Unreachable,
    /// The server is busy, or part of its cluster is away.
    TryAgain,
    /// The server ran out of memory, so later blocks should be smaller.
    OutOfMemory,
    /// A storage error: a table that is not replicated may have logged the token without the rows.
    Storage,
    NeedsPerson,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    pub code: Option<u32>,
    /// The connection was refused, so the server got nothing.
    pub unsent: bool,
    text: String,
}

pub(crate) const UNKNOWN_TABLE: u32 = 60;

impl Error {
    pub(crate) fn needs_person(text: String) -> Self {
        Self {
            kind: ErrorKind::NeedsPerson,
            code: None,
            unsent: false,
            text,
        }
    }

    pub(crate) fn no_table(text: String) -> Self {
        Self {
            code: Some(UNKNOWN_TABLE),
            ..Self::needs_person(text)
        }
    }

    pub fn is_missing_table(&self) -> bool {
        self.code == Some(UNKNOWN_TABLE)
    }

    /// `server` is a URL without credentials.
    pub(crate) fn new(error: &clickhouse::error::Error, server: &str) -> Self {
        if let clickhouse::error::Error::BadResponse(reply) = error {
            return Self::of_reply(reply);
        }
        let mut cause: &dyn std::error::Error = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let unsent = cause
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused);
        let cause = cause.to_string();
        let (kind, cure) = match cause.contains("certificate") || cause.contains("SSL routines") {
            true => (
                ErrorKind::NeedsPerson,
                "check the URL's scheme, and `ca_file`",
            ),
            false => (
                ErrorKind::Unreachable,
                "check that it runs, and `clickhouse.url`",
            ),
        };
        Self {
            kind,
            code: None,
            unsent,
            text: format!("no answer from ClickHouse at {server}: {cause}; {cure}"),
        }
    }

    /// Sorts the text of an HTTP reply that is an error.
    pub fn of_reply(reply: &str) -> Self {
        let digits = reply
            .split_once("Code: ")
            .map(|(_, rest)| rest.split(|char: char| !char.is_ascii_digit()).next());
        let code = digits.flatten().and_then(|digits| digits.parse().ok());
        let kind = match code {
            Some(252) if reply.contains("Too many partitions") => ErrorKind::NeedsPerson,
            Some(
                3 | 32 | 33 | 159 | 202 | 203 | 209 | 210 | 216 | 225 | 236 | 242 | 252 | 279 | 285
                | 286 | 319 | 394,
            )
            | Some(439 | 473 | 499 | 745 | 999 | 1000) => ErrorKind::TryAgain,
            Some(241) => ErrorKind::OutOfMemory,
            Some(243 | 1001) => ErrorKind::Storage,
            Some(_) => ErrorKind::NeedsPerson,
            // Not ClickHouse's own reply, so a proxy's.
            None if ["401", "403", "404", "413"]
                .iter()
                .any(|status| reply.contains(status)) =>
            {
                ErrorKind::NeedsPerson
            }
            None => ErrorKind::Unreachable,
        };
        let cure = match code {
            Some(192..=194 | 516) => "; check `clickhouse.user` and `clickhouse.password`",
            Some(81) => "; create the database, or check `clickhouse.database`",
            _ => "",
        };
        let line = reply.lines().next().unwrap_or_default();
        let line = line.split(" (version ").next().unwrap_or(line);
        let text: String = line
            .chars()
            .take(1000)
            .map(|char| if char.is_control() { ' ' } else { char })
            .collect();
        Self {
            kind,
            code,
            unsent: false,
            text: format!("ClickHouse: {text}{cure}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replies_are_sorted_by_their_whole_number() {
        for (reply, kind) in [
            (
                "Code: 252. DB::Exception: Too many parts (3001)",
                ErrorKind::TryAgain,
            ),
            (
                "Code: 252. DB::Exception: Too many partitions for single INSERT block",
                ErrorKind::NeedsPerson,
            ),
            (
                "Code: 33. DB::Exception: Cannot read all data",
                ErrorKind::TryAgain,
            ),
            (
                "Code: 336. DB::Exception: Unknown engine",
                ErrorKind::NeedsPerson,
            ),
            (
                "Code: 516. DB::Exception: Authentication failed",
                ErrorKind::NeedsPerson,
            ),
            ("Code: 241", ErrorKind::OutOfMemory),
            (
                "std::exception. Code: 1001, type: filesystem_error",
                ErrorKind::Storage,
            ),
            ("502 Bad Gateway", ErrorKind::Unreachable),
            ("401 Unauthorized", ErrorKind::NeedsPerson),
        ] {
            assert_eq!(Error::of_reply(reply).kind, kind, "{reply}");
        }
    }

    #[tokio::test]
    async fn only_a_refused_connection_counts_as_unsent() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = crate::Server::new(&crate::Settings {
            urls: vec![format!("http://{}", listener.local_addr().unwrap())],
            database: "default".into(),
            user: "default".into(),
            password: String::new(),
            ca_file: None,
            compression: crate::Compression::None,
            insert_timeout: std::time::Duration::MAX,
        });
        let server = server.unwrap();
        let hang_up = async move { drop(listener.accept().await) };
        let (cut, ()) = tokio::join!(server.uptime(), hang_up);
        let errors = [cut.unwrap_err(), server.uptime().await.unwrap_err()];
        assert_eq!(
            errors.map(|error| (error.kind, error.unsent)),
            [false, true].map(|unsent| (ErrorKind::Unreachable, unsent))
        );
    }
}
