//! Builds the plan, one column at a time.
//!
//! A column that keeps its name is copied by the host, and never enters the sandbox. One that is
//! renamed, or comes from an exploded item, passes through the plugin along a [`Route`].

use std::collections::BTreeMap;

use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Field, Kind, Output, Plan};

/// What an input column has a value for.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// Each row of the batch.
    Row,
    /// Each item of the exploded array.
    Item,
}

/// A column that passes through the plugin.
pub(crate) struct Route {
    /// Its index in the input.
    pub(crate) input: usize,
    /// Its index in the output.
    pub(crate) output: usize,
    pub(crate) scope: Scope,
}

pub(crate) struct Planner<'a> {
    source: &'a [Field],
    /// Each entry is removed as it is used, so that a misspelt one is left at the end.
    unused_renames: BTreeMap<String, String>,
    reads: Vec<Field>,
    computed: Vec<Field>,
    copied: Vec<String>,
    routes: Vec<Route>,
}

impl<'a> Planner<'a> {
    pub(crate) fn new(source: &'a [Field], renames: BTreeMap<String, String>) -> Self {
        Self {
            source,
            unused_renames: renames,
            reads: Vec::new(),
            computed: Vec::new(),
            copied: Vec::new(),
            routes: Vec::new(),
        }
    }

    /// Adds a field and its descendants to the input, and returns its index there.
    pub(crate) fn read(&mut self, fields: &[Field]) -> usize {
        let index = self.reads.len();
        self.reads.extend(raw::as_bytes(fields));
        index
    }

    /// Adds an array's item to the output, and returns the array's index in the input.
    ///
    /// A tuple with named members gives a column for each. Any other item is one column, with the
    /// array's name.
    pub(crate) fn explode(&mut self, name: &str) -> Result<usize, Error> {
        let fields = raw::find(self.source, name)?;
        if fields[0].kind != Kind::Array {
            return Err(format!("{name:?} is not an Array, and so cannot be exploded").into());
        }
        let array_index = self.read(fields);
        let item_index = array_index + 1;

        let item = &fields[1..];
        let first_member = raw::children(item).next();
        let has_named_members = first_member.is_some_and(|member| !item[member].name.is_empty());
        if has_named_members {
            for member in raw::children(item) {
                self.route_item(item_index + member, &item[member].name);
            }
        } else {
            self.route_item(item_index, name);
        }
        Ok(array_index)
    }

    /// Adds one of the stream's columns to the output.
    pub(crate) fn keep(&mut self, name: String) -> Result<(), Error> {
        match self.unused_renames.remove(&name) {
            Some(new_name) => {
                let fields = raw::find(self.source, &name)?;
                let input = self.read(fields);
                self.route(input, new_name, Scope::Row);
            }
            None => self.copied.push(name),
        }
        Ok(())
    }

    /// Passes over a kept column whose items have taken its place. To rename it is no error.
    pub(crate) fn leave_out(&mut self, name: &str) {
        self.unused_renames.remove(name);
    }

    pub(crate) fn finish(self) -> Result<(Plan, Vec<Route>), Error> {
        if let Some(name) = self.unused_renames.keys().next() {
            return Err(Error(format!(
                "`rename` has {name:?}, which is not among the columns that are kept"
            )));
        }

        let output = Output {
            name: "rows".into(),
            computed: self.computed,
            copied: self.copied,
        };
        let plan = Plan {
            reads: self.reads,
            outputs: vec![output],
        };
        Ok((plan, self.routes))
    }

    fn route_item(&mut self, input: usize, name: &str) {
        let new_name = self.unused_renames.remove(name);
        self.route(input, new_name.unwrap_or(name.into()), Scope::Item);
    }

    /// Adds the input's field at this index to the output, under this name.
    fn route(&mut self, input: usize, name: String, scope: Scope) {
        let output = self.computed.len();
        let fields = raw::subtree(&self.reads[input..]);
        self.computed.extend_from_slice(fields);
        self.computed[output].name = name;
        self.routes.push(Route {
            input,
            output,
            scope,
        });
    }
}
