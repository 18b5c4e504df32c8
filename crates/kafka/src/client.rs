//! Owners for librdkafka's handles.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rdkafka::bindings as rd;
use rdkafka::types::{RDKafkaConfRes, RDKafkaRespErr as Code, RDKafkaType};

/// Called from librdkafka's threads when a queue gets its first entry. It must not block.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    /// Whether it lasts until someone changes something.
    pub needs_person: bool,
    pub(crate) code: Code,
    text: String,
}

impl Error {
    pub(crate) fn new(code: Code, detail: &str) -> Self {
        // Under TLS 1.3 a broker refuses a client's certificate after the handshake, which looks like any broken connection.
        let code = if detail.contains("SSL alert number") && detail.contains("certificate") {
            Code::RD_KAFKA_RESP_ERR__SSL
        } else {
            code
        };
        let cure = match code {
            Code::RD_KAFKA_RESP_ERR__AUTHENTICATION
            | Code::RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED => "check the sasl.* properties",
            Code::RD_KAFKA_RESP_ERR__SSL => "check security.protocol and the ssl.* properties",
            Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => {
                "grant this user Read on the topic"
            }
            Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED => {
                "grant this user Read on the group"
            }
            Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => "create the topic, or check `topics`",
            Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE => {
                "set the brokers' offset.metadata.max.bytes to 4096 or more"
            }
            Code::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL => {
                "another kind of consumer, such as a Kafka engine table, is in the group; stop it, and wait for its session to end"
            }
            Code::RD_KAFKA_RESP_ERR__INVALID_ARG => "check [kafka.properties]",
            Code::RD_KAFKA_RESP_ERR__FATAL => "is another host using the same group.instance.id?",
            _ => "",
        };
        let detail = if detail.is_empty() {
            // SAFETY: it returns a static or thread-local string for any code.
            unsafe { text(rd::rd_kafka_err2str(code)) }
        } else {
            detail.into()
        };
        Self {
            needs_person: !cure.is_empty(),
            code,
            text: format!(
                "Kafka: {detail}{}{cure}",
                if cure.is_empty() { "" } else { "; " }
            ),
        }
    }

    pub fn is_missing_topic(&self) -> bool {
        self.code == Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
    }

    /// Whether the offset asked for is no longer, or not yet, in the partition.
    pub fn is_out_of_range(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET
                | Code::RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE
        )
    }

    pub(crate) fn is_refused_connection(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR__AUTHENTICATION | Code::RD_KAFKA_RESP_ERR__SSL
        )
    }
}

pub(crate) fn check(code: Code) -> Result<(), Error> {
    if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
        Ok(())
    } else {
        Err(Error::new(code, ""))
    }
}

/// # Safety
/// `pointer` is null, or a C string that lives during the call.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        String::new()
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(pointer) }
            .to_string_lossy()
            .into_owned()
    }
}

pub(crate) fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|_| {
        Error::new(
            Code::RD_KAFKA_RESP_ERR__INVALID_ARG,
            "a name or value holds a zero byte",
        )
    })
}

pub(crate) struct Conf(*mut rd::rd_kafka_conf_t);

impl Conf {
    pub fn new() -> Self {
        // SAFETY: it takes nothing, and aborts rather than return null.
        Self(unsafe { rd::rd_kafka_conf_new() })
    }

    pub fn set(&self, name: &str, value: &str) -> Result<(), Error> {
        let (c_name, c_value, mut cause) = (c_string(name)?, c_string(value)?, [0; 512]);
        // SAFETY: the conf is ours, the strings outlive the call, and the buffer's length is given.
        match unsafe {
            rd::rd_kafka_conf_set(
                self.0,
                c_name.as_ptr(),
                c_value.as_ptr(),
                cause.as_mut_ptr(),
                cause.len(),
            )
        } {
            RDKafkaConfRes::RD_KAFKA_CONF_OK => Ok(()),
            // SAFETY: librdkafka ends the text with a zero. It quotes only values of numbers and choices.
            _ => Err(Error::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, &unsafe {
                text(cause.as_ptr())
            })),
        }
    }
}

impl Drop for Conf {
    fn drop(&mut self) {
        // SAFETY: it is ours until `rd_kafka_new` takes it, and then it is forgotten.
        unsafe { rd::rd_kafka_conf_destroy(self.0) }
    }
}

unsafe extern "C" fn log(
    _: *const rd::rd_kafka_t,
    level: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: librdkafka passes C strings that live during the call.
    let (facility, line) = unsafe { (text(facility), text(line)) };
    // Failed connections also arrive as events, and the notes on properties are about our own choices.
    match level {
        ..=4 if !matches!(facility.as_str(), "FAIL" | "CONFWARN" | "ERROR" | "OFFSET") => {
            tracing::warn!(target: "kafka", facility, line)
        }
        _ => tracing::debug!(target: "kafka", facility, line),
    }
}

pub(crate) struct Client {
    pub raw: *mut rd::rd_kafka_t,
    /// The last failed connection, which says more than the timeout that it causes.
    pub last_error: Mutex<Option<Error>>,
    /// The newest statistics that nobody has taken.
    pub statistics: Mutex<Option<String>>,
}

// SAFETY: librdkafka's handles may be used from any thread.
unsafe impl Send for Client {}

