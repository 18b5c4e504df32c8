//! Old forms of this crate's API, kept until their callers have moved.

use crate::builder::{Builder, MemoryQuota, variant_rank};
use crate::column::{BufferError, Cells, Column};
use crate::number::BigNumber;
use crate::schema::Type;
use crate::value::Value;
use crate::value_error::ValueError;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct TextError(String);

impl ValueError {
    // SHIM: write `ValueError::bad_message(error)`, with an error type of the caller's.
    #[doc(hidden)]
    #[cold]
    pub fn new(cause: impl Into<String>) -> Self {
        Self::bad_message(TextError(cause.into()))
    }

    // SHIM: write `ValueError::bad_shape(ty, value, error)`, with an error type of the caller's.
    #[doc(hidden)]
    #[cold]
    pub fn of_value(ty: &Type, value: &str, why: &str) -> Self {
        Self::bad_shape(ty, value, TextError(why.to_owned()))
    }
}

impl Builder {
    // SHIM: write `ValueError::bad_shape(builder.ty(), value, error)`, with an error type of the caller's.
    #[doc(hidden)]
    #[cold]
    pub fn refuse(&self, value: &str, why: &str) -> ValueError {
        ValueError::of_value(self.ty(), value, why)
    }

    // SHIM: write `set_quota`.
    #[doc(hidden)]
    pub fn limit(&mut self, quota: &MemoryQuota) {
        self.set_quota(quota);
    }
}

impl<'a> Value<'a> {
    // SHIM: write `Value::BigNumber`.
    #[doc(hidden)]
    #[expect(non_snake_case, reason = "it stands for a variant")]
    #[inline]
    pub fn Wide(number: BigNumber<'a>) -> Self {
        Self::BigNumber(number)
    }
}

impl Type {
    // SHIM: write `date_time_digits`.
    #[doc(hidden)]
    pub fn time_digits(&self) -> Option<u8> {
        self.date_time_digits()
    }

    // SHIM: write `time_of_day_digits`.
    #[doc(hidden)]
    pub fn clock_digits(&self) -> Option<u8> {
        self.time_of_day_digits()
    }

    // SHIM: write `variant_rank(ty, value)`.
    #[doc(hidden)]
    pub fn rank_for(&self, value: Value<'_>) -> Option<usize> {
        variant_rank(self, value)
    }
}

impl Column {
    // SHIM: write `take_rows`, whose error is a `TakeError`.
    #[doc(hidden)]
    pub fn take(&self, rows: &[u32]) -> Result<Self, String> {
        self.take_rows(rows).map_err(|error| error.to_string())
    }
}

impl Cells<'_> {
    // SHIM: write `Column::from_rows(cells, rows)`, whose error is a `TakeError`.
    #[doc(hidden)]
    pub fn take(self, rows: &[u32]) -> Result<Column, String> {
        Column::from_rows(self, rows).map_err(|error| error.to_string())
    }
}

// SHIM: keep the `BufferError` of `Column::from_buffers` in an error type of the caller's.
impl From<BufferError> for String {
    fn from(error: BufferError) -> Self {
        error.to_string()
    }
}
