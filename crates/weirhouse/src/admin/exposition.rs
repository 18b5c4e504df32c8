//! Collects the values of one scrape, and writes them in Prometheus's text format.

use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

/// A label's name and value.
pub(super) type Label<'a> = (&'a str, &'a str);

/// Metrics, in the order in which each name was first used. Each name gets the prefix `weirhouse_`.
#[derive(Default)]
pub(super) struct Exposition {
    families: Vec<MetricFamily>,
}

impl Exposition {
    pub(super) fn counter(&mut self, name: &str, help: &str, labels: &[Label<'_>], value: f64) {
        let mut counter = Counter::default();
        counter.set_value(value);
        let mut metric = labelled_metric(labels);
        metric.set_counter(counter);
        self.add(name, help, MetricType::COUNTER, metric);
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, labels: &[Label<'_>], value: f64) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        let mut metric = labelled_metric(labels);
        metric.set_gauge(gauge);
        self.add(name, help, MetricType::GAUGE, metric);
    }

    pub(super) fn histogram(
        &mut self,
        name: &str,
        help: &str,
        labels: &[Label<'_>],
        histogram: Histogram,
    ) {
        let mut metric = labelled_metric(labels);
        metric.set_histogram(histogram);
        self.add(name, help, MetricType::HISTOGRAM, metric);
    }

    /// The format wants all metrics of one name together, as a family.
    fn add(&mut self, name: &str, help: &str, kind: MetricType, metric: Metric) {
        let name = format!("weirhouse_{name}");
        if let Some(family) = self
            .families
            .iter_mut()
            .find(|family| family.name() == name)
        {
            family.mut_metric().push(metric);
            return;
        }

        let mut family = MetricFamily::default();
        family.set_name(name);
        family.set_help(help.into());
        family.set_field_type(kind);
        family.mut_metric().push(metric);
        self.families.push(family);
    }

    pub(super) fn to_text(&self) -> String {
        // The encoder fails only on a family with no name or no metric.
        TextEncoder::new()
            .encode_to_string(&self.families)
            .unwrap_or_default()
    }
}

fn labelled_metric(labels: &[Label<'_>]) -> Metric {
    let mut pairs = Vec::new();
    for &(name, value) in labels {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pairs.push(pair);
    }
    let mut metric = Metric::default();
    metric.set_label(pairs);
    metric
}
