//! Runs the view outside the sandbox, so that the benchmark can tell what the sandbox costs.
//!
//! `native FILE ROUNDS` transforms the payloads in the file, one to a line, that many times.

#[path = "../src/lib.rs"]
mod visits;

use weirhouse_sdk::raw::{self, Column};
use weirhouse_sdk::{Batch, Rows};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [file, rounds] = &arguments[..] else {
        panic!("give a file and a number of rounds");
    };
    let payloads = std::fs::read_to_string(file).expect("the file should be readable text");
    let rounds: u32 = rounds.parse().expect("the rounds should be a number");

    let columns = click_columns(&payloads);
    for _ in 0..rounds {
        // SAFETY: the payloads are the lines of a `String`, and so are UTF-8.
        let clicks = unsafe { Batch::of_columns_from_host(&columns) };
        std::hint::black_box(transform(&clicks));
    }
}

/// The columns of a batch of clicks: that of the struct, which only counts rows, and then `payload`.
fn click_columns(payloads: &str) -> [Column; 2] {
    let mut payload_column = Column::default();
    for line in payloads.lines() {
        payload_column.push_bytes(line.as_bytes());
    }
    let struct_column = Column {
        len: payload_column.len,
        ..Column::default()
    };
    [struct_column, payload_column]
}

/// Calls the view for each row, as the code from `#[view]` does. It is inlined so that, as there, the
/// compiler sees how the batch reads its rows.
#[inline(always)]
fn transform(clicks: &Batch<visits::Click>) -> raw::Rows {
    let mut rows = Rows::new();
    for (click, origin) in clicks.iter().zip(0..) {
        rows.origin = Some(origin);
        visits::view(click, &mut rows).expect("every payload should be a click");
    }
    rows.finish().expect("every row should have an origin")
}
