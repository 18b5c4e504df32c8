//! librdkafka's in-process broker with one topic, for this crate's tests.
//!
//! It has no controller, and so serves no admin request. The tests against real Kafka cover those.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use weirhouse_model::TopicName;

use crate::settings::Settings;

const TOPIC: &str = "clicks";
const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct MockKafka {
    broker: MockCluster<'static, DefaultProducerContext>,
    settings: Settings,
}

impl MockKafka {
    pub(crate) fn with_partitions(count: i32) -> Self {
        let broker = MockCluster::new(1).unwrap();
        broker.create_topic(TOPIC, count, 1).unwrap();
        let settings = Settings {
            brokers: broker.bootstrap_servers(),
            ..Settings::default()
        };
        Self { broker, settings }
    }

    pub(crate) fn topic(&self) -> TopicName {
        TopicName::new(TOPIC)
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The broker drops its connections, and takes no more.
    pub(crate) fn stop(&self) {
        self.broker.broker_down(1).unwrap();
    }

    /// The next requests of this kind get these errors, in turn.
    pub(crate) fn fail_next(&self, request: RDKafkaApiKey, errors: &[RDKafkaRespErr]) {
        self.broker.request_errors(request, errors);
    }

    /// Writes one record batch to partition 0. Each message has its index in the header `index`.
    pub(crate) fn produce(&self, count: usize, value: &[u8]) {
        let producer: BaseProducer = ClientConfig::new()
            .set("bootstrap.servers", &self.settings.brokers)
            .set("linger.ms", "10000")
            .create()
            .unwrap();

        for index in 0..count {
            let headers = OwnedHeaders::new().insert(Header {
                key: "index",
                value: Some(&index.to_string()),
            });
            let record = BaseRecord::<(), _>::to(TOPIC).partition(0);
            let sent = producer.send(record.payload(value).headers(headers));
            assert!(sent.is_ok());
        }
        producer.flush(TIMEOUT).unwrap();
    }
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(5));
    }
}
