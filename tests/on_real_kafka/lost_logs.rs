//! Brokers that lose the end of a log, after which new messages take offsets that a view has passed.

use std::fs::File;

use xtask::kafka::Kafka;

use crate::rig::faults::{Rows, leave_block_open};
use crate::rig::{Rig, SHORT_SESSION, assert_has, wait_for_log};

/// A broker of the test's own, which can lose all but the first 50 messages of the rig's topic.
struct FragileBroker {
    kafka: Kafka,
    topic: String,
    /// The size of the log when it had only those messages.
    flushed_bytes: u64,
}

impl FragileBroker {
    /// Also returns a rig on it, whose topic has the numbers below 50.
    fn start() -> (Self, Rig) {
        // A killed broker can register again only once its old session has expired.
        let properties = "broker.session.timeout.ms=3000\nbroker.heartbeat.interval.ms=300\n";
        let kafka = Kafka::with(&[], properties, &[]).unwrap();
        let rig = Rig::on_kafka(kafka.brokers(), 1);
        rig.create_table("v", "n UInt64");
        rig.configure_stream(&format!("view = [{{ name = 'v' }}]\n{SHORT_SESSION}"));
        rig.produce_numbers(0..50);

        let topic = rig.name.clone();
        let flushed_bytes = kafka.first_segment(&topic, 0).metadata().unwrap().len();
        (
            Self {
                kafka,
                topic,
                flushed_bytes,
            },
            rig,
        )
    }

    /// Does what a power cut does to a log that was not flushed. The next message gets offset 50.
    fn cut_power(&mut self) {
        self.kafka.process_mut().signal(libc::SIGKILL);
        self.kafka.process_mut().wait().unwrap();

        let segment = self.kafka.first_segment(&self.topic, 0);
        let segment = File::options().write(true).open(segment).unwrap();
        segment.set_len(self.flushed_bytes).unwrap();
        drop(segment);

        self.kafka.restart().unwrap();
    }
}

#[test]
fn a_lost_tail_is_found_by_a_running_host_and_by_one_that_was_down() {
    let (mut broker, rig) = FragileBroker::start();
    rig.produce_numbers(50..150);
    let mut host = rig.start();
    rig.wait_for_commit(150);

    // Under a running host. The new numbers take the offsets 50 to 199.
    broker.cut_power();
    wait_for_log(
        &mut host,
        "offsets 50 to 149 were stored, and no longer exist",
    );
    rig.produce_numbers(150..300);
    rig.wait_for_commit(200);
    rig.assert_numbers("v", 300);
    assert!(host.terminate().unwrap().success());

    // With no host. By the next start, the log has grown past the cursor again.
    broker.cut_power();
    rig.produce_numbers(300..600);
    assert_has(
        &rig.catch_up(),
        &["offsets 50 to 199 were stored, and no longer exist"],
    );
    rig.assert_numbers("v", 600);
}

#[test]
fn an_open_block_is_replayed_without_the_messages_that_took_its_offsets() {
    let (mut broker, mut rig) = FragileBroker::start();
    rig.produce_numbers(50..150);
    rig.set_flush("1s");
    leave_block_open(&mut rig, Rows::Lost);

    // The numbers from 50 on are lost before any view has stored them, so they are sent again.
    broker.cut_power();
    rig.produce_numbers(50..400);
    rig.catch_up();

    rig.assert_numbers("v", 400);
}

#[test]
fn messages_that_took_a_stored_open_blocks_offsets_are_not_dropped_under_its_token() {
    let (mut broker, mut rig) = FragileBroker::start();
    rig.produce_numbers(50..150);
    rig.edit_config("'100ms'", "'1h'\nblock_messages = 150");
    leave_block_open(&mut rig, Rows::Stored);
    assert_eq!(rig.count("v"), 150);

    broker.cut_power();
    rig.produce_numbers(150..400);
    rig.catch_up();

    rig.assert_numbers("v", 400);
}

#[test]
fn where_the_point_cannot_be_found_the_hold_stays_until_an_operator_chooses() {
    const HOLD: &str = "nothing shows where the new messages begin";
    let (mut broker, rig) = FragileBroker::start();
    rig.produce_numbers(50..150);
    rig.catch_up();

    // Retention takes all that could show where the new messages begin, and ten of those too.
    broker.cut_power();
    rig.produce_numbers(150..200);
    rig.delete_records_before(60);
    assert_has(&rig.fail_to_catch_up(), &[HOLD]);

    // The hold stays when the log grows past the cursor.
    rig.produce_numbers(200..400);
    assert_has(&rig.fail_to_catch_up(), &[HOLD]);
    assert_eq!(rig.count("v"), 150);

    rig.run("view rewind v --to earliest --yes");
    rig.catch_up();
    assert_eq!(rig.query("SELECT count(), uniqExact(n) FROM v"), "390\t390");
}
