//! Plugins, as their authors and their users meet them.

mod authoring;
mod c;
mod conformance;
mod go;
mod javascript;
mod project;
mod python;
mod released;
mod rust;
mod stock;
