//! Sorts ClickHouse's errors by their number, and a proxy's by their HTTP status.
//!
//! None of them is a bad row: values are checked before a block is sealed.

use std::io;

use hyper::StatusCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No reply came from ClickHouse. The insert may have landed.
    Unreachable,
    /// The server is busy, or part of its cluster is away.
    TryAgain,
    /// The server ran out of memory, so later blocks should be smaller.
    OutOfMemory,
    /// A storage error: a table that is not replicated may have logged the token without the rows.
    Storage,
    /// The table, or what it feeds, is not as it was when it was checked.
    TargetChanged,
    NeedsPerson,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    pub kind: ErrorKind,
    /// `None` if the error is not ClickHouse's own.
    pub code: Option<u32>,
    /// The server got none of the rows.
    pub unsent: bool,
    /// Another server might not have it.
    pub(crate) is_of_one_server: bool,
    text: String,
}

const UNKNOWN_TABLE: u32 = 60;
const UNKNOWN_DATABASE: u32 = 81;
const READONLY: u32 = 164;
const NO_ZOOKEEPER: u32 = 225;
const MEMORY_LIMIT_EXCEEDED: u32 = 241;
const TABLE_IS_READ_ONLY: u32 = 242;
const NOT_ENOUGH_SPACE: u32 = 243;
const TOO_MANY_PARTS: u32 = 252;
const SETTING_CONSTRAINT_VIOLATION: u32 = 452;
const ACCESS_DENIED: u32 = 497;
const KEEPER_EXCEPTION: u32 = 999;
const STD_EXCEPTION: u32 = 1001;
/// A cut body, a timeout, an overloaded or restarting server, or a replica, shard or quorum that is away.
const PASSING: [u32; 28] = [
    3, 32, 33, 159, 202, 203, 209, 210, 216, 225, 236, 242, 244, 252, 279, 285, 286, 289, 319, 341,
    394, 439, 473, 499, 667, 745, 999, 1000,
];
const WRONG_CREDENTIALS: [u32; 4] = [192, 193, 194, 516];
const MOST_CHARACTERS: usize = 1000;

