//! A file for each command.

pub mod accept_offsets;
pub mod check;
pub mod ddl;
pub mod dead_letters;
pub mod doctor;
mod hosts;
pub mod import;
pub mod output;
mod plan;
pub mod plugin;
pub mod run;
pub mod status;
pub mod try_file;
pub mod view;
