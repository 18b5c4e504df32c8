//! Kafka's errors, each with its cure where a person must act.

use std::ffi::NulError;
use std::fmt;

use rdkafka::types::RDKafkaRespErr as Code;
use weirhouse_model::TopicName;

use crate::ffi::strings::describe_code;

/// An error from Kafka or librdkafka. It prints as `Kafka: <cause>; <cure>`.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    code: Code,
    cause: Cause,
}

/// What is known of an error besides its code.
#[derive(Clone, Debug)]
pub(crate) enum Cause {
    /// Nothing.
    CodeOnly,
    /// librdkafka's own words.
    Reported(Box<str>),
    /// The code is about this topic.
    Topic(TopicName),
    DroppedMetadata {
        kept_bytes: usize,
        sent_bytes: usize,
    },
    ZeroByte,
    NegativeOffset,
    UnnamedGroup,
    QueueOfOtherClient,
    TokenCommandWithoutSasl,
}

impl Error {
    fn new(code: Code, cause: Cause) -> Self {
        Self { code, cause }
    }

    pub(crate) fn from_code(code: Code) -> Self {
        Self::new(code, Cause::CodeOnly)
    }

    /// An error for which librdkafka gave a text of its own, which may be empty.
    #[cold]
    pub(crate) fn reported(code: Code, text: String) -> Self {
        if text.is_empty() {
            Self::from_code(code)
        } else if is_refused_client_certificate(&text) {
            Self::new(Code::RD_KAFKA_RESP_ERR__SSL, Cause::Reported(text.into()))
        } else {
            Self::new(code, Cause::Reported(text.into()))
        }
    }

    pub(crate) fn invalid_argument(cause: Cause) -> Self {
        Self::new(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, cause)
    }

    pub(crate) fn of_topic(code: Code, topic: TopicName) -> Self {
        Self::new(code, Cause::Topic(topic))
    }

    /// Turns the code that a librdkafka call returned into a result.
    pub(crate) fn check(code: Code) -> Result<(), Self> {
        if code == Code::RD_KAFKA_RESP_ERR_NO_ERROR {
            Ok(())
        } else {
            Err(Self::from_code(code))
        }
    }

    /// Kafka did not answer a request in time. The request may still have taken effect.
    pub fn timed_out() -> Self {
        Self::from_code(Code::RD_KAFKA_RESP_ERR__TIMED_OUT)
    }

    /// The cluster has no topic of this name.
    pub fn missing_topic(topic: &str) -> Self {
        let code = Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
        Self::of_topic(code, TopicName::new(topic))
    }

    /// The broker accepted a commit, but kept only the start of its metadata, or none.
    pub fn dropped_metadata(kept_bytes: usize, sent_bytes: usize) -> Self {
        let cause = Cause::DroppedMetadata {
            kept_bytes,
            sent_bytes,
        };
        Self::new(Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE, cause)
    }

    /// Whether it lasts until someone changes something. Exactly those errors name a cure.
    pub fn needs_person(&self) -> bool {
        cure(self.code).is_some()
    }

    /// Whether the broker will not keep the metadata of a commit.
    pub fn is_refused_metadata(&self) -> bool {
        self.code == Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE
    }

    /// Whether the group has members with which this one has no assignor in common.
    pub fn is_refused_join(&self) -> bool {
        self.code == Code::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL
    }

    /// Whether the ACLs keep this user from a consumer group.
    pub fn is_refused_group(&self) -> bool {
        self.code == Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED
    }

    /// Whether the topic or partition does not exist.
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

    /// Whether authentication or the TLS handshake failed.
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

    /// Whether no reply came, for a reason that the error does not give.
    pub(crate) fn is_unanswered(&self) -> bool {
        matches!(
            self.code,
            Code::RD_KAFKA_RESP_ERR__TIMED_OUT | Code::RD_KAFKA_RESP_ERR__TRANSPORT
        )
    }

    pub(crate) fn code(&self) -> Code {
        self.code
    }

