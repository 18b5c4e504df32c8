//! For the benchmark: prints the seconds that the view takes outside the sandbox, for each payload on standard input.

#[path = "../src/lib.rs"]
mod visits;

use std::time::Instant;

use weirhouse_sdk::raw::Column;
use weirhouse_sdk::{Batch, Rows};

fn main() {
    const ROUNDS: usize = 200;
    let mut payloads = Column::default();
    std::io::stdin()
        .lines()
        .map_while(Result::ok)
        .for_each(|line| payloads.push_bytes(line.as_bytes()));
    let (columns, began) = (
        [
            Column {
                len: payloads.len,
                ..Column::default()
            },
            payloads,
        ],
        Instant::now(),
    );
    for _ in 0..ROUNDS {
        let mut rows = Rows::new();
        for (click, origin) in Batch::of_columns(&columns).iter().zip(0..) {
            rows.origin = Some(origin);
            visits::view(click, &mut rows).expect("a click");
        }
        std::hint::black_box(rows.finish().expect("rows"));
    }
    println!(
        "{}",
        began.elapsed().as_secs_f64() / (ROUNDS * columns[0].len as usize) as f64
    );
}
