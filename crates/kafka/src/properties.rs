//! The librdkafka properties that a user may not change, and why.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaRespErr as Code;

use crate::error::{Cause, Error};

/// A property that delivery depends on, or that Weirhouse sets from its own config.
struct ReservedProperty {
    name: &'static str,
    rule: Rule,
    /// Why the user cannot change it, or what to set instead.
    reason: &'static str,
}

enum Rule {
    /// Every client is given this value. The user may repeat it.
    Forced(&'static str),
    /// This is librdkafka's default, so no client is given it. The user may repeat it.
    Default(&'static str),
    /// The user may not set it at all.
    Forbidden,
}

const RESERVED_PROPERTIES: [ReservedProperty; 13] = [
    ReservedProperty {
        name: "enable.auto.commit",
        rule: Rule::Forced("false"),
        reason: "it would commit offsets whose rows are not stored yet",
    },
    ReservedProperty {
        name: "auto.commit.enable",
        rule: Rule::Forced("false"),
        reason: "it would commit offsets whose rows are not stored yet",
    },
    ReservedProperty {
        name: "enable.auto.offset.store",
        rule: Rule::Forced("false"),
        reason: "only the ledger may decide what is committed",
    },
    ReservedProperty {
        name: "isolation.level",
        rule: Rule::Forced("read_committed"),
        reason: "aborted messages would be stored, and a new owner could miss a commit in flight",
    },
    ReservedProperty {
        name: "auto.offset.reset",
        rule: Rule::Forced("error"),
        reason: "it would skip or repeat messages silently; say where to begin with the stream's `start`",
    },
    ReservedProperty {
        name: "enable.partition.eof",
        rule: Rule::Forced("true"),
        reason: "it is how a range that ends in a gap is known to be complete",
    },
    ReservedProperty {
        name: "allow.auto.create.topics",
        rule: Rule::Forced("false"),
        reason: "a misspelt or deleted topic would be created empty",
    },
    ReservedProperty {
        name: "offset.store.method",
        rule: Rule::Default("broker"),
        reason: "cursors live in the group's commit metadata",
    },
    ReservedProperty {
        name: "group.id",
        rule: Rule::Forbidden,
        reason: "each stream has its own; set the stream's `group`",
    },
    ReservedProperty {
        name: "bootstrap.servers",
        rule: Rule::Forbidden,
        reason: "set `kafka.brokers`",
    },
    ReservedProperty {
        name: "metadata.broker.list",
        rule: Rule::Forbidden,
        reason: "set `kafka.brokers`",
    },
    ReservedProperty {
        name: "plugin.library.paths",
        rule: Rule::Forbidden,
        reason: "an interceptor could change messages or commits",
    },
    ReservedProperty {
        name: "enabled_events",
        rule: Rule::Forbidden,
        reason: "rebalances must reach the ledger",
    },
];

impl Rule {
    fn allows(&self, value: &str) -> bool {
        match self {
            Self::Forced(allowed) | Self::Default(allowed) => *allowed == value,
            Self::Forbidden => false,
        }
    }
}

/// Why a user's property cannot be used. The text never holds a secret value.
#[derive(Debug, thiserror::Error)]
pub enum PropertyError {
    /// Weirhouse needs to control it.
    #[error("the Kafka property {name} cannot be set: {reason}")]
    Reserved {
        /// The name as the user wrote it.
        name: String,
        /// What would go wrong, or what to set instead.
        reason: &'static str,
    },
    /// librdkafka does not know the name, or refuses the value.
    #[error(transparent)]
    Invalid(Error),
}

/// Checks one of the user's properties, without connecting to anything.
pub fn check_property(name: &str, value: &str) -> Result<(), PropertyError> {
    // librdkafka also takes a topic's properties with this prefix.
    let bare_name = name.strip_prefix("topic.").unwrap_or(name);
    for reserved in &RESERVED_PROPERTIES {
        if reserved.name == bare_name && !reserved.rule.allows(value) {
            return Err(PropertyError::Reserved {
                name: name.into(),
                reason: reserved.reason,
            });
        }
    }

    let error = match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => return Ok(()),
        // rdkafka's own text would quote any value. librdkafka's quotes only numbers and choices.
        Err(KafkaError::ClientConfig(_, description, _name, _value)) => {
            Error::reported(Code::RD_KAFKA_RESP_ERR__INVALID_ARG, description)
        }
        Err(KafkaError::Nul(_)) => Error::invalid_argument(Cause::ZeroByte),
        Err(_) => Error::invalid_argument(Cause::CodeOnly),
    };
    Err(PropertyError::Invalid(error))
}

/// The name and value of each property that every client is given, whatever the user says.
pub(crate) fn forced_properties() -> impl Iterator<Item = (&'static str, &'static str)> {
    RESERVED_PROPERTIES
        .iter()
        .filter_map(|reserved| match reserved.rule {
            Rule::Forced(value) => Some((reserved.name, value)),
            Rule::Default(_) | Rule::Forbidden => None,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_property_may_only_repeat_our_value() {
        assert!(check_property("enable.auto.commit", "false").is_ok());

        for (name, value) in [
            ("enable.auto.commit", "true"),
            ("topic.auto.offset.reset", "latest"),
            ("group.id", "mine"),
        ] {
            let checked = check_property(name, value);
            assert!(matches!(checked, Err(PropertyError::Reserved { .. })));
        }
    }

    #[test]
    fn other_properties_are_checked_by_librdkafka() {
        assert!(check_property("session.timeout.ms", "10000").is_ok());

        let checked = check_property("session.timeout.ms", "soon");
        assert!(matches!(checked, Err(PropertyError::Invalid(_))));
    }

    #[test]
    fn an_error_never_quotes_a_secret() {
        for (name, value) in [("sasl.pasword", "secret"), ("sasl.password", "secret\0")] {
            let error = check_property(name, value).unwrap_err();

            assert!(!format!("{error} {error:?}").contains("secret"));
        }
    }
}
