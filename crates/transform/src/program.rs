//! A stream's decoder, steps and views, ready to run.

use std::sync::Arc;

use weirhouse_decode::Decoder;
use weirhouse_model::ViewName;
use weirhouse_types::ColumnDefault;

use crate::chain::{Chain, ColumnSet};
use crate::config::ConfigError;
use crate::view::View;

/// What gives a stream's views their rows.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// Turns messages into columns.
    pub decoder: &'a Decoder,
    /// The stream's own steps, whose output the views read.
    pub chain: &'a Chain,
}

impl<'a> Source<'a> {
    /// Whether this column of the chain's output gets values. The decoder may have left it out.
    pub(crate) fn builds(self, column: usize) -> bool {
        let decoded = self.chain.input_behind(column);
        decoded.is_none_or(|decoded| self.decoder.reads(decoded))
    }

    /// The `DEFAULT` with which the stream declares this column, unless a step has replaced it.
    pub fn default_of(self, name: &str) -> Option<&'a ColumnDefault> {
        let fields = self.chain.output().fields();
        let column = fields.iter().position(|field| field.name == name)?;
        self.decoder.default_of(self.chain.input_behind(column)?)
    }
}

/// What a stream does with its messages: one decode, its own steps, and then each view. It is cheap to clone.
#[derive(Clone)]
pub struct Program {
    /// The stream's name.
    pub stream: Arc<str>,
    /// Turns messages into columns.
    pub decoder: Arc<Decoder>,
    /// The stream's own steps. All the views read what they give.
    pub chain: Chain,
    /// They are run in this order, and their outputs come in it.
    pub views: Vec<Arc<View>>,
}

impl Program {
    /// A program that builds every column of the stream.
    pub fn new(stream: &str, decoder: Decoder, chain: Chain, views: Vec<View>) -> Self {
        Self {
            stream: stream.into(),
            decoder: Arc::new(decoder),
            chain,
            views: views.into_iter().map(Arc::new).collect(),
        }
    }

    /// A program that builds only the columns which its plugins read and its tables take.
    pub fn narrowed(
        stream: &str,
        mut decoder: Decoder,
        chain: Chain,
        views: Vec<View>,
    ) -> Result<Self, ConfigError> {
        let wanted = views.iter().flat_map(View::needs).collect();
        decoder.set_fields_to_read(chain.needs_for(wanted))?;
        Ok(Self::new(stream, decoder, chain, views))
    }

    /// Its decoder and its own steps.
    pub fn source(&self) -> Source<'_> {
        Source {
            decoder: &self.decoder,
            chain: &self.chain,
        }
    }

    /// The columns of its chain's output that its views need.
    pub(crate) fn needs_after_chain(&self) -> ColumnSet {
        self.views.iter().flat_map(|view| view.needs()).collect()
    }

    /// A program whose only view gives the rows as they are after the first `count` of the steps before
    /// `view`'s last, the stream's included.
    pub fn up_to_step(&self, view: &View, count: usize) -> Self {
        let chain = self.chain.first_steps(&view.chain, count);
        Self {
            views: vec![Arc::new(view.without_steps(&chain))],
            chain,
            ..self.clone()
        }
    }

    /// The view of this name, if the program has it.
    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.iter().find(|view| *view.name == *name)
    }

    /// The same decoder and steps with other views.
    pub fn with_views(&self, views: Vec<Arc<View>>) -> Self {
        Self {
            stream: self.stream.clone(),
            decoder: self.decoder.clone(),
            chain: self.chain.clone(),
            views,
        }
    }

    /// The same decoder and steps with only these views, in this order.
    pub fn only(&self, names: &[ViewName]) -> Self {
        let views = names
            .iter()
            .filter_map(|name| self.view(name))
            .cloned()
            .collect();
        self.with_views(views)
    }
}