impl Client {
    pub fn new(properties: &BTreeMap<&str, &str>) -> Result<Self, Error> {
        // If librdkafka were first to start OpenSSL, it would free itself at exit, under threads that still use it.
        openssl_sys::init();
        let conf = Conf::new();
        properties
            .iter()
            .try_for_each(|(name, value)| conf.set(name, value))?;
        let mut cause = [0; 512];
        // SAFETY: the conf is valid; on success the client owns it, so it is forgotten here.
        unsafe {
            rd::rd_kafka_conf_set_log_cb(conf.0, Some(log));
            rd::rd_kafka_conf_set_events(
                conf.0,
                rd::RD_KAFKA_EVENT_REBALANCE | rd::RD_KAFKA_EVENT_ERROR | rd::RD_KAFKA_EVENT_STATS,
            );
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
            Ok(Self {
                raw,
                last_error: Mutex::default(),
                statistics: Mutex::default(),
            })
        }
    }

    /// Takes the errors that belong to no request, and returns the last.
    pub fn drain_errors(&self) -> Option<Error> {
        // SAFETY: the client is alive, and the queue is dropped before it.
        let main = unsafe { Queue::new(rd::rd_kafka_queue_get_main(self.raw)) };
        let errors = std::iter::from_fn(|| main.poll(Duration::ZERO)).filter_map(|event| {
            if event.kind() == rd::RD_KAFKA_EVENT_STATS {
                // SAFETY: a statistics event owns its JSON.
                let json = unsafe { text(rd::rd_kafka_event_stats(event.0)) };
                *self
                    .statistics
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner) = Some(json);
            }
            event.error()
        });
        let last = errors
            .filter(|error| error.code != Code::RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
            .last()?;
        Some(
            self.last_error
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(last)
                .clone(),
        )
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // Destroying waits for librdkafka's threads, which may be waiting for a broker or a name server.
        let raw = self.raw.expose_provenance();
        let _ = std::thread::Builder::new()
            .name("close".into())
            .spawn(move || {
                let raw = std::ptr::with_exposed_provenance_mut(raw);
                // SAFETY: every struct that holds a client declares its queues and topics first, so they are gone.
                unsafe { rd::rd_kafka_destroy_flags(raw, rd::RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE) }
            });
    }
}

pub(crate) struct Queue {
    pub raw: *mut rd::rd_kafka_queue_t,
    waker: Option<Box<Waker>>,
}

// SAFETY: librdkafka's queues have their own lock.
unsafe impl Send for Queue {}

impl Queue {
    /// # Safety
    /// `raw` is a queue reference that the caller owns, and its client outlives the result.
    pub unsafe fn new(raw: *mut rd::rd_kafka_queue_t) -> Self {
        Self { raw, waker: None }
    }

    pub fn waking(mut self, waker: Waker) -> Self {
        unsafe extern "C" fn wake(_: *mut rd::rd_kafka_t, waker: *mut c_void) {
            // SAFETY: it points to the queue's boxed waker, which lives until the callback is removed.
            unsafe { (*waker.cast::<Waker>())() }
        }
        let waker: *mut Waker = &raw mut **self.waker.insert(Box::new(waker));
        // SAFETY: the queue is valid, and `drop` removes the callback before the box goes.
        unsafe { rd::rd_kafka_queue_cb_event_enable(self.raw, Some(wake), waker.cast()) };
        self
    }

    pub fn poll(&self, timeout: Duration) -> Option<Event> {
        // SAFETY: the queue is valid, and we own the event that it returns.
        let event = unsafe { rd::rd_kafka_queue_poll(self.raw, timeout.as_millis() as c_int) };
        (!event.is_null()).then(|| Event(event))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the reference is ours. Removing the callback takes the queue's lock, under which it is called.
        unsafe {
            if self.waker.is_some() {
                rd::rd_kafka_queue_cb_event_enable(self.raw, None, std::ptr::null_mut());
            }
            rd::rd_kafka_queue_destroy(self.raw);
        }
    }
}

pub(crate) struct Event(pub *mut rd::rd_kafka_event_t);

impl Event {
    pub fn kind(&self) -> c_int {
        // SAFETY: the event is ours.
        unsafe { rd::rd_kafka_event_type(self.0) }
    }

    pub fn error(&self) -> Option<Error> {
        // SAFETY: the event is ours, and owns the string.
        let (code, detail) = unsafe {
            (
                rd::rd_kafka_event_error(self.0),
                text(rd::rd_kafka_event_error_string(self.0)),
            )
        };
        check(code).err().map(|_| Error::new(code, &detail))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours.
        unsafe { rd::rd_kafka_event_destroy(self.0) }
    }
}

/// The entries of a partition list.
///
/// # Safety
/// `list` is valid, and is not changed or freed while the result is in use.
pub(crate) unsafe fn entries<'a>(
    list: *const rd::rd_kafka_topic_partition_list_t,
) -> &'a [rd::rd_kafka_topic_partition_t] {
    // SAFETY: the caller's promise; `elems` has `cnt` entries.
    unsafe {
        if (*list).cnt == 0 {
            &[]
        } else {
            std::slice::from_raw_parts((*list).elems, (*list).cnt as usize)
        }
    }
}
