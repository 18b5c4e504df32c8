//! A ClickHouse server on loopback, and a small client.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::{Process, free_ports, wait_for};
use crate::tools;
use crate::versions::ClickHouseVersion;

/// The benchmark's Kafka engine gets the same short back-off as our readers.
const KAFKA_ENGINE: &str = "<kafka><fetch_queue_backoff_ms>5</fetch_queue_backoff_ms></kafka>";
/// A test needs a type that Weirhouse refuses, and 24.8 counts this one as experimental.
const ALLOW_DYNAMIC: &str = "<allow_experimental_dynamic_type>1</allow_experimental_dynamic_type>";
/// Several servers share the machine. Each would gather its metrics every second, and load minutes of merged parts at a restart.
const LESS_UPKEEP: &str = "<asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>\
    <merge_tree><old_parts_lifetime>10</old_parts_lifetime></merge_tree>";
/// The wheels shrink these pools, one of them to nothing.
const POOLS: [(&str, u32); 6] = [
    ("background_pool_size", 16),
    ("background_schedule_pool_size", 32),
    ("background_fetches_pool_size", 4),
    ("background_common_pool_size", 4),
    ("background_distributed_schedule_pool_size", 4),
    ("background_message_broker_schedule_pool_size", 16),
];

/// The real engine, from one of ClickHouse's own wheels.
pub struct ClickHouse {
    pub process: Process,
    command: Command,
    port: u16,
    folder: TempDir,
}

fn users_xml(default_profile: &str, more_users: &str) -> String {
    format!(
        "<clickhouse><profiles><default>{ALLOW_DYNAMIC}{default_profile}</default></profiles><users>\
         <default><password/><access_management>1</access_management></default>{more_users}</users></clickhouse>"
    )
}

fn launch(command: &mut Command, folder: &TempDir, port: u16) -> Result<Process> {
    let mut process = Process::spawn(command, &folder.path().join("output.log"))?;
    let sql = Sql::new(&format!("http://127.0.0.1:{port}"));
    wait_for("ClickHouse to start", || {
        process.ensure_running()?;
        Ok(sql.run("SELECT 1").is_ok())
    })?;
    Ok(process)
}

impl ClickHouse {
    pub fn start() -> Result<Self> {
        Self::with_users("")
    }

    /// With these users, as in users.xml, besides `default`. It is the only member of the cluster `here`.
    pub fn with_users(users: &str) -> Result<Self> {
        let port = free_ports()?;
        let config = format!(
            "{KAFKA_ENGINE}<remote_servers><here><shard><replica><host>127.0.0.1</host><port>{}</port>\
             </replica></shard></here></remote_servers>",
            port + 1
        );
        if ClickHouseVersion::chosen()? == ClickHouseVersion::V26_11 {
            Self::local_engine(port, &config, users)
        } else {
            Self::full_server(port, &config, users)
        }
    }

    /// From the `chdb-core` wheel, which cannot replicate.
    fn local_engine(port: u16, config: &str, users: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut config = config.to_owned();
        if !users.is_empty() {
            let path = folder.path().join("users.xml");
            std::fs::write(&path, users_xml("", users))?;
            config += &format!("<users_config>{}</users_config>", path.display());
        }
        let python = tools::python("clickhouse", &["chdb-core==26.11.1"])?.join("python");
        let mut command = Command::new(python);
        command
            .arg(tools::root().join("crates/xtask/clickhouse_server.py"))
            .arg(folder.path())
            .arg(port.to_string())
            .env("CLICKHOUSE_EXTRA_XML", config);
        Self::first_launch(command, folder, port)
    }

