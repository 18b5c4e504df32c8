//! librdkafka's built-in broker, which stands in where Apache Kafka cannot be had. It proves no promise.

use std::ffi::CStr;

use anyhow::{Result, ensure};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::{ClientConfig, bindings as rd};

pub struct BuiltIn {
    pub address: String,
    /// The broker runs inside this client, and ends with it.
    _owner: BaseProducer,
}

impl BuiltIn {
    pub fn start() -> Result<Self> {
        let owner: BaseProducer = ClientConfig::new()
            .set("test.mock.num.brokers", "1")
            .create()?;
        // The safe wrapper, `MockCluster`, has neither setting.
        // SAFETY: the client is alive, and owns the cluster and its address.
        let address = unsafe {
            let cluster = rd::rd_kafka_handle_mock_cluster(owner.client().native_ptr());
            ensure!(
                !cluster.is_null(),
                "librdkafka did not start its built-in broker"
            );
            // It names broker 0 as the controller, but counts from 1, so admin requests would wait for ever.
            rd::rd_kafka_mock_set_controller_id(cluster, 1);
            rd::rd_kafka_mock_group_initial_rebalance_delay_ms(cluster, 0);
            CStr::from_ptr(rd::rd_kafka_mock_cluster_bootstraps(cluster))
                .to_string_lossy()
                .into_owned()
        };
        Ok(Self {
            address,
            _owner: owner,
        })
    }
}
