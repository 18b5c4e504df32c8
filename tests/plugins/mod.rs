//! Plugins, as their authors and their users meet them.

mod authoring;
mod project;
mod released;
mod stock;
