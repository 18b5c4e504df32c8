//! Sorts failures by what to do about them: ClickHouse's by their number, and a proxy's by their
//! HTTP status.
//!
//! Values are checked before a block is sealed. So a row is to blame only for a *refusal*: the failure of a
//! CONSTRAINT, or of an expression that the server works out.

mod cause;
mod code;
mod message;

use std::io;

use hyper::StatusCode;
use weirhouse_types::excerpt;

use self::cause::Cause;
pub(crate) use self::code::exception_code;
use self::message::{failed_view, is_about_partitions, is_about_value, summary};
use crate::table_name::TableName;

/// What the caller should make of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No reply came from ClickHouse. An insert may have landed.
    Unreachable,
    /// The server is busy, or part of its cluster is down.
    TryAgain,
    /// The server ran out of memory, so later blocks should be smaller.
    OutOfMemory,
    /// A write to disk failed. A table that is not replicated may have recorded the deduplication
    /// token without storing the rows.
    Storage,
    /// The table, or what it feeds, is not as it was when it was checked.
    TargetChanged,
    /// It will fail in the same way until an operator changes something.
    NeedsPerson,
}

/// A request that failed. Its message names the server, and never holds credentials.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    /// The number of ClickHouse's exception, if it is one.
    code: Option<u32>,
    is_unsent: bool,
    allows_failover: bool,
    /// Whether the value in some row has caused it.
    is_about_value: bool,
    cause: Box<Cause>,
}

impl Error {
    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the server surely got none of an insert's rows. Otherwise it may have stored them.
    pub fn is_unsent(&self) -> bool {
        self.is_unsent
    }

    /// Whether the table does not exist, or is hidden from this user.
    pub fn is_missing_table(&self) -> bool {
        self.code == Some(code::UNKNOWN_TABLE)
    }

    /// Whether the user lacks a grant, or may not change a setting.
    pub fn is_forbidden(&self) -> bool {
        self.code
            .is_some_and(|code| code::FORBIDDEN.contains(&code))
    }

    /// The server's reason, if it has refused some row for its values, and might take the others.
    ///
    /// It is `None` if a materialized view has failed, since other tables may then have that row.
    pub fn refusal(&self) -> Option<&str> {
        if !self.is_about_value {
            return None;
        }
        self.exception_message()
    }

    /// The materialized view that the exception names.
    ///
    /// An exception also quotes values, so the name may come from a row. Check that the insert feeds that view.
    pub(crate) fn failed_view(&self) -> Option<&TableName> {
        match self.cause.last() {
            Cause::Exception { view, .. } => view.as_ref(),
            _ => None,
        }
    }

    /// What ClickHouse itself said, if it did.
    pub fn exception_message(&self) -> Option<&str> {
        match self.cause.last() {
            Cause::Exception { message, .. } => Some(message),
            _ => None,
        }
    }

    pub(crate) fn is_about_credentials(&self) -> bool {
        self.code
            .is_some_and(|code| code::WRONG_CREDENTIALS.contains(&code))
    }

    pub(crate) fn is_input_misused(&self) -> bool {
        self.code == Some(code::INVALID_USAGE_OF_INPUT)
    }

    /// Adds to the failure of a materialized view what the tables have of the insert.
    pub(crate) fn with_partly_stored(mut self, view: TableName, tables: String) -> Self {
        self.is_about_value = false;
        let cause = self.cause;
        self.cause = Box::new(Cause::PartlyStored {
            cause,
            view,
            tables,
        });
        self
    }

    /// Whether the request should go on to another server, which might not fail in this way.
    pub(crate) fn allows_failover(&self) -> bool {
        self.allows_failover
    }

    #[cfg(test)]
    pub(crate) fn code(&self) -> Option<u32> {
        self.code
    }

    /// Marks an error that came before any of an insert's rows were sent.
    pub(crate) fn before_sending(mut self) -> Self {
        self.is_unsent = true;
        self
    }

