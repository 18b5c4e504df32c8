//! Starts ClickHouse from one of its own Python wheels, so that `pip` is all that it takes to install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::client::Sql;
use crate::ports::free_port_pair;
use crate::process::Process;
use crate::versions::ClickHouseVersion;
use crate::wait::wait_for;
use crate::{paths, tools};

/// A setting for the `<kafka>` section of a server's config. It gives the Kafka engine the same
/// short back-off as Weirhouse's readers have, so that the benchmark is fair.
pub const KAFKA_ENGINE_BACKOFF: &str = "<fetch_queue_backoff_ms>5</fetch_queue_backoff_ms>";

/// Tests make columns of the type `Dynamic`, which 24.8 counts as experimental.
const ALLOW_DYNAMIC: &str = "<allow_experimental_dynamic_type>1</allow_experimental_dynamic_type>";

/// Several servers share the machine. By default each would gather its metrics every second, and
/// load minutes of merged parts at a restart.
const LESS_UPKEEP: &str = "\
    <asynchronous_metrics_update_period_s>600</asynchronous_metrics_update_period_s>\
    <merge_tree><old_parts_lifetime>10</old_parts_lifetime></merge_tree>";

/// The wheels shrink these pools, one of them to nothing.
const POOL_SIZES: &str = "\
    <background_pool_size>16</background_pool_size>\
    <background_schedule_pool_size>32</background_schedule_pool_size>\
    <background_fetches_pool_size>4</background_fetches_pool_size>\
    <background_common_pool_size>4</background_common_pool_size>\
    <background_distributed_schedule_pool_size>4</background_distributed_schedule_pool_size>\
    <background_message_broker_schedule_pool_size>16</background_message_broker_schedule_pool_size>";

const USERS_FILE: &str = "users.xml";

/// A running server, of the [chosen](ClickHouseVersion::chosen) version. Dropping it kills the
/// server and deletes its data.
pub struct ClickHouse {
    process: Process,
    /// Kept for restarts.
    command: Command,
    http_port: u16,
    folder: TempDir,
}

impl ClickHouse {
    /// Starts it on a free port, and waits until it answers. The user `default` has no password.
    /// The server is the only member of a cluster named `here`.
    pub fn start() -> Result<Self> {
        Self::with_users("")
    }

    /// Like [`start`](Self::start), with more users. `users` is XML for `<users>` in `users.xml`.
    pub fn with_users(users: &str) -> Result<Self> {
        Self::with_users_and_kafka(users, "")
    }

    /// Like [`with_users`](Self::with_users). `kafka` is XML for the `<kafka>` section of the server's config.
    pub fn with_users_and_kafka(users: &str, kafka: &str) -> Result<Self> {
        let http_port = free_port_pair()?;
        let replica = replica_xml(http_port);
        let config = format!(
            "<kafka>{KAFKA_ENGINE_BACKOFF}{kafka}</kafka>\
             <remote_servers><here><shard>{replica}</shard></here></remote_servers>"
        );
        if ClickHouseVersion::chosen()? == ClickHouseVersion::V26_11 {
            Self::local_engine(http_port, &config, users)
        } else {
            Self::full_server(http_port, &config, users)
        }
    }

    /// Starts a full server, which has the system logs, with XML that is added to its config.
    pub fn full_with_config(extra_config: &str) -> Result<Self> {
        Self::full_server(free_port_pair()?, extra_config, "")
    }

    /// Starts the engine of the `chdb-core` wheel, which is recent but cannot replicate.
    fn local_engine(http_port: u16, extra_config: &str, users: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut extra_config = extra_config.to_owned();
        if !users.is_empty() {
            let users_file = folder.path().join(USERS_FILE);
            fs::write(&users_file, users_xml("", users))?;
            extra_config += &format!("<users_config>{}</users_config>", users_file.display());
        }

        let python_bin = tools::python("clickhouse", &["chdb-core==26.11.1"])?;
        let mut command = Command::new(python_bin.join("python"));
        command
            .arg(paths::root().join("crates/xtask/clickhouse_server.py"))
            .arg(folder.path())
            .arg(http_port.to_string())
            .env("CLICKHOUSE_EXTRA_XML", extra_config);
        Self::first_launch(command, folder, http_port)
    }

