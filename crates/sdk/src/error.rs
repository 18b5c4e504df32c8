//! The two ways for a view to fail: for one row, or for a whole call.
//!
//! Both hold only text, since that is all that the contract carries to the host. Neither implements
//! `Display`, which would conflict with converting from everything that does.

use std::fmt::Display;

/// Why one row is refused.
///
/// The row becomes a dead letter with this text as its reason. Whatever the view has pushed for it
/// is dropped, and the other rows of the batch go on.
///
/// # Examples
///
/// It converts from anything that implements [`Display`], so `?` works on errors and on strings.
///
/// ```
/// use weirhouse_sdk::Reject;
///
/// fn port(address: &str) -> Result<u16, Reject> {
///     let (_host, port) = address.split_once(':').ok_or("the address has no port")?;
///     Ok(port.parse()?)
/// }
///
/// assert_eq!(port("db:9000"), Ok(9000));
/// assert_eq!(port("db"), Err(Reject("the address has no port".into())));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reject(pub String);

/// Why a config or a whole batch failed.
///
/// The host halves a failed batch until it finds the row at fault, which costs far more than
/// [`Batch::reject`](crate::Batch::reject). If most rows fail, it holds the view: the view stores
/// nothing more until a person fixes the cause.
///
/// Like [`Reject`], it converts from anything that implements [`Display`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(pub String);

impl<E: Display> From<E> for Reject {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}

impl<E: Display> From<E> for Error {
    fn from(cause: E) -> Self {
        Self(cause.to_string())
    }
}