    /// Keeps the request from going on to another server, unless this one surely did not run it.
    pub(crate) fn final_if_it_may_have_run(mut self) -> Self {
        let was_refused = self.is_unsent || self.code == Some(code::TABLE_IS_READ_ONLY);
        if !was_refused {
            self.allows_failover = false;
        }
        self
    }

    /// Joins the errors of two servers. The result needs a person only if both do.
    pub(crate) fn and(self, later: Self) -> Self {
        let only_first_needs_person =
            self.kind == ErrorKind::NeedsPerson && later.kind != ErrorKind::NeedsPerson;
        let deciding = if only_first_needs_person {
            &later
        } else {
            &self
        };
        Self {
            kind: deciding.kind,
            code: deciding.code,
            allows_failover: deciding.allows_failover,
            is_about_value: deciding.is_about_value,
            is_unsent: self.is_unsent && later.is_unsent,
            cause: Box::new(Cause::Both(self.cause, later.cause)),
        }
    }

    fn new(kind: ErrorKind, cause: Cause) -> Self {
        Self {
            kind,
            code: None,
            is_unsent: false,
            allows_failover: kind == ErrorKind::Unreachable,
            is_about_value: false,
            cause: Box::new(cause),
        }
    }

    /// One of ClickHouse's own exceptions, with its number and its whole text.
    pub fn of_exception(url: &str, code: u32, text: &str) -> Self {
        let is_about_value = is_about_value(code, text);
        let kind = match code {
            _ if is_about_value => ErrorKind::NeedsPerson,
            code::TOO_MANY_PARTS if is_about_partitions(text) => ErrorKind::NeedsPerson,
            code::MEMORY_LIMIT_EXCEEDED => ErrorKind::OutOfMemory,
            code::NOT_ENOUGH_SPACE | code::STD_EXCEPTION => ErrorKind::Storage,
            _ if code::TRANSIENT.contains(&code) => ErrorKind::TryAgain,
            _ => ErrorKind::NeedsPerson,
        };
        let allows_failover =
            code::REPLICA_SPECIFIC.contains(&code) || code::WRONG_CREDENTIALS.contains(&code);
        let cause = Cause::Exception {
            url: url.to_owned(),
            code,
            message: summary(text),
            view: failed_view(text),
        };
        Self {
            code: Some(code),
            is_about_value,
            allows_failover,
            ..Self::new(kind, cause)
        }
    }

    /// A reply that ClickHouse did not give. Only its status counts, as its body could say anything.
    pub fn of_proxy(url: &str, status: u16, body: &[u8]) -> Self {
        let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
        let asks_for_retry = matches!(
            status,
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_EARLY | StatusCode::TOO_MANY_REQUESTS
        );
        let kind = if status.is_success() || status.is_server_error() || asks_for_retry {
            ErrorKind::Unreachable
        } else {
            ErrorKind::NeedsPerson
        };
        let cause = Cause::ProxyReply {
            url: url.to_owned(),
            status,
            excerpt: excerpt(body),
        };
        Self {
            allows_failover: true,
            ..Self::new(kind, cause)
        }
    }

    /// A connection that could not be made, or that broke.
    pub(crate) fn of_connection(url: &str, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut root = error;
        while let Some(source) = root.source() {
            root = source;
        }
        let url = url.to_owned();
        let reason = root.to_string();

        // Only an error of TLS itself ends in OpenSSL's type. One of the socket ends in `io::Error`.
        if root.is::<openssl::error::ErrorStack>() {
            return Self {
                allows_failover: true,
                ..Self::new(ErrorKind::NeedsPerson, Cause::Tls { url, reason })
            };
        }

        let io_error_kind = root.downcast_ref().map(io::Error::kind);
        Self {
            is_unsent: io_error_kind == Some(io::ErrorKind::ConnectionRefused),
            ..Self::new(ErrorKind::Unreachable, Cause::NoAnswer { url, reason })
        }
    }

    pub(crate) fn timed_out(url: &str) -> Self {
        Self::of_connection(url, &clickhouse::error::Error::TimedOut)
    }

    pub(crate) fn invalid_request(url: &str, error: &hyper::http::Error) -> Self {
        let url = url.to_owned();
        let reason = error.to_string();
        Self::new(
            ErrorKind::NeedsPerson,
            Cause::InvalidRequest { url, reason },
        )
    }

