//! Views that are paused, held, upgraded, added and fixed under live traffic.
//!
//! Each test runs `examples/clicks`, with its views `events`, `visits` and `revenue`, on two hosts,
//! and kills one of them halfway. In the end, the tables must equal those of the same views in SQL.

use std::collections::BTreeSet;
use std::thread::JoinHandle;
use std::time::Duration;

use rdkafka::producer::BaseRecord;
use weirhouse_ledger::Metadata;
use xtask::clicks::{self, Oracle, clicks};
use xtask::process::Process;

use crate::rig::faults::{NO_REPLY, Rows, drop_replies};
use crate::rig::{Flag, Rig, SHORT_SESSION, assert_has, plugin, wait_for, wait_for_log};

const PARTITIONS: i32 = 4;

/// The traffic and the oracle draw the same clicks from it.
const SEED: u64 = 3;

/// A thread that sends a click every few milliseconds.
struct Traffic {
    should_stop: Flag,
    /// Returns how many it sent.
    thread: JoinHandle<usize>,
}

impl Traffic {
    /// Ends the thread of a test that has failed before it could call [`Self::stop`].
    const MOST_CLICKS: usize = 200_000;

    fn start(rig: &Rig) -> Self {
        let producer = rig.brokers.producer(&[]).unwrap();
        let topic = rig.name.clone();
        let should_stop = Flag::default();
        let thread = std::thread::spawn({
            let should_stop = should_stop.clone();
            move || {
                let mut sent = 0;
                for click in clicks(SEED).take(Self::MOST_CLICKS) {
                    if should_stop.is_set() {
                        break;
                    }
                    std::thread::sleep(Duration::from_millis(4));
                    let message = click.json();
                    let record = BaseRecord::to(&topic)
                        .partition(sent as i32 % PARTITIONS)
                        .payload(message.as_bytes());
                    producer.send(record).unwrap();
                    sent += 1;
                }
                producer.flush().unwrap();
                sent
            }
        });
        Self {
            should_stop,
            thread,
        }
    }

    /// Returns how many clicks the topic has.
    fn stop(self) -> usize {
        self.should_stop.set();
        self.thread.join().unwrap()
    }
}

/// The example, running on two hosts that reload whenever their config or a plugin changes.
struct Deployment {
    /// The older comes first. They are declared before the rig, so that they end before it does.
    hosts: Vec<Process>,
    traffic: Traffic,
    rig: Rig,
}

impl Deployment {
    /// A rig with the example's tables and config, which a test may edit before [`Self::start`].
    fn example_rig() -> Rig {
        let rig = Rig::new(PARTITIONS);
        rig.sql.script(clicks::TABLES).unwrap();
        let sections = format!("{SHORT_SESSION}[host]\nwatch = true\n[admin]\nlisten = 'off'");
        rig.folder
            .write_config(&clicks::config("flush = '300ms'", &sections));
        rig
    }

    /// Returns once both hosts have partitions, and rows are arriving.
    fn start(rig: Rig) -> Self {
        let traffic = Traffic::start(&rig);
        let hosts = vec![rig.start(), rig.start()];
        let mut deployment = Self {
            hosts,
            traffic,
            rig,
        };
        for host in &mut deployment.hosts {
            wait_for_log(host, " assigned ");
        }
        deployment.wait_for_growth("events");
        deployment
    }

    fn wait_for_growth(&self, table: &str) {
        let rows = self.rig.count(table);
        self.rig.wait_for_rows(table, rows + 100);
    }

    /// Kills the older host, starts another, and waits until rows arrive again.
    fn kill_and_replace_host(&mut self) {
        drop(self.hosts.remove(0));
        self.hosts.push(self.rig.start());
        wait_for_log(&mut self.hosts[1], " assigned ");
        self.wait_for_growth("events");
    }

    /// Makes a change that the hosts watch for, and waits until both have reloaded.
    fn reload_after(&self, change: impl FnOnce(&Rig)) {
        let count_reloads = |host: &Process| host.log().matches(" reloaded ").count();
        let counts_before: Vec<usize> = self.hosts.iter().map(count_reloads).collect();

        change(&self.rig);

        wait_for("both hosts to reload", || {
            let mut hosts = self.hosts.iter().zip(&counts_before);
            hosts.all(|(host, &before)| count_reloads(host) > before)
        });
    }

