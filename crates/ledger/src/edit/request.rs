//! What an operator asks of one partition's owner, and the text in which Kafka carries that.

use std::collections::BTreeMap;

use weirhouse_model::{TopicName, TopicPartition, ViewName};

use crate::metadata::{DoneBlock, Metadata, MetadataLimit, view_id};

/// The first word of a request. A host passes over one with any other, such as that of a later version.
const FORMAT: &str = "weirhouse-edit:1";
/// With no room, metadata is written in its short form, which does not repeat the view's name.
const SHORTEST: MetadataLimit = MetadataLimit(0);

/// The latest request for each partition.
pub type EditRequests = BTreeMap<TopicPartition, EditRequest>;

/// What is to become of a view's cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EditKind {
    /// The view stops on the partition.
    Pause,
    /// It goes on.
    Resume,
    /// Its cursor, which must be paused, gives way to the request's, or to none.
    Replace,
}

impl EditKind {
    /// As a request and the log spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pause => "pause",
            Self::Resume => "resume",
            Self::Replace => "replace",
        }
    }

    fn from_name(name: &str) -> Option<Self> {
        let kinds = [Self::Pause, Self::Resume, Self::Replace];
        kinds.into_iter().find(|kind| kind.name() == name)
    }
}

/// One change to one view's cursor in one partition. The module `edit` gives the protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EditRequest {
    kind: EditKind,
    view: ViewName,
    /// The topic's id, and the count of edits after this one. For a replacement, also all that is kept of the view.
    after: Metadata,
}

impl EditRequest {
    /// `metadata` is the partition's as Kafka has it now. For a replacement, the view's part of it has been edited.
    pub fn new(kind: EditKind, view: &ViewName, metadata: &Metadata) -> Self {
        let mut after = Metadata {
            topic_id: metadata.topic_id,
            edits: metadata.edits.wrapping_add(1),
            ..Metadata::default()
        };
        if kind == EditKind::Replace {
            copy_view(view, metadata, view, &mut after);
        }
        Self {
            kind,
            view: view.clone(),
            after,
        }
    }

    /// What it asks for.
    pub fn kind(&self) -> EditKind {
        self.kind
    }

    /// The view that it is for.
    pub fn view(&self) -> &ViewName {
        &self.view
    }

    /// Whether it is the next edit of a partition with this metadata.
    pub fn is_next_for(&self, metadata: &Metadata) -> bool {
        let is_same_topic = !self.after.topic_id.differs_from(metadata.topic_id);
        is_same_topic && self.after.edits == metadata.edits.wrapping_add(1)
    }

    /// Whether the view's cursor in this metadata is as the request wants it.
    pub fn is_met_by(&self, metadata: &Metadata) -> bool {
        let name = self.name_in(metadata);
        let cursor = name.and_then(|name| metadata.cursors.get(name));
        match self.kind {
            EditKind::Pause => cursor.is_none_or(|cursor| cursor.is_paused),
            EditKind::Resume => cursor.is_none_or(|cursor| !cursor.is_paused),
            EditKind::Replace => cursor == self.after.cursors.get(&self.view),
        }
    }

    /// Makes the change, and counts it. The request must be [the next](Self::is_next_for).
    pub fn apply_to(&self, metadata: &mut Metadata) {
        self.decline(metadata);
        let Some(name) = self.name_in(metadata).cloned() else {
            return;
        };
        let Some(cursor) = metadata.cursors.get_mut(&name) else {
            return;
        };

        match self.kind {
            EditKind::Pause => cursor.is_paused = true,
            EditKind::Resume => cursor.is_paused = false,
            // A cursor that is not paused may have moved since the replacement was worked out.
            EditKind::Replace if !cursor.is_paused => {}
            EditKind::Replace => {
                metadata.forget(&name);
                copy_view(&self.view, &self.after, &name, metadata);
            }
        }
    }

    /// Counts the edit without making it, which tells the operator's command to wait no longer.
    pub(super) fn decline(&self, metadata: &mut Metadata) {
        metadata.edits = self.after.edits;
    }

    /// Whether it drops the view's cursor.
    pub(super) fn forgets(&self) -> bool {
        self.kind == EditKind::Replace && self.after.cursors.is_empty()
    }

