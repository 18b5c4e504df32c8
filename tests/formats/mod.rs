//! The schema registry, and files as `try` reads them.

mod mock_registry;
mod registry;
mod saved_files;
