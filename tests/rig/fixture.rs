//! One test's database, topic, consumer group and config, and the hosts that run on them.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use rdkafka::{Offset, TopicPartitionList};
use weirhouse_ledger::Metadata;
use weirhouse_model::TopicName;
use xtask::clickhouse::Sql;
use xtask::http::Server;
use xtask::kafka::Brokers;
use xtask::process::Process;
use xtask::proxy::Insert;

use super::assertions::{admin_address, assert_has, wait_for, wait_for_log};
use super::commands::{BINARY, expect_failure, expect_success};
use super::folder::Folder;
use super::inputs::number_message;
use super::services::SERVICES;

/// The end of a `CREATE TABLE` that lets a plain MergeTree deduplicate inserts.
pub(crate) const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";

/// Config by which a killed host leaves its group within seconds. More properties may follow it.
pub(crate) const SHORT_SESSION: &str =
    "[kafka.properties]\nsession.timeout.ms = 3000\nheartbeat.interval.ms = 200\n";

/// Dropping it drops the database, and prints the hosts' logs if the test has failed.
pub(crate) struct Rig {
    /// The random name of its database, its topic and its consumer group.
    pub(crate) name: String,
    pub(crate) brokers: Brokers,
    /// A client of its database, which goes through no proxy.
    pub(crate) sql: Sql,
    /// How many partitions the topic has.
    pub(crate) partitions: i32,
    /// Holds the config and the hosts' logs.
    pub(crate) folder: Folder,
    /// The `clickhouse.url` of the hosts that start from now on.
    pub(crate) url: String,
    /// Kept running, since a host may still use an earlier one.
    proxies: Vec<Server>,
}

impl Rig {
    /// An empty topic, database and config, on the shared servers.
    pub(crate) fn new(partitions: i32) -> Self {
        Self::with_topic_settings(partitions, &[])
    }

    pub(crate) fn with_topic_settings(partitions: i32, settings: &[(&str, &str)]) -> Self {
        let brokers = SERVICES.brokers.clone();
        Self::create(brokers, &SERVICES.sql, partitions, settings)
    }

    /// On the test's own Kafka, and the shared ClickHouse.
    pub(crate) fn on_kafka(brokers: Brokers, partitions: i32) -> Self {
        Self::create(brokers, &SERVICES.sql, partitions, &[])
    }

    /// On the test's own ClickHouse, and the shared Kafka.
    pub(crate) fn on_clickhouse(server: &Sql, partitions: i32) -> Self {
        Self::create(SERVICES.brokers.clone(), server, partitions, &[])
    }

    /// A rig whose stream has the column `n UInt64`, with a view and a table for each of `views`.
    /// `more_config` follows the keys of the last view.
    pub(crate) fn numbers(partitions: i32, views: &[&str], more_config: &str) -> Self {
        let rig = Self::new(partitions);
        let mut view_sections = String::new();
        for view in views {
            rig.create_table(view, "n UInt64, _partition UInt64, _offset UInt64");
            view_sections += &format!("[[stream.view]]\nname = '{view}'\n");
        }
        rig.configure_stream(&format!(
            "columns = 'n UInt64'\n{view_sections}{more_config}"
        ));
        rig
    }

    fn create(brokers: Brokers, server: &Sql, partitions: i32, settings: &[(&str, &str)]) -> Self {
        let name = format!("t{:012x}", fastrand::u64(..1 << 48));
        let partitions = brokers.create_topic(&name, partitions, settings).unwrap();
        let sql = server.create_database(&name).unwrap();
        Self {
            name,
            brokers,
            sql,
            partitions,
            folder: Folder::new(),
            url: server.url.clone(),
            proxies: Vec::new(),
        }
    }

    // The config

    /// Writes a config of the rig's servers, followed by `sections`.
    pub(crate) fn configure(&self, sections: &str) {
        let servers = "kafka.brokers = '${KAFKA_BROKERS}'\n\
                       clickhouse.url = '${CLICKHOUSE_URL}'\n\
                       clickhouse.database = '${CLICKHOUSE_DATABASE}'";
        let config = format!("{servers}\nadmin.listen = '127.0.0.1:0'\n{sections}");
        self.folder.write_config(&config);
    }

    /// Writes a config with one stream, `s`, on the rig's topic. `keys` follows the stream's own
    /// keys. Unless it says otherwise, the stream has `flush = '100ms'`.
    pub(crate) fn configure_stream(&self, keys: &str) {
        let name = &self.name;
        let flush = if keys.contains("flush =") {
            ""
        } else {
            "flush = '100ms'"
        };
        self.configure(&format!(
            "[[stream]]\nname = 's'\ntopics = '{name}'\ngroup = '{name}'\n{flush}\n{keys}"
        ));
    }

