//! A view's life under live traffic, on two hosts, with a kill in the middle. The tables must then equal the SQL views.

use std::thread::JoinHandle;

use rdkafka::producer::BaseRecord;
use xtask::clicks::{self, Oracle, clicks};
use xtask::process::Process;

use super::inserts::SHORT_SESSION;
use crate::rig::*;

struct Live {
    hosts: Vec<Process>,
    stop: Flag,
    producer: JoinHandle<usize>,
    rig: Rig,
}

impl Live {
    /// Runs the example, as `change` leaves its config.
    fn start(change: impl FnOnce(&Rig)) -> Self {
        let (rig, stop) = (Rig::new(4), Flag::default());
        rig.sql.script(clicks::TABLES).unwrap();
        let sections = format!("{SHORT_SESSION}[host]\nwatch = true\n[admin]\nlisten = 'off'");
        rig.folder.write(
            "weirhouse.toml",
            clicks::config("flush = '300ms'", &sections),
        );
        change(&rig);
        let (producer, topic, stopped) = (
            rig.brokers.producer(&[]).unwrap(),
            rig.name.clone(),
            stop.clone(),
        );
        let producer = std::thread::spawn(move || {
            let traffic = clicks(3)
                .zip(0..)
                .take(200_000)
                .take_while(|_| !stopped.is_set());
            let sent = traffic.map(|(click, at)| {
                std::thread::sleep(std::time::Duration::from_millis(4));
                producer
                    .send(
                        BaseRecord::to(&topic)
                            .partition(at % 4)
                            .payload(click.json().as_bytes()),
                    )
                    .unwrap();
            });
            (sent.count(), producer.flush().unwrap()).0
        });
        let mut live = Self {
            hosts: vec![rig.start(), rig.start()],
            stop,
            producer,
            rig,
        };
        live.hosts
            .iter_mut()
            .for_each(|host| wait_for_log(host, " assigned "));
        live.grows("events");
        live
    }

    fn grows(&self, table: &str) {
        self.rig.wait_for_rows(table, self.rig.count(table) + 100);
    }

    /// Kills a host and starts another. The healthy views go on.
    fn kill(&mut self) {
        drop(self.hosts.remove(0));
        self.hosts.push(self.rig.start());
        wait_for_log(&mut self.hosts[1], " assigned ");
        self.grows("events");
    }

    /// Makes a change that the hosts watch for, and waits until both have it.
    fn reload(&self, change: impl FnOnce(&Rig)) {
        let counts = || {
            self.hosts
                .iter()
                .map(|host| host.log().matches(" reloaded ").count())
        };
        let before: Vec<usize> = counts().collect();
        change(&self.rig);
        wait_for("both hosts to reload", || {
            counts().zip(&before).all(|(now, before)| now > *before)
        });
    }

    fn cursor(&self, view: &str) -> i64 {
        self.rig
            .metadata()
            .iter()
            .filter_map(|own| own.cursors.get(view))
            .map(|cursor| cursor.offset)
            .sum()
    }

    fn finish(self) {
        self.stop.set(true);
        let (sent, rig) = (self.producer.join().unwrap(), &self.rig);
        wait_for("every view to reach the end", || {
            rig.committed() == sent as i64
        });
        let messages = clicks(3).take(sent).map(|click| click.json());
        Oracle::new(&rig.sql, &format!("{}_oracle", rig.name), messages)
            .unwrap()
            .check_all(&rig.sql)
            .unwrap();
        assert_eq!(rig.count("weirhouse_dead_letters"), 0);
    }
}

#[test]
fn a_view_is_paused_and_resumed() {
    let mut live = Live::start(|_| {});
    live.reload(|rig| rig.edit_config("name = \"visits\"", "name = \"visits\"\npaused = true"));
    live.kill();
    let paused_at = live.cursor("visits");
    wait_for("the others to go on", || {
        live.cursor("revenue") > paused_at + 500
    });
    assert_eq!(
        (live.cursor("visits"), live.rig.committed()),
        (paused_at, paused_at)
    );
    live.reload(|rig| rig.edit_config("paused = true", ""));
    // Once it has rejoined the shared decode, one manifest is open for both views.
    wait_for("it to rejoin", || {
        let open = |own: &weirhouse_ledger::Metadata, view| {
            Some(own.cursors[view].open.as_ref()?.manifest.id)
        };
        live.rig
            .metadata()
            .iter()
            .any(|own| open(own, "visits").is_some() && open(own, "visits") == open(own, "events"))
    });
    live.finish();
}

#[test]
fn a_table_is_renamed_away_and_back() {
    let mut live = Live::start(|_| {});
    live.rig.query("RENAME TABLE revenue TO away");
    wait_for("a hold", || {
        live.hosts
            .iter()
            .any(|host| host.log().contains("the view is held view=\"revenue\""))
    });
    live.kill();
    live.grows("visits");
    live.rig.query("RENAME TABLE away TO revenue");
    live.rig
        .query("ALTER TABLE events ADD COLUMN later String ALIAS 'x'");
    live.finish();
}

