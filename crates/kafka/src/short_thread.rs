//! Starts a thread that nobody joins, and that may end at once.

use std::io;
use std::sync::mpsc;

/// Runs `work` on a new thread, once that thread has been detached.
///
/// glibc's `pthread_detach` reads a thread's memory after it has allowed the thread to free it. So the process can
/// crash if a thread ends just as its handle is dropped.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (gate, gate_dropped) = mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name(name.to_owned());
    let handle = thread.spawn(move || {
        // Nothing is ever sent, so this returns when the sender is dropped.
        let _ = gate_dropped.recv();
        work();
    })?;

    drop(handle);
    drop(gate);
    Ok(())
}