    fn write_cause(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::CodeOnly => formatter.write_str(&describe_code(self.code)),
            Cause::Reported(text) => formatter.write_str(text),
            Cause::Topic(topic) => {
                write!(formatter, "topic {topic:?}: {}", describe_code(self.code))
            }
            Cause::DroppedMetadata {
                kept_bytes,
                sent_bytes,
            } => write!(
                formatter,
                "the broker kept {kept_bytes} of the {sent_bytes} bytes of a commit's metadata, \
                 which holds the views' cursors"
            ),
            Cause::ZeroByte => formatter.write_str("a name or value holds a zero byte"),
            Cause::NegativeOffset => formatter.write_str("an offset is negative"),
            Cause::UnnamedGroup => formatter.write_str("the group has no name"),
            Cause::QueueOfOtherClient => formatter.write_str("a queue belongs to another client"),
            Cause::TokenCommandWithoutSasl => formatter.write_str(
                "`token_command` needs security.protocol SASL_SSL or SASL_PLAINTEXT, \
                 and sasl.mechanism OAUTHBEARER",
            ),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Kafka: ")?;
        self.write_cause(formatter)?;

        if let Cause::DroppedMetadata { kept_bytes: 0, .. } = self.cause {
            // No setting helps with that.
            formatter.write_str("; Weirhouse cannot run on a service that drops it")?;
        } else if let Some(cure) = cure(self.code) {
            write!(formatter, "; {cure}")?;
        }
        Ok(())
    }
}

impl From<NulError> for Error {
    fn from(_: NulError) -> Self {
        // The string is left out, since it may be a secret.
        Self::invalid_argument(Cause::ZeroByte)
    }
}

/// Under TLS 1.3, a broker refuses a client's certificate only after the handshake. librdkafka then
/// gives the code of any broken connection, so OpenSSL's text is the only sign of the cause.
fn is_refused_client_certificate(text: &str) -> bool {
    text.contains("SSL alert number") && text.contains("certificate")
}

/// What a person must do about an error, or `None` if it may pass by itself.
fn cure(code: Code) -> Option<&'static str> {
    let cure = match code {
        Code::RD_KAFKA_RESP_ERR__AUTHENTICATION
        | Code::RD_KAFKA_RESP_ERR_SASL_AUTHENTICATION_FAILED => {
            "check the sasl.* properties, or `token_command`"
        }
        Code::RD_KAFKA_RESP_ERR__SSL => "check security.protocol and the ssl.* properties",
        Code::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED => "grant this user Read on the topic",
        Code::RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED => "grant this user Read on the group",
        Code::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART => "create the topic, or check `topics`",
        Code::RD_KAFKA_RESP_ERR_OFFSET_METADATA_TOO_LARGE => {
            "set `kafka.commit_metadata_bytes` to the most that the brokers keep, \
             or raise their offset.metadata.max.bytes"
        }
        Code::RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL => {
            "another kind of consumer, such as a Kafka engine table, is in the group; \
             stop it, and wait for its session to end"
        }
        Code::RD_KAFKA_RESP_ERR__INVALID_ARG => "check [kafka.properties]",
        Code::RD_KAFKA_RESP_ERR__FATAL => "is another host using the same group.instance.id?",
        _ => return None,
    };
    Some(cure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_needs_a_person_names_its_cure() {
        let error = Error::missing_topic("clicks");

        assert!(error.needs_person());
        assert_eq!(
            error.to_string(),
            "Kafka: topic \"clicks\": Broker: Unknown topic or partition; \
             create the topic, or check `topics`"
        );
    }

    #[test]
    fn an_outage_has_no_cure() {
        let error = Error::timed_out();

        assert!(!error.needs_person());
        assert_eq!(error.to_string(), "Kafka: Local: Timed out");
    }

    #[test]
    fn a_refused_client_certificate_is_told_from_other_broken_connections() {
        let broken = |text: &str| Error::reported(Code::RD_KAFKA_RESP_ERR__TRANSPORT, text.into());

        let refused = broken("tlsv13 alert certificate required: SSL alert number 116");
        let reset = broken("Connection reset by peer");

        assert!(refused.is_refused_connection() && refused.needs_person());
        assert!(reset.is_unanswered() && !reset.needs_person());
    }

    #[test]
    fn metadata_that_is_cut_has_a_cure_and_metadata_that_is_dropped_has_none() {
        let cut = Error::dropped_metadata(100, 200).to_string();
        let dropped = Error::dropped_metadata(0, 200).to_string();

        assert!(cut.ends_with("or raise their offset.metadata.max.bytes"));
        assert!(dropped.ends_with("cursors; Weirhouse cannot run on a service that drops it"));
    }
}
