//! Where the checkout, its builds and the downloaded tools are.

use std::env;
use std::path::{Path, PathBuf};

/// The top folder of the checkout that this code was compiled in.
pub fn root() -> PathBuf {
    let this_crate = Path::new(env!("CARGO_MANIFEST_DIR"));
    let root = this_crate.ancestors().nth(2);
    root.unwrap_or(Path::new(".")).to_owned()
}

/// Cargo's build folder: `$CARGO_TARGET_DIR`, or else `target` in the checkout.
pub fn target() -> PathBuf {
    let folder = path_from_environment("CARGO_TARGET_DIR").unwrap_or("target".into());
    root().join(folder)
}

/// The build folder for plugins that are compiled for this machine, as for their unit tests.
pub fn native_plugins_target() -> PathBuf {
    target().join("native")
}

/// The folder of built plugins. It ignores `$CARGO_TARGET_DIR`, because the example's config
/// names the plugins by their place in the checkout.
pub fn plugins() -> PathBuf {
    root().join("target/plugins")
}

/// The file of one built plugin.
pub fn plugin(name: &str) -> PathBuf {
    plugins().join(format!("{name}.wasm"))
}

/// The folder of downloaded tools and servers, which all checkouts share: `$WEIRHOUSE_CACHE`,
/// or else `weirhouse` in the user's cache folder.
pub fn cache() -> PathBuf {
    if let Some(folder) = path_from_environment("WEIRHOUSE_CACHE") {
        return folder;
    }
    if let Some(user_cache) = path_from_environment("XDG_CACHE_HOME") {
        return user_cache.join("weirhouse");
    }
    let home = path_from_environment("HOME").unwrap_or_default();
    home.join(".cache/weirhouse")
}

fn path_from_environment(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from)
}
