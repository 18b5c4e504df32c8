//! The benchmark's figures as tables, JSON and a plot.

use serde_json::{Value, json};

use super::sides::Cost;

/// The turns of one side on one workload.
pub struct Series {
    pub workload: &'static str,
    pub side: &'static str,
    pub costs: Vec<Cost>,
}

impl Series {
    pub fn new(workload: &'static str, side: &'static str) -> Self {
        Self {
            workload,
            side,
            costs: Vec::new(),
        }
    }

    /// The least, the median and the most.
    fn spread(&self, name: &str) -> Option<[f64; 3]> {
        let mut values: Vec<f64> = self
            .costs
            .iter()
            .filter_map(|cost| cost.get(name).copied())
            .collect();
        values.sort_by(f64::total_cmp);
        Some([*values.first()?, values[values.len() / 2], *values.last()?])
    }

    pub fn median(&self, name: &str) -> f64 {
        self.spread(name).map_or(f64::NAN, |spread| spread[1])
    }
}

#[derive(Default)]
pub struct Report {
    pub series: Vec<Series>,
    /// Each figure's name, its value, its target, and whether that is met.
    targets: Vec<(String, f64, String, bool)>,
}

impl Report {
    pub fn at_least(&mut self, name: String, value: f64, target: f64) {
        self.targets
            .push((name, value, format!("at least {target}"), value >= target));
    }

    pub fn at_most(&mut self, name: String, value: f64, target: f64) {
        self.targets
            .push((name, value, format!("at most {target}"), value <= target));
    }

    pub fn misses(&self) -> usize {
        self.targets.iter().filter(|target| !target.3).count()
    }

    pub fn ours(&self, workload: &str, name: &str) -> Option<f64> {
        self.series
            .iter()
            .find(|series| series.workload == workload && series.side == "Weirhouse")
            .map(|series| series.median(name))
    }

    pub fn tables(&self) -> String {
        let mut lines = vec![
            "CPU seconds for a million messages: medians, with the range. Every run's rows equal the SQL views'.\n"
                .to_owned(),
            "| Workload | Side | CPU | Server | Host | Decode | Plugins | Encode | Wall, s | Peak, MiB | Parts |"
                .into(),
            "|---".repeat(11) + "|",
        ];
        for series in &self.series {
            let [least, total, most] = series.spread("total_cpu").unwrap_or_default();
            let cell = |(name, digits): (&str, usize)| {
                series
                    .spread(name)
                    .map_or(String::new(), |spread| format!("{:.digits$}", spread[1]))
            };
            let stages = [
                "server_cpu",
                "host_cpu",
                "decode_cpu",
                "plugin_cpu",
                "encode_cpu",
            ]
            .map(|name| cell((name, 2)))
            .join(" | ");
            let rest = [("wall", 1), ("peak_mib", 0), ("parts", 0)]
                .map(cell)
                .join(" | ");
            lines.push(format!(
                "| {} | {} | {total:.2} ({least:.2}–{most:.2}) | {stages} | {rest} |",
                series.workload, series.side
            ));
        }
        lines.push("\n| Figure | Measured | Target | |\n|---|---|---|---|".into());
        let verdict = |met: &bool| if *met { "met" } else { "**missed**" };
        lines.extend(self.targets.iter().map(|(name, value, target, met)| {
            format!("| {name} | {value:.2} | {target} | {} |", verdict(met))
        }));
        lines.push(
            "\nThis build of the server slows its Kafka engine by about a tenth; see docs/performance.md.".into(),
        );
        lines.join("\n")
    }

    pub fn json(&self, messages: usize) -> Value {
        let series = self.series.iter().map(|series| {
            let figures = series.costs[0].keys().filter_map(|name| {
                let [least, median, most] = series.spread(name)?;
                Some((name.clone(), json!({ "least": least, "median": median, "most": most })))
            });
            json!({ "workload": series.workload, "side": series.side, "runs": series.costs.len(), "figures": figures.collect::<Value>() })
        });
        let targets = self
            .targets
            .iter()
            .map(|(name, value, target, met)| json!({ "name": name, "value": value, "target": target, "met": met }));
        json!({ "messages": messages, "series": series.collect::<Value>(), "targets": targets.collect::<Value>() })
    }

    /// For each workload, Weirhouse's CPU as a share of the tuned engine's.
    pub fn plot(&self) -> String {
        let (mut marks, mut y) = (String::new(), 44);
        for engine in self
            .series
            .iter()
            .filter(|series| series.side == "tuned engine")
        {
            let (name, theirs) = (engine.workload, engine.median("total_cpu"));
            let [server, host] = ["server_cpu", "host_cpu"]
                .map(|part| 500.0 * self.ours(name, part).unwrap_or(0.0) / theirs);
            let bar = |x: f64, width: f64, fill| {
                format!("<rect x='{x:.0}' y='{y}' width='{width:.0}' height='18' fill='{fill}'/>")
            };
            marks += &[
                bar(130.0, 500.0, "#dfe2e6"),
                bar(130.0, server, "#d9822b"),
                bar(130.0 + server, host, "#2f74d0"),
            ]
            .concat();
            let (line, share) = (y + 14, (server + host) / 5.0);
            marks += &format!(
                "<text x='122' y='{line}' text-anchor='end'>{name}</text><text x='{:.0}' y='{line}'>{share:.0}%</text>\n",
                136.0 + server + host
            );
            y += 26;
        }
        let title = "CPU of <tspan fill='#d9822b'>the server</tspan> and <tspan fill='#2f74d0'>Weirhouse</tspan>, as a share of the tuned Kafka engine's";
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='650' height='{y}' font-family='sans-serif' font-size='13'>\n\
             <rect width='650' height='{y}' fill='white'/><text x='130' y='26' font-weight='bold'>{title}</text>\n{marks}</svg>\n"
        )
    }
}
