//! Three hosts under live traffic and every fault that we can cause. Afterwards the tables must
//! equal the materialized views.
//!
//! A run goes in rounds. Each round releases more traffic and kills one host, and some rounds also
//! freeze a host or restart a server. All the while, proxies cut some inserts short and drop the
//! replies to others. Then the faults stop, the hosts catch up, and the tables are checked.

mod chain;
mod faults;
mod hosts;
mod inserts;
mod plan;
mod refusals;
mod rounds;
mod routing;
mod servers;
mod traffic;
mod verdict;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use chain::Editions;
use faults::FaultTally;
use hosts::Hosts;
use inserts::InsertFaults;
pub use plan::Plan;
use rounds::Rounds;
use servers::Servers;
use traffic::Traffic;

use crate::clickhouse::Sql;
use crate::process;

const ROUNDS_BETWEEN_REPORTS: usize = 20;

/// Runs the plan on servers of its own, with `binary` as the host, and prints what happened.
///
/// It fails if a row or a dead letter is lost or repeated, if a host panics or ends by itself, or
/// if no kill ever made a host replay a block. The plugins must have been built.
pub fn run(binary: &Path, plan: Plan) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let outcome = run_in_folder(binary, plan, folder.path());
    outcome.with_context(|| format!("the hosts' logs are in {}", folder.keep().display()))
}

/// The hosts' config and logs go into `folder`.
fn run_in_folder(binary: &Path, plan: Plan, folder: &Path) -> Result<()> {
    let mut servers = if plan.cluster {
        Servers::cluster()?
    } else {
        Servers::single()?
    };
    let sql = servers.sql();
    let brokers = servers.brokers();
    brokers.create_topic(traffic::TOPIC, traffic::PARTITIONS, &[])?;

    if plan.refusals {
        refusals::add_constraints(&servers)?;
    }

    let tally = Arc::new(FaultTally::default());
    let inserts = Arc::new(InsertFaults::new(tally.clone()));
    let mut editions = Editions::start(folder)?;
    let mut hosts = Hosts::start(binary, folder, plan, &servers, &inserts)?;
    let traffic = Traffic::start(brokers, plan);

    let began = Instant::now();
    let mut rounds = Rounds::new(plan.seed, &mut hosts, &mut servers, &inserts, &tally);
    for round in 0..plan.kills {
        traffic.release_for(round)?;
        if plan.chain {
            editions.write_next()?;
        }
        rounds.play(round)?;

        let kills = round + 1;
        if kills.is_multiple_of(ROUNDS_BETWEEN_REPORTS) {
            report_progress(kills, &sql, began);
        }
    }

    inserts.stop_random_faults();
    traffic.finish()?;
    hosts.wait_until_caught_up()?;
    hosts.ensure_none_panicked()?;
    let replays = hosts.replayed_blocks();
    let replays_with_another_file = hosts.replays_with_another_file();
    let mut dead_letter_replay = hosts.dead_letter_replay(&sql);
    drop(hosts);
    servers.wait_for_replicas()?;
    if plan.refusals {
        refusals::check_letters(&servers, plan)?;
        refusals::drop_constraints(&servers)?;
        process::run(&mut dead_letter_replay)?;
        servers.wait_for_replicas()?;
    }

    println!("{:#?}", tally.by_description());
    println!("{replays} blocks replayed");
    if plan.chain {
        println!("{replays_with_another_file} replays lacked their edition of the file");
    }
    verdict::check_tables(&sql, plan)?;
    verdict::check_dead_letters(&sql, plan)?;
    ensure!(
        replays > 0,
        "no block was ever replayed, so the kills proved nothing"
    );
    println!(
        "each of the {} bad messages is a dead letter once for each view",
        traffic::bad_message_count(plan)
    );
    Ok(())
}

fn report_progress(kills: usize, sql: &Sql, began: Instant) {
    // A server may be restarting.
    let rows = match sql.count("events") {
        Ok(rows) => rows.to_string(),
        Err(_) => "some".to_owned(),
    };
    eprintln!("{kills} kills, {rows} rows, {:.0?}", began.elapsed());
}
