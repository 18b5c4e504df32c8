//! One ZooKeeper server on loopback, for replicated ClickHouse tables and for old Kafka brokers.

use std::net::TcpStream;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::{Process, free_ports, wait_for};
use crate::tools;

pub struct ZooKeeper {
    pub process: Process,
    pub port: u16,
    folder: TempDir,
}

impl ZooKeeper {
    pub fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_ports()?;
        let config = format!(
            "clientPortAddress=127.0.0.1\nclientPort={port}\ndataDir={}\ntickTime=500\n\
             maxSessionTimeout=60000\nadmin.enableServer=false\nforceSync=no\n",
            folder.path().join("data").display()
        );
        std::fs::write(folder.path().join("zoo.cfg"), config)?;
        Ok(Self {
            process: Self::launch(&folder, port)?,
            port,
            folder,
        })
    }

    fn launch(folder: &TempDir, port: u16) -> Result<Process> {
        let main = "org.apache.zookeeper.server.ZooKeeperServerMain";
        let mut command = tools::java(&tools::zookeeper_jars()?, main);
        command.arg(folder.path().join("zoo.cfg"));
        let mut process = Process::spawn(&mut command, &folder.path().join("output.log"))?;
        wait_for("ZooKeeper to start", || {
            process.ensure_running()?;
            Ok(TcpStream::connect(("127.0.0.1", port)).is_ok())
        })?;
        Ok(process)
    }

    /// Starts it again on the same port and data, after its process has ended.
    pub fn restart(&mut self) -> Result<()> {
        self.process = Self::launch(&self.folder, self.port)?;
        Ok(())
    }
}
