//! A host never looks healthy when it is not.

use weirhouse_model::TopicName;
use weirhouse_runtime::telemetry::State;

use crate::world::{RunningHost, World};

async fn healthy_host() -> (World, RunningHost) {
    let mut world = World::new(1);
    world.add_stream("s", &["t"], 2, &["v"]);
    world.produce("t", 10);
    let host = world.start_host();
    world.pass(5).await;
    assert_healthy(&host);
    (world, host)
}

#[track_caller]
fn assert_healthy(host: &RunningHost) {
    let view = host.view("v");
    assert_eq!(view.state, State::Running);
    assert_eq!(view.lag, 0);
    assert!(!view.lag_unknown);
    assert_eq!(host.status().not_ready, [""; 0]);
}

#[track_caller]
fn assert_waits_for(host: &RunningHost, reason: &str) {
    let view = host.view("v");
    assert_eq!(view.state, State::Waiting);
    let trouble = view.trouble.unwrap();
    assert!(trouble.reason.contains(reason), "{}", trouble.reason);
}

#[tokio::test(start_paused = true)]
async fn a_frozen_broker_makes_an_idle_host_unready_and_its_lag_unknown() {
    let (world, host) = healthy_host().await;

    world.kafka.state().is_frozen = true;
    world.pass(120).await;

    assert_waits_for(&host, "Kafka has not answered");
    assert!(!host.status().not_ready.is_empty());
    let view = host.view("v");
    assert!(view.lag_unknown && view.cursors.len() == 2);

    world.kafka.state().is_frozen = false;
    world.pass(10).await;
    assert_healthy(&host);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_its_group_does_not_let_in_is_unready() {
    let world = World::new(1);
    world.add_stream("s", &["t"], 1, &["v"]);
    world.kafka.state().refuses_members = true;

    let host = world.start_host();
    world.pass(60).await;

    assert_waits_for(&host, "consumer group");
    assert!(host.view("v").lag_unknown && !host.status().not_ready.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_rebalance_makes_a_host_unready_only_once_it_has_taken_long() {
    let (world, host) = healthy_host().await;
    world.kafka.state().refuses_members = true;

    let _second = world.start_host();
    world.pass(5).await;

    assert_eq!(host.status().streams[0].rebalances, 2);
    assert_eq!(host.status().not_ready, [""; 0]);

    world.pass(10).await;
    assert_waits_for(&host, "consumer group");
}

#[tokio::test(start_paused = true)]
async fn a_view_whose_insert_hangs_is_waiting() {
    let (mut world, host) = healthy_host().await;

    world.sink.with_table("v", |table| table.hangs = true);
    world.produce("t", 10);
    world.pass(15).await;

    assert_waits_for(&host, "its insert has had no reply");

    world.sink.with_table("v", |table| table.hangs = false);
    world.pass(5).await;
    assert_healthy(&host);
}

#[tokio::test(start_paused = true)]
async fn a_view_that_is_behind_and_stores_nothing_is_waiting_whatever_the_cause() {
    let mut world = World::new(1);
    world.add_stream("s", &["t"], 1, &["v"]);
    world
        .turn_times
        .insert("s".into(), std::time::Duration::from_secs(3600));
    world.produce("t", 10);

    let host = world.start_host();
    world.pass(40).await;

    assert_waits_for(&host, "has stored nothing");
}

#[tokio::test(start_paused = true)]
async fn a_partition_without_a_leader_shows_unknown_lag_while_the_others_are_stored() {
    let mut world = World::new(1);
    world.add_stream("s", &["t"], 3, &["v"]);
    world
        .kafka
        .state()
        .leaderless
        .insert(TopicName::new("t").partition(1));
    world.produce("t", 10);

    let host = world.start_host();
    world.pass(5).await;

    assert_eq!(world.row_count("v"), 20);
    assert_waits_for(&host, "leader");
    assert!(host.view("v").lag_unknown);

    world.kafka.state().leaderless.clear();
    world.wait_for_rows("v", 5).await;
}

#[tokio::test(start_paused = true)]
async fn a_reload_during_an_outage_is_applied_after_it() {
    let (mut world, host) = healthy_host().await;
    world.kafka.state().is_frozen = true;
    world.add_stream("new", &["u"], 1, &["w"]);
    world.produce("u", 10);

    host.reload();
    world.pass(60).await;

    assert!(host.status().reload_waiting.is_some());

    world.kafka.state().is_frozen = false;
    world.wait_for_rows("w", 15).await;
    assert!(host.status().reload_waiting.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_drops_or_cuts_commit_metadata_holds_the_views_before_any_insert() {
    for kept in [0, 20] {
        let mut world = World::new(1);
        world.add_stream("s", &["t"], 2, &["v"]);
        world.kafka.state().metadata_kept = Some(kept);
        world.produce("t", 10);

        let host = world.start_host();
        world.pass(2).await;

        let view = host.view("v");
        assert_eq!(view.state, State::Held);
        let reason = view.trouble.unwrap().reason;
        assert!(reason.contains(&format!("the broker kept {kept} of")));

        world.pass(60).await;
        assert_eq!(world.row_count("v"), 0);
    }
}
