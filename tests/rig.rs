//! One test's database, topic, group and folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};

use weirhouse_ledger::Metadata;
use weirhouse_model::TopicName;
use xtask::clickhouse::{ClickHouse, Sql};
use xtask::http::Server;
use xtask::kafka::{Brokers, Kafka};
use xtask::process::Process;
use xtask::proxy::Insert;

pub const BINARY: &str = env!("CARGO_BIN_EXE_weirhouse");
pub const WINDOW: &str = "SETTINGS non_replicated_deduplication_window = 1000";

static SERVICES: LazyLock<(Brokers, Sql)> = LazyLock::new(|| {
    if let (Ok(address), Ok(url)) = (
        std::env::var("KAFKA_BROKERS"),
        std::env::var("CLICKHOUSE_URL"),
    ) {
        return (
            Brokers {
                address,
                built_in: std::env::var_os("KAFKA_IS_BUILT_IN").is_some(),
            },
            Sql::new(&url),
        );
    }
    // They die with the thread that started them, so it must last as long as the tests.
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (kafka, server) = (Kafka::start().unwrap(), ClickHouse::start().unwrap());
        sender.send((kafka.brokers(), server.sql())).unwrap();
        loop {
            std::thread::park();
        }
    });
    receiver.recv().unwrap()
});

pub fn plugin(name: &str) -> PathBuf {
    let path = xtask::tools::root().join(format!("target/plugins/{name}.wasm"));
    assert!(
        path.exists(),
        "run `cargo xtask test`, which builds the plugins first"
    );
    path
}

/// A file of other people's, which is never committed. Without it the test is skipped, and says so.
pub fn shared_data(name: &str) -> Option<String> {
    let text = std::fs::read_to_string(xtask::tools::root().join("../shared/data").join(name)).ok();
    if text.is_none() {
        // Written past the harness's capture, so that it shows.
        std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("SKIPPED: ../shared/data/{name} is absent\n").as_bytes(),
        )
        .unwrap();
    }
    text
}

