//! What a chain costs beside one plugin, and what reference data costs in memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xtask::paths;

use crate::bench::cost::HostCost;
use crate::bench::rig::Rig;
use crate::bench::workloads::{COPY, Workload};

const VISITS: Workload = Workload {
    name: "chain",
    tables: &["visits"],
    ..COPY
};

const LARGE_FILE_BYTES: usize = 100_000_000;
const ROW_BYTES: usize = 100;
const WORKERS: usize = 8;
const MIB: f64 = (1 << 20) as f64;

/// What a chain of three steps takes, divided by what one plugin takes that does the same.
pub(super) struct ChainRatios {
    /// Of the host's whole process.
    pub host_cpu: f64,
    /// Of the part of that in the steps.
    pub plugin_cpu: f64,
}

/// Fills `visits` once with its plugin, and once with a step for each of that plugin's three parts.
pub(super) fn chain_against_one_plugin(rig: &mut Rig) -> Result<ChainRatios> {
    let one_plugin = rig.stream_config(&VISITS);
    let plugin_key = format!("plugin = {:?}", paths::plugin("visits"));
    ensure!(
        one_plugin.contains(&plugin_key),
        "the config has no {plugin_key}"
    );
    let steps = format!(
        "step = [\n\
         {{ plugin = {:?} }},\n\
         {{ plugin = 'select', config.where = [{{ not = {{ column = 'ua', op = 'contains', value = 'bot' }} }}] }},\n\
         {{ plugin = {:?} }},\n\
         ]",
        paths::plugin("visit_fields"),
        paths::plugin("visit_url"),
    );
    let chain = one_plugin.replace(&plugin_key, &steps);

    let with_one = load(rig, &VISITS, &one_plugin)?;
    let with_chain = load(rig, &VISITS, &chain)?;
    Ok(ChainRatios {
        host_cpu: with_chain.cpu / with_one.cpu,
        plugin_cpu: with_chain.plugin_cpu / with_one.plugin_cpu,
    })
}

/// How many times its own size a large file adds to the peak of a host with many workers.
pub(super) fn memory_of_large_file(rig: &mut Rig) -> Result<f64> {
    let file = rig.folder().join("users.csv");
    // With little memory for messages, the peak hardly varies from turn to turn.
    let config = format!(
        "{}\n[[stream.step]]\nplugin = 'lookup'\nconfig.column = 'user_id'\nfiles.table = {file:?}\n\
         [host]\nworkers = {WORKERS}\nmemory = '32MiB'",
        rig.stream_config(&COPY)
    );

    write_users(&file, 0)?;
    let with_small = load(rig, &COPY, &config)?;
    write_users(&file, LARGE_FILE_BYTES)?;
    let with_large = load(rig, &COPY, &config)?;
    Ok((with_large.peak_mib - with_small.peak_mib) * MIB / LARGE_FILE_BYTES as f64)
}

/// Writes a row of [`ROW_BYTES`] for each user from 1 on, until the file has `bytes`.
fn write_users(path: &Path, bytes: usize) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    writeln!(file, "user_id,note")?;
    let line_length = ROW_BYTES - "\n".len();
    for user in 1..=bytes / ROW_BYTES {
        let row = format!("{user},");
        writeln!(file, "{row:x<line_length$}")?;
    }
    Ok(file.flush()?)
}

/// Has the host load the workload with this config, once its plugins are compiled, and checks the rows.
pub(super) fn load(rig: &mut Rig, workload: &Workload, stream_config: &str) -> Result<HostCost> {
    let topic = rig.topic(workload, 1)?;
    let sql = rig.new_database(workload)?;
    let checked = rig
        .host_command(&topic, &sql, stream_config)?
        .arg("check")
        .output()?;
    ensure!(checked.status.success(), "`check` failed: {checked:?}");

    let cost = rig.drain(&topic, &sql, stream_config)?;
    rig.check_and_drop(workload, &sql, 1)?;
    cost.host.context("the turn has no host")
}
