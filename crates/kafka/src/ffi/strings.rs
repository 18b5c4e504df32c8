//! Reads the text that librdkafka gives.

use std::ffi::c_char;

use rdkafka::bindings as rd;
use rdkafka::types::RDKafkaRespErr as Code;

const ERROR_BUFFER_BYTES: usize = 512;

/// Copies a C string. Null becomes an empty string.
///
/// # Safety
/// `pointer` is null, or a C string that lives during the call.
pub(super) unsafe fn owned_string(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: it is not null, so the caller promises a C string.
    unsafe { rdkafka::util::cstr_to_owned(pointer) }
}

/// librdkafka's words for an error code.
pub(crate) fn describe_code(code: Code) -> String {
    // SAFETY: it returns a static or thread-local string for any code.
    unsafe { owned_string(rd::rd_kafka_err2str(code)) }
}

/// Room for a call to say why it failed. rdkafka's own is private.
pub(super) struct ErrorBuffer([u8; ERROR_BUFFER_BYTES]);

impl ErrorBuffer {
    pub(super) const SIZE: usize = ERROR_BUFFER_BYTES;

    pub(super) fn new() -> Self {
        Self([0; Self::SIZE])
    }

    pub(super) fn as_mut_ptr(&mut self) -> *mut c_char {
        self.0.as_mut_ptr().cast()
    }

    /// What was written, up to its zero byte.
    pub(super) fn text(&self) -> String {
        let written = self.0.split(|byte| *byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(written).into_owned()
    }
}