pub fn from_hex(text: &str) -> Vec<u8> {
    let byte = |start: usize| u8::from_str_radix(&text[start..start + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

#[track_caller]
pub fn wait_for(what: &str, mut holds: impl FnMut() -> bool) {
    xtask::process::wait_for(what, || Ok(holds())).unwrap();
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// A command's stdout and stderr, if it ended as expected.
#[track_caller]
pub fn output(command: &mut Command, succeeds: bool) -> String {
    let output = command.output().unwrap();
    let text = format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(output.status.code(), Some(i32::from(!succeeds)), "{text}");
    text
}

/// A folder with a config, for the commands that need no server.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn new(config: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("weirhouse.toml", config);
        folder
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .env("STATE_DIRECTORY", xtask::tools::target().join("state"));
        command
    }

    /// The JSON lines of `try` on this input.
    pub fn try_on(&self, input: impl AsRef<[u8]>, flags: &str) -> Vec<serde_json::Value> {
        self.write("input", input);
        let text = output(
            &mut self.command(format!("try input --json {flags}").trim()),
            true,
        );
        text.lines()
            .filter(|line| line.starts_with('{'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// A switch that a proxy's threads can read.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn set(&self, value: bool) -> bool {
        self.0.swap(value, Ordering::SeqCst)
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    pub fn wait_until_cleared(&self) {
        wait_for("a flag to be cleared", || !self.is_set());
    }

    pub fn wait(&self) {
        wait_for("a flag", || self.is_set());
    }
}

pub struct Rig {
    /// Of its database, its topic and its group.
    pub name: String,
    pub brokers: Brokers,
    pub sql: Sql,
    pub partitions: i32,
    pub folder: Folder,
    /// What the host is given as ClickHouse's URL.
    pub url: String,
    proxies: Vec<Server>,
}

impl Rig {
    pub fn new(partitions: i32) -> Self {
        Self::with_topic_settings(partitions, &[])
    }

    pub fn with_topic_settings(partitions: i32, settings: &[(&str, &str)]) -> Self {
        Self::on(None, None, partitions, settings)
    }

    /// On servers of the test's own, where given.
    pub fn on(
        brokers: Option<Brokers>,
        server: Option<Sql>,
        partitions: i32,
        settings: &[(&str, &str)],
    ) -> Self {
        let (brokers, server) = (
            brokers.unwrap_or_else(|| SERVICES.0.clone()),
            server.unwrap_or_else(|| SERVICES.1.clone()),
        );
        let name = format!("t{:012x}", fastrand::u64(..1 << 48));
        let (partitions, sql) = (
            brokers.create_topic(&name, partitions, settings).unwrap(),
            server.create_database(&name).unwrap(),
        );
        Self {
            name,
            brokers,
            url: server.url,
            sql,
            partitions,
            folder: Folder::new(""),
            proxies: Vec::new(),
        }
    }

    /// A rig whose stream has `n UInt64`, with a table and a view for each name.
    pub fn numbers(partitions: i32, views: &[&str], rest: &str) -> Self {
        let rig = Self::new(partitions);
        views
            .iter()
            .for_each(|view| rig.table(view, "n UInt64, _partition UInt64, _offset UInt64"));
        let views: String = views
            .iter()
            .map(|view| format!("[[stream.view]]\nname = '{view}'\n"))
            .collect();
        rig.stream(&format!("columns = 'n UInt64'\n{views}{rest}"));
        rig
    }

    pub fn table(&self, name: &str, columns: &str) {
        self.query(&format!(
            "CREATE TABLE {name} ({columns}) ENGINE = MergeTree ORDER BY tuple() {WINDOW}"
        ));
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        self.sql.run(sql).unwrap()
    }

    #[track_caller]
    pub fn count(&self, table: &str) -> usize {
        self.sql.count(table).unwrap()
    }

    /// Whether the server has years beyond 1900 to 2299, as 24.8 and 25.8 do not.
    pub fn has_full_calendar(&self) -> bool {
        self.query("SELECT toDate32('2300-01-01')") == "2300-01-01"
    }

    pub fn config(&self, text: &str) {
        let servers = "kafka.brokers = '${KAFKA_BROKERS}'\nclickhouse.url = '${CLICKHOUSE_URL}'\nclickhouse.database = '${CLICKHOUSE_DATABASE}'";
        self.folder.write(
            "weirhouse.toml",
            format!("{servers}\nadmin.listen = '127.0.0.1:0'\n{text}"),
        );
    }

    /// A config with one stream on the rig's topic. `rest` goes on from the stream's keys.
    pub fn stream(&self, rest: &str) {
        let flush = if rest.contains("flush =") {
            ""
        } else {
            "flush = '100ms'"
        };
        self.config(&format!(
            "[[stream]]\nname = 's'\ntopics = '{0}'\ngroup = '{0}'\n{flush}\n{rest}",
            self.name
        ));
    }

    pub fn edit_config(&self, old: &str, new: &str) {
        let config = std::fs::read_to_string(self.config_path()).unwrap();
        assert_has(&config, &[old]);
        self.folder
            .write("weirhouse.toml", config.replacen(old, new, 1));
    }

    fn config_path(&self) -> PathBuf {
        self.folder.0.path().join("weirhouse.toml")
    }

    /// Puts a proxy between the hosts started from now on and ClickHouse.
    pub fn proxy(&mut self, decide: impl Fn(Insert<'_>) -> Vec<u8> + Send + Sync + 'static) {
        let proxy = xtask::proxy::proxy(&self.sql.url, decide).unwrap();
        self.url = proxy.url();
        self.proxies.push(proxy);
    }

    pub fn produce(&self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.brokers
            .produce(&self.name, self.partitions, values)
            .unwrap();
    }

    pub fn produce_numbers(&self, numbers: std::ops::Range<u64>) {
        self.produce(numbers.map(|n| format!("{{\"n\":{n}}}")));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let sql = Sql {
            url: self.url.clone(),
            ..self.sql.clone()
        };
        let mut command = xtask::clicks::host(
            Path::new(BINARY),
            &self.config_path(),
            &self.brokers,
            &self.name,
            &sql,
        );
        command.args(arguments.split(' '));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        Process::spawn(
            command,
            &self
                .folder
                .0
                .path()
                .join(format!("{}.log", fastrand::u64(..))),
        )
        .unwrap()
    }

    /// Runs the host as `"$@"` of a shell script, in the rig's folder.
    pub fn start_in_shell(&self, script: &str) -> Process {
        let host = self.command("run");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", script, "sh"])
            .arg(host.get_program())
            .args(host.get_args());
        shell.envs(
            host.get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        self.spawn(shell.current_dir(self.folder.0.path()))
    }

    /// Adds to the end of the config.
    pub fn extend_config(&self, text: &str) {
        let config = std::fs::read_to_string(self.config_path()).unwrap();
        self.folder
            .write("weirhouse.toml", format!("{config}\n{text}\n"));
    }

    /// Adds a stream with `n UInt64`, a topic of one partition, and a view and a table of its name. Returns the topic.
    pub fn add_number_stream(&self, name: &str) -> String {
        let topic = format!("{}-{name}", self.name);
        self.brokers.create_topic(&topic, 1, &[]).unwrap();
        self.table(name, "n UInt64");
        self.extend_config(&format!(
            "[[stream]]\nname = '{name}'\ntopics = '{topic}'\ngroup = '{topic}'\nflush = '100ms'\nview = [{{ name = '{name}' }}]"
        ));
        topic
    }

    pub fn produce_numbers_to(&self, topic: &str, numbers: std::ops::Range<u64>) {
        self.brokers
            .produce(topic, 1, numbers.map(|n| format!("{{\"n\":{n}}}")))
            .unwrap();
    }

    pub fn start(&self) -> Process {
        self.spawn(&mut self.command("run"))
    }

    /// Also gives its admin server's address, once it has its partitions.
    pub fn start_with_admin(&self) -> (Process, String) {
        let mut host = self.start();
        let address = admin_address(&mut host);
        wait_for_log(&mut host, " assigned ");
        (host, address)
    }

    #[track_caller]
    pub fn run(&self, arguments: &str, succeeds: bool) -> String {
        output(&mut self.command(arguments), succeeds)
    }

    /// Does what retention does to partition 0.
    pub fn delete_records(&self, before: i64) {
        let mut list = rdkafka::TopicPartitionList::new();
        list.add_partition_offset(&self.name, 0, rdkafka::Offset::Offset(before))
            .unwrap();
        self.brokers
            .admin(async |admin, options| admin.delete_records(&list, options).await)
            .unwrap()
            .unwrap();
    }

    /// Runs `--until-caught-up`, and returns the log.
    #[track_caller]
    pub fn catch_up_or_fail(&self, succeeds: bool) -> String {
        let mut host = self.spawn(&mut self.command("run --until-caught-up"));
        assert_eq!(
            host.wait().unwrap().code(),
            Some(i32::from(!succeeds)),
            "{}",
            host.log()
        );
        host.log()
    }

    #[track_caller]
    pub fn catch_up(&self) -> String {
        self.catch_up_or_fail(true)
    }

    /// The sum of the committed offsets.
    pub fn committed(&self) -> i64 {
        self.brokers
            .committed(&self.name, &self.name, self.partitions)
            .unwrap()
            .iter()
            .map(|entry| entry.0.max(0))
            .sum()
    }

    pub fn metadata(&self) -> Vec<Metadata> {
        let committed = self
            .brokers
            .committed(&self.name, &self.name, self.partitions)
            .unwrap();
        committed
            .iter()
            .map(|entry| {
                Metadata::decode(entry.1.as_bytes(), TopicName::new(&self.name), &[])
                    .unwrap()
                    .unwrap_or_default()
            })
            .collect()
    }

    #[track_caller]
    pub fn wait_for_rows(&self, table: &str, rows: usize) {
        wait_for(&format!("{rows} rows in {table}"), || {
            self.count(table) >= rows
        });
    }

    /// The table has each of the numbers below `end` exactly once.
    #[track_caller]
    pub fn assert_numbers(&self, table: &str, end: u64) {
        assert_eq!(
            self.query(&format!(
                "SELECT count(), uniqExact(n), max(n) + 1 FROM {table}"
            )),
            format!("{end}\t{end}\t{end}"),
            "{table}"
        );
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let logs = std::fs::read_dir(self.folder.0.path())
            .unwrap()
            .flatten()
            .map(|file| file.path());
        for log in logs.filter(|path| {
            std::thread::panicking() && path.extension().is_some_and(|extension| extension == "log")
        }) {
            eprintln!(
                "--- a host's log:\n{}",
                std::fs::read_to_string(log).unwrap_or_default()
            );
        }
        let _ = self.sql.run(&format!("DROP DATABASE {}", self.name));
    }
}

#[track_caller]
pub fn wait_for_log(host: &mut Process, text: &str) {
    wait_for(text, || {
        host.log().contains(text) || host.ensure_running().is_err()
    });
    assert_has(&host.log(), &[text]);
}

/// Waits until the admin server listens.
pub fn admin_address(host: &mut Process) -> String {
    const BEFORE: &str = "is listening address=";
    wait_for_log(host, BEFORE);
    host.log()
        .split(BEFORE)
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .into()
}
