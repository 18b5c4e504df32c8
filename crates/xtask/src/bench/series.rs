//! The turns of one side at one workload, and their statistics.

use serde::Serialize;

use super::cost::{Cost, Figure, TOTAL_CPU};
use super::workloads::Side;

pub(super) struct Series {
    workload: &'static str,
    side: Side,
    /// In the order in which the turns were taken.
    costs: Vec<Cost>,
}

/// How one figure varied over a series' turns.
#[derive(Serialize)]
pub(super) struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Series {
    pub(super) fn new(workload: &'static str, side: Side) -> Self {
        Self {
            workload,
            side,
            costs: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, cost: Cost) {
        self.costs.push(cost);
    }

    pub(super) fn workload(&self) -> &'static str {
        self.workload
    }

    pub(super) fn side(&self) -> Side {
        self.side
    }

    pub(super) fn turn_count(&self) -> usize {
        self.costs.len()
    }

    /// `None` if this side lacks the figure.
    pub(super) fn spread(&self, figure: Figure) -> Option<Spread> {
        let values: Vec<f64> = self.costs.iter().filter_map(figure.read).collect();
        Some(Spread {
            least: values.iter().copied().reduce(f64::min)?,
            most: values.iter().copied().reduce(f64::max)?,
            median: median(values),
        })
    }

    /// NaN if this side lacks the figure.
    pub(super) fn median(&self, figure: Figure) -> f64 {
        self.spread(figure).map_or(f64::NAN, |spread| spread.median)
    }

    /// Divides `figure` of each turn by `other_figure` of the other side's turn in the same run, and
    /// returns the median. Unlike a ratio of medians, that cancels a drift in the machine's speed.
    pub(super) fn ratio(&self, figure: Figure, other: &Self, other_figure: Figure) -> f64 {
        let mut ratios = Vec::new();
        for (cost, other_cost) in self.costs.iter().zip(&other.costs) {
            if let Some(value) = (figure.read)(cost)
                && let Some(other_value) = (other_figure.read)(other_cost)
            {
                ratios.push(value / other_value);
            }
        }
        median(ratios)
    }
}

/// Of an even number of values it is the greater of the middle two, and of none it is NaN.
pub(super) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The set-up of the Kafka engine that took the least CPU.
pub(super) fn cheapest_engine<'a>(
    series: impl IntoIterator<Item = &'a Series>,
) -> Option<&'a Series> {
    series
        .into_iter()
        .filter(|series| matches!(series.side, Side::Engine(_)))
        .min_by(|left, right| left.median(TOTAL_CPU).total_cmp(&right.median(TOTAL_CPU)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series_of(cpu_seconds: [f64; 3]) -> Series {
        let mut series = Series::new("copy", Side::Bulk);
        for server_cpu in cpu_seconds {
            series.push(Cost {
                server_cpu,
                ..Cost::default()
            });
        }
        series
    }

    #[test]
    fn a_ratio_compares_the_turns_of_the_same_run() {
        let slower = series_of([2.0, 3.0, 20.0]);
        let faster = series_of([1.0, 3.0, 10.0]);

        let ratio = slower.ratio(TOTAL_CPU, &faster, TOTAL_CPU);

        assert_eq!(ratio, 2.0);
    }
}
