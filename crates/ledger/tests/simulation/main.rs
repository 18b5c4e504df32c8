//! The real ledger against a model Kafka and a model ClickHouse, under seeded faults.
//!
//! `SIMULATION_SEEDS=1000000` runs longer, and `SIMULATION_SEED=N` runs one seed with a trace.

mod host;
mod model;
mod operator;
mod upgrade;
mod world;

use world::{Sabotage, World};

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

#[test]
fn nothing_is_lost_repeated_or_reordered_and_everything_arrives() {
    let seeds = variable("SIMULATION_SEED")
        .map_or(0..variable("SIMULATION_SEEDS").unwrap_or(3000), |seed| {
            seed..seed + 1
        });
    let mut seen = std::collections::BTreeMap::<&str, u64>::new();
    for seed in seeds.clone() {
        let mut world = World::new(seed, Sabotage::None, seeds.end - seeds.start == 1);
        if let Err(violation) = world.run() {
            panic!("seed {seed}: {violation}\nrun it again with SIMULATION_SEED={seed}");
        }
        world
            .events
            .into_iter()
            .for_each(|(event, count)| *seen.entry(event).or_default() += count);
    }
    println!("{seen:#?}");
    if seeds.end - seeds.start >= 1000 {
        for event in [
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
            "backfill",
            "truncation",
            "stored offsets vanish",
            "expiry",
            "accept",
            "upgrade with an open block",
        ] {
            assert!(
                seen.get(event).is_some_and(|count| *count >= 20),
                "the seeds hardly reach {event:?}"
            );
        }
    }
}

fn first_violation(sabotage: Sabotage) -> String {
    (0..3000)
        .find_map(|seed| World::new(seed, sabotage, false).run().err())
        .expect("the simulation misses this fault")
}

#[test]
fn it_fails_without_the_manifest_commit() {
    assert!(first_violation(Sabotage::NoManifest).contains("twice"));
}

#[test]
fn it_fails_without_the_token() {
    assert!(first_violation(Sabotage::NoToken).contains("twice"));
}

#[test]
fn it_fails_without_the_ownership_check() {
    assert!(first_violation(Sabotage::NoOwnership).contains("twice"));
}

#[test]
fn it_fails_without_token_generations() {
    assert!(first_violation(Sabotage::NoGenerations).contains("not stored"));
}

#[test]
fn it_fails_without_leader_epochs() {
    let violation = first_violation(Sabotage::NoEpochs);
    assert!(
        violation.contains("not stored") || violation.contains("stored after"),
        "{violation}"
    );
}
