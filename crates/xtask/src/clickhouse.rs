//! A ClickHouse server on loopback, and a small client.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::process::{Process, free_ports, wait_for};
use crate::tools;

/// The real engine, from ClickHouse's own `chdb-core` wheel.
pub struct ClickHouse {
    pub process: Process,
    port: u16,
    folder: TempDir,
}

impl ClickHouse {
    pub fn start() -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_ports()?);
        Ok(Self {
            process: Self::launch(&folder, port)?,
            port,
            folder,
        })
    }

    /// With these users, as in users.xml, besides `default`.
    pub fn with_users(users: &str) -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, free_ports()?);
        let default = "<default><password/><access_management>1</access_management></default>";
        std::fs::write(
            folder.path().join("users.xml"),
            format!(
                "<clickhouse><profiles><default/></profiles><users>{default}{users}</users></clickhouse>"
            ),
        )?;
        Ok(Self {
            process: Self::launch(&folder, port)?,
            port,
            folder,
        })
    }

    fn launch(folder: &TempDir, port: u16) -> Result<Process> {
        let mut command =
            Command::new(tools::python("clickhouse", &["chdb-core==26.11.1"])?.join("python"));
        command
            .arg(tools::root().join("crates/xtask/clickhouse_server.py"))
            .arg(folder.path())
            .arg(port.to_string());
        // The benchmark's Kafka engine gets the same short back-off as our readers.
        let kafka = "<kafka><fetch_queue_backoff_ms>5</fetch_queue_backoff_ms></kafka>";
        let replica = format!(
            "<replica><host>127.0.0.1</host><port>{}</port></replica>",
            port + 1
        );
        let cluster =
            format!("<remote_servers><here><shard>{replica}</shard></here></remote_servers>");
        let users = Some(folder.path().join("users.xml")).filter(|path| path.exists());
        let users = users.map_or(String::new(), |path| {
            format!("<users_config>{}</users_config>", path.display())
        });
        command
            .env("TZ", "UTC")
            .env("CLICKHOUSE_EXTRA_XML", format!("{kafka}{cluster}{users}"));
        let mut process = Process::spawn(&mut command, &folder.path().join("output.log"))?;
        let sql = Sql::new(&format!("http://127.0.0.1:{port}"));
        wait_for("ClickHouse to start", || {
            process
                .ensure_running()
                .map(|()| sql.run("SELECT 1").is_ok())
        })?;
        Ok(process)
    }

    /// Starts it again on the same port and data, after its process has ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = Self::launch(&self.folder, self.port)?;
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
