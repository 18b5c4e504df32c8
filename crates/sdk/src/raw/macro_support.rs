//! What the code from `#[view]` and `export!` calls. A plugin has no use for it.

use super::view::log;
use super::{Field, Level};
use crate::data::Data;

/// The schema of a row: the fields of a struct's members, without the struct's own.
#[doc(hidden)]
pub fn members<'a, T: Data<'a, Side>, Side>() -> Vec<Field> {
    let mut fields = Vec::new();
    T::describe("", &mut fields);
    fields.split_off(1)
}

/// The config of a view that takes none. It refuses every key, so that none is silently ignored.
#[doc(hidden)]
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// Sends each panic's message to the host. The module has no stderr, so the host would otherwise see
/// only a trap.
#[doc(hidden)]
pub fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        // Rust puts the place and the message on separate lines.
        let on_one_line = panic.to_string().replacen(":\n", ": ", 1);
        log(Level::Fatal, &on_one_line);
    }));
}
