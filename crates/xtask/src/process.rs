//! Child processes that never outlive us, and waiting for conditions.

use std::fs::File;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

/// Only a failure waits this long.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub fn wait_for(what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds()? {
        ensure!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        );
    }
    Ok(())
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// The first of two free loopback ports. They lie below the ephemeral range, so a restarted server finds its own again.
pub fn free_ports() -> Result<u16> {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let candidate = || {
        12_000
            + 2 * ((std::process::id() as u16 % 97 * 100 + NEXT.fetch_add(1, Ordering::Relaxed))
                % 9_900)
    };
    let is_free = |port: &u16| {
        [*port, port + 1]
            .iter()
            .all(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
    };
    (0..1000)
        .map(|_| candidate())
        .find(is_free)
        .context("there is no free port on loopback")
}

/// It is killed when dropped. On Linux it also dies with the thread that started it.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Its output is appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        #[cfg(target_os = "linux")]
        // SAFETY: `prctl` is safe to call between fork and exec.
        unsafe {
            command.pre_exec(|| Ok(_ = libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)));
        }
        let child = command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file)
            .spawn();
        Ok(Self {
            child: child.with_context(|| format!("cannot run {:?}", command.get_program()))?,
            log: log.into(),
        })
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into()
    }

    pub fn signal(&mut self, signal: i32) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.child.id() as i32, signal) };
        }
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("a process ended early ({status}):\n{}", self.log()),
            None => Ok(()),
        }
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("a process to end", || Ok(self.child.try_wait()?.is_some()))
            .with_context(|| self.log())?;
        Ok(self.child.wait()?)
    }

    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    /// CPU seconds so far. It needs Linux.
    pub fn cpu(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let ticks = stat
            .rsplit(") ")
            .next()
            .unwrap_or_default()
            .split(' ')
            .skip(11)
            .take(2);
        Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
    }

    /// The most resident memory so far, in MiB. It needs Linux.
    pub fn peak_memory(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        Some(
            status
                .split_once("VmHWM:")?
                .1
                .split_whitespace()
                .next()?
                .parse::<f64>()
                .ok()?
                / 1024.0,
        )
    }

    /// How many threads it has now. It needs Linux.
    pub fn threads(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/task", self.child.id()))?.count())
    }

    /// The threads that it has now. It needs Linux.
    pub fn thread_times(&self) -> Vec<ThreadTime> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.child.id()));
        let tasks = tasks.into_iter().flatten().flatten();
        tasks
            .filter_map(|task| ThreadTime::read(&task.path()))
            .collect()
    }

    /// Waits for it to succeed, and calls `watch` often until then. It needs Linux.
    pub fn measure(&mut self, mut watch: impl FnMut(&Self)) -> Result<Usage> {
        let mut peak_mib = 0.0;
        // A process that has ended has no memory, and keeps its times until it is reaped.
        while let Some(so_far) = self.peak_memory() {
            peak_mib = so_far;
            watch(self);
            std::thread::sleep(Duration::from_millis(20));
        }
        let cpu_seconds = self.cpu()?;
        ensure!(self.wait()?.success(), "it failed:\n{}", self.log());
        Ok(Usage {
            cpu_seconds,
            peak_mib,
        })
    }
}

/// What a process took from its start to its end.
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

pub struct ThreadTime {
    pub id: u32,
    pub name: String,
    pub cpu_seconds: f64,
}

impl ThreadTime {
    /// `None` if the thread has just ended.
    fn read(task: &Path) -> Option<Self> {
        let name = std::fs::read_to_string(task.join("comm")).ok()?;
        let times = std::fs::read_to_string(task.join("schedstat")).ok()?;
        let nanoseconds: f64 = times.split(' ').next()?.parse().ok()?;
        Some(Self {
            id: task.file_name()?.to_str()?.parse().ok()?,
            name: name.trim_end().into(),
            cpu_seconds: nanoseconds / 1e9,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
