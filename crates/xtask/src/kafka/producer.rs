//! A producer that waits for room in its queue, and does not let a lost message go unnoticed.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use rdkafka::ClientConfig;
use rdkafka::client::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(120);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(20);

/// Sends messages in the background. Only [`flush`](Self::flush) tells whether they arrived.
pub struct Producer(BaseProducer<Deliveries>);

impl Producer {
    pub(super) fn new(config: &ClientConfig) -> Result<Self> {
        Ok(Self(config.create_with_context(Deliveries::default())?))
    }

    /// Queues a message, and waits first if the queue is full.
    pub fn send(&self, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
        loop {
            match self.inner().send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), unsent)) => {
                    record = unsent;
                    self.inner().poll(FULL_QUEUE_PAUSE);
                }
                Err((error, _)) => return Err(error.into()),
            }
        }
    }

    /// Waits until Kafka has answered for every message. Fails if any has ever been refused.
    pub fn flush(&self) -> Result<()> {
        self.inner().flush(FLUSH_TIMEOUT)?;
        match self.inner().context().first_error.get() {
            Some(error) => Err(error.clone().into()),
            None => Ok(()),
        }
    }

    /// rdkafka's producer, for what this one lacks, such as transactions.
    pub fn inner(&self) -> &BaseProducer<Deliveries> {
        &self.0
    }
}

/// Takes a producer's delivery reports, and remembers the first failure.
#[derive(Default)]
pub struct Deliveries {
    first_error: OnceLock<KafkaError>,
}

impl ClientContext for Deliveries {}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.first_error.get_or_init(|| error.clone());
        }
    }
}
