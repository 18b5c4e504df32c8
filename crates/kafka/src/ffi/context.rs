//! The callbacks that librdkafka makes from its own threads, and the state that they share with a client.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::bindings as rd;
use rdkafka::config::{NativeClientConfig, RDKafkaLogLevel};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr as Code};

use super::strings::owned_string;
use super::threads::{on_thread_exit, on_thread_start};
use super::token::refresh_token;
use crate::error::Error;
use crate::token::TokenCommand;

const INTERCEPTOR_NAME: &CStr = c"weirhouse";
/// Failed connections also arrive as events, and the notes on properties are about our own choices.
const FACILITIES_NOT_WORTH_A_WARNING: [&str; 4] = ["FAIL", "CONFWARN", "ERROR", "OFFSET"];

/// The fetch responses that a client has received.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    /// How many there were, including empty ones.
    pub responses: usize,
    /// Their size on the wire, which is before decompression.
    pub bytes: usize,
}

/// What one client's callbacks are given.
pub(super) struct Context {
    fetch_responses: AtomicUsize,
    fetched_bytes: AtomicUsize,
    token_command: Option<TokenCommand>,
}

impl Context {
    pub(super) fn new(token_command: Option<TokenCommand>) -> Self {
        Self {
            fetch_responses: AtomicUsize::new(0),
            fetched_bytes: AtomicUsize::new(0),
            token_command,
        }
    }

    pub(super) fn received(&self) -> Received {
        Received {
            responses: self.fetch_responses.load(Ordering::Relaxed),
            bytes: self.fetched_bytes.load(Ordering::Relaxed),
        }
    }

    /// Has the client that is made from `config` call back with this context.
    ///
    /// # Safety
    /// The context must neither move nor be dropped until that client has been destroyed.
    pub(super) unsafe fn register(&self, config: &mut NativeClientConfig) -> Result<(), Error> {
        let config = config.ptr();
        let context: *mut c_void = std::ptr::from_ref(self).cast_mut().cast();

        // SAFETY: the configuration is alive, and the caller keeps the context alive.
        let code = unsafe {
            rd::rd_kafka_conf_set_log_cb(config, Some(on_log));
            if self.token_command.is_some() {
                rd::rd_kafka_conf_set_opaque(config, context);
                rd::rd_kafka_conf_set_oauthbearer_token_refresh_cb(config, Some(on_token_needed));
                rd::rd_kafka_conf_enable_sasl_queue(config, 1);
            }
            let name = INTERCEPTOR_NAME.as_ptr();
            rd::rd_kafka_conf_interceptor_add_on_new(config, name, Some(on_new_client), context)
        };
        Error::check(code)
    }
}

unsafe extern "C" fn on_log(
    _client: *const rd::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: librdkafka passes a C string that lives during the call.
    let facility = unsafe { owned_string(facility) };
    // SAFETY: as above.
    let line = unsafe { owned_string(line) };

    // As in syslog, a lower level is more severe.
    let is_severe = level <= RDKafkaLogLevel::Warning as c_int;
    if is_severe && !FACILITIES_NOT_WORTH_A_WARNING.contains(&facility.as_str()) {
        tracing::warn!(target: "kafka", facility, line);
    } else {
        tracing::debug!(target: "kafka", facility, line);
    }
}

/// Adds the other interceptors. This is the one place where librdkafka allows that.
unsafe extern "C" fn on_new_client(
    client: *mut rd::rd_kafka_t,
    _config: *const rd::rd_kafka_conf_t,
    context: *mut c_void,
    _cause: *mut c_char,
    _cause_size: usize,
) -> Code {
    let name = INTERCEPTOR_NAME.as_ptr();
    // SAFETY: the client is alive. Adding fails only for a name that has the same callback already.
    unsafe {
        rd::rd_kafka_interceptor_add_on_thread_start(client, name, Some(on_thread_start), context);
        rd::rd_kafka_interceptor_add_on_thread_exit(client, name, Some(on_thread_exit), context);
        rd::rd_kafka_interceptor_add_on_response_received(client, name, Some(on_response), context)
    }
}

unsafe extern "C" fn on_response(
    _client: *mut rd::rd_kafka_t,
    _socket: c_int,
    _broker_name: *const c_char,
    _broker_id: i32,
    api_key: i16,
    _api_version: i16,
    _correlation_id: i32,
    size: usize,
    _round_trip: i64,
    _error: Code,
    context: *mut c_void,
) -> Code {
    if api_key == RDKafkaApiKey::Fetch as i16 {
        // SAFETY: the caller of `register` keeps the context alive for as long as the client.
        let context = unsafe { &*context.cast::<Context>() };
        context.fetch_responses.fetch_add(1, Ordering::Relaxed);
        context.fetched_bytes.fetch_add(size, Ordering::Relaxed);
    }
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}

unsafe extern "C" fn on_token_needed(
    client: *mut rd::rd_kafka_t,
    _oauthbearer_config: *const c_char,
    context: *mut c_void,
) {
    // SAFETY: the caller of `register` keeps the context alive for as long as the client.
    let context = unsafe { &*context.cast::<Context>() };
    if let Some(command) = &context.token_command {
        // SAFETY: librdkafka calls this only while the client is alive.
        unsafe { refresh_token(client, command) };
    }
}