    /// Stops the traffic, and asserts that each table gets exactly the oracle's rows.
    fn assert_tables_are_exact(self) {
        let sent = self.traffic.stop();
        let rig = &self.rig;
        rig.wait_for_commit(sent as i64);

        let messages = clicks(SEED).take(sent).map(|click| click.json());
        let oracle = Oracle::new(&rig.sql, &format!("{}_oracle", rig.name), messages).unwrap();
        oracle.check_all(&rig.sql).unwrap();
        assert_eq!(rig.count_dead_letters(), 0);
    }
}

/// Whether one block is open for both `visits` and `events`, which shows that they share a decode.
fn visits_shares_a_block(metadata: &Metadata) -> bool {
    let Some(of_visits) = &metadata.cursors["visits"].open else {
        return false;
    };
    let Some(of_events) = &metadata.cursors["events"].open else {
        return false;
    };
    of_visits.manifest.id == of_events.manifest.id
}

#[test]
fn a_view_is_paused_and_resumed() {
    let mut live = Deployment::start(Deployment::example_rig());

    // While it is paused, its cursors and the group's offsets stand still, and the others go on.
    live.reload_after(|rig| {
        rig.edit_config("name = \"visits\"", "name = \"visits\"\npaused = true")
    });
    live.kill_and_replace_host();
    let paused_at = live.rig.cursor_total("visits");
    wait_for("the others to go on", || {
        live.rig.cursor_total("revenue") > paused_at + 500
    });
    assert_eq!(live.rig.cursor_total("visits"), paused_at);
    assert_eq!(live.rig.committed(), paused_at);

    // Once it is resumed, it catches up and rejoins them.
    live.reload_after(|rig| rig.edit_config("paused = true", ""));
    wait_for("it to rejoin", || {
        live.rig.metadata().iter().any(visits_shares_a_block)
    });

    live.assert_tables_are_exact();
}

#[test]
fn a_table_is_renamed_away_and_back() {
    let mut live = Deployment::start(Deployment::example_rig());

    live.rig.query("RENAME TABLE revenue TO away");
    let holds_revenue = |host: &Process| host.log().contains("the view is held view=\"revenue\"");
    wait_for("a hold", || live.hosts.iter().any(holds_revenue));
    live.kill_and_replace_host();
    live.wait_for_growth("visits");

    live.rig.query("RENAME TABLE away TO revenue");
    live.rig
        .query("ALTER TABLE events ADD COLUMN later String ALIAS 'x'");

    live.assert_tables_are_exact();
}

/// Replaces `visits.wasm`, in one step, by a file that does the same and has another hash.
fn install_visits_version(rig: &Rig, version: u8) {
    // The section's id, its size, the length of its name, the name, and its content.
    let custom_section = [0, 3, 1, b'v', version];
    let mut wasm = std::fs::read(plugin("visits")).unwrap();
    wasm.extend(custom_section);

    rig.folder.write("next.wasm", wasm);
    let folder = rig.folder.path();
    std::fs::rename(folder.join("next.wasm"), folder.join("visits.wasm")).unwrap();
}

/// The versions of `visits` that a host has reloaded, by its log.
fn reloaded_visits_versions(log: &str) -> BTreeSet<&str> {
    log.lines()
        .filter_map(|line| line.split_once("reloaded view=\"visits\" version="))
        .filter_map(|(_, from_version)| from_version.split(' ').next())
        .collect()
}

#[test]
fn a_plugin_is_swapped_ten_times() {
    let rig = Deployment::example_rig();
    install_visits_version(&rig, 0);
    rig.edit_config(plugin("visits").to_str().unwrap(), "visits.wasm");
    let mut live = Deployment::start(rig);
    let count_revokes = |host: &Process| host.log().matches(" revoked ").count();

    for version in 1..=10 {
        let revokes_before = count_revokes(&live.hosts[1]);
        live.reload_after(|rig| install_visits_version(rig, version));
        live.wait_for_growth("visits");

        // A swap causes no rebalance. That shows only once the group has settled after the kill.
        if version >= 8 {
            assert_eq!(count_revokes(&live.hosts[1]), revokes_before);
        }
        if version == 5 {
            live.kill_and_replace_host();
        }
    }

    let survivors_log = live.hosts[0].log();
    assert_eq!(reloaded_visits_versions(&survivors_log).len(), 10);
    live.assert_tables_are_exact();
}

