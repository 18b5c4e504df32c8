//! A host's status as Prometheus metrics. Their names and labels are public; `docs/operations.md` lists them.

use prometheus::TextEncoder;
use prometheus::proto::{
    Bucket, Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType,
};
use weirhouse_runtime::telemetry::{DELAY_BUCKETS, HostStatus, State, ViewStatus};

type Labels<'a> = &'a [(&'a str, &'a str)];

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn push(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        labels: Labels<'_>,
        mut metric: Metric,
    ) {
        let name = format!("weirhouse_{name}");
        let at = self
            .0
            .iter()
            .position(|family| family.name() == name)
            .unwrap_or_else(|| {
                let mut family = MetricFamily::default();
                family.set_name(name);
                family.set_help(help.into());
                family.set_field_type(kind);
                self.0.push(family);
                self.0.len() - 1
            });
        let pairs = labels.iter().map(|(name, value)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        });
        metric.set_label(pairs.collect());
        self.0[at].mut_metric().push(metric);
    }

    /// A counter if its name ends in `_total`, and else a gauge.
    fn add(&mut self, name: &str, help: &str, labels: Labels<'_>, value: f64) {
        let (mut metric, mut counter, mut gauge) =
            (Metric::default(), Counter::default(), Gauge::default());
        counter.set_value(value);
        gauge.set_value(value);
        metric.set_counter(counter);
        metric.set_gauge(gauge);
        let kind = if name.ends_with("_total") {
            MetricType::COUNTER
        } else {
            MetricType::GAUGE
        };
        self.push(name, help, kind, labels, metric);
    }

    fn add_view(&mut self, stream: &str, view: &ViewStatus) {
        let (own, counts) = ([("stream", stream), ("view", &*view.name)], &view.counts);
        for state in [
            State::Running,
            State::CatchingUp,
            State::Waiting,
            State::Held,
            State::Paused,
        ] {
            let labels = [own[0], own[1], ("state", state.name())];
            self.add(
                "view_state",
                "1 for the state that the view is in.",
                &labels,
                f64::from(view.state == state),
            );
        }
        for (name, help, count) in [
            (
                "messages_total",
                "Messages in stored blocks: decoded, empty and rejected.",
                counts.messages,
            ),
            (
                "messages_decoded_total",
                "Messages that gave rows.",
                counts.messages_decoded,
            ),
            (
                "messages_empty_total",
                "Empty messages and tombstones that gave none.",
                counts.messages_empty,
            ),
            (
                "messages_rejected_total",
                "Messages that did not decode.",
                counts.messages_rejected,
            ),
            (
                "rows_in_total",
                "Rows given to the view: used, filtered and rejected.",
                counts.rows_in,
            ),
            (
                "rows_used_total",
                "Input rows behind stored rows.",
                counts.rows_used,
            ),
            (
                "rows_filtered_total",
                "Input rows for which the plugin gave nothing.",
                counts.rows_filtered,
            ),
            (
                "rows_rejected_total",
                "Input rows that are dead letters.",
                counts.rows_rejected,
            ),
            ("rows_out_total", "Rows stored.", counts.rows_out),
            ("blocks_total", "Blocks stored.", counts.blocks),
            (
                "inserts_total",
                "Acknowledged inserts of rows.",
                counts.inserts,
            ),
        ] {
            self.add(name, help, &own, count as f64);
        }
        self.add(
            "plugin_seconds_total",
            "CPU time in the plugin and in checking its output.",
            &own,
            counts.plugin_seconds,
        );
        self.add(
            "encode_seconds_total",
            "CPU time in making Native blocks.",
            &own,
            counts.encode_seconds,
        );
        self.add(
            "insert_seconds_total",
            "Wall time from sealing to acknowledgement.",
            &own,
            counts.insert_seconds,
        );
        let near = view
            .cursors
            .iter()
            .filter(|cursor| cursor.retention.is_some())
            .count();
        self.add(
            "retention_risk_partitions",
            "Partitions where retention is near the cursor, or past it.",
            &own,
            near as f64,
        );
        self.add(
            "lag_unknown",
            "1 while some of the view's lag is not known.",
            &own,
            f64::from(view.lag_unknown),
        );
        for cursor in &view.cursors {
            let known = |value: f64| if cursor.lag_unknown { f64::NAN } else { value };
            let partition = cursor.partition.to_string();
            let labels = [
                own[0],
                own[1],
                ("topic", &cursor.topic),
                ("partition", &partition),
            ];
            self.add(
                "cursor_offset",
                "The view has stored everything before this offset.",
                &labels,
                cursor.offset as f64,
            );
            self.add(
                "lag_messages",
                "Offsets from the cursor to the partition's end.",
                &labels,
                known(cursor.lag as f64),
            );
            self.add(
                "lag_seconds",
                "The age of the oldest unstored message.",
                &labels,
                cursor.lag_seconds.unwrap_or(known(0.0)),
            );
        }
        let (mut histogram, mut metric) = (Histogram::default(), Metric::default());
        let buckets = DELAY_BUCKETS
            .iter()
            .take_while(|end| end.is_finite())
            .enumerate()
            .map(|(at, end)| {
                let mut bucket = Bucket::default();
                bucket.set_upper_bound(*end);
                bucket.set_cumulative_count(view.delays[..=at].iter().sum());
                bucket
            });
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(view.delays.iter().sum());
        histogram.set_sample_sum(view.delay_seconds);
        metric.set_histogram(histogram);
        let help = "From the Kafka timestamp of a block's oldest message until it was stored.";
        self.push("delay_seconds", help, MetricType::HISTOGRAM, &own, metric);
    }
}

