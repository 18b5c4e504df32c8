//! Written scenarios: exact orders of events that a random simulation reaches too rarely to rely on.
//!
//! The first two walk through the protocol, and are a good place to start reading.

mod host;

use std::time::Duration;

use host::{FLUSH, Host, settings};
use weirhouse_ledger::LogCheck;
use weirhouse_model::{Committed, Failure, LeaderEpoch, Position, TopicName, TopicPartition};

const SECOND: Duration = Duration::from_secs(1);

fn partition(topic: &str, index: i32) -> TopicPartition {
    TopicName::new(topic).partition(index)
}

/// A host whose one view, `v`, has sealed offsets 0 to 10 and sent their insert.
fn host_with_insert_in_flight(partition: TopicPartition) -> Host {
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.read(partition, "v");
    host.wait(FLUSH);
    host
}

#[test]
fn the_manifest_is_committed_before_the_insert_and_the_offset_after_it() {
    let partition = partition("t", 0);

    let mut host = host_with_insert_in_flight(partition);

    let block = host.sealed[0].id;
    assert_eq!(host.inserts.len(), 1);
    assert!(host.metadata(partition).open_block(block, "v").is_some());
    assert_eq!(host.committed[&partition].offset, Some(0));

    host.acknowledge_insert();

    assert!(host.metadata(partition).open_block(block, "v").is_none());
    assert_eq!(host.committed[&partition].offset, Some(10));
}

#[test]
fn after_a_crash_the_next_host_replays_the_same_block_and_reads_on_after_it() {
    let partition = partition("t", 0);
    let crashed = host_with_insert_in_flight(partition);

    let mut next = Host::new(&["v"], &[partition]);
    next.committed = crashed.committed;
    next.settle();
    assert_eq!(next.replays, crashed.sealed);
    let block = next.replays[0].id;
    next.ledger
        .handle_replay(next.now, block, &"v".into(), Ok(()));
    next.settle();
    next.acknowledge_insert();

    assert!(next.sealed.is_empty());
    assert_eq!(next.committed[&partition].offset, Some(10));
}

#[test]
fn a_late_reply_does_not_close_a_block_whose_token_another_host_has_replaced() {
    let partition = partition("t", 0);
    let mut host = host_with_insert_in_flight(partition);
    assert_eq!(host.inserts[0].generations.of(0), 0);

    // While that insert is in flight, another host finds the token spent and commits the next generation.
    host.ledger.handle_revoke(&[partition]);
    host.settle();
    let mut metadata = host.metadata(partition);
    let cursor = metadata.cursors.get_mut("v").unwrap();
    cursor.open.as_mut().unwrap().generations.raise(0, 1);
    host.overwrite_metadata(partition, &metadata);

    // The partition comes back while the view is paused, so no lookup tells the insert of the new generation.
    let mut paused = settings(&["v"], 1);
    paused.views[0].paused = true;
    host.ledger.handle_settings(paused);
    host.ledger.handle_assign(&[partition]);
    host.settle();

    // The server dropped the first insert as a duplicate, so its success proves nothing.
    host.acknowledge_insert();
    assert_eq!(host.metadata(partition).cursors["v"].offset, 0);
    assert_eq!(host.inserts[0].generations.of(0), 1);
    host.acknowledge_insert();
    assert_eq!(host.metadata(partition).cursors["v"].offset, 10);
}

#[test]
fn the_probes_of_a_held_view_leave_the_healthy_views_lane_alone() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["bad", "good"], &[partition]);
    host.settle();
    host.fail(partition, "bad");
    host.read(partition, "good");
    let healthy_lane = host.lane(partition, "good");

    for _ in 0..FLUSH.as_secs() {
        host.wait(SECOND);
        if host.lane(partition, "bad").is_some() {
            host.fail(partition, "bad");
        }
    }

    assert!(host.lanes_started >= 5, "the held view was probed");
    assert_eq!(host.lane(partition, "good"), healthy_lane);
    assert_eq!(&*host.inserts[0].view, "good");
}

