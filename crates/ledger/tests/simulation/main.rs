//! The real ledger against a model Kafka and a model ClickHouse, under seeded faults.
//!
//! Each seed makes a [`World`], which runs through a storm of faults and then a calm. The models
//! check every insert and commit as it happens, and at the end every row must have arrived.
//!
//! `SIMULATION_SEEDS=1000000` runs longer, and `SIMULATION_SEED=N` runs one seed with a trace.

mod environment;
mod group;
mod host;
mod insert;
mod kafka;
mod live_edit;
mod log;
mod operator;
mod setup;
mod storm;
mod table;
mod upgrade;
mod violation;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;

use environment::Sabotage;
use violation::Violation;
use world::World;

const DEFAULT_SEEDS: u64 = 3000;

/// The seeds must reach each of these often, or a pass says little.
const HARD_CASES: [&str; 23] = [
    "crash",
    "zombie",
    "partial commit",
    "late commit",
    "replay",
    "deduplicated",
    "spent token",
    "rejoined",
    "reload",
    "rewind",
    "skip",
    "forget",
    "live pause",
    "live rewind",
    "live skip",
    "live forget",
    "killed operator",
    "backfill",
    "truncation",
    "stored offsets vanish",
    "expiry",
    "accept",
    "upgrade with an open block",
];

fn variable(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap())
}

fn seeds() -> Range<u64> {
    if let Some(seed) = variable("SIMULATION_SEED") {
        return seed..seed + 1;
    }
    0..variable("SIMULATION_SEEDS").unwrap_or(DEFAULT_SEEDS)
}

#[test]
fn nothing_is_lost_repeated_or_reordered_and_everything_arrives() {
    let seeds = seeds();
    let seed_count = seeds.end - seeds.start;

    let mut event_counts = BTreeMap::<&str, u64>::new();
    for seed in seeds {
        let mut world = World::new(seed, Sabotage::None);
        if seed_count == 1 {
            world.environment.trace();
        }
        if let Err(violation) = world.run() {
            panic!("seed {seed}: {violation}\nrun it again with SIMULATION_SEED={seed}");
        }
        for (event, count) in world.environment.event_counts() {
            *event_counts.entry(event).or_default() += count;
        }
    }

    println!("{event_counts:#?}");
    if seed_count >= 1000 {
        for event in HARD_CASES {
            let count = event_counts.get(event).copied().unwrap_or(0);
            assert!(count >= 20, "the seeds hardly reach {event:?}");
        }
    }
}

fn first_violation(sabotage: Sabotage) -> Violation {
    for seed in 0..DEFAULT_SEEDS {
        if let Err(violation) = World::new(seed, sabotage).run() {
            return violation;
        }
    }
    panic!("the simulation misses this fault");
}

fn assert_stores_twice(sabotage: Sabotage) {
    let violation = first_violation(sabotage);
    assert!(
        matches!(violation, Violation::StoredTwice { .. }),
        "{violation}"
    );
}

#[test]
fn it_fails_without_the_manifest_commit() {
    assert_stores_twice(Sabotage::NoManifest);
}

#[test]
fn it_fails_without_the_token() {
    assert_stores_twice(Sabotage::NoToken);
}

#[test]
fn it_fails_without_the_ownership_check() {
    assert_stores_twice(Sabotage::NoOwnership);
}

#[test]
fn it_fails_without_token_generations() {
    let violation = first_violation(Sabotage::NoGenerations);

    assert!(matches!(violation, Violation::Lost { .. }), "{violation}");
}

#[test]
fn it_fails_without_leader_epochs() {
    let violation = first_violation(Sabotage::NoEpochs);

    assert!(
        matches!(
            violation,
            Violation::Lost { .. } | Violation::OutOfOrder { .. }
        ),
        "{violation}"
    );
}
