//! What a process has used, from Linux's `/proc`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// The unit of the times in `/proc/PID/stat`, which Linux calls `USER_HZ`.
const TICKS_PER_SECOND: f64 = 100.0;
/// Where `utime` is among the fields that follow the command's name. `stime` is the next.
const USER_TIME_FIELD: usize = 11;

/// The CPU time of one thread.
pub struct ThreadTime {
    /// The kernel's id for the thread.
    pub id: u32,
    /// The thread's name, which the kernel cuts to 15 bytes.
    pub name: String,
    /// How long it has run so far, in user and kernel mode together.
    pub cpu_seconds: f64,
}

/// User and kernel time together. It can be read until the process is reaped.
pub(crate) fn cpu_seconds(process_id: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{process_id}/stat"))?;
    parse_cpu_seconds(&stat).with_context(|| format!("there are no CPU times in {stat:?}"))
}

fn parse_cpu_seconds(stat: &str) -> Option<f64> {
    // The command's name is in parentheses, and may itself hold spaces and parentheses.
    let (_, after_name) = stat.rsplit_once(") ")?;
    let mut fields = after_name.split(' ').skip(USER_TIME_FIELD);
    let user_ticks: f64 = fields.next()?.parse().ok()?;
    let kernel_ticks: f64 = fields.next()?.parse().ok()?;
    Some((user_ticks + kernel_ticks) / TICKS_PER_SECOND)
}

/// The most resident memory so far. `None` once the process has ended.
pub(crate) fn peak_memory_mib(process_id: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let (_, after_label) = status.split_once("VmHWM:")?;
    let kib: f64 = after_label.split_whitespace().next()?.parse().ok()?;
    Some(kib / 1024.0)
}

pub(crate) fn thread_count(process_id: u32) -> Result<usize> {
    let tasks = fs::read_dir(format!("/proc/{process_id}/task"))?;
    Ok(tasks.count())
}

/// Leaves out any thread that ends while it is being read.
pub(crate) fn thread_times(process_id: u32) -> Vec<ThreadTime> {
    let Ok(tasks) = fs::read_dir(format!("/proc/{process_id}/task")) else {
        return Vec::new();
    };
    tasks
        .flatten()
        .filter_map(|task| thread_time(&task.path()))
        .collect()
}

fn thread_time(task_folder: &Path) -> Option<ThreadTime> {
    let id = task_folder.file_name()?.to_str()?.parse().ok()?;
    let name = fs::read_to_string(task_folder.join("comm")).ok()?;
    let schedstat = fs::read_to_string(task_folder.join("schedstat")).ok()?;
    let nanoseconds: f64 = schedstat.split(' ').next()?.parse().ok()?;
    Some(ThreadTime {
        id,
        name: name.trim_end().to_owned(),
        cpu_seconds: nanoseconds / 1e9,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_found_whatever_the_command_is_called() {
        let stat = "42 (odd) name) S 1 42 42 0 -1 4194304 100 0 0 0 150 25 7 7 20 0 1 0";

        let seconds = parse_cpu_seconds(stat);

        assert_eq!(seconds, Some(1.75));
    }
}
