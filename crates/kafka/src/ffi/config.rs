//! Builds a client's native configuration from its properties.
//!
//! rdkafka's `ClientConfig` applies properties in the order of a hash map. That does not serve, because
//! some properties have two names, such as `sasl.mechanism` and `sasl.mechanisms`. If both are set, all
//! clients must agree on which one wins.

use std::ffi::CString;

use rdkafka::ClientConfig;
use rdkafka::bindings as rd;
use rdkafka::config::NativeClientConfig;
use rdkafka::types::{RDKafkaConfRes, RDKafkaRespErr as Code};

use super::strings::ErrorBuffer;
use crate::error::{Cause, Error};
use crate::settings::ClientProperties;

/// Applies the properties in the order of their names.
pub(super) fn native_config(properties: &ClientProperties) -> Result<NativeClientConfig, Error> {
    let empty = ClientConfig::new().create_native_config();
    let mut config = empty.map_err(|_| Error::invalid_argument(Cause::CodeOnly))?;
    for (name, value) in properties.iter() {
        set(&mut config, name, value)?;
    }
    Ok(config)
}

fn set(config: &mut NativeClientConfig, name: &str, value: &str) -> Result<(), Error> {
    let name = CString::new(name)?;
    let value = CString::new(value)?;
    let mut cause = ErrorBuffer::new();

    // SAFETY: the configuration and the strings outlive the call, and the buffer's size is given.
    let result = unsafe {
        rd::rd_kafka_conf_set(
            config.ptr(),
            name.as_ptr(),
            value.as_ptr(),
            cause.as_mut_ptr(),
            ErrorBuffer::SIZE,
        )
    };
    if result != RDKafkaConfRes::RD_KAFKA_CONF_OK {
        // librdkafka quotes only the values of numbers and choices, and so no secret.
        let code = Code::RD_KAFKA_RESP_ERR__INVALID_ARG;
        return Err(Error::reported(code, cause.text()));
    }
    Ok(())
}
