//! What the tests are built from. A typical test goes like this:
//!
//! ```ignore
//! let rig = Rig::numbers(2, &["v"], ""); // A topic of two partitions, a table `v`, and a config.
//! rig.produce_numbers(0..100); // {"n":0} to {"n":99}
//!
//! rig.catch_up(); // weirhouse run --until-caught-up
//!
//! rig.assert_numbers("v", 100); // Each number is stored exactly once.
//! ```
//!
//! Tests run in parallel on shared servers, so each [`Rig`] has a database, a topic and a consumer
//! group of its own. A test that stops or reconfigures a server starts one for itself.
//!
//! A host or a server is killed when its value is dropped. So `drop(host)` is a crash, and
//! `let _host = …` keeps a host running until the end of the test.

mod assertions;
mod browser;
mod cluster;
mod commands;
pub(crate) mod faults;
mod fixture;
mod flag;
mod folder;
pub(crate) mod hostile;
mod inputs;
mod page;
mod services;

pub(crate) use assertions::{admin_address, assert_has, wait_for, wait_for_log};
pub(crate) use browser::render_in_chromium;
pub(crate) use cluster::{ClusterRig, REPLICATED};
pub(crate) use commands::{BINARY, expect_failure, expect_success, python_script};
pub(crate) use fixture::{Rig, SHORT_SESSION, WINDOW};
pub(crate) use flag::Flag;
pub(crate) use folder::Folder;
pub(crate) use inputs::{from_hex, number_message, plugin, read_from_checkout, shared_data};
pub(crate) use page::{Page, has_shown_output};
