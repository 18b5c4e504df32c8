//! Child processes that never outlive their parent.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::procfs;
pub use crate::procfs::ThreadTime;
use crate::wait::wait_for;

/// How often [`Process::measure`] looks at the process.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);

/// Runs a command to its end, and fails unless it succeeds.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}

/// A process in the background, whose output goes to a log file.
///
/// It is killed when this is dropped. On Linux it also dies with the *thread* that started it, so
/// that a test that is killed leaves no server behind.
pub struct Process {
    child: Child,
    log_file: PathBuf,
}

/// What a process took from its start to its end.
pub struct Usage {
    /// User and kernel time, over all its threads.
    pub cpu_seconds: f64,
    /// The most resident memory, as last seen before it ended.
    pub peak_mib: f64,
}

impl Process {
    /// Starts the command. Its stdout and stderr are appended to `log_file`, so a process that is
    /// started again keeps its earlier log.
    pub fn spawn(command: &mut Command, log_file: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log_file)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        #[cfg(target_os = "linux")]
        kill_when_this_thread_ends(command);

        let child = command
            .spawn()
            .with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self {
            child,
            log_file: log_file.to_owned(),
        })
    }

    /// All that is in its log file so far, or nothing if that cannot be read.
    pub fn log(&self) -> String {
        let bytes = fs::read(&self.log_file).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Sends a signal, such as `libc::SIGSTOP`, unless the process has ended.
    pub fn signal(&mut self, signal: i32) {
        let is_running = matches!(self.child.try_wait(), Ok(None));
        if is_running {
            // SAFETY: the child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.child.id() as i32, signal) };
        }
    }

    /// Fails, with its log, if it has ended.
    pub fn ensure_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("a process ended early ({status}):\n{}", self.log()),
            None => Ok(()),
        }
    }

    /// Waits for it to end. Fails, with its log, if that takes longer than
    /// [`WAIT_LIMIT`](crate::wait::WAIT_LIMIT).
    pub fn wait(&mut self) -> Result<ExitStatus> {
        let ended = wait_for("a process to end", || Ok(self.child.try_wait()?.is_some()));
        ended.with_context(|| self.log())?;
        Ok(self.child.wait()?)
    }

    /// Asks it to stop with SIGTERM, and waits until it has.
    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.signal(libc::SIGTERM);
        self.wait()
    }

    /// Its user and kernel time so far, to a hundredth of a second. Linux only.
    pub fn cpu_seconds(&self) -> Result<f64> {
        procfs::cpu_seconds(self.child.id())
    }

    /// Its most resident memory so far, in MiB, or `None` once it has ended. Linux only.
    pub fn peak_memory(&self) -> Option<f64> {
        procfs::peak_memory_mib(self.child.id())
    }

    /// How many threads it has now. Linux only.
    pub fn threads(&self) -> Result<usize> {
        procfs::thread_count(self.child.id())
    }

    /// The CPU time of each thread that it has now. Linux only.
    pub fn thread_times(&self) -> Vec<ThreadTime> {
        procfs::thread_times(self.child.id())
    }

    /// Waits, with no time limit, for it to succeed, and calls `sample` often until then. Linux only.
    pub fn measure(&mut self, mut sample: impl FnMut(&Self)) -> Result<Usage> {
        // A process that has ended shows no memory, so the peak must be read while it runs.
        let mut peak_mib = 0.0;
        while let Some(peak_so_far) = self.peak_memory() {
            peak_mib = peak_so_far;
            sample(self);
            thread::sleep(SAMPLE_INTERVAL);
        }

        // Its times last until it is reaped, so they are read before `wait`.
        let cpu_seconds = self.cpu_seconds()?;
        let status = self.wait()?;
        ensure!(
            status.success(),
            "a process failed ({status}):\n{}",
            self.log()
        );
        Ok(Usage {
            cpu_seconds,
            peak_mib,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(target_os = "linux")]
fn kill_when_this_thread_ends(command: &mut Command) {
    use std::os::unix::process::CommandExt;

    // SAFETY: the hook only calls `prctl`, which takes no lock and allocates nothing, and so is
    // safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        });
    }
}
