//! Brokers that lose the end of a log, after which new messages take offsets that a view has passed.

use std::fs::File;

use xtask::kafka::Kafka;

use super::inserts::SHORT_SESSION;
use crate::rig::*;

/// A broker of the test's own, on which the numbers below 50 are safe and later ones can be lost.
struct Fragile {
    kafka: Kafka,
    rig: Rig,
    safe_bytes: u64,
}

impl Fragile {
    fn new() -> Self {
        let kafka = Kafka::with(
            &[],
            "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=300\n",
            &[],
        )
        .unwrap();
        let rig = Rig::on(Some(kafka.brokers()), None, 1, &[]);
        rig.table("v", "n UInt64");
        rig.stream(&format!("view = [{{ name = 'v' }}]\n{SHORT_SESSION}"));
        rig.produce_numbers(0..50);
        let safe_bytes = kafka.first_segment(&rig.name, 0).metadata().unwrap().len();
        Self {
            kafka,
            rig,
            safe_bytes,
        }
    }

    /// Does what a power cut does to a log that was not flushed.
    fn cut_power(&mut self) {
        self.kafka.process.signal(libc::SIGKILL);
        self.kafka.process.wait().unwrap();
        let segment = File::options()
            .write(true)
            .open(self.kafka.first_segment(&self.rig.name, 0));
        segment.unwrap().set_len(self.safe_bytes).unwrap();
        self.kafka.restart().unwrap();
    }
}

#[test]
fn a_lost_tail_is_found_by_a_running_host_and_by_one_that_was_down() {
    let mut fragile = Fragile::new();
    fragile.rig.produce_numbers(50..150);
    let mut host = fragile.rig.start();
    wait_for("the commit", || fragile.rig.committed() == 150);
    fragile.cut_power();
    wait_for_log(
        &mut host,
        "offsets 50 to 149 were stored, and no longer exist",
    );
    fragile.rig.produce_numbers(150..300);
    wait_for("the commit", || fragile.rig.committed() == 200);
    fragile.rig.assert_numbers("v", 300);
    assert!(host.terminate().unwrap().success());

    fragile.cut_power();
    fragile.rig.produce_numbers(300..600);
    assert_has(
        &fragile.rig.catch_up(),
        &["offsets 50 to 199 were stored, and no longer exist"],
    );
    fragile.rig.assert_numbers("v", 600);
}

#[test]
fn an_open_block_is_replayed_without_the_messages_that_took_its_offsets() {
    let mut fragile = Fragile::new();
    fragile.rig.produce_numbers(50..150);
    fragile.rig.edit_config("100ms", "1s");
    super::topics::leave_open(&mut fragile.rig, false);
    fragile.cut_power();
    // The first numbers from 50 on were lost before any view stored them.
    fragile.rig.produce_numbers(50..400);
    fragile.rig.catch_up();
    fragile.rig.assert_numbers("v", 400);
}

#[test]
fn messages_that_took_a_stored_open_blocks_offsets_are_not_dropped_under_its_token() {
    let mut fragile = Fragile::new();
    fragile.rig.produce_numbers(50..150);
    fragile
        .rig
        .edit_config("'100ms'", "'1h'\nblock_messages = 150");
    super::topics::leave_open(&mut fragile.rig, true);
    assert_eq!(fragile.rig.count("v"), 150);
    fragile.cut_power();
    fragile.rig.produce_numbers(150..400);
    fragile.rig.catch_up();
    fragile.rig.assert_numbers("v", 400);
}

#[test]
fn where_the_point_cannot_be_found_the_hold_stays_until_an_operator_chooses() {
    let mut fragile = Fragile::new();
    fragile.rig.produce_numbers(50..150);
    fragile.rig.catch_up();
    fragile.cut_power();
    let rig = &fragile.rig;
    rig.produce_numbers(150..200);
    // Retention takes all that could show where the new messages begin.
    rig.delete_records(60);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["nothing shows where the new messages begin"],
    );
    rig.produce_numbers(200..400);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["nothing shows where the new messages begin"],
    );
    assert_eq!(rig.count("v"), 150);

    rig.run("view rewind v --to earliest --yes", true);
    rig.catch_up();
    assert_eq!(rig.query("SELECT count(), uniqExact(n) FROM v"), "390\t390");
}
