//! Hands a token command's tokens to librdkafka, which asks for them on a thread of the client's own.

use std::ffi::{CString, c_char, c_void};

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

use super::c_string;
use super::client::Context;
use crate::token::Token;

/// Returns whether librdkafka took it. Its reason for a refusal would quote the token.
///
/// # Safety
/// `client` is alive.
unsafe fn set_token(client: *mut rd::rd_kafka_t, token: &Token) -> bool {
    let extensions = token
        .extensions
        .iter()
        .flat_map(|(name, value)| [name, value]);
    let texts = [&token.value, &token.principal]
        .into_iter()
        .chain(extensions);
    let Ok(texts) = texts
        .map(|text| c_string(text))
        .collect::<Result<Vec<CString>, _>>()
    else {
        return false;
    };
    let mut extensions: Vec<*const c_char> = texts[2..].iter().map(|text| text.as_ptr()).collect();
    let mut cause = [0; 256];
    // SAFETY: the client is alive, librdkafka copies the strings, and both lengths are given.
    let code = unsafe {
        rd::rd_kafka_oauthbearer_set_token(
            client,
            texts[0].as_ptr(),
            token.expires_at.as_millisecond(),
            texts[1].as_ptr(),
            extensions.as_mut_ptr(),
            extensions.len(),
            cause.as_mut_ptr(),
            cause.len(),
        )
    };
    code == Code::RD_KAFKA_RESP_ERR_NO_ERROR
}

/// After a failure librdkafka reports an error, and asks again in ten seconds.
pub(super) unsafe extern "C" fn refresh_token(
    client: *mut rd::rd_kafka_t,
    _config: *const c_char,
    context: *mut c_void,
) {
    // SAFETY: the context is freed only after its client has been destroyed.
    let context = unsafe { &*context.cast::<Context>() };
    let Some(command) = &context.token_command else {
        return;
    };
    let reason = match command.token() {
        // SAFETY: librdkafka calls this while the client is alive.
        Ok(token) if unsafe { set_token(client, &token) } => return,
        Ok(_) => "`kafka.token_command` gave a token or an extension with a character that OAUTHBEARER forbids".to_owned(),
        Err(error) => error.to_string(),
    };
    let reason = CString::new(reason).unwrap_or_default();
    // SAFETY: the client is alive, and librdkafka copies the string.
    unsafe { rd::rd_kafka_oauthbearer_set_token_failure(client, reason.as_ptr()) };
}