pub fn render(host: &HostStatus) -> String {
    let mut all = Families::default();
    all.add(
        "build_info",
        "The release.",
        &[("version", &host.version)],
        1.0,
    );
    all.add(
        "ready",
        "1 if /readyz passes.",
        &[],
        f64::from(host.not_ready.is_empty()),
    );
    all.add("workers", "Threads in the pool.", &[], host.workers as f64);
    all.add(
        "resident_bytes",
        "The process's memory.",
        &[],
        host.resident_bytes as f64,
    );
    all.add(
        "memory_budget_bytes",
        "The budget for queues, batches and blocks.",
        &[],
        host.memory_budget_bytes as f64,
    );
    all.add(
        "reload_refused",
        "1 from a refused reload until one is applied.",
        &[],
        f64::from(host.reload_refused.is_some()),
    );
    all.add(
        "reload_waiting",
        "1 while a reload waits for an outage to end.",
        &[],
        f64::from(host.reload_waiting.is_some()),
    );
    all.add(
        "log_lines_dropped_total",
        "Log lines that stderr did not take in time.",
        &[],
        host.log_lines_dropped as f64,
    );
    for stream in &host.streams {
        let own = [("stream", &*stream.name)];
        all.add(
            "buffered_bytes",
            "Bytes in queues, batches and blocks.",
            &own,
            stream.buffered_bytes as f64,
        );
        all.add(
            "messages_read_total",
            "Messages decoded, again for a view that reads on its own.",
            &own,
            stream.messages as f64,
        );
        all.add(
            "decode_seconds_total",
            "CPU time in the decoder.",
            &own,
            stream.decode_seconds,
        );
        all.add(
            "commits_total",
            "Clean commits.",
            &own,
            stream.commits as f64,
        );
        all.add(
            "commit_failures_total",
            "Commits that failed, and were sent again.",
            &own,
            stream.commit_failures as f64,
        );
        all.add(
            "rebalances_total",
            "Assignments and revokes.",
            &own,
            stream.rebalances as f64,
        );
        stream
            .views
            .iter()
            .for_each(|view| all.add_view(&stream.name, view));
    }
    TextEncoder::new()
        .encode_to_string(&all.0)
        .unwrap_or_default()
}
