//! One ZooKeeper server on loopback, for replicated ClickHouse tables and for old Kafka brokers.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use anyhow::Result;
use tempfile::TempDir;

use crate::ports::free_port_pair;
use crate::process::Process;
use crate::tools;
use crate::wait::wait_for;

const MAIN_CLASS: &str = "org.apache.zookeeper.server.ZooKeeperServerMain";
const CONFIG_FILE: &str = "zoo.cfg";

/// A running ZooKeeper. Dropping it kills the server and deletes its data.
pub struct ZooKeeper {
    process: Process,
    port: u16,
    folder: TempDir,
}

impl ZooKeeper {
    /// Starts it on a free port, and waits until it takes connections. It needs Java and Maven.
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_port_pair()?;
        let data_folder = folder.path().join("data");
        let config = format!(
            "clientPortAddress=127.0.0.1\n\
             clientPort={port}\n\
             dataDir={}\n\
             tickTime=500\n\
             maxSessionTimeout=60000\n\
             admin.enableServer=false\n\
             forceSync=no\n",
            data_folder.display()
        );
        fs::write(folder.path().join(CONFIG_FILE), config)?;

        Ok(Self {
            process: launch(folder.path(), port)?,
            port,
            folder,
        })
    }

    /// Starts it again on the same port and data. Its process must have ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = launch(self.folder.path(), self.port)?;
        Ok(())
    }

    /// The loopback port for its clients.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its process, to stop, freeze or kill.
    pub fn process_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn launch(folder: &Path, port: u16) -> Result<Process> {
    let jars = tools::zookeeper_jars()?;
    let mut command = tools::java(&jars, MAIN_CLASS);
    command.arg(folder.join(CONFIG_FILE));
    let mut process = Process::spawn(&mut command, &folder.join("output.log"))?;

    wait_for("ZooKeeper to start", || {
        process.ensure_running()?;
        Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
    })?;
    Ok(process)
}
