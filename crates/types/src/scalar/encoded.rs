//! Unwraps values that arrive encoded: in base64, or as an object that stands for a decimal.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Deserialize;

use crate::number::BigNumber;
use crate::rule_error::RuleError;
use crate::schema::Type;
use crate::value::Value;

pub(super) fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    BASE64.decode(text).ok()
}

/// What decoded bytes mean to a type: a number with `scale` places, or else just themselves.
pub(super) fn value_of_bytes<'a>(ty: &Type, bytes: &'a [u8], scale: u8) -> Value<'a> {
    if ty.is_number() && !bytes.is_empty() {
        Value::BigNumber(BigNumber::signed_big_endian(bytes, scale))
    } else {
        Value::Bytes(bytes)
    }
}

/// Debezium's decimal with no fixed scale, or `google.type.Decimal`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DecimalObject<'a> {
    /// Only Debezium's has one.
    scale: Option<i32>,
    /// Debezium's is a big-endian integer in base64. Google's is the number's text.
    #[serde(borrow)]
    value: Cow<'a, str>,
}

/// The text of the number that a JSON object stands for, or `None` for any other object.
pub(super) fn decimal_object_text(json: &[u8]) -> Result<Option<Vec<u8>>, RuleError> {
    let Ok(object) = serde_json::from_slice::<DecimalObject<'_>>(json) else {
        return Ok(None);
    };
    let Some(scale) = object.scale else {
        return Ok(Some(object.value.as_bytes().to_vec()));
    };

    let bytes = decode_base64(object.value.as_bytes()).ok_or(RuleError::NotANumber)?;
    let unscaled = BigNumber::signed_big_endian(&bytes, 0);
    let digits = unscaled.text().ok_or(RuleError::NumberOutOfRange)?;
    let exponent = -i64::from(scale);
    Ok(Some(format!("{digits}e{exponent}").into_bytes()))
}
