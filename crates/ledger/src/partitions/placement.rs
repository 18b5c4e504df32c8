//! Gives each new view of a partition its first cursor.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use weirhouse_model::{Start, ViewName};

use crate::metadata::{Cursor, Metadata};
use crate::settings::{Settings, View};
use crate::time::Time;

/// The pause after Kafka has not said where a partition's start is.
const LOCATE_RETRY: Duration = Duration::from_millis(500);

/// Where the stream begins on a partition that has no metadata of ours.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    /// At another consumer's committed offset.
    Offset(i64),
    /// At the stream's configured `start`.
    StreamStart,
    /// At its first message, since the partition did not exist when the group began.
    NewPartition,
}

pub(super) enum FirstCursors {
    /// One for each view that has none. It is empty if all have theirs.
    Known(Vec<(ViewName, Cursor)>),
    /// Kafka must first say at which offset this is.
    ToLocate(Start),
}

enum FirstCursor {
    Known(Cursor),
    ToLocate(Start),
}

/// What one partition knows of the offsets at which new views begin.
#[derive(Default)]
pub(super) struct Placement {
    /// Set until the partition has its first cursors.
    origin: Option<Origin>,
    /// The views that are paused on the stream's other partitions, and so begin paused on this one.
    paused_views: BTreeSet<ViewName>,
    located: BTreeMap<Start, i64>,
    /// The question that Kafka has yet to answer.
    asked: Option<Start>,
    /// When to ask again, after a question that got no answer.
    retry_at: Option<Time>,
}

impl Placement {
    pub(super) fn from_origin(origin: Origin, paused_views: BTreeSet<ViewName>) -> Self {
        Self {
            origin: Some(origin),
            paused_views,
            ..Self::default()
        }
    }

    /// Whether the partition has cursors of ours, and so an offset to commit.
    pub(super) fn has_begun(&self) -> bool {
        self.origin.is_none()
    }

    pub(super) fn is_waiting_for_answer(&self) -> bool {
        self.asked.is_some()
    }

    pub(super) fn retry_at(&self) -> Option<Time> {
        self.retry_at
    }

    pub(super) fn record_question(&mut self, start: Start) {
        self.asked = Some(start);
    }

    /// `offset` is `None` if Kafka did not say.
    pub(super) fn record_answer(&mut self, now: Time, start: Start, offset: Option<i64>) {
        if self.asked != Some(start) {
            return;
        }
        self.asked = None;
        if let Some(offset) = offset {
            self.located.insert(start, offset);
        } else {
            self.retry_at = Some(now + LOCATE_RETRY);
        }
    }

    /// The views get their cursors all at once. If one were committed first, a crash could leave
    /// the others to begin beside it, and not at their own starts.
    pub(super) fn first_cursors(&self, metadata: &Metadata, settings: &Settings) -> FirstCursors {
        let mut cursors = Vec::new();
        for view in &settings.views {
            if metadata.cursors.contains_key(&view.name) {
                continue;
            }
            match self.first_cursor(view, metadata, settings) {
                FirstCursor::Known(mut cursor) => {
                    cursor.is_paused = self.paused_views.contains(&view.name);
                    cursors.push((view.name.clone(), cursor));
                }
                FirstCursor::ToLocate(start) => return FirstCursors::ToLocate(start),
            }
        }
        FirstCursors::Known(cursors)
    }

    fn first_cursor(&self, view: &View, metadata: &Metadata, settings: &Settings) -> FirstCursor {
        match (self.origin, view.start) {
            (Some(Origin::NewPartition), _) => self.cursor_at(Start::Earliest),
            (_, Some(start)) => self.cursor_at(start),
            (Some(Origin::StreamStart), None) => self.cursor_at(settings.start),
            (Some(Origin::Offset(offset)), None) => FirstCursor::Known(Cursor::at(offset)),
            (None, None) => FirstCursor::Known(beside_furthest_view(metadata, settings)),
        }
    }

    fn cursor_at(&self, start: Start) -> FirstCursor {
        match self.located.get(&start) {
            Some(&offset) => FirstCursor::Known(Cursor::at(offset)),
            None => FirstCursor::ToLocate(start),
        }
    }
}

/// A cursor where the stream is: at its furthest view, or at the furthest cursor if all views are new.
fn beside_furthest_view(metadata: &Metadata, settings: &Settings) -> Cursor {
    let views = settings.views.iter();
    let configured = views.filter_map(|view| metadata.cursors.get(&view.name));
    let furthest_configured = configured.max_by_key(|cursor| cursor.offset);
    let furthest_of_all = metadata.cursors.values().max_by_key(|cursor| cursor.offset);

    let Some(furthest) = furthest_configured.or(furthest_of_all) else {
        return Cursor::at(0);
    };
    Cursor {
        began: furthest.offset,
        open: None,
        ..furthest.clone()
    }
}
