//! Makes a component of a core module, for the languages whose compilers cannot.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

const CONTRACT_PATH: &str = "wit/plugin.wit";
const HOSTS_CONTRACT: &str = include_str!("../../../../../../wit/plugin.wit");

/// Replaces the core module in `file` by a component. On an error, the file is removed.
///
/// The adapter for WASI preview 1 is left out if the module imports nothing from that.
pub(super) fn wrap_in_place(folder: &Path, file: &Path) -> Result<()> {
    let mut module = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    fs::remove_file(file)?;

    embed_contract(folder, &mut module)?;
    let component = encode(&module).context(
        "the plugin's imports and exports do not match the contract; wit/README.md lists them",
    )?;
    fs::write(file, component).with_context(|| format!("cannot write {}", file.display()))
}

/// The folder's own copy of the contract comes first, since the source names that version in its exports.
fn embed_contract(folder: &Path, module: &mut Vec<u8>) -> Result<()> {
    let path = folder.join(CONTRACT_PATH);
    let contract = if path.exists() {
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?
    } else {
        HOSTS_CONTRACT.to_owned()
    };

    let mut resolve = Resolve::default();
    let package = resolve
        .push_str(CONTRACT_PATH, &contract)
        .with_context(|| format!("{CONTRACT_PATH} is damaged; restore it, or remove it"))?;
    let world = resolve.select_world(&[package], Some("plugin"))?;
    embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}

fn encode(module: &[u8]) -> Result<Vec<u8>> {
    ComponentEncoder::default()
        .module(module)?
        .adapter(
            WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME,
            WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
        )?
        .validate(true)
        .encode()
}