    /// What the metadata calls the view. One that has left the config may be there only by its id.
    pub(super) fn name_in<'a>(&self, metadata: &'a Metadata) -> Option<&'a ViewName> {
        let id = view_id(&self.view);
        metadata.cursors.keys().find(|name| view_id(name) == id)
    }

    /// Four words: the format, the kind, metadata for a partition of this topic, and the view's name.
    pub fn encode(&self, topic: TopicName) -> String {
        let after = self.after.encode(topic, SHORTEST);
        format!("{FORMAT} {} {after} {}", self.kind.name(), self.view)
    }

    /// `None` for any text that [`Self::encode`] did not write, such as the empty one that withdraws a request.
    pub fn decode(text: &[u8], topic: TopicName) -> Option<Self> {
        let words: Vec<&str> = std::str::from_utf8(text).ok()?.splitn(4, ' ').collect();
        let [FORMAT, kind, after, view] = words[..] else {
            return None;
        };

        let view = ViewName::from(view);
        let after = Metadata::decode(after.as_bytes(), topic, std::slice::from_ref(&view));
        Some(Self {
            kind: EditKind::from_name(kind)?,
            after: after.ok()??,
            view,
        })
    }
}

/// Copies a view's cursor and its done blocks into metadata that has neither, and that may call it otherwise.
fn copy_view(name: &str, source: &Metadata, new_name: &ViewName, target: &mut Metadata) {
    let Some(cursor) = source.cursors.get(name) else {
        return;
    };
    target.cursors.insert(new_name.clone(), cursor.clone());

    for done in &source.done {
        if *done.view == *name {
            target.done.push(DoneBlock {
                view: new_name.clone(),
                ..done.clone()
            });
            target.done_topics.extend(&source.done_topics);
        }
    }
}

#[cfg(test)]
mod tests {
    use weirhouse_model::TopicId;

    use super::*;
    use crate::metadata::Cursor;

    fn topic() -> TopicName {
        TopicName::new("clicks")
    }

    fn with_views_at(offset: i64) -> Metadata {
        let mut metadata = Metadata {
            topic_id: TopicId(7),
            ..Metadata::default()
        };
        for view in ["visits", "other"] {
            metadata.cursors.insert(view.into(), Cursor::at(offset));
        }
        metadata
    }

    fn request(kind: EditKind, metadata: &Metadata) -> EditRequest {
        EditRequest::new(kind, &"visits".into(), metadata)
    }

    #[test]
    fn a_request_keeps_its_form() {
        let text = "weirhouse-edit:1 pause weirhouse:2:AAAAAAAAAAcAAAEBAAAAAA visits";

        let pause = request(EditKind::Pause, &with_views_at(10));

        assert_eq!(pause.encode(topic()), text);
        assert_eq!(EditRequest::decode(text.as_bytes(), topic()), Some(pause));
    }

    #[test]
    fn other_text_is_no_request() {
        let valid = request(EditKind::Pause, &with_views_at(10)).encode(topic());

        for text in [
            String::new(),
            valid.replace("edit:1", "edit:2"),
            valid.replace("pause", "drop"),
            valid.replace("AAAA", "!"),
        ] {
            assert_eq!(EditRequest::decode(text.as_bytes(), topic()), None);
        }
    }

    #[test]
    fn a_request_is_the_next_only_once_and_only_in_its_own_topic() {
        let mut metadata = with_views_at(10);
        let pause = request(EditKind::Pause, &metadata);
        let of_recreated_topic = Metadata {
            topic_id: TopicId(8),
            ..metadata.clone()
        };
        assert!(pause.is_next_for(&metadata));
        assert!(!pause.is_next_for(&of_recreated_topic));

        pause.apply_to(&mut metadata);

        assert!(pause.is_met_by(&metadata));
        assert!(!pause.is_next_for(&metadata));
    }

    #[test]
    fn a_replacement_moves_only_its_own_view_and_only_while_that_is_paused() {
        let rewind = request(EditKind::Replace, &with_views_at(3));
        let mut running = with_views_at(10);
        let mut paused = with_views_at(10);
        paused.cursors.get_mut("visits").unwrap().is_paused = true;

        rewind.apply_to(&mut running);
        rewind.apply_to(&mut paused);

        assert_eq!(running.cursors["visits"].offset, 10);
        assert_eq!(paused.cursors["visits"].offset, 3);
        assert_eq!(paused.cursors["other"].offset, 10);
    }
}
