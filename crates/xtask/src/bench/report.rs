//! The benchmark's figures as tables, JSON and a plot.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::cost::{self, Cost, Figure};
use super::sides::Side;

/// The turns of one side on one workload.
pub struct Series {
    pub workload: &'static str,
    pub side: Side,
    pub costs: Vec<Cost>,
}

struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Series {
    pub fn new(workload: &'static str, side: Side) -> Self {
        Self {
            workload,
            side,
            costs: Vec::new(),
        }
    }

    fn spread(&self, (_, read): Figure) -> Option<Spread> {
        let values = Vec::from_iter(self.costs.iter().filter_map(read));
        Some(Spread {
            least: values.iter().copied().reduce(f64::min)?,
            most: values.iter().copied().reduce(f64::max)?,
            median: cost::median(values),
        })
    }

    pub fn median(&self, figure: Figure) -> f64 {
        self.spread(figure).map_or(f64::NAN, |spread| spread.median)
    }

    /// The median, over the pairs of turns, of this side's figure against another of the other side's.
    pub fn ratio(&self, (_, read): Figure, other: &Self, (_, read_other): Figure) -> f64 {
        let pairs = self.costs.iter().zip(&other.costs);
        cost::median(pairs.filter_map(|(own, other)| Some(read(own)? / read_other(other)?)))
    }

    fn table_row(&self) -> String {
        let mut row = format!("| {} | {} |", self.workload, self.side.name());
        if let Some(total) = self.spread(cost::TOTAL_CPU) {
            let _ = write!(
                row,
                " {:.2} ({:.2}–{:.2}) |",
                total.median, total.least, total.most
            );
        }
        let cells = [
            (cost::SERVER_CPU, 2),
            (cost::HOST_CPU, 2),
            (cost::DECODE_CPU, 2),
            (cost::PLUGIN_CPU, 2),
            (cost::ENCODE_CPU, 2),
            (cost::WALL, 1),
            (cost::PEAK_MIB, 0),
            (cost::PARTS, 0),
        ];
        for (figure, digits) in cells {
            if let Some(spread) = self.spread(figure) {
                let _ = write!(row, " {:.digits$}", spread.median);
            }
            row += " |";
        }
        row
    }

    fn json(&self) -> Value {
        let mut figures = Map::new();
        for figure in cost::FIGURES {
            if let Some(Spread {
                least,
                median,
                most,
            }) = self.spread(figure)
            {
                let spread = json!({ "least": least, "median": median, "most": most });
                figures.insert(figure.0.into(), spread);
            }
        }
        json!({ "workload": self.workload, "side": self.side.name(), "runs": self.costs.len(), "figures": figures })
    }
}

/// A measured figure beside its target.
struct Verdict {
    name: String,
    value: f64,
    target: String,
    is_met: bool,
}

#[derive(Default)]
pub struct Report {
    pub series: Vec<Series>,
    verdicts: Vec<Verdict>,
}

/// The engine's set-up that took the least CPU.
pub fn cheapest_engine<'a>(series: impl IntoIterator<Item = &'a Series>) -> Option<&'a Series> {
    let engines = series
        .into_iter()
        .filter(|series| matches!(series.side, Side::Engine(_)));
    engines.min_by(|one, other| {
        one.median(cost::TOTAL_CPU)
            .total_cmp(&other.median(cost::TOTAL_CPU))
    })
}

impl Report {
    pub fn at_least(&mut self, name: impl Into<String>, value: f64, target: f64) {
        self.verdicts.push(Verdict {
            name: name.into(),
            value,
            target: format!("at least {target}"),
            is_met: value >= target,
        });
    }

    pub fn at_most(&mut self, name: impl Into<String>, value: f64, target: f64) {
        self.verdicts.push(Verdict {
            name: name.into(),
            value,
            target: format!("at most {target}"),
            is_met: value <= target,
        });
    }

    pub fn misses(&self) -> usize {
        self.verdicts
            .iter()
            .filter(|verdict| !verdict.is_met)
            .count()
    }

    fn series_of(&self, workload: &str) -> impl Iterator<Item = &Series> {
        self.series
            .iter()
            .filter(move |series| series.workload == workload)
    }

    /// Weirhouse's median, if the workload was run.
    pub fn ours(&self, workload: &str, figure: Figure) -> Option<f64> {
        let ours = self
            .series_of(workload)
            .find(|series| series.side == Side::Weirhouse)?;
        Some(ours.median(figure))
    }

    pub fn tables(&self) -> String {
        let mut lines = vec![
            "CPU seconds for a million events: medians, with the range. Every turn's rows equal the SQL views'.\n".to_owned(),
            "| Workload | Side | CPU | Server | Host | Decode | Plugins | Encode | Wall, s | Peak, MiB | Parts |".into(),
            "|---".repeat(11) + "|",
        ];
        lines.extend(self.series.iter().map(Series::table_row));
        lines.push("\n| Figure | Measured | Target | |\n|---|---|---|---|".into());
        for verdict in &self.verdicts {
            let word = if verdict.is_met { "met" } else { "**missed**" };
            lines.push(format!(
                "| {} | {:.2} | {} | {word} |",
                verdict.name, verdict.value, verdict.target
            ));
        }
        lines.push("\nThis build of the server slows its Kafka engine by about a tenth; see docs/performance.md.".into());
        lines.join("\n")
    }

    pub fn json(&self, messages: usize) -> Value {
        let series = Value::from_iter(self.series.iter().map(Series::json));
        let targets = Value::from_iter(self.verdicts.iter().map(|verdict| {
            json!({ "name": verdict.name, "value": verdict.value, "target": verdict.target, "met": verdict.is_met })
        }));
        json!({ "messages": messages, "series": series, "targets": targets })
    }

    /// For each workload, Weirhouse's CPU as a share of the engine's.
    pub fn plot(&self) -> String {
        const LEFT: f64 = 130.0;
        const WIDTH: f64 = 500.0;
        let mut marks = String::new();
        let mut top = 44;
        for ours in self
            .series
            .iter()
            .filter(|series| series.side == Side::Weirhouse)
        {
            let Some(engine) = cheapest_engine(self.series_of(ours.workload)) else {
                continue;
            };
            let share = ours.ratio(cost::TOTAL_CPU, engine, cost::TOTAL_CPU);
            let server_share = ours.ratio(cost::SERVER_CPU, engine, cost::TOTAL_CPU);
            for (share, fill) in [
                (1.0, "#dfe2e6"),
                (share, "#2f74d0"),
                (server_share, "#d9822b"),
            ] {
                let width = share * WIDTH;
                let _ = write!(
                    marks,
                    "<rect x='{LEFT}' y='{top}' width='{width:.0}' height='18' fill='{fill}'/>"
                );
            }
            let baseline = top + 14;
            let _ = writeln!(
                marks,
                "<text x='{}' y='{baseline}' text-anchor='end'>{}</text><text x='{:.0}' y='{baseline}'>{:.0}%</text>",
                LEFT - 8.0,
                ours.workload,
                LEFT + share * WIDTH + 6.0,
                share * 100.0
            );
            top += 26;
        }
        let title = "CPU of <tspan fill='#d9822b'>the server</tspan> and <tspan fill='#2f74d0'>Weirhouse</tspan>, as a share of the Kafka engine's";
        format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='650' height='{top}' font-family='sans-serif' font-size='13'>\n\
             <rect width='650' height='{top}' fill='white'/><text x='{LEFT}' y='26' font-weight='bold'>{title}</text>\n{marks}</svg>\n"
        )
    }
}
