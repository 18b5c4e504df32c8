//! librdkafka's properties: our defaults, those that a user may not change, and why.

use std::collections::BTreeMap;

use crate::TokenCommand;
use crate::ffi::Conf;

/// The most compressed bytes that a client asks one broker for at once, unless the user sets `fetch.max.bytes`.
pub const LARGEST_FETCH: usize = 4 << 20;
/// What librdkafka allocates for each message besides its bytes.
pub const MESSAGE_OVERHEAD: usize = 400;
const SMALLEST_QUEUE: usize = 128 << 10;
/// What a record batch may hold besides its largest message.
const REST_OF_BATCH: usize = 1 << 20;
/// librdkafka's default for `receive.message.max.bytes`, which also limits what a zstd batch may decompress to.
const RECEIVE_LIMIT: usize = 100_000_000;
/// For a zstd batch that does not state its size, librdkafka triples its buffer until that would pass the limit.
const ZSTD_GROWTH: usize = 3;
/// What librdkafka allows for the rest of a response.
const RESPONSE_OVERHEAD: usize = 512;

/// The memory in a queue at which a client of this fetch size stops fetching for it. It lasts over a round trip.
pub fn queue_bytes(fetch_bytes: usize) -> usize {
    (3 * fetch_bytes).max(SMALLEST_QUEUE)
}

#[derive(Clone, Copy)]
pub struct FetchOptions {
    /// The most compressed bytes in one response. A broker sends a larger record batch all the same.
    pub fetch_bytes: usize,
    /// The largest message that must be readable.
    pub message_bytes: usize,
    /// About how many partitions the client will read at once.
    pub partitions: usize,
    /// Whether a fetch waits at the broker for new messages.
    pub waits: bool,
}

/// Has no `Debug`, because properties may hold secrets.
#[derive(Clone, Default, PartialEq)]
pub struct Settings {
    pub brokers: String,
    pub properties: BTreeMap<String, String>,
    pub token_command: Option<TokenCommand>,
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

type Properties = BTreeMap<String, String>;

fn set(properties: &mut Properties, name: &str, value: impl ToString) {
    properties.insert(name.to_owned(), value.to_string());
}

/// `message_bytes` is the largest message that must be readable.
fn receive_limit(message_bytes: usize) -> usize {
    (ZSTD_GROWTH * (message_bytes + REST_OF_BATCH)).clamp(RECEIVE_LIMIT, i32::MAX as usize)
}

impl Settings {
    /// A response with a larger one is dropped with its connection, again and again.
    pub fn largest_record_batch(&self, message_bytes: usize) -> usize {
        let stated = self
            .properties
            .get("receive.message.max.bytes")
            .and_then(|bytes| bytes.parse().ok());
        stated
            .unwrap_or(receive_limit(message_bytes))
            .saturating_sub(RESPONSE_OVERHEAD)
    }

    pub(crate) fn uses_classic_protocol(&self) -> bool {
        self.properties
            .get("group.protocol")
            .is_none_or(|protocol| protocol == "classic")
    }

    /// Lays the user's properties over the defaults, and the fixed ones over both.
    fn over(&self, defaults: Properties, in_group: bool) -> Properties {
        let mut properties = defaults;
        set(&mut properties, "client.id", "weirhouse");
        set(&mut properties, "reconnect.backoff.max.ms", 2000);
        set(&mut properties, "socket.nagle.disable", true);
        if self.token_command.is_some() {
            set(&mut properties, "security.protocol", "SASL_SSL");
            set(&mut properties, "sasl.mechanism", "OAUTHBEARER");
        }
        for (name, value) in &self.properties {
            if in_group || !OF_MEMBER.iter().any(|prefix| name.starts_with(prefix)) {
                set(&mut properties, name, value);
            }
        }
        for (name, value, _) in FIXED {
            if let Some(value) = value
                && name != "offset.store.method"
            {
                set(&mut properties, name, value);
            }
        }
        set(&mut properties, "bootstrap.servers", &self.brokers);
        properties
    }

    pub(crate) fn for_requests(&self, group: Option<&str>) -> Properties {
        let mut defaults = Properties::new();
        let Some(group) = group else {
            return self.over(defaults, false);
        };
        set(&mut defaults, "topic.metadata.refresh.interval.ms", 10_000);
        if self.uses_classic_protocol() {
            set(
                &mut defaults,
                "partition.assignment.strategy",
                "cooperative-sticky",
            );
        }
        let mut properties = self.over(defaults, true);
        properties.remove("auto.commit.enable");
        set(&mut properties, "group.id", group);
        properties
    }

    pub(crate) fn for_fetching(&self, options: FetchOptions) -> Properties {
        let mut defaults = Properties::new();
        // Half is for the messages' bytes, and half for their overhead.
        let half_queue = queue_bytes(options.fetch_bytes) / 2;
        set(
            &mut defaults,
            "queued.max.messages.kbytes",
            half_queue >> 10,
        );
        set(
            &mut defaults,
            "queued.min.messages",
            half_queue / MESSAGE_OVERHEAD,
        );
        set(&mut defaults, "fetch.max.bytes", LARGEST_FETCH);
        // Each partition's part of a response ends in a cut batch, which is fetched again.
        if !self.properties.contains_key("fetch.message.max.bytes") {
            set(&mut defaults, "max.partition.fetch.bytes", LARGEST_FETCH);
        }
        // While a queue is full, librdkafka goes over every partition after each back-off.
        set(
            &mut defaults,
            "fetch.queue.backoff.ms",
            (5 + options.partitions / 100).min(25),
        );
        // A partition that is added to a client waits for the fetch in flight.
        set(&mut defaults, "fetch.wait.max.ms", 100);
        set(&mut defaults, "statistics.interval.ms", 5000);
        let receive_limit = receive_limit(options.message_bytes);
        if receive_limit > RECEIVE_LIMIT {
            set(&mut defaults, "receive.message.max.bytes", receive_limit);
        }
        let mut properties = self.over(defaults, false);
        // A smaller fetch is what keeps memory bounded, so it comes before the user's sizes.
        if options.fetch_bytes < LARGEST_FETCH {
            properties.remove("fetch.message.max.bytes");
            set(&mut properties, "fetch.max.bytes", options.fetch_bytes);
            set(
                &mut properties,
                "max.partition.fetch.bytes",
                options.fetch_bytes,
            );
            // librdkafka refuses a fetch size below this one, which limits nothing in a consumer.
            set(&mut properties, "message.max.bytes", options.fetch_bytes);
        }
        if !options.waits {
            set(&mut properties, "fetch.wait.max.ms", 10);
            set(&mut properties, "fetch.min.bytes", 1);
        }
        properties
    }
}
