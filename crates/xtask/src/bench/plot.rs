//! The plot in `docs/performance.md`: for each workload, Weirhouse's CPU as a share of the engine's.

use super::cost::{SERVER_CPU, TOTAL_CPU};
use super::report::Report;
use super::series::{Series, cheapest_engine};

// Lengths are in pixels.
const IMAGE_WIDTH: u32 = 650;
const TITLE_BASELINE: u32 = 26;
const FIRST_ROW_TOP: u32 = 44;
const ROW_HEIGHT: u32 = 26;
const BAR_HEIGHT: u32 = 18;
/// From the top of a bar down to the baseline of its labels.
const LABEL_BASELINE: u32 = 14;
const BAR_LEFT: f64 = 130.0;
/// The length of the engine's bar, which is 100%.
const BAR_WIDTH: f64 = 500.0;
const GAP_AFTER_NAME: f64 = 8.0;
const GAP_BEFORE_PERCENT: f64 = 6.0;

const ENGINE_COLOUR: &str = "#dfe2e6";
const HOST_COLOUR: &str = "#2f74d0";
const SERVER_COLOUR: &str = "#d9822b";

pub(super) fn svg(report: &Report) -> String {
    let mut rows = String::new();
    let mut height = FIRST_ROW_TOP;
    for weirhouse in report.weirhouse_series() {
        if let Some(engine) = cheapest_engine(report.series_of(weirhouse.workload())) {
            rows += &row(height, weirhouse, engine);
            height += ROW_HEIGHT;
        }
    }

    let title = format!(
        "CPU of <tspan fill='{SERVER_COLOUR}'>the server</tspan> and \
         <tspan fill='{HOST_COLOUR}'>Weirhouse</tspan>, as a share of the Kafka engine's"
    );
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{IMAGE_WIDTH}' height='{height}' \
         font-family='sans-serif' font-size='13'>\n\
         <rect width='{IMAGE_WIDTH}' height='{height}' fill='white'/>\
         <text x='{BAR_LEFT}' y='{TITLE_BASELINE}' font-weight='bold'>{title}</text>\n\
         {rows}</svg>\n"
    )
}

fn row(top: u32, weirhouse: &Series, engine: &Series) -> String {
    let total_share = weirhouse.ratio(TOTAL_CPU, engine, TOTAL_CPU);
    let server_share = weirhouse.ratio(SERVER_CPU, engine, TOTAL_CPU);

    // Each bar covers the start of the one before, so what shows of the total is the host's part.
    let mut row = bar(top, 1.0, ENGINE_COLOUR);
    row += &bar(top, total_share, HOST_COLOUR);
    row += &bar(top, server_share, SERVER_COLOUR);

    let baseline = top + LABEL_BASELINE;
    let name = weirhouse.workload();
    let name_right = BAR_LEFT - GAP_AFTER_NAME;
    row += &format!("<text x='{name_right}' y='{baseline}' text-anchor='end'>{name}</text>");

    let percent = total_share * 100.0;
    let percent_left = BAR_LEFT + total_share * BAR_WIDTH + GAP_BEFORE_PERCENT;
    row += &format!("<text x='{percent_left:.0}' y='{baseline}'>{percent:.0}%</text>\n");
    row
}

fn bar(top: u32, share: f64, colour: &str) -> String {
    let width = share * BAR_WIDTH;
    format!(
        "<rect x='{BAR_LEFT}' y='{top}' width='{width:.0}' height='{BAR_HEIGHT}' fill='{colour}'/>"
    )
}
