//! librdkafka's built-in broker, which stands in where Apache Kafka cannot be had.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, bindings};

const BROKER_ID: i32 = 1;

/// A mock broker inside this process, which stops when this is dropped.
///
/// It is enough for the demo and for the tests of formats. It lacks much of Kafka's behaviour, so
/// no promise of delivery is tested on it.
pub struct BuiltIn {
    address: String,
    /// The broker runs inside this client, and ends with it.
    _owner: BaseProducer,
}

impl BuiltIn {
    /// Starts one broker on a free loopback port.
    pub fn start() -> Result<Self> {
        let owner: BaseProducer = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .create()?;

        // SAFETY: the client is alive.
        let cluster =
            unsafe { bindings::rd_kafka_handle_mock_cluster(owner.client().native_ptr()) };
        ensure!(
            !cluster.is_null(),
            "librdkafka did not start its built-in broker"
        );

        // The safe wrapper, `MockCluster`, has neither of these settings.
        // SAFETY: the cluster is not null, and lives as long as the client.
        unsafe {
            // The default is broker 0, which does not exist, so admin requests would wait for ever.
            bindings::rd_kafka_mock_set_controller_id(cluster, BROKER_ID);
            bindings::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
        }

        // SAFETY: the address is a C string that the cluster owns, and it is copied at once.
        let address =
            unsafe { CStr::from_ptr(bindings::rd_kafka_mock_cluster_bootstraps(cluster)) };
        Ok(Self {
            address: address.to_string_lossy().into_owned(),
            _owner: owner,
        })
    }

    /// Where it listens, as `host:port`.
    pub fn address(&self) -> &str {
        &self.address
    }
}