    /// From an older `chdb` wheel. `config` is added to its own, and the native port is the one after `port`.
    pub(crate) fn full_server(port: u16, config: &str, users: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let root = folder.path().display();
        let pools = POOLS
            .map(|(name, size)| format!("<{name}>{size}</{name}>"))
            .concat();
        let config = format!(
            "<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{port}</http_port><tcp_port>{}</tcp_port>\
             <path>{root}/data/</path><format_schema_path>{root}/schemas/</format_schema_path>\
             <users_config>{root}/users.xml</users_config><access_control_path>{root}/access/</access_control_path>\
             <logger><level>warning</level><console>1</console></logger>\
             <shutdown_wait_unfinished>1</shutdown_wait_unfinished><keep_alive_timeout>3</keep_alive_timeout>\
             <send_crash_reports><enabled>false</enabled></send_crash_reports>{pools}{LESS_UPKEEP}{config}</clickhouse>",
            port + 1
        );
        std::fs::create_dir(folder.path().join("schemas"))?;
        std::fs::write(folder.path().join("config.xml"), config)?;
        std::fs::write(folder.path().join("users.xml"), users_xml("", users))?;

        let wheel = ClickHouseVersion::chosen()?.full_server_wheel();
        let packages = ["--no-deps", &format!("chdb=={wheel}")];
        let python = tools::python(&format!("chdb-{wheel}"), &packages)?.join("python");
        let mut command = Command::new(python);
        command
            .arg(tools::root().join("crates/xtask/clickhouse_full_server.py"))
            .arg(folder.path().join("config.xml"))
            .current_dir(folder.path());
        Self::first_launch(command, folder, port)
    }

    fn first_launch(mut command: Command, folder: TempDir, port: u16) -> Result<Self> {
        // Without the second variable, the server asks a cloud's metadata service where it runs.
        command
            .env("TZ", "UTC")
            .env("AWS_EC2_METADATA_DISABLED", "true");
        Ok(Self {
            process: launch(&mut command, &folder, port)?,
            command,
            port,
            folder,
        })
    }

    /// Starts it again on the same port and data, after its process has ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = launch(&mut self.command, &self.folder, self.port)?;
        Ok(())
    }

    /// Replaces the default profile of a cluster's server, as in users.xml.
    pub fn set_profile(&self, profile: &str) -> Result<()> {
        std::fs::write(self.folder.path().join("users.xml"), users_xml(profile, ""))?;
        self.sql().run("SYSTEM RELOAD USERS")?;
        Ok(())
    }

    pub fn sql(&self) -> Sql {
        Sql::new(&format!("http://127.0.0.1:{}", self.port))
    }

    /// Where `format_schema` files go.
    pub fn schemas(&self) -> PathBuf {
        self.folder.path().join("schemas")
    }
}

#[derive(Clone)]
pub struct Sql {
    pub url: String,
    pub database: String,
}

impl Sql {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            database: "default".into(),
        }
    }

    /// Makes an empty database, and a client for it.
    pub fn create_database(&self, name: &str) -> Result<Self> {
        self.script(&format!(
            "DROP DATABASE IF EXISTS {name} SYNC;\nCREATE DATABASE {name} ENGINE = Atomic"
        ))?;
        Ok(Self {
            url: self.url.clone(),
            database: name.into(),
        })
    }

    pub fn bytes(&self, statement: &[u8]) -> Result<Vec<u8>> {
        let request = ureq::post(&self.url)
            .query("database", &self.database)
            .config()
            .http_status_as_error(false)
            .proxy(None)
            .build();
        let mut response = request.send(statement)?;
        let body = response
            .body_mut()
            .with_config()
            .limit(1 << 30)
            .read_to_vec()?;
        let start = String::from_utf8_lossy(&statement[..statement.len().min(300)]);
        ensure!(
            response.status() == 200,
            "{}\nin: {start}",
            String::from_utf8_lossy(&body)
        );
        Ok(body)
    }

    /// The reply without its last line end.
    pub fn run(&self, statement: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(statement.as_bytes())?)
            .trim_end_matches('\n')
            .into())
    }

    /// Statements that each end a line with a semicolon.
    pub fn script(&self, script: &str) -> Result<()> {
        script
            .split(";\n")
            .filter(|statement| !statement.trim().is_empty())
            .try_for_each(|statement| self.run(statement).map(drop))
    }

    pub fn count(&self, table: &str) -> Result<usize> {
        Ok(self.run(&format!("SELECT count() FROM {table}"))?.parse()?)
    }
}
