//! A stream's decoder and views, ready to run.

use std::sync::Arc;

use weirhouse_decode::Decoder;
use weirhouse_model::ViewName;

use crate::config::ConfigError;
use crate::view::View;

/// What a stream does with its messages: one decode, and then each view. It is cheap to clone.
#[derive(Clone)]
pub struct Program {
    /// The stream's name.
    pub stream: Arc<str>,
    /// Turns messages into the columns that all the views read.
    pub decoder: Arc<Decoder>,
    /// They are run in this order, and their outputs come in it.
    pub views: Vec<Arc<View>>,
}

impl Program {
    /// A program that builds every column of the stream.
    pub fn new(stream: &str, decoder: Decoder, views: Vec<View>) -> Self {
        Self {
            stream: stream.into(),
            decoder: Arc::new(decoder),
            views: views.into_iter().map(Arc::new).collect(),
        }
    }

    /// A program that builds only the columns which its plugins read and its tables take.
    pub fn narrowed(
        stream: &str,
        mut decoder: Decoder,
        views: Vec<View>,
    ) -> Result<Self, ConfigError> {
        decoder.set_fields_to_read(views.iter().flat_map(View::needed_columns))?;
        Ok(Self::new(stream, decoder, views))
    }

    /// The view of this name, if the program has it.
    pub fn view(&self, name: &str) -> Option<&Arc<View>> {
        self.views.iter().find(|view| *view.name == *name)
    }

    /// The same decoder with other views.
    pub fn with_views(&self, views: Vec<Arc<View>>) -> Self {
        Self {
            stream: self.stream.clone(),
            decoder: self.decoder.clone(),
            views,
        }
    }

    /// The same decoder with only these views, in this order.
    pub fn only(&self, names: &[ViewName]) -> Self {
        let views = names
            .iter()
            .filter_map(|name| self.view(name))
            .cloned()
            .collect();
        self.with_views(views)
    }
}
