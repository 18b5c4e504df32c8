//! Streams that run `plugins/hostile`, a plugin that misbehaves on request.
//!
//! Each row names what it does in `act`, such as `panic`, `spin` or `log`, and how much in `n`. An
//! act that it does not know, such as `fine`, is harmless.

use serde_json::{Value, json};

use super::fixture::Rig;
use super::inputs::plugin;

/// The stream's key for the columns that the plugin reads.
pub(crate) const STREAM_COLUMNS: &str = "columns = 'id UInt64, pad String, act String, n UInt64'";

/// The columns of a table that takes the plugin's rows.
pub(crate) const TABLE_COLUMNS: &str = "id UInt64, pad String, said String";

/// The config section of a view `v` that runs the plugin. More of the view's keys may follow it.
pub(crate) fn view_section() -> String {
    format!(
        "[[stream.view]]\nname = 'v'\nplugin = {:?}",
        plugin("hostile")
    )
}

/// A rig with two views: `plain` stores the column `n`, and `v` runs the plugin. `more_config`
/// follows the keys of `v`.
pub(crate) fn rig(partitions: i32, more_config: &str) -> Rig {
    let rig = Rig::new(partitions);
    rig.create_table("plain", "n UInt64");
    rig.create_table("v", TABLE_COLUMNS);
    let hostile_view = view_section();
    rig.configure_stream(&format!(
        "{STREAM_COLUMNS}\n[[stream.view]]\nname = 'plain'\n{hostile_view}\n{more_config}"
    ));
    rig
}

/// A message that tells the plugin what to do.
pub(crate) fn message(id: u64, act: &str, n: u64) -> String {
    format!(r#"{{"id":{id},"act":"{act}","n":{n}}}"#)
}

/// The stream's key for orders, whose items each have an act.
pub(crate) const ORDER_COLUMNS: &str =
    "columns = 'id UInt64, pad String, items Array(Tuple(act String, n UInt64))'";

/// An order with an item for each act.
pub(crate) fn order(id: u64, acts: &[&str]) -> String {
    let items: Vec<Value> = acts
        .iter()
        .map(|act| json!({ "act": act, "n": 1 }))
        .collect();
    json!({ "id": id, "items": items }).to_string()
}

/// A step that makes a row for the plugin of each item. `owner` is `stream` or `stream.view`.
pub(crate) fn explode_step(owner: &str) -> String {
    format!("[[{owner}.step]]\nplugin = 'select'\nconfig = {{ explode = 'items' }}")
}

/// A step that runs the plugin. More of its keys may follow it.
pub(crate) fn step(owner: &str) -> String {
    format!("[[{owner}.step]]\nplugin = {:?}", plugin("hostile"))
}
