//! How long `verify` takes over a backlog, against loading it.

use std::time::Instant;

use anyhow::Result;
use xtask::process::Process;

use crate::bench::rig::{Rig, drop_database};
use crate::bench::workloads::COPY;

/// What `verify` tells rows apart by, which follows from the table's columns.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comparison {
    Offsets,
    Hashes,
}

impl Comparison {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Offsets => "verify by offsets",
            Self::Hashes => "verify by hashes",
        }
    }
}

/// The wall time of verifying copy, divided by that of loading it. It fails if `verify` does.
pub(super) fn time_against_loading(rig: &mut Rig, comparison: Comparison) -> Result<f64> {
    let topic = rig.topic(&COPY, 1)?;
    let config = rig.stream_config(&COPY);
    let sql = rig.new_database(&COPY)?;
    if comparison == Comparison::Offsets {
        sql.run("ALTER TABLE events ADD COLUMN _partition UInt64, ADD COLUMN _offset UInt64")?;
    }
    let loading = rig.drain(&topic, &sql, &config)?;

    let mut command = rig.host_command(&topic, &sql, &config)?;
    command.args(["verify", "events"]);
    let began = Instant::now();
    let mut verify = Process::spawn(&mut command, &rig.folder().join("verify.log"))?;
    let usage = verify.measure(|_| {})?;
    let seconds = began.elapsed().as_secs_f64();
    drop_database(&sql)?;

    eprintln!(
        "{}: {seconds:.1} s with a peak of {:.0} MiB, and {:.1} s to load",
        comparison.name(),
        usage.peak_mib,
        loading.wall_seconds
    );
    Ok(seconds / loading.wall_seconds)
}