#[test]
fn a_plugin_is_swapped_ten_times() {
    // A custom section makes another file, and so another version.
    let version = |rig: &Rig, number: u8| {
        rig.folder.write(
            "next.wasm",
            [
                std::fs::read(plugin("visits")).unwrap(),
                vec![0, 3, 1, b'v', number],
            ]
            .concat(),
        );
        std::fs::rename(
            rig.folder.0.path().join("next.wasm"),
            rig.folder.0.path().join("visits.wasm"),
        )
        .unwrap();
    };
    let mut live = Live::start(|rig| {
        version(rig, 0);
        rig.edit_config(plugin("visits").to_str().unwrap(), "visits.wasm");
    });
    for number in 1..=10 {
        let rebalances = live.hosts[1].log().matches(" revoked ").count();
        live.reload(|rig| version(rig, number));
        live.grows("visits");
        assert!(number < 8 || live.hosts[1].log().matches(" revoked ").count() == rebalances);
        if number == 5 {
            live.kill();
        }
    }
    let log = live.hosts[0].log();
    let versions = log.lines().filter_map(|line| {
        line.split_once("reloaded view=\"visits\" version=")?
            .1
            .split(' ')
            .next()
    });
    assert_eq!(
        versions.collect::<std::collections::BTreeSet<_>>().len(),
        10
    );
    live.finish();
}

#[test]
fn views_are_added_and_fill_in_their_history() {
    let mut whole = String::new();
    let mut live = Live::start(|rig| {
        whole = std::fs::read_to_string(rig.folder.0.path().join("weirhouse.toml")).unwrap();
        let (first, end) = (
            whole.find("[[stream.view]]\nname = \"visits\"").unwrap(),
            whole.find("[kafka.properties]").unwrap(),
        );
        rig.edit_config(&whole[first..end], "");
    });
    live.rig.wait_for_rows("events", 1000);
    live.reload(|rig| {
        rig.folder.write(
            "weirhouse.toml",
            whole.replace("name = \"visits\"", "name = \"visits\"\nstart = 'earliest'"),
        )
    });
    live.kill();
    wait_for("the new view to begin everywhere", || {
        live.rig
            .metadata()
            .iter()
            .all(|own| own.cursors.contains_key("revenue"))
    });

    // The backfill is killed just after an insert of it has landed.
    let landed = Flag::default();
    let flag = landed.clone();
    live.rig
        .proxy(move |insert| (insert.pass(), flag.set(true), Vec::new()).2);
    let job = live
        .rig
        .spawn(&mut live.rig.command("view backfill revenue --yes --rate 200"));
    landed.wait();
    drop(job);
    live.rig.url = live.rig.sql.url.clone();
    assert_has(
        &output(&mut live.rig.command("view backfill revenue --yes"), true),
        &["reading an open block again", "Done."],
    );
    assert_has(
        &output(&mut live.rig.command("view backfill revenue"), true),
        &["nothing to do"],
    );
    live.finish();
}

#[test]
fn a_plugin_is_fixed_and_its_dead_letters_are_replayed() {
    // It takes two countries for all there are.
    let pattern = r#"example(?<path>[^?]*)\?utm_source=(?<source>\w+)","country":"(?<country>US|DE)","ua":"Moz[^"]*","ms":(?<ms>\d+)"#;
    let faulty = format!(
        "{:?}\nconfig = {{ column = 'payload', keep = ['timestamp', 'user_id'], pattern = '{pattern}' }}",
        plugin("regex")
    );
    let fixed = format!("{:?}", plugin("visits"));
    let mut live = Live::start(|rig| rig.edit_config(&fixed, &faulty));
    live.rig.wait_for_rows("weirhouse_dead_letters", 200);
    live.kill();
    let list = output(&mut live.rig.command("dead-letters list"), true);
    assert_has(
        &list,
        &[
            "view visits, stage plugin",
            "it does not match the pattern",
            "{\"event_id\"",
        ],
    );
    live.reload(|rig| rig.edit_config(&faulty, &fixed));
    let cursors = |live: &Live| {
        live.rig
            .metadata()
            .iter()
            .map(|own| own.cursors["visits"].offset)
            .collect::<Vec<_>>()
    };
    let before = cursors(&live);
    wait_for("the old version's blocks to close", || {
        cursors(&live)
            .iter()
            .zip(&before)
            .all(|(now, before)| now > before)
    });

    let landed = Flag::default();
    let flag = landed.clone();
    live.rig.proxy(move |insert| {
        (
            insert.pass(),
            flag.set(true),
            flag.wait_until_cleared(),
            Vec::new(),
        )
            .3
    });
    let job = live.rig.spawn(&mut live.rig.command("dead-letters replay"));
    landed.wait();
    drop(job);
    landed.set(false);
    live.rig.url = live.rig.sql.url.clone();
    assert_has(
        &output(&mut live.rig.command("dead-letters replay"), true),
        &[" 0 still fail"],
    );
    assert_has(
        &output(&mut live.rig.command("dead-letters replay"), true),
        &[": 0 letters replayed"],
    );
    live.finish();
}
