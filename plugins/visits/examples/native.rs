//! For the benchmark: `native FILE ROUNDS` runs the view outside the sandbox, on each payload in the file.

#[path = "../src/lib.rs"]
mod visits;

use weirhouse_sdk::raw::Column;
use weirhouse_sdk::{Batch, Rows};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [file, rounds] = &arguments[..] else {
        panic!("give a file and a number of rounds");
    };
    let mut payloads = Column::default();
    for line in std::fs::read_to_string(file).expect("a file").lines() {
        payloads.push_bytes(line.as_bytes());
    }
    let clicks = Column {
        len: payloads.len,
        ..Column::default()
    };
    let columns = [clicks, payloads];
    for _ in 0..rounds.parse().expect("a number") {
        let mut rows = Rows::new();
        // SAFETY: the payloads are lines of a `String`.
        let clicks = unsafe { Batch::of_columns_from_host(&columns) };
        for (click, origin) in clicks.iter().zip(0..) {
            rows.origin = Some(origin);
            visits::view(click, &mut rows).expect("a click");
        }
        std::hint::black_box(rows.finish().expect("rows"));
    }
}
