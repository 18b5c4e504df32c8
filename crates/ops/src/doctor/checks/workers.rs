//! Checks whether each host has enough workers.

use std::fmt;

use weirhouse_runtime::telemetry::HostStatus;

use crate::doctor::facts::{Facts, RECENT_SECONDS};
use crate::doctor::verdict::{CheckError, Finding, Severity, Verdict};

const MINUTE: f64 = 60.0;
/// How much of its past a host reports.
const HISTORY_SECONDS: f64 = 12.0 * 60.0 * MINUTE;

/// A minute is busy if the workers work for at least this share of it.
const BUSY_SHARE: f64 = 0.8;
/// A host is idle if they work for less than this share on average.
const IDLE_SHARE: f64 = 0.1;
/// Batches starve if they wait longer than this for a worker, on average.
const STARVING_SECONDS: f64 = 0.5;

/// Finds the hosts whose workers are often busy, or keep batches waiting.
pub(super) fn worker_load(facts: &Facts<'_>) -> Result<Verdict, CheckError> {
    let add_capacity =
        "raise `host.workers` with the cores to match, add a host, or speed up the slowest plugin";
    let mut findings = Vec::new();
    let mut summaries = Vec::new();
    for hosted in facts.require_hosts()? {
        let object = format!("host {}", hosted.address);
        let load = Load::measure(hosted.host);
        let wait = recent_mean_wait(hosted.host);

        if wait > STARVING_SECONDS {
            findings.push(Finding {
                severity: Severity::Warning,
                object,
                evidence: format!("batches starve, waiting {wait:.1} s for a worker; {load}"),
                recommendation: add_capacity.into(),
            });
            continue;
        }
        match load.pattern() {
            Pattern::Sustained => findings.push(Finding {
                severity: Severity::Warning,
                object,
                evidence: load.to_string(),
                recommendation: add_capacity.into(),
            }),
            Pattern::Spiky => findings.push(Finding {
                severity: Severity::Info,
                object,
                evidence: load.to_string(),
                recommendation: "add workers only if the lag during those minutes matters".into(),
            }),
            Pattern::Moderate | Pattern::Idle => summaries.push(load.to_string()),
        }
    }
    Ok(Verdict::new(findings, summaries.join("; ")))
}

/// The seconds for which a recent job waited for a worker, on average.
fn recent_mean_wait(host: &HostStatus) -> f64 {
    let mut jobs = 0;
    let mut wait_seconds = 0.0;
    for minute in &host.pool {
        let ended_at = (minute.minute + 1) as f64 * MINUTE;
        if ended_at > host.now - RECENT_SECONDS {
            jobs += minute.jobs;
            wait_seconds += minute.wait_seconds;
        }
    }
    wait_seconds / jobs.max(1) as f64
}

/// How busy a host's workers have been. A share of 1 is all of them, all the time.
struct Load {
    workers: usize,
    minutes: f64,
    busy_minutes: f64,
    mean_share: f64,
    peak_share: f64,
}

enum Pattern {
    /// At least half of the minutes are busy.
    Sustained,
    /// Some minutes are busy.
    Spiky,
    Moderate,
    Idle,
}

impl Load {
    fn measure(host: &HostStatus) -> Self {
        let seconds = (host.now - host.started_at).clamp(1.0, HISTORY_SECONDS);
        let workers = host.workers.max(1);

        let mut busy_minutes = 0.0;
        let mut sum_of_shares = 0.0;
        let mut peak_share: f64 = 0.0;
        for minute in &host.pool {
            let share = minute.busy_seconds / (MINUTE * workers as f64);
            sum_of_shares += share;
            peak_share = peak_share.max(share);
            if share >= BUSY_SHARE {
                busy_minutes += 1.0;
            }
        }
        Self {
            workers,
            minutes: (seconds / MINUTE).ceil(),
            busy_minutes,
            mean_share: sum_of_shares * MINUTE / seconds,
            peak_share,
        }
    }

    fn pattern(&self) -> Pattern {
        if self.busy_minutes >= self.minutes / 2.0 {
            Pattern::Sustained
        } else if self.busy_minutes > 0.0 {
            Pattern::Spiky
        } else if self.mean_share < IDLE_SHARE {
            Pattern::Idle
        } else {
            Pattern::Moderate
        }
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = match self.pattern() {
            Pattern::Sustained => "sustained",
            Pattern::Spiky => "spiky",
            Pattern::Moderate => "moderate",
            Pattern::Idle => "idle",
        };
        let mean_percent = 100.0 * self.mean_share;
        let peak_percent = 100.0 * self.peak_share;
        let busy_percent = 100.0 * BUSY_SHARE;
        write!(
            formatter,
            "the use of {} workers over {} minutes is {pattern}: {mean_percent:.0}% on average, \
             {peak_percent:.0}% at the peak, and {} minutes over {busy_percent:.0}%",
            self.workers, self.minutes, self.busy_minutes
        )
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_runtime::telemetry::{PoolMinute, StreamStatus};

    use super::*;

    const MINUTES: u64 = 720;

    /// The verdict on twelve hours of two workers, the last `busy_minutes` of them at full load.
    ///
    /// Each minute has ten jobs, which wait for `wait_seconds` in all.
    fn check_host(busy_minutes: u64, wait_seconds: f64) -> Verdict {
        let first_busy_minute = MINUTES - busy_minutes;
        let pool = (0..MINUTES).map(|minute| PoolMinute {
            minute,
            jobs: 10,
            busy_seconds: if minute >= first_busy_minute {
                118.0
            } else {
                1.0
            },
            wait_seconds,
        });
        let host = HostStatus {
            now: MINUTES as f64 * MINUTE,
            workers: 2,
            pool: pool.collect(),
            ..HostStatus::default()
        };
        worker_load(&Facts::of_host(&host, &StreamStatus::default())).unwrap()
    }

    #[track_caller]
    fn assert_finds(verdict: &Verdict, severity: Severity, fragment: &str) {
        let finding = &verdict.findings()[0];
        assert_eq!(finding.severity, severity);
        assert!(finding.evidence.contains(fragment), "{finding:?}");
    }

    #[test]
    fn idle_workers_pass() {
        let verdict = check_host(0, 0.1);

        let Verdict::Passed { evidence } = verdict else {
            panic!("{verdict:?}");
        };
        assert!(evidence.contains("720 minutes is idle"), "{evidence}");
    }

    #[test]
    fn a_few_busy_minutes_are_only_noted() {
        let verdict = check_host(20, 0.1);

        assert_finds(&verdict, Severity::Info, "spiky");
    }

    #[test]
    fn mostly_busy_minutes_are_a_warning() {
        let verdict = check_host(400, 0.1);

        assert_finds(&verdict, Severity::Warning, "sustained");
    }

    #[test]
    fn long_waits_are_a_warning_however_few_minutes_are_busy() {
        let verdict = check_host(5, 20.0);

        assert_finds(&verdict, Severity::Warning, "waiting 2.0 s");
    }
}
