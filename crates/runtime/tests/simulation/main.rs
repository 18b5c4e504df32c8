//! The real runtime against a model group, fetcher and sink, on a virtual clock.
//!
//! `SIMULATION_SEEDS=1000` runs longer, and `SIMULATION_SEED=N` runs one seed.

mod fetcher;
mod health;
mod isolation;
mod kafka;
mod sink;
mod workers;
mod world;

use std::collections::BTreeMap;
use std::time::Duration;

use world::{MEMORY, World};

const VIEWS: [&str; 4] = ["a", "b", "c", "wide"];
const TOPICS: [&str; 3] = ["first", "second", "third"];

fn variable(name: &str) -> Option<u64> {
    Some(std::env::var(name).ok()?.parse().unwrap())
}

/// Two hosts under traffic, faults, crashes and reloads. Returns how often each fault struck.
async fn run_storm(seed: u64) -> BTreeMap<&'static str, usize> {
    let mut world = World::new(seed);
    world.add_stream("shared", &TOPICS[..2], 2, &VIEWS[..3]);
    world.add_stream("other", &TOPICS[2..], 1, &VIEWS[3..]);
    // Its rows are hundreds of times its messages, so its slices overflow and its blocks fill the
    // budget.
    world
        .sink
        .with_table("wide", |table| table.pad_bytes = Some(8192));
    world.faults.turn_on();
    let faults = world.faults.clone();
    let mut hosts = vec![world.start_host(), world.start_host()];
    let mut budgets = Vec::new();
    for _ in 0..60 {
        world.produce(TOPICS[faults.below(3) as usize], faults.below(120));
        let index = faults.below(2) as usize;
        if faults.strikes("a host crashes", 15) {
            let crashed = std::mem::replace(&mut hosts[index], world.start_host());
            budgets.push(crashed.host.budget().clone());
        } else if faults.strikes("a reload changes the views", 10) {
            world.edit_stream(0, |stream| {
                stream.views[2].paused = faults.below(2) == 0;
                stream.views[1].limits.log_lines += 1;
            });
            hosts[index].reload();
        }
        world
            .clock
            .sleep(Duration::from_millis(faults.below(1500)))
            .await;
    }

    faults.turn_off();
    world.edit_stream(0, |stream| stream.views[2].paused = false);
    for host in &hosts {
        host.reload();
    }
    for view in VIEWS {
        world.wait_for_rows(view, 120).await;
    }
    world.pass(30).await;
    for host in hosts {
        assert_eq!(host.status().not_ready, [""; 0]);
        budgets.push(host.host.budget().clone());
        host.stop().await.unwrap();
    }
    world.pass(1).await;
    for view in VIEWS {
        world.assert_delivered(view);
    }
    for budget in budgets {
        assert_eq!(budget.used(), 0, "memory was never given back");
        // An open block that is read again may overdraw the budget by its own size.
        assert!(
            budget.peak() <= 2 * MEMORY,
            "{} bytes were reserved at once",
            budget.peak()
        );
    }
    faults.seen()
}

#[test]
fn every_row_arrives_once_and_in_order_within_the_budget() {
    let seeds = match variable("SIMULATION_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..variable("SIMULATION_SEEDS").unwrap_or(20),
    };

    let mut seen = BTreeMap::<&str, usize>::new();
    for seed in seeds.clone() {
        println!("SIMULATION_SEED={seed}");
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap();
        for (fault, count) in runtime.block_on(run_storm(seed)) {
            *seen.entry(fault).or_default() += count;
        }
    }

    println!("{seen:?}");
    if seeds.count() >= 20 {
        assert_eq!(seen.len(), 9, "{seen:?}");
        assert!(
            seen.values().all(|count| *count >= 10),
            "the seeds hardly reach some fault: {seen:?}"
        );
    }
}