    /// Replaces the first `old` in the config, which must have one.
    pub(crate) fn edit_config(&self, old: &str, new: &str) {
        let config = self.folder.read_config();
        assert_has(&config, &[old]);
        self.folder.write_config(&config.replacen(old, new, 1));
    }

    /// Adds to the end of the config.
    pub(crate) fn extend_config(&self, text: &str) {
        let config = self.folder.read_config();
        self.folder.write_config(&format!("{config}\n{text}\n"));
    }

    /// Changes the default flush interval of [`Self::configure_stream`]. With `"1h"`, a block is
    /// inserted only when it is full or the host stops.
    pub(crate) fn set_flush(&self, interval: &str) {
        self.edit_config("100ms", interval);
    }

    /// Adds a stream with `n UInt64`, and a view and a table of the same name. Returns its new
    /// topic, which has one partition.
    pub(crate) fn add_number_stream(&self, name: &str) -> String {
        let topic = format!("{}-{name}", self.name);
        self.brokers.create_topic(&topic, 1, &[]).unwrap();
        self.create_table(name, "n UInt64");
        self.extend_config(&format!(
            "[[stream]]\nname = '{name}'\ntopics = '{topic}'\ngroup = '{topic}'\n\
             flush = '100ms'\nview = [{{ name = '{name}' }}]"
        ));
        topic
    }

    // ClickHouse

    /// Creates an unsorted MergeTree table that deduplicates inserts.
    pub(crate) fn create_table(&self, name: &str, columns: &str) {
        self.query(&format!(
            "CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY tuple() {WINDOW}"
        ));
    }

    /// Runs one statement. Returns its result, as TSV unless it names a format.
    #[track_caller]
    pub(crate) fn query(&self, statement: &str) -> String {
        self.sql.run(statement).unwrap()
    }

    /// Counts the rows of a table, whose name may be followed by a `WHERE`.
    #[track_caller]
    pub(crate) fn count(&self, table: &str) -> usize {
        self.sql.count(table).unwrap()
    }

    #[track_caller]
    pub(crate) fn count_dead_letters(&self) -> usize {
        self.count("weirhouse_dead_letters")
    }

    pub(crate) fn server_version(&self) -> String {
        self.query("SELECT version()")
    }

    /// Whether the server has years beyond 1900 to 2299, as 24.8 and 25.8 do not.
    pub(crate) fn has_full_calendar(&self) -> bool {
        self.query("SELECT toDate32('2300-01-01')") == "2300-01-01"
    }

    /// Waits until the table has at least this many rows.
    #[track_caller]
    pub(crate) fn wait_for_rows(&self, table: &str, rows: usize) {
        let what = format!("{rows} rows in {table}");
        wait_for(&what, || self.count(table) >= rows);
    }

    /// Asserts that the column `n` has each of the numbers below `end` exactly once.
    #[track_caller]
    pub(crate) fn assert_numbers(&self, table: &str, end: u64) {
        let totals = self.query(&format!(
            "SELECT count(), uniqExact(n), max(n) + 1 FROM {table}"
        ));
        assert_eq!(totals, format!("{end}\t{end}\t{end}"), "{table}");
    }

