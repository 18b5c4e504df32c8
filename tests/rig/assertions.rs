//! Assertions on text, and waits that fail the test if they time out.

use xtask::process::Process;

/// Asserts that each of `parts` is somewhere in `text`.
#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Polls until `condition` holds. `what` ends the message "gave up waiting for …".
#[track_caller]
pub(crate) fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    xtask::wait::wait_for(what, || Ok(condition())).unwrap();
}

/// Waits until the host has logged `text`. Fails at once if the host ends without doing so.
#[track_caller]
pub(crate) fn wait_for_log(host: &mut Process, text: &str) {
    wait_for(text, || {
        host.log().contains(text) || host.ensure_running().is_err()
    });
    assert_has(&host.log(), &[text]);
}

/// Waits until the host's admin server listens, and returns its `host:port`.
pub(crate) fn admin_address(host: &mut Process) -> String {
    const BEFORE_ADDRESS: &str = "is listening address=";
    wait_for_log(host, BEFORE_ADDRESS);

    let log = host.log();
    let (_, from_address) = log.split_once(BEFORE_ADDRESS).unwrap();
    from_address.lines().next().unwrap().to_owned()
}
