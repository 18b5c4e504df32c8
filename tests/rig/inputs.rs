//! Plugins, files and messages to feed to a test.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

use xtask::paths;

/// The built `.wasm` file of one of the plugins under `plugins/`.
pub(crate) fn plugin(name: &str) -> PathBuf {
    let path = paths::root().join(format!("target/plugins/{name}.wasm"));
    assert!(
        path.exists(),
        "run `cargo xtask test`, which builds the plugins first"
    );
    path
}

/// Reads a file of this repository, by its path from the root.
#[track_caller]
pub(crate) fn read_from_checkout(path: &str) -> String {
    std::fs::read_to_string(paths::root().join(path)).unwrap()
}

/// Reads a file of other people's data, which is never committed. If it is absent, this prints that
/// the test is skipped, and the test should return.
pub(crate) fn shared_data(name: &str) -> Option<String> {
    let path = paths::root().join("../shared/data").join(name);
    let text = std::fs::read_to_string(path).ok();
    if text.is_none() {
        // The test harness would capture `eprintln!`, and hide it since the test passes.
        let notice = format!("SKIPPED: ../shared/data/{name} is absent\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    text
}

/// Decodes pairs of hex digits.
pub(crate) fn from_hex(text: &str) -> Vec<u8> {
    let byte_at = |start: usize| u8::from_str_radix(&text[start..start + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte_at).collect()
}

/// The message that most tests send: `{"n":7}`.
pub(crate) fn number_message(n: impl Display) -> String {
    format!(r#"{{"n":{n}}}"#)
}
