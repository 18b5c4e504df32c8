//! A librdkafka client, from its creation to its destruction.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaRespErr as Code, RDKafkaType};

use super::config::native_config;
use super::context::{Context, Received};
use super::strings::{ErrorBuffer, owned_string};
use crate::error::{Cause, Error};
use crate::settings::ClientProperties;
use crate::short_thread;
use crate::token::TokenCommand;

/// What librdkafka puts on a queue for us to poll, rather than handle itself.
const EVENTS: c_int =
    rd::RD_KAFKA_EVENT_REBALANCE | rd::RD_KAFKA_EVENT_ERROR | rd::RD_KAFKA_EVENT_STATS;

/// A consumer handle. Dropping it never blocks, and does not leave a group.
pub(crate) struct Client {
    raw: *mut rd::rd_kafka_t,
    context: Arc<Context>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Client {}
// SAFETY: they may also be used from several at once.
unsafe impl Sync for Client {}

impl Client {
    pub(crate) fn new(
        properties: &ClientProperties,
        token_command: Option<&TokenCommand>,
    ) -> Result<Arc<Self>, Error> {
        // If librdkafka started OpenSSL, that would free itself at exit, under threads that still use it.
        openssl_sys::init();

        let mut config = native_config(properties)?;
        let context = Arc::new(Context::new(token_command.cloned()));
        // SAFETY: the `Arc` does not move the context, and `drop` keeps it until the client is destroyed.
        unsafe { context.register(&mut config)? };
        // SAFETY: the configuration is alive.
        unsafe { rd::rd_kafka_conf_set_events(config.ptr(), EVENTS) };

        let mut cause = ErrorBuffer::new();
        // SAFETY: the configuration is alive, and the buffer's size is given.
        let raw = unsafe {
            rd::rd_kafka_new(
                RDKafkaType::RD_KAFKA_CONSUMER,
                config.ptr(),
                cause.as_mut_ptr(),
                ErrorBuffer::SIZE,
            )
        };
        if raw.is_null() {
            let code = Code::RD_KAFKA_RESP_ERR__INVALID_ARG;
            return Err(Error::reported(code, cause.text()));
        }
        // On success, and only then, the client has taken the configuration over.
        std::mem::forget(config);

        let client = Arc::new(Self { raw, context });
        if token_command.is_some() {
            client.ask_for_tokens_in_background()?;
        }
        Ok(client)
    }

    /// It is valid for as long as `self`.
    pub(super) fn as_ptr(&self) -> *mut rd::rd_kafka_t {
        self.raw
    }

    pub(crate) fn received(&self) -> Received {
        self.context.received()
    }

    /// Why the client can never be used again, if that is so.
    pub(crate) fn fatal_error(&self) -> Option<Error> {
        let mut cause = ErrorBuffer::new();
        // SAFETY: the client is alive, and the buffer's size is given.
        let code =
            unsafe { rd::rd_kafka_fatal_error(self.raw, cause.as_mut_ptr(), ErrorBuffer::SIZE) };
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            return None;
        }
        Some(Error::reported(
            Code::RD_KAFKA_RESP_ERR__FATAL,
            cause.text(),
        ))
    }

    /// Otherwise librdkafka asks only while a queue is polled, and so not while a request awaits a token.
    fn ask_for_tokens_in_background(&self) -> Result<(), Error> {
        // SAFETY: the client is alive, and the error that it returns is ours.
        let enabled =
            unsafe { take_error(rd::rd_kafka_sasl_background_callbacks_enable(self.raw)) };
        enabled.map_err(|_| Error::invalid_argument(Cause::TokenCommandWithoutSasl))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let unused = UnusedClient {
            raw: self.raw,
            context: ManuallyDrop::new(self.context.clone()),
        };
        // Destroying waits for librdkafka's threads, which may be waiting for a broker or a name server.
        // If no thread can be started for that, the client is leaked.
        let _ = short_thread::spawn("close", move || unused.destroy());
    }
}

/// A client that nothing refers to any more, on its way to the thread that destroys it.
struct UnusedClient {
    raw: *mut rd::rd_kafka_t,
    /// If the client is leaked, its threads go on calling back, so this must be leaked with it.
    context: ManuallyDrop<Arc<Context>>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for UnusedClient {}

impl UnusedClient {
    fn destroy(self) {
        // SAFETY: every queue, topic, event and message held the `Client`, so all of them are gone.
        unsafe { rd::rd_kafka_destroy_flags(self.raw, rd::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) };
        drop(ManuallyDrop::into_inner(self.context));
    }
}

/// Turns the error object that a call returned into a result, and frees it.
///
/// # Safety
/// `error` is null, or an error that the caller owns.
pub(super) unsafe fn take_error(error: *mut rd::rd_kafka_error_t) -> Result<(), Error> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the caller owns the error, and its text is copied before it is freed.
    unsafe {
        let code = rd::rd_kafka_error_code(error);
        let text = owned_string(rd::rd_kafka_error_string(error));
        rd::rd_kafka_error_destroy(error);
        Err(Error::reported(code, text))
    }
}
