//! The check of the pool.

use super::Severity::{Info, Warning};
use super::facts::Facts;
use super::{RECENT, Verdict};

/// The share of the workers' time from which a minute counts as busy.
const BUSY: f64 = 0.8;

pub fn pool(facts: &Facts<'_>) -> Verdict {
    let (mut findings, mut uses) = (Vec::new(), Vec::new());
    for (address, host, _) in facts.hosts()? {
        let seconds = (host.now - host.started_at).clamp(1.0, 12.0 * 3600.0);
        let (minutes, workers) = ((seconds / 60.0).ceil(), host.workers.max(1) as f64);
        let shares = || {
            host.pool
                .iter()
                .map(|minute| minute.busy_seconds / (60.0 * workers))
        };
        let (busy, peak) = (
            shares().filter(|share| *share >= BUSY).count() as f64,
            shares().fold(0.0, f64::max),
        );
        let mean = shares().fold(0.0, |sum, share| sum + share) * 60.0 / seconds;
        let pattern = match () {
            () if busy >= minutes / 2.0 => "sustained",
            () if busy > 0.0 => "spiky",
            () if mean < 0.1 => "idle",
            () => "moderate",
        };
        let evidence = format!(
            "the use of {workers} workers over {minutes} minutes is {pattern}: {:.0}% on average, {:.0}% at the peak, and {busy} minutes over {:.0}%",
            100.0 * mean,
            100.0 * peak,
            100.0 * BUSY
        );
        let recent = host
            .pool
            .iter()
            .filter(|minute| (minute.minute + 1) as f64 * 60.0 > host.now - RECENT);
        let (jobs, waited) = recent.fold((0, 0.0), |sum, minute| {
            (sum.0 + minute.jobs, sum.1 + minute.wait_seconds)
        });
        let (object, wait) = (format!("host {address}"), waited / jobs.max(1) as f64);
        let cure = "raise `host.workers` with the cores to match, add a host, or speed up the slowest plugin";
        match pattern {
            _ if wait > 0.5 => findings.push(Warning.of(
                &object,
                format!("batches starve, waiting {wait:.1} s for a worker; {evidence}"),
                cure,
            )),
            "sustained" => findings.push(Warning.of(&object, evidence, cure)),
            "spiky" => findings.push(Info.of(
                &object,
                evidence,
                "add workers only if the lag during those minutes matters",
            )),
            _ => uses.push(evidence),
        }
    }
    Ok((findings, uses.join("; ")))
}

#[cfg(test)]
mod tests {
    use weirhouse_runtime::telemetry::{HostStatus, PoolMinute};

    use super::*;

    /// Twelve hours of two workers, the last `busy` minutes of them at full load.
    fn judge(busy: u64, wait_seconds: f64) -> (Option<String>, String) {
        let minute = |minute| PoolMinute {
            minute,
            jobs: 10,
            busy_seconds: if minute >= 720 - busy { 118.0 } else { 1.0 },
            wait_seconds,
        };
        let host = HostStatus {
            now: 43_200.0,
            workers: 2,
            pool: (0..720).map(minute).collect(),
            ..Default::default()
        };
        let (findings, evidence) =
            pool(&Facts::of_host(host.now, &host, &Default::default())).unwrap();
        (
            findings
                .first()
                .map(|finding| format!("{:?} {}", finding.severity, finding.evidence)),
            evidence,
        )
    }

    #[test]
    fn the_pool_is_idle_spiky_sustained_or_starved() {
        assert!(
            matches!(judge(0, 0.1), (None, evidence) if evidence.contains("720 minutes is idle"))
        );
        for (busy, wait, severity, word) in [
            (20, 0.1, "Info", "spiky"),
            (400, 0.1, "Warning", "sustained"),
            (5, 20.0, "Warning", "waiting 2.0 s"),
        ] {
            let finding = judge(busy, wait).0.unwrap();
            assert!(
                finding.starts_with(severity) && finding.contains(word),
                "{finding}"
            );
        }
    }
}
