//! A module for each command, with its arguments and a `run` function. The private ones are shared between commands.
//!
//! Results go to stdout, as text or with `--json` as JSON. Scripts read that JSON, so a field may be added and none
//! may change. Questions, progress and errors go to stderr.

pub(crate) mod accept_offsets;
pub(crate) mod check;
pub(crate) mod ddl;
pub(crate) mod dead_letters;
pub(crate) mod doctor;
mod hosts;
pub(crate) mod import;
pub(crate) mod init;
mod message;
pub(crate) mod peek;
mod plan;
pub(crate) mod plugin;
mod progress;
mod ranges;
pub(crate) mod run;
pub(crate) mod status;
mod topic_access;
pub(crate) mod trace;
pub(crate) mod try_file;
pub(crate) mod verify;
pub(crate) mod view;
