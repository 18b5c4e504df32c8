//! A headless browser. A test that uses it needs `in_chromium` in its name, so that
//! `cargo xtask test` can skip it on a machine that has none.

use std::process::Command;

/// The HTML of the page at `url`, once its scripts have run for 1.5 s of the browser's own time.
pub(crate) fn render_in_chromium(url: &str) -> String {
    let flags = "--headless --no-sandbox --no-proxy-server --disable-gpu \
        --disable-background-networking --virtual-time-budget=1500 --dump-dom";
    let profile = tempfile::tempdir().unwrap();
    let output = Command::new("chromium")
        .args(flags.split(' '))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(url)
        .output()
        .unwrap();
    String::from_utf8(output.stdout).unwrap()
}