    pub(crate) fn unreadable_reply(url: &str, error: &dyn std::error::Error) -> Self {
        let url = url.to_owned();
        let reason = excerpt(error.to_string().as_bytes());
        Self::new(
            ErrorKind::Unreachable,
            Cause::UnreadableReply { url, reason },
        )
    }

    pub(crate) fn result_too_large(max_bytes: usize) -> Self {
        Self::new(ErrorKind::NeedsPerson, Cause::ResultTooLarge { max_bytes })
    }

    pub(crate) fn unexpected_result() -> Self {
        Self::new(ErrorKind::NeedsPerson, Cause::UnexpectedResult)
    }

    pub(crate) fn no_table(url: &str, table: &TableName) -> Self {
        Self::of_missing_table(Cause::NoTable {
            url: url.to_owned(),
            table: table.clone(),
        })
    }

    /// `name` is as the config has it.
    pub(crate) fn no_table_named(url: &str, database: &str, name: &str) -> Self {
        Self::of_missing_table(Cause::NoTableNamed {
            url: url.to_owned(),
            database: database.to_owned(),
            name: name.to_owned(),
        })
    }

    fn of_missing_table(cause: Cause) -> Self {
        Self {
            code: Some(code::UNKNOWN_TABLE),
            is_unsent: true,
            allows_failover: true,
            ..Self::new(ErrorKind::NeedsPerson, cause)
        }
    }

    pub(crate) fn no_cluster(name: &str) -> Self {
        let name = name.to_owned();
        Self::new(ErrorKind::NeedsPerson, Cause::NoCluster { name })
    }

    pub(crate) fn stopped_answering(server: &str) -> Self {
        let server = server.to_owned();
        Self::new(ErrorKind::Unreachable, Cause::StoppedAnswering { server })
    }

    pub(crate) fn target_changed(url: &str, table: &TableName) -> Self {
        let url = url.to_owned();
        let table = table.clone();
        Self::new(
            ErrorKind::TargetChanged,
            Cause::TargetChanged { url, table },
        )
    }

    pub(crate) fn table_replaced(url: &str, table: &TableName) -> Self {
        let url = url.to_owned();
        let table = table.clone();
        Self::new(ErrorKind::NeedsPerson, Cause::TableReplaced { url, table })
    }

    pub(crate) fn mutation_unfinished(server: &str, table: &TableName) -> Self {
        let server = server.to_owned();
        let table = table.clone();
        Self::new(
            ErrorKind::TryAgain,
            Cause::MutationUnfinished { server, table },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_are_sorted_by_their_whole_number() {
        let cases = [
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
        ];
        for (text, kind) in cases {
            let code = exception_code(text).unwrap();

            let error = Error::of_exception("http://a", code, text);

            assert_eq!(error.kind(), kind, "{text}");
            assert!(error.to_string().contains("http://a"));
        }
    }

    #[test]
    fn a_proxys_reply_is_sorted_by_its_status_whatever_it_says() {
        let page = "<html>Error Code: 403. Request 401-404-413</html>";
        assert_eq!(exception_code(page), None);

        for status in [200, 204, 408, 429, 502, 503] {
            let error = Error::of_proxy("a", status, page.as_bytes());
            assert_eq!(error.kind(), ErrorKind::Unreachable);
        }
        for status in [301, 400, 401, 403, 404, 413] {
            let error = Error::of_proxy("a", status, b"try later: 503");
            assert_eq!(error.kind(), ErrorKind::NeedsPerson);
        }
    }

    #[test]
    fn a_table_is_missing_only_if_no_server_that_may_have_it_is_down() {
        let missing = || Error::no_table("a", &TableName::new("d", "t"));

        let missing_on_both = missing().and(missing());
        let one_is_down = missing().and(Error::timed_out("b"));

        assert!(missing_on_both.is_missing_table());
        assert_eq!(one_is_down.kind(), ErrorKind::Unreachable);
        assert!(!one_is_down.is_missing_table());
    }
}
