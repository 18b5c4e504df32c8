//! Builds the output, one column at a time.
//!
//! The host copies a column that keeps its name, if it is the source's or a member of the outermost
//! exploded array's items. It then never enters the sandbox. Any other passes through the plugin along
//! a [`Route`].

use std::collections::BTreeMap;

use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Field, Kind, Output};

use crate::columns::{Columns, NamedColumn};
use crate::input::{InputLayout, Position};

/// A column that passes through the plugin.
pub(crate) struct Route {
    pub(crate) input: Position,
    /// Its index in the output.
    pub(crate) output: usize,
}

/// How to fill the output's computed columns.
pub(crate) struct OutputLayout {
    pub(crate) routes: Vec<Route>,
    /// The index in the output of the column that tells the host which item to copy members from.
    pub(crate) item_index: Option<usize>,
}

pub(crate) struct Planner<'a> {
    columns: &'a Columns<'a>,
    input: &'a mut InputLayout,
    /// Each entry is removed as it is used, so that a misspelt one is left at the end.
    unused_renames: BTreeMap<String, String>,
    /// From each name in the table to the path of the column that has it.
    paths_by_name: BTreeMap<String, String>,
    computed: Vec<Field>,
    copied: Vec<String>,
    copied_members: Vec<&'a NamedColumn<'a>>,
    routes: Vec<Route>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(
        columns: &'a Columns<'a>,
        input: &'a mut InputLayout,
        renames: BTreeMap<String, String>,
    ) -> Self {
        Self {
            columns,
            input,
            unused_renames: renames,
            paths_by_name: BTreeMap::new(),
            computed: Vec::new(),
            copied: Vec::new(),
            copied_members: Vec::new(),
            routes: Vec::new(),
        }
    }

    /// Adds what exploding has made to the output. It comes before [`Planner::keep`], so that a name
    /// under `rename` means an item's member before it means the source's column.
    pub(crate) fn keep_items(&mut self, kept: &[String]) -> Result<(), Error> {
        for column in self.columns.of_items() {
            match self.take_item_rename(column, kept)? {
                Some(new_name) => self.route(column, new_name)?,
                None if column.is_copyable_member() => {
                    self.claim_name(&column.name, column)?;
                    self.copied_members.push(column);
                }
                None => self.route(column, column.name.clone())?,
            }
        }
        Ok(())
    }

    /// Adds one of the source's columns to the output.
    pub(crate) fn keep(&mut self, name: String) -> Result<(), Error> {
        let column = match self.columns.in_source(&name) {
            Err(_) if self.columns.in_items(&name)?.is_some() => {
                return Err(Error(format!(
                    "`keep` has {name:?}, but an item's members are always kept; remove it, and drop \
                     any that are not wanted in a further step"
                )));
            }
            found => found?,
        };

        match self.unused_renames.remove(&name) {
            Some(new_name) => self.route(&column, new_name)?,
            None => {
                self.claim_name(&name, &column)?;
                self.copied.push(name);
            }
        }
        Ok(())
    }

    /// Passes over a kept column whose items have taken its place. To rename it is no error.
    pub(crate) fn leave_out(&mut self, name: &str) {
        self.unused_renames.remove(name);
    }

    pub(crate) fn finish(mut self) -> Result<(Output, OutputLayout), Error> {
        if let Some(name) = self.unused_renames.keys().next() {
            return Err(Error(format!(
                "`rename` has {name:?}, which is not among the columns that are kept"
            )));
        }

        let mut item_index = None;
        if let Some(first) = self.copied_members.first() {
            // The contract calls an item's index `items[]`, and one of its members `items[].sku`.
            let index_name = format!("{}[]", first.wrappers[0].name);
            for member in &self.copied_members {
                self.copied.push(format!("{index_name}.{}", member.name));
            }
            item_index = Some(self.computed.len());
            self.computed.push(Field::new(&index_name, Kind::Uint(32)));
        }

        let output = Output {
            name: "rows".into(),
            computed: self.computed,
            copied: self.copied,
        };
        let layout = OutputLayout {
            routes: self.routes,
            item_index,
        };
        Ok((output, layout))
    }

    /// The new name that `rename` gives a column of the items, by its path or else by its name. A kept
    /// column whose name looks like that path, as the member of a Nested does, has the first claim.
    fn take_item_rename(
        &mut self,
        column: &NamedColumn,
        kept: &[String],
    ) -> Result<Option<String>, Error> {
        if !kept.contains(&column.path)
            && let Some(new_name) = self.unused_renames.remove(&column.path)
        {
            return Ok(Some(new_name));
        }
        let new_name = self.unused_renames.remove(&column.name);
        if new_name.is_some() {
            // This fails if the name could as well mean a member at another level.
            self.columns.in_items(&column.name)?;
        }
        Ok(new_name)
    }

    /// Reads a column, and adds it to the output under this name.
    fn route(&mut self, column: &NamedColumn, name: String) -> Result<(), Error> {
        self.claim_name(&name, column)?;

        let output = self.computed.len();
        self.computed.extend(raw::as_bytes(column.fields));
        self.computed[output].name = name;
        let input = self.input.read(column);
        self.routes.push(Route { input, output });
        Ok(())
    }

    fn claim_name(&mut self, name: &str, column: &NamedColumn) -> Result<(), Error> {
        let path = &column.path;
        match self.paths_by_name.insert(name.into(), path.clone()) {
            None => Ok(()),
            Some(earlier) => Err(Error(format!(
                "{earlier:?} and {path:?} would both be the column {name:?}; give one another name \
                 under `rename`, or leave it out of `keep`"
            ))),
        }
    }
}
