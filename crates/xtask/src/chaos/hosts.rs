//! The hosts of a chaos run. They are one consumer group, and each has proxies of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::inserts::InsertFaults;
use super::plan::Plan;
use super::servers::{DATABASE, Servers};
use super::traffic::TOPIC;
use super::{chain, routing};
use crate::clickhouse::Sql;
use crate::clicks;
use crate::http::Server;
use crate::kafka::Brokers;
use crate::process::{Process, run};

pub(super) const HOST_COUNT: usize = 3;
/// It is short, so that the group soon gives up on a host that was killed.
pub(super) const SESSION_TIMEOUT: Duration = Duration::from_secs(2);

/// What a host logs when it finds a block that another began.
const REPLAY_MESSAGE: &str = "reading an open block again";
/// What it logs when it must finish such a block with another edition of the file.
const OTHER_FILE_MESSAGE: &str = "lacks the version of a file";

/// The hosts, by their numbers from 0. A host keeps its log file and its proxies when it is replaced.
pub(super) struct Hosts {
    processes: Vec<Process>,
    /// For each host, one proxy for each shard.
    proxies: Vec<Vec<Server>>,
    binary: PathBuf,
    config_file: PathBuf,
    log_folder: PathBuf,
    brokers: Brokers,
}

impl Hosts {
    /// The config and the logs go into `folder`.
    pub(super) fn start(
        binary: &Path,
        folder: &Path,
        plan: Plan,
        servers: &Servers,
        inserts: &Arc<InsertFaults>,
    ) -> Result<Self> {
        let config_file = folder.join("weirhouse.toml");
        fs::write(&config_file, config(servers, plan))?;
        if plan.chain {
            let mut create_table = clicks::host(
                binary,
                &config_file,
                &servers.brokers(),
                TOPIC,
                &servers.sql(),
            );
            run(create_table.args(["ddl", "--apply"]))?;
        }

        let mut proxies = Vec::new();
        for host in 0..HOST_COUNT {
            let mut proxies_of_host = Vec::new();
            for url in servers.urls_for(host) {
                proxies_of_host.push(inserts.start_proxy(&url, host)?);
            }
            proxies.push(proxies_of_host);
        }

        let mut hosts = Self {
            processes: Vec::new(),
            proxies,
            binary: binary.to_owned(),
            config_file,
            log_folder: folder.to_owned(),
            brokers: servers.brokers(),
        };
        for host in 0..HOST_COUNT {
            let process = hosts.spawn(host, &[])?;
            hosts.processes.push(process);
        }
        Ok(hosts)
    }

    fn spawn(&self, host: usize, flags: &[&str]) -> Result<Process> {
        let proxy_urls: Vec<String> = self.proxies[host].iter().map(Server::url).collect();
        let sql = Sql::new(&proxy_urls.join(",")).in_database(DATABASE);

        let mut command = clicks::host(&self.binary, &self.config_file, &self.brokers, TOPIC, &sql);
        command.arg("run").args(flags);
        let log_file = self.log_folder.join(format!("host-{host}.log"));
        Process::spawn(&mut command, &log_file)
    }

    /// Starts a successor, and kills the host with SIGKILL.
    pub(super) fn kill_and_replace(&mut self, host: usize) -> Result<()> {
        // Dropping the old process kills it.
        self.processes[host] = self.spawn(host, &[])?;
        Ok(())
    }

    /// Lets the host stop cleanly and leave the group, and then starts it again.
    pub(super) fn restart(&mut self, host: usize) -> Result<()> {
        self.processes[host].terminate()?;
        self.processes[host] = self.spawn(host, &[])?;
        Ok(())
    }

    pub(super) fn freeze(&mut self, host: usize) {
        self.processes[host].signal(libc::SIGSTOP);
    }

    pub(super) fn thaw(&mut self, host: usize) {
        self.processes[host].signal(libc::SIGCONT);
    }

    pub(super) fn ensure_all_running(&mut self) -> Result<()> {
        for process in &mut self.processes {
            process.ensure_running()?;
        }
        Ok(())
    }

    /// Runs one more member, which ends when the whole group has caught up.
    pub(super) fn wait_until_caught_up(&self) -> Result<()> {
        let mut member = self.spawn(0, &["--until-caught-up"])?;
        let status = member.wait()?;
        ensure!(
            status.success(),
            "the group did not catch up:\n{}",
            member.log()
        );
        Ok(())
    }

    /// A command that replays the dead letters, through no proxy.
    pub(super) fn dead_letter_replay(&self, sql: &Sql) -> Command {
        let mut command = clicks::host(&self.binary, &self.config_file, &self.brokers, TOPIC, sql);
        command.args(["dead-letters", "replay"]);
        command
    }

    pub(super) fn ensure_none_panicked(&self) -> Result<()> {
        for process in &self.processes {
            ensure!(!process.log().contains("panicked"), "a host panicked");
        }
        Ok(())
    }

    pub(super) fn replayed_blocks(&self) -> usize {
        self.count_in_logs(REPLAY_MESSAGE)
    }

    pub(super) fn replays_with_another_file(&self) -> usize {
        self.count_in_logs(OTHER_FILE_MESSAGE)
    }

    /// Over the whole run, since each log goes back to the first start.
    fn count_in_logs(&self, message: &str) -> usize {
        self.processes
            .iter()
            .map(|process| process.log().matches(message).count())
            .sum()
    }
}

fn config(servers: &Servers, plan: Plan) -> String {
    let steps = if plan.chain { chain::SECTIONS } else { "" };
    let sections = format!(
        "{steps}\n\
         [kafka.properties]\n\
         \"session.timeout.ms\" = {}\n\
         \"heartbeat.interval.ms\" = 200",
        SESSION_TIMEOUT.as_millis()
    );
    let make_config = if plan.routing {
        routing::config
    } else if plan.sql {
        clicks::config_with_sql
    } else {
        clicks::config
    };
    if !servers.is_cluster() {
        return make_config("flush = \"300ms\"", &sections);
    }

    // Blocks are fewer on the cluster, where an insert is work for five servers on one machine.
    let config = make_config("flush = \"1s\"", &sections);
    config.replace("[clickhouse]", "[clickhouse]\ncluster = \"main\"")
}