/// The number of an exception, if the text begins as ClickHouse's do.
pub(crate) fn exception_code(text: &str) -> Option<u32> {
    let starts = [
        "Code: ",
        "std::exception. Code: ",
        "Poco::Exception. Code: ",
    ];
    let rest = starts.iter().find_map(|start| text.strip_prefix(start))?;
    rest.split(|char: char| !char.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

fn first_line(text: &str) -> String {
    let line = text.lines().next().unwrap_or_default();
    let line = line.split(" (version ").next().unwrap_or(line);
    let printable = line
        .chars()
        .map(|char| if char.is_control() { ' ' } else { char });
    printable.take(MOST_CHARACTERS).collect()
}

/// `server` is always a URL without credentials.
impl Error {
    pub(crate) fn new(kind: ErrorKind, text: String) -> Self {
        Self {
            kind,
            code: None,
            unsent: false,
            is_of_one_server: kind == ErrorKind::Unreachable,
            text,
        }
    }

    pub(crate) fn no_table(text: String) -> Self {
        Self {
            code: Some(UNKNOWN_TABLE),
            unsent: true,
            is_of_one_server: true,
            ..Self::new(ErrorKind::NeedsPerson, text)
        }
    }

    pub fn is_missing_table(&self) -> bool {
        self.code == Some(UNKNOWN_TABLE)
    }

    /// Whether the user lacks a grant, or may not change a setting.
    pub fn is_forbidden(&self) -> bool {
        matches!(
            self.code,
            Some(ACCESS_DENIED | READONLY | SETTING_CONSTRAINT_VIOLATION)
        )
    }

    /// Keeps the request from going on to another server, unless this one surely did not run it.
    pub(crate) fn final_if_it_may_have_run(mut self) -> Self {
        let was_refused = self.unsent || self.code == Some(TABLE_IS_READ_ONLY);
        if !was_refused {
            self.is_of_one_server = false;
        }
        self
    }

    pub(crate) fn timed_out(server: &str) -> Self {
        Self::of_connection(server, &clickhouse::error::Error::TimedOut)
    }

    pub(crate) fn of_connection(server: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut cause = error;
        while let Some(deeper) = cause.source() {
            cause = deeper;
        }
        let is_refused = |error: &io::Error| error.kind() == io::ErrorKind::ConnectionRefused;
        let unsent = cause.downcast_ref().is_some_and(is_refused);
        // OpenSSL's errors reach us only as text.
        let cause = cause.to_string();
        let is_of_tls = cause.contains("certificate") || cause.contains("SSL routines");
        let mut error = Self::new(
            ErrorKind::Unreachable,
            format!("no answer from ClickHouse at {server}: {cause}; "),
        );
        error.unsent = unsent;
        if is_of_tls {
            error.kind = ErrorKind::NeedsPerson;
            error.text += "check the URL's scheme, and `ca_file`";
        } else {
            error.text += "check that it runs, and `clickhouse.url`";
        }
        error
    }

    /// One of ClickHouse's own exceptions.
    pub fn of_exception(server: &str, code: u32, text: &str) -> Self {
        let kind = match code {
            // The two share a number, and only the other passes.
            TOO_MANY_PARTS if text.contains("Too many partitions") => ErrorKind::NeedsPerson,
            _ if PASSING.contains(&code) => ErrorKind::TryAgain,
            MEMORY_LIMIT_EXCEEDED => ErrorKind::OutOfMemory,
            NOT_ENOUGH_SPACE | STD_EXCEPTION => ErrorKind::Storage,
            _ => ErrorKind::NeedsPerson,
        };
        let cure = match code {
            _ if WRONG_CREDENTIALS.contains(&code) => {
                "; check `clickhouse.user` and `clickhouse.password`"
            }
            UNKNOWN_DATABASE => "; create the database, or check `clickhouse.database`",
            _ => "",
        };
        let of_replicas = [
            UNKNOWN_TABLE,
            UNKNOWN_DATABASE,
            NO_ZOOKEEPER,
            TABLE_IS_READ_ONLY,
            KEEPER_EXCEPTION,
        ];
        Self {
            code: Some(code),
            is_of_one_server: of_replicas.contains(&code) || WRONG_CREDENTIALS.contains(&code),
            ..Self::new(
                kind,
                format!("ClickHouse at {server}: {}{cure}", first_line(text)),
            )
        }
    }

    /// A reply that ClickHouse did not give. Only its status counts, since its text could say anything.
    pub fn of_proxy(server: &str, status: u16, body: &[u8]) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let may_pass = status.is_success()
            || status.is_server_error()
            || [
                StatusCode::REQUEST_TIMEOUT,
                StatusCode::TOO_EARLY,
                StatusCode::TOO_MANY_REQUESTS,
            ]
            .contains(&status);
        let cure = match status {
            StatusCode::PAYLOAD_TOO_LARGE => {
                "raise its limit on a request's size, or lower `block_bytes`"
            }
            _ if status.is_success() => {
                "it must pass requests on, and pass the X-ClickHouse headers back"
            }
            _ => "check it, and `clickhouse.url`",
        };
        let text = format!(
            "{server} answered {status} with {}, which is not ClickHouse's reply; if a proxy is there, {cure}",
            weirhouse_types::excerpt(body)
        );
        let kind = if may_pass {
            ErrorKind::Unreachable
        } else {
            ErrorKind::NeedsPerson
        };
        Self {
            is_of_one_server: true,
            ..Self::new(kind, text)
        }
    }

    /// One error for two servers' errors. It needs a person only if both do.
    pub(crate) fn and(self, other: Self) -> Self {
        let text = format!("{self}; and {other}");
        let unsent = self.unsent && other.unsent;
        let more_hopeful =
            if self.kind == ErrorKind::NeedsPerson && other.kind != ErrorKind::NeedsPerson {
                other
            } else {
                self
            };
        Self {
            text,
            unsent,
            ..more_hopeful
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_sorted_by_their_whole_number() {
        for (text, kind) in [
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
        ] {
            let error = Error::of_exception("http://a", exception_code(text).unwrap(), text);
            assert_eq!(error.kind, kind, "{text}");
            assert!(error.to_string().contains("http://a"));
        }
    }

    #[test]
    fn a_proxys_reply_is_sorted_by_its_status_whatever_it_says() {
        let page = "<html>Error Code: 403. Request 401-404-413</html>";
        assert_eq!(exception_code(page), None);
        for status in [200, 204, 408, 429, 502, 503] {
            assert_eq!(
                Error::of_proxy("a", status, page.as_bytes()).kind,
                ErrorKind::Unreachable
            );
        }
        for status in [301, 400, 401, 403, 404, 413] {
            assert_eq!(
                Error::of_proxy("a", status, b"try later: 503").kind,
                ErrorKind::NeedsPerson
            );
        }
    }

    #[test]
    fn a_table_is_missing_only_if_no_server_that_may_have_it_is_away() {
        let missing = || Error::no_table("no table".into());
        assert!(missing().and(missing()).is_missing_table());
        let error = missing().and(Error::timed_out("b"));
        assert_eq!(error.kind, ErrorKind::Unreachable);
        assert!(!error.is_missing_table());
    }
}