    /// Puts a proxy between ClickHouse and the hosts that start from now on. `reply_to` returns the
    /// HTTP response to each insert. Other requests pass.
    pub(crate) fn proxy(
        &mut self,
        reply_to: impl Fn(Insert<'_>) -> Vec<u8> + Send + Sync + 'static,
    ) {
        let proxy = xtask::proxy::proxy(&self.sql.url, reply_to).unwrap();
        self.url = proxy.url();
        self.proxies.push(proxy);
    }

    /// Lets the hosts that start from now on talk to ClickHouse directly again.
    pub(crate) fn bypass_proxy(&mut self) {
        self.url = self.sql.url.clone();
    }

    // Kafka

    /// Sends the messages to the topic's partitions in turn, beginning with partition 0.
    pub(crate) fn produce(&self, messages: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.brokers
            .produce(&self.name, self.partitions, messages)
            .unwrap();
    }

    /// Sends `{"n":…}` for each number.
    pub(crate) fn produce_numbers(&self, numbers: Range<u64>) {
        self.produce(numbers.map(number_message));
    }

    /// Sends `{"n":…}` for each number, all to partition 0 of `topic`.
    pub(crate) fn produce_numbers_to(&self, topic: &str, numbers: Range<u64>) {
        let messages = numbers.map(number_message);
        self.brokers.produce(topic, 1, messages).unwrap();
    }

    /// Removes the messages of partition 0 below this offset, as retention would.
    pub(crate) fn delete_records_before(&self, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets
            .add_partition_offset(&self.name, 0, Offset::Offset(offset))
            .unwrap();
        self.brokers
            .admin(async |admin, options| admin.delete_records(&offsets, options).await)
            .unwrap()
            .unwrap();
    }

    /// The sum of the group's committed offsets. A partition that has none counts as 0.
    pub(crate) fn committed(&self) -> i64 {
        self.commits()
            .into_iter()
            .map(|(offset, _)| offset.max(0))
            .sum()
    }

    /// Waits until [`Self::committed`] is exactly `total`.
    #[track_caller]
    pub(crate) fn wait_for_commit(&self, total: i64) {
        let what = format!("the committed offsets to add up to {total}");
        wait_for(&what, || self.committed() == total);
    }

    /// Commits an offset and metadata for each partition from 0 on, as another consumer would.
    pub(crate) fn commit(&self, commits: &[(i64, String)]) {
        self.brokers
            .commit(&self.name, &self.name, commits)
            .unwrap();
    }

    /// Each partition's commit metadata, which is empty where no host has committed.
    pub(crate) fn metadata(&self) -> Vec<Metadata> {
        let topic = TopicName::new(&self.name);
        self.commits()
            .into_iter()
            .map(|(_, text)| Metadata::decode(text.as_bytes(), topic, &[]).unwrap())
            .map(Option::unwrap_or_default)
            .collect()
    }

    /// The sum of a view's cursors over the partitions.
    pub(crate) fn cursor_total(&self, view: &str) -> i64 {
        self.metadata()
            .iter()
            .filter_map(|metadata| metadata.cursors.get(view))
            .map(|cursor| cursor.offset)
            .sum()
    }

    /// Each partition's offset, which is -1 if it has none, and its metadata.
    fn commits(&self) -> Vec<(i64, String)> {
        self.brokers
            .committed(&self.name, &self.name, self.partitions)
            .unwrap()
    }

    // Commands and hosts

    /// `weirhouse` with the rig's config and servers. `arguments` is split at spaces.
    pub(crate) fn command(&self, arguments: &str) -> Command {
        let sql = Sql {
            url: self.url.clone(),
            ..self.sql.clone()
        };
        let binary = Path::new(BINARY);
        let config = self.folder.config_path();
        let mut command = xtask::clicks::host(binary, &config, &self.brokers, &self.name, &sql);
        command.args(arguments.split(' '));
        command
    }

    /// Runs a `weirhouse` command that must succeed, and returns what it printed.
    #[track_caller]
    pub(crate) fn run(&self, arguments: &str) -> String {
        expect_success(&mut self.command(arguments))
    }

    /// Runs a `weirhouse` command that must fail, and returns what it printed.
    #[track_caller]
    pub(crate) fn run_failing(&self, arguments: &str) -> String {
        expect_failure(&mut self.command(arguments))
    }

    /// Starts a command in the background, with its log in the rig's folder.
    pub(crate) fn spawn(&self, command: &mut Command) -> Process {
        let log_name = format!("{}.log", fastrand::u64(..));
        Process::spawn(command, &self.folder.path().join(log_name)).unwrap()
    }

    /// Starts a host, and does not wait for it to be ready.
    pub(crate) fn start(&self) -> Process {
        self.spawn(&mut self.command("run"))
    }

    /// Starts a host, and waits until it has its partitions. Also returns its admin address.
    pub(crate) fn start_with_admin(&self) -> (Process, String) {
        let mut host = self.start();
        let address = admin_address(&mut host);
        wait_for_log(&mut host, " assigned ");
        (host, address)
    }

    /// Starts a shell script in the rig's folder. In it, `"$@"` runs a host.
    pub(crate) fn start_in_shell(&self, script: &str) -> Process {
        let host = self.command("run");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script, "sh"])
            .arg(host.get_program())
            .args(host.get_args())
            .current_dir(self.folder.path());
        for (name, value) in host.get_envs() {
            if let Some(value) = value {
                shell.env(name, value);
            }
        }
        self.spawn(&mut shell)
    }

    /// Runs a host until it has stored all that the topic has. Returns its log.
    #[track_caller]
    pub(crate) fn catch_up(&self) -> String {
        self.run_until_caught_up(0)
    }

    /// Runs a host that must fail to catch up, as it does when a view is held. Returns its log.
    #[track_caller]
    pub(crate) fn fail_to_catch_up(&self) -> String {
        self.run_until_caught_up(1)
    }

    #[track_caller]
    fn run_until_caught_up(&self, exit_code: i32) -> String {
        let mut host = self.spawn(&mut self.command("run --until-caught-up"));
        let status = host.wait().unwrap();
        let log = host.log();
        assert_eq!(status.code(), Some(exit_code), "{log}");
        log
    }

    fn print_logs(&self) {
        for file in self.folder.path().read_dir().unwrap().flatten() {
            let path = file.path();
            if path.extension().is_some_and(|extension| extension == "log") {
                let log = std::fs::read_to_string(path).unwrap_or_default();
                eprintln!("--- a host's log:\n{log}");
            }
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_logs();
        }
        // The test may have stopped the server.
        let _ = self.sql.run(&format!("DROP DATABASE {}", self.name));
    }
}
