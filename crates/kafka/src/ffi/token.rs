//! Hands a token command's tokens to librdkafka, which asks for them on a thread of the client's own.

use std::ffi::{CString, c_char};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

use super::strings::ErrorBuffer;
use crate::token::{Token, TokenCommand, TokenError};

/// Gives the client a token, or the reason why there is none. It then asks again in ten seconds.
///
/// # Safety
/// `client` is alive.
pub(super) unsafe fn refresh_token(client: *mut rd::rd_kafka_t, command: &TokenCommand) {
    let result = match command.token() {
        // SAFETY: the caller promises that the client is alive.
        Ok(token) => unsafe { set_token(client, &token) },
        Err(error) => Err(error),
    };

    if let Err(error) = result {
        let reason = CString::new(error.to_string()).unwrap_or_default();
        // SAFETY: the client is alive, and librdkafka copies the string.
        unsafe { rd::rd_kafka_oauthbearer_set_token_failure(client, reason.as_ptr()) };
    }
}

/// # Safety
/// `client` is alive.
unsafe fn set_token(client: *mut rd::rd_kafka_t, token: &Token) -> Result<(), TokenError> {
    let value = c_string(&token.value)?;
    let principal = c_string(&token.principal)?;
    // librdkafka takes one list, in which names and values alternate.
    let mut extensions = Vec::new();
    for (name, value) in &token.extensions {
        extensions.push(c_string(name)?);
        extensions.push(c_string(value)?);
    }
    let mut extension_pointers: Vec<*const c_char> =
        extensions.iter().map(|text| text.as_ptr()).collect();

    // It is never read, since librdkafka's reason for a refusal quotes the token.
    let mut cause = ErrorBuffer::new();
    // SAFETY: the client is alive, librdkafka copies the strings, and both sizes are given.
    let code = unsafe {
        rd::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            token.expires_at.as_millisecond(),
            principal.as_ptr(),
            extension_pointers.as_mut_ptr(),
            extension_pointers.len(),
            cause.as_mut_ptr(),
            ErrorBuffer::SIZE,
        )
    };
    if code != Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        return Err(TokenError::ForbiddenCharacter);
    }
    Ok(())
}

fn c_string(text: &str) -> Result<CString, TokenError> {
    CString::new(text).map_err(|_| TokenError::ForbiddenCharacter)
}