#[test]
fn views_are_added_and_fill_in_their_history() {
    // At first, `events` is the only view.
    let rig = Deployment::example_rig();
    let full_config = rig.folder.read_config();
    let views_start = full_config
        .find("[[stream.view]]\nname = \"visits\"")
        .unwrap();
    let views_end = full_config.find("[kafka.properties]").unwrap();
    rig.edit_config(&full_config[views_start..views_end], "");
    let mut live = Deployment::start(rig);
    live.rig.wait_for_rows("events", 1000);

    // `visits` is added from the earliest offset, and `revenue` from where the stream is.
    let new_config =
        full_config.replace("name = \"visits\"", "name = \"visits\"\nstart = 'earliest'");
    live.reload_after(|rig| rig.folder.write_config(&new_config));
    live.kill_and_replace_host();
    wait_for("the new view to begin everywhere", || {
        let partitions = live.rig.metadata();
        partitions
            .iter()
            .all(|metadata| metadata.cursors.contains_key("revenue"))
    });

    // The backfill of `revenue` is killed just after an insert of it was stored.
    let rig = &mut live.rig;
    let has_landed = drop_replies(rig, Rows::Stored);
    let backfill = rig.spawn(&mut rig.command("view backfill revenue --yes --rate 200"));
    has_landed.wait_until_set();
    drop(backfill);
    rig.bypass_proxy();

    // A second run finishes it.
    assert_has(
        &rig.run("view backfill revenue --yes"),
        &["reading an open block again", "Done."],
    );
    assert_has(&rig.run("view backfill revenue"), &["nothing to do"]);
    live.assert_tables_are_exact();
}

/// Starts `dead-letters replay`, and kills it while it waits for the reply to a stored insert.
fn kill_replay_after_its_insert(rig: &mut Rig) {
    let is_withholding_reply = Flag::default();
    rig.proxy({
        let is_withholding_reply = is_withholding_reply.clone();
        move |insert| {
            insert.pass();
            is_withholding_reply.set();
            is_withholding_reply.wait_until_cleared();
            NO_REPLY
        }
    });

    let replay = rig.spawn(&mut rig.command("dead-letters replay"));
    is_withholding_reply.wait_until_set();
    drop(replay);

    is_withholding_reply.clear();
    rig.bypass_proxy();
}

/// Each partition's cursor of the view `visits`.
fn visits_cursors(rig: &Rig) -> Vec<i64> {
    let partitions = rig.metadata();
    partitions
        .iter()
        .map(|metadata| metadata.cursors["visits"].offset)
        .collect()
}

#[test]
fn a_plugin_is_fixed_and_its_dead_letters_are_replayed() {
    // `visits` begins with a pattern that knows only two countries, and rejects the other clicks.
    let pattern = r#"example(?<path>[^?]*)\?utm_source=(?<source>\w+)","country":"(?<country>US|DE)","ua":"Moz[^"]*","ms":(?<ms>\d+)"#;
    let faulty_plugin = format!(
        "{:?}\n\
         config = {{ column = 'payload', keep = ['timestamp', 'user_id'], pattern = '{pattern}' }}",
        plugin("regex")
    );
    let fixed_plugin = format!("{:?}", plugin("visits"));
    let rig = Deployment::example_rig();
    rig.edit_config(&fixed_plugin, &faulty_plugin);
    let mut live = Deployment::start(rig);
    live.rig.wait_for_rows("weirhouse_dead_letters", 200);
    live.kill_and_replace_host();
    assert_has(
        &live.rig.run("dead-letters list"),
        &[
            "view visits, stage plugin",
            "it does not match the pattern",
            "{\"event_id\"",
        ],
    );

    // After the fix, no more letters come once the old version's blocks have closed.
    live.reload_after(|rig| rig.edit_config(&faulty_plugin, &fixed_plugin));
    let cursors_before = visits_cursors(&live.rig);
    wait_for("the old version's blocks to close", || {
        let cursors = visits_cursors(&live.rig);
        cursors
            .iter()
            .zip(&cursors_before)
            .all(|(now, before)| now > before)
    });

    // A replay is killed, a second finishes it, and a third finds nothing to do.
    kill_replay_after_its_insert(&mut live.rig);
    assert_has(&live.rig.run("dead-letters replay"), &[" 0 still fail"]);
    assert_has(
        &live.rig.run("dead-letters replay"),
        &[": 0 letters replayed"],
    );
    live.assert_tables_are_exact();
}
