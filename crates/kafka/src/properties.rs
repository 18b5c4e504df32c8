//! librdkafka's properties: our defaults, those that a user may not change, and why.

use std::collections::BTreeMap;

use crate::client::Conf;

/// Has no `Debug`, because properties may hold secrets.
#[derive(Clone, PartialEq)]
pub struct Settings {
    pub brokers: String,
    pub properties: BTreeMap<String, String>,
}

/// Each with the one value allowed, if there is one, and the reason.
const FIXED: [(&str, Option<&str>, &str); 13] = [
    (
        "enable.auto.commit",
        Some("false"),
        "it would commit offsets whose rows are not stored yet",
    ),
    (
        "auto.commit.enable",
        Some("false"),
        "it would commit offsets whose rows are not stored yet",
    ),
    (
        "enable.auto.offset.store",
        Some("false"),
        "only the ledger may decide what is committed",
    ),
    (
        "isolation.level",
        Some("read_committed"),
        "aborted messages would be stored, and a new owner could miss a commit in flight",
    ),
    (
        "auto.offset.reset",
        Some("error"),
        "it would skip or repeat messages silently; say where to begin with the stream's `start`",
    ),
    (
        "enable.partition.eof",
        Some("true"),
        "it is how a range that ends in a gap is known to be complete",
    ),
    (
        "allow.auto.create.topics",
        Some("false"),
        "a misspelt or deleted topic would be created empty",
    ),
    (
        "offset.store.method",
        Some("broker"),
        "cursors live in the group's commit metadata",
    ),
    (
        "group.id",
        None,
        "each stream has its own; set the stream's `group`",
    ),
    ("bootstrap.servers", None, "set `kafka.brokers`"),
    ("metadata.broker.list", None, "set `kafka.brokers`"),
    (
        "plugin.library.paths",
        None,
        "an interceptor could change messages or commits",
    ),
    ("enabled_events", None, "rebalances must reach the ledger"),
];

/// Properties that only the group's member gets.
const OF_MEMBER: [&str; 5] = [
    "group.",
    "max.poll.interval.ms",
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "partition.assignment.strategy",
];

/// Says why a property cannot be used. The text never holds a secret value.
pub fn check_property(name: &str, value: &str) -> Result<(), String> {
    match FIXED
        .iter()
        .find(|fixed| fixed.0 == name.strip_prefix("topic.").unwrap_or(name))
    {
        Some((_, allowed, why)) if *allowed != Some(value) => {
            Err(format!("the Kafka property {name} cannot be set: {why}"))
        }
        _ => Conf::new()
            .set(name, value)
            .map_err(|error| error.to_string()),
    }
}

impl Settings {
    fn with<'a>(
        &'a self,
        defaults: &[(&'a str, &'a str)],
        in_group: bool,
    ) -> BTreeMap<&'a str, &'a str> {
        let mut all = BTreeMap::from([
            ("client.id", "weirhouse"),
            ("reconnect.backoff.max.ms", "2000"),
            ("socket.nagle.disable", "true"),
        ]);
        all.extend(defaults.iter().copied());
        let own = self
            .properties
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        all.extend(own.filter(|(name, _)| {
            in_group || !OF_MEMBER.iter().any(|prefix| name.starts_with(prefix))
        }));
        all.extend(
            FIXED
                .iter()
                .filter_map(|(name, value, _)| Some((*name, (*value)?)))
                .filter(|fixed| fixed.0 != "offset.store.method"),
        );
        all.insert("bootstrap.servers", &self.brokers);
        all
    }

    pub(crate) fn for_group<'a>(&'a self, group: &'a str) -> BTreeMap<&'a str, &'a str> {
        let classic = self
            .properties
            .get("group.protocol")
            .is_none_or(|protocol| protocol == "classic");
        let defaults = [
            ("topic.metadata.refresh.interval.ms", "10000"),
            ("partition.assignment.strategy", "cooperative-sticky"),
        ];
        let mut all = self.with(&defaults[..1 + usize::from(classic)], true);
        all.remove("auto.commit.enable");
        all.insert("group.id", group);
        all
    }

    pub(crate) fn for_reader<'a>(&'a self, backoff_ms: &'a str) -> BTreeMap<&'a str, &'a str> {
        let defaults = [
            // What is fetched ahead stands outside the memory budget, so keep it small and refill it soon.
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.max.bytes", "4194304"),
            ("fetch.queue.backoff.ms", backoff_ms),
            // A partition that is added to a reader waits for the fetch in flight.
            ("fetch.wait.max.ms", "100"),
            ("statistics.interval.ms", "5000"),
        ];
        self.with(&defaults, false)
    }
}
