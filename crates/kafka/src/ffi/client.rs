//! A librdkafka client, and its configuration.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaConfRes, RDKafkaRespErr as Code, RDKafkaType};

use super::threads::{on_thread_exit, on_thread_start};
use super::token::refresh_token;
use super::{c_string, text};
use crate::{Error, TokenCommand};

/// The API key of Kafka's Fetch request.
const FETCH: i16 = 1;
const LOG_WARNING: c_int = 4;

pub(crate) struct Conf(*mut rd::rd_kafka_conf_t);

impl Conf {
    pub fn new() -> Self {
        // SAFETY: it takes nothing, and aborts rather than return null.
        Self(unsafe { rd::rd_kafka_conf_new() })
    }

    pub fn set(&self, name: &str, value: &str) -> Result<(), Error> {
        let name = c_string(name)?;
        let value = c_string(value)?;
        let mut cause = [0; 512];
        // SAFETY: the conf is ours, the strings outlive the call, and the buffer's length is given.
        let result = unsafe {
            rd::rd_kafka_conf_set(
                self.0,
                name.as_ptr(),
                value.as_ptr(),
                cause.as_mut_ptr(),
                cause.len(),
            )
        };
        if result == RDKafkaConfRes::RD_KAFKA_CONF_OK {
            return Ok(());
        }
        // SAFETY: librdkafka ends the text with a zero. It quotes only values of numbers and choices.
        let cause = unsafe { text(cause.as_ptr()) };
        Err(Error::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, &cause))
    }
}

impl Drop for Conf {
    fn drop(&mut self) {
        // SAFETY: it is ours until `rd_kafka_new` takes it, and then it is forgotten.
        unsafe { rd::rd_kafka_conf_destroy(self.0) }
    }
}

/// The fetch responses that a client has received, as they were on the wire.
#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub responses: usize,
    pub bytes: usize,
}

/// What a client's callbacks are given.
#[derive(Default)]
pub(super) struct Context {
    fetch_responses: AtomicUsize,
    fetched_bytes: AtomicUsize,
    pub token_command: Option<TokenCommand>,
}

unsafe extern "C" fn log(
    _: *const rd::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: librdkafka passes a C string that lives during the call.
    let facility = unsafe { text(facility) };
    // SAFETY: as above.
    let line = unsafe { text(line) };
    // Failed connections also arrive as events, and the notes on properties are about our own choices.
    let is_reported_elsewhere =
        matches!(facility.as_str(), "FAIL" | "CONFWARN" | "ERROR" | "OFFSET");
    if level <= LOG_WARNING && !is_reported_elsewhere {
        tracing::warn!(target: "kafka", facility, line);
    } else {
        tracing::debug!(target: "kafka", facility, line);
    }
}

unsafe extern "C" fn on_new_client(
    client: *mut rd::rd_kafka_t,
    _conf: *const rd::rd_kafka_conf_t,
    context: *mut c_void,
    _cause: *mut c_char,
    _cause_size: usize,
) -> Code {
    let name = c"weirhouse".as_ptr();
    // SAFETY: this is the one place where librdkafka allows interceptors to be added.
    // Adding fails only for a name that has the same callback already.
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
    if api_key == FETCH {
        // SAFETY: the context is freed only after its client has been destroyed.
        let context = unsafe { &*context.cast::<Context>() };
        context.fetch_responses.fetch_add(1, Ordering::Relaxed);
        context.fetched_bytes.fetch_add(size, Ordering::Relaxed);
    }
    Code::RD_KAFKA_RESP_ERR_NO_ERROR
}

pub(crate) struct Client {
    pub(super) raw: *mut rd::rd_kafka_t,
    context: Arc<Context>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Client {}
// SAFETY: they may also be used from several at once.
unsafe impl Sync for Client {}

impl Client {
    pub fn new(
        properties: &BTreeMap<String, String>,
        token_command: Option<&TokenCommand>,
    ) -> Result<Arc<Self>, Error> {
        // If librdkafka were first to start OpenSSL, it would free itself at exit, under threads that still use it.
        openssl_sys::init();
        let conf = Conf::new();
        for (name, value) in properties {
            conf.set(name, value)?;
        }
        let context = Arc::new(Context {
            token_command: token_command.cloned(),
            ..Context::default()
        });
        let events =
            rd::RD_KAFKA_EVENT_REBALANCE | rd::RD_KAFKA_EVENT_ERROR | rd::RD_KAFKA_EVENT_STATS;
        let mut cause = [0; 512];
        // SAFETY: the conf is valid. On success the client owns it, so it is forgotten here.
        unsafe {
            rd::rd_kafka_conf_set_log_cb(conf.0, Some(log));
            rd::rd_kafka_conf_set_events(conf.0, events);
            let opaque = Arc::as_ptr(&context).cast_mut().cast();
            Error::check(rd::rd_kafka_conf_interceptor_add_on_new(
                conf.0,
                c"weirhouse".as_ptr(),
                Some(on_new_client),
                opaque,
            ))?;
            if token_command.is_some() {
                rd::rd_kafka_conf_set_opaque(conf.0, opaque);
                rd::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf.0, Some(refresh_token));
                rd::rd_kafka_conf_enable_sasl_queue(conf.0, 1);
            }
            let raw = rd::rd_kafka_new(
                RDKafkaType::RD_KAFKA_CONSUMER,
                conf.0,
                cause.as_mut_ptr(),
                cause.len(),
            );
            if raw.is_null() {
                return Err(Error::new(
                    Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
                    &text(cause.as_ptr()),
                ));
            }
            std::mem::forget(conf);
            let client = Arc::new(Self { raw, context });
            if token_command.is_some() {
                client.ask_for_tokens_in_background()?;
            }
            Ok(client)
        }
    }

    /// Otherwise librdkafka would ask only while a queue is polled, and so not during a request that waits for a token.
    fn ask_for_tokens_in_background(&self) -> Result<(), Error> {
        // SAFETY: the client is alive, and the error is ours to free.
        unsafe {
            let error = rd::rd_kafka_sasl_background_callbacks_enable(self.raw);
            if error.is_null() {
                return Ok(());
            }
            rd::rd_kafka_error_destroy(error);
        }
        let cause = "`token_command` needs security.protocol SASL_SSL or SASL_PLAINTEXT, and sasl.mechanism OAUTHBEARER";
        Err(Error::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, cause))
    }

    pub fn received(&self) -> Received {
        Received {
            responses: self.context.fetch_responses.load(Ordering::Relaxed),
            bytes: self.context.fetched_bytes.load(Ordering::Relaxed),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let address = self.raw.expose_provenance();
        // If no thread can be started, the client lives on, and so must its context.
        let context = std::mem::ManuallyDrop::new(self.context.clone());
        // Destroying waits for librdkafka's threads, which may be waiting for a broker or a name server.
        let _ = std::thread::Builder::new()
            .name("close".into())
            .spawn(move || {
                let raw = std::ptr::with_exposed_provenance_mut(address);
                // SAFETY: every queue, topic and borrowed message had an `Arc` of the client, so all of them are gone.
                unsafe {
                    rd::rd_kafka_destroy_flags(raw, rd::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE)
                };
                drop(std::mem::ManuallyDrop::into_inner(context));
            });
    }
}