    /// Starts the full server of an older `chdb` wheel, which can replicate.
    pub(crate) fn full_server(http_port: u16, extra_config: &str, users: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let config_file = folder.path().join("config.xml");
        let config = full_server_xml(folder.path(), http_port, extra_config);
        fs::create_dir(folder.path().join("schemas"))?;
        fs::write(&config_file, config)?;
        fs::write(folder.path().join(USERS_FILE), users_xml("", users))?;

        let wheel = ClickHouseVersion::chosen()?.full_server_wheel();
        let pip_arguments = ["--no-deps", &format!("chdb=={wheel}")];
        let python_bin = tools::python(&format!("chdb-{wheel}"), &pip_arguments)?;
        let mut command = Command::new(python_bin.join("python"));
        command
            .arg(paths::root().join("crates/xtask/clickhouse_full_server.py"))
            .arg(config_file)
            .current_dir(folder.path());
        Self::first_launch(command, folder, http_port)
    }

    fn first_launch(mut command: Command, folder: TempDir, http_port: u16) -> Result<Self> {
        command.env("TZ", "UTC");
        // Without this, the server asks a cloud's metadata service where it runs.
        command.env("AWS_EC2_METADATA_DISABLED", "true");

        Ok(Self {
            process: launch(&mut command, folder.path(), http_port)?,
            command,
            http_port,
            folder,
        })
    }

    /// Starts it again on the same port and data. Its process must have ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = launch(&mut self.command, self.folder.path(), self.http_port)?;
        Ok(())
    }

    /// Replaces the default settings profile of a cluster's server. `profile` is XML, as in `users.xml`.
    pub fn set_profile(&self, profile: &str) -> Result<()> {
        fs::write(self.folder.path().join(USERS_FILE), users_xml(profile, ""))?;
        self.sql().run("SYSTEM RELOAD USERS")?;
        Ok(())
    }

    /// A client for its database `default`.
    pub fn sql(&self) -> Sql {
        client_for(self.http_port)
    }

    /// The folder in which it looks for `format_schema` files.
    pub fn schemas(&self) -> PathBuf {
        self.folder.path().join("schemas")
    }

    /// Its process, to measure.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// Its process, to stop, freeze or kill.
    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn launch(command: &mut Command, folder: &Path, http_port: u16) -> Result<Process> {
    let mut process = Process::spawn(command, &folder.join("output.log"))?;
    let sql = client_for(http_port);
    wait_for("ClickHouse to start", || {
        process.ensure_running()?;
        Ok(sql.run("SELECT 1").is_ok())
    })?;
    Ok(process)
}

fn client_for(http_port: u16) -> Sql {
    Sql::new(&format!("http://127.0.0.1:{http_port}"))
}

/// Where a server takes connections in the native protocol, as from the others of its cluster.
fn native_port(http_port: u16) -> u16 {
    http_port + 1
}

/// A server's entry in a shard of `<remote_servers>`.
pub(crate) fn replica_xml(http_port: u16) -> String {
    let port = native_port(http_port);
    format!("<replica><host>127.0.0.1</host><port>{port}</port></replica>")
}

fn full_server_xml(folder: &Path, http_port: u16, extra_config: &str) -> String {
    let folder = folder.display();
    let native_port = native_port(http_port);
    format!(
        "<clickhouse>\
           <listen_host>127.0.0.1</listen_host>\
           <http_port>{http_port}</http_port>\
           <tcp_port>{native_port}</tcp_port>\
           <path>{folder}/data/</path>\
           <format_schema_path>{folder}/schemas/</format_schema_path>\
           <users_config>{folder}/{USERS_FILE}</users_config>\
           <access_control_path>{folder}/access/</access_control_path>\
           <logger><level>warning</level><console>1</console></logger>\
           <shutdown_wait_unfinished>1</shutdown_wait_unfinished>\
           <keep_alive_timeout>3</keep_alive_timeout>\
           <send_crash_reports><enabled>false</enabled></send_crash_reports>\
           {POOL_SIZES}{LESS_UPKEEP}{extra_config}\
         </clickhouse>"
    )
}

fn users_xml(default_profile: &str, extra_users: &str) -> String {
    format!(
        "<clickhouse>\
           <profiles><default>{ALLOW_DYNAMIC}{default_profile}</default></profiles>\
           <users>\
             <default><password/><access_management>1</access_management></default>\
             {extra_users}\
           </users>\
         </clickhouse>"
    )
}
