//! Kafka's errors, each with its cure where a person must act.

use rdkafka::types::RDKafkaRespErr as Code;

use crate::ffi;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub struct Error {
    /// Whether it lasts until someone changes something.
    pub needs_person: bool,
    pub(crate) code: Code,
    text: String,
}

fn cure(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::RD_KAFKA_RESP_ERR__AUTHENTICATION
        | Code::RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED => {
            "check the sasl.* properties, or `token_command`"
        }
        Code::RD_KAFKA_RESP_ERR__SSL => "check security.protocol and the ssl.* properties",
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => "grant this user Read on the topic",
        Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED => "grant this user Read on the group",
        Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => "create the topic, or check `topics`",
        Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE => {
            "set `kafka.commit_metadata_bytes` to the most that the brokers keep, or raise their offset.metadata.max.bytes"
        }
        Code::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL => {
            "another kind of consumer, such as a Kafka engine table, is in the group; stop it, and wait for its session to end"
        }
        Code::RD_KAFKA_RESP_ERR__INVALID_ARG => "check [kafka.properties]",
        Code::RD_KAFKA_RESP_ERR__FATAL => "is another host using the same group.instance.id?",
        _ => return None,
    })
}

impl Error {
    /// With no `detail`, the text is librdkafka's for the code.
    pub(crate) fn new(mut code: Code, detail: &str) -> Self {
        // Under TLS 1.3 a broker refuses a client's certificate after the handshake, which looks like any broken connection.
        if detail.contains("SSL alert number") && detail.contains("certificate") {
            code = Code::RD_KAFKA_RESP_ERR__SSL;
        }
        let detail = if detail.is_empty() {
            ffi::describe_code(code)
        } else {
            detail.to_owned()
        };
        let text = match cure(code) {
            Some(cure) => format!("Kafka: {detail}; {cure}"),
            None => format!("Kafka: {detail}"),
        };
        Self {
            needs_person: cure(code).is_some(),
            code,
            text,
        }
    }

    pub(crate) fn check(code: Code) -> Result<(), Self> {
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            Ok(())
        } else {
            Err(Self::new(code, ""))
        }
    }

    pub(crate) fn of_topic(code: Code, topic: &str) -> Self {
        Self::new(
            code,
            &format!("topic {topic:?}: {}", ffi::describe_code(code)),
        )
    }

    pub fn timed_out() -> Self {
        Self::new(Code::RD_KAFKA_RESP_ERR__TIMED_OUT, "")
    }

    pub fn missing_topic(topic: &str) -> Self {
        Self::of_topic(Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART, topic)
    }

    /// The broker accepted a commit, and kept only this much of its metadata.
    pub fn dropped_metadata(kept: usize, sent: usize) -> Self {
        let detail = format!(
            "the broker kept {kept} of the {sent} bytes of a commit's metadata, which holds the views' cursors"
        );
        let mut error = Self::new(Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE, &detail);
        if kept == 0 {
            error.text =
                format!("Kafka: {detail}; Weirhouse cannot run on a service that drops it");
        }
        error
    }

    /// Whether the broker will not keep the metadata of a commit.
    pub fn is_refused_metadata(&self) -> bool {
        self.code == Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE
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
                | Code::RD_KAFKA_RESP_ERR__LOG_TRUNCATION
        )
    }

    pub(crate) fn is_refused_connection(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR__AUTHENTICATION | Code::RD_KAFKA_RESP_ERR__SSL
        )
    }

    /// Whether the group is between coordinators, as it is for a moment when a broker stops or starts.
    pub(crate) fn is_moving_group(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR_NOT_COORDINATOR
                | Code::RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE
                | Code::RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS
        )
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR__TIMED_OUT | Code::RD_KAFKA_RESP_ERR__TRANSPORT
        )
    }
}