#[test]
fn reloads_that_come_faster_than_the_flush_interval_do_not_put_a_block_off() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();

    for reload in 0..FLUSH.as_secs() {
        assert!(host.sealed.is_empty());
        let new_fingerprint = reload + 2;
        host.ledger
            .handle_settings(settings(&["v"], new_fingerprint));
        host.settle();
        host.read(partition, "v");
        host.wait(SECOND);
    }

    assert_eq!(host.sealed.len(), 1);
}

#[test]
fn what_a_lane_read_before_it_failed_is_stored() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.read(partition, "v");

    host.fail(partition, "v");
    host.acknowledge_insert();

    assert_eq!(host.metadata(partition).cursors["v"].offset, 10);
}

#[test]
fn a_partition_without_a_leader_holds_back_no_other() {
    let leaderless = partition("t", 0);
    let healthy = partition("t", 1);
    let mut host = Host::new(&["v"], &[leaderless, healthy]);
    host.leaderless.insert(leaderless);

    host.settle();

    assert!(host.lane(leaderless, "v").is_none());
    assert!(host.lane(healthy, "v").is_some());
    assert_eq!(host.ledger.stalls()[0].partition, leaderless);

    host.leaderless.clear();
    host.wait(SECOND);

    assert!(host.lane(leaderless, "v").is_some());
    assert!(host.ledger.stalls().is_empty());
}

#[test]
fn an_open_block_keeps_its_token_when_one_of_its_topics_is_deleted() {
    let kept = partition("kept", 0);
    let deleted = partition("deleted", 0);
    let mut crashed = Host::new(&["v"], &[kept, deleted]);
    crashed.settle();
    crashed.read(kept, "v");
    crashed.read(deleted, "v");
    crashed.wait(FLUSH);
    assert_eq!(crashed.sealed[0].ranges.len(), 2);

    let mut next = Host::new(&["v"], &[kept]);
    next.committed
        .insert(kept, crashed.committed[&kept].clone());
    next.settle();

    // The insert may have landed, so reading `kept` again under a new block's id could store it twice.
    assert_eq!(next.replays, crashed.sealed);
}

#[test]
fn a_log_that_has_diverged_at_an_unknown_point_holds_its_views_on_the_next_host_too() {
    let partition = partition("t", 0);
    let mut host = host_with_insert_in_flight(partition);
    host.acknowledge_insert();

    let lane = host.lane(partition, "v").unwrap();
    host.ledger
        .handle_out_of_range(lane, Failure::needs_person("gone"));
    host.settle();
    let (lane, question) = host.log_checks.remove(0);
    let after_last_message = Position {
        offset: 10,
        epoch: Some(LeaderEpoch(1)),
    };
    assert_eq!(question.position, after_last_message);
    host.ledger
        .handle_log_check(host.now, lane, question, Ok(LogCheck::DivergesSomewhere));
    host.settle();

    let mut next = Host::new(&["v"], &[partition]);
    next.committed = host.committed;
    next.ledger.handle_retry_now();
    next.wait(FLUSH);
    assert!(next.lanes.is_empty());
    assert!(next.ledger.stalls()[0].is_held);
}

#[test]
fn an_idle_partition_is_committed_again_so_that_its_offset_does_not_expire() {
    let partition = partition("t", 0);
    let mut host = Host::new(&["v"], &[partition]);
    host.settle();
    host.committed.insert(partition, Committed::default());

    host.wait(30 * SECOND);

    assert_eq!(host.committed[&partition].offset, Some(0));
}

#[test]
fn a_partition_that_has_never_had_an_offset_is_not_taken_for_an_expired_one() {
    let partitions = [partition("t", 0), partition("t", 1)];
    let mut first = Host::new(&["v"], &partitions);
    first.leaderless.insert(partitions[1]);
    first.wait(FLUSH);

    // The second partition has no offset yet, and is simply begun.
    let mut second = Host::new(&["v"], &partitions);
    second.committed = first.committed;
    second.settle();
    assert_eq!(second.lanes.len(), 2);

    // Now that it has had one, a host that finds none holds it.
    let mut third = Host::new(&["v"], &partitions);
    let still_committed = second.committed[&partitions[0]].clone();
    third.committed.insert(partitions[0], still_committed);
    third.settle();
    assert_eq!(third.lanes.len(), 1);
    assert!(third.ledger.stalls()[0].reason.contains("expired"));
}
