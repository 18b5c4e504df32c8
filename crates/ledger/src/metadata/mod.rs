//! What a partition's commit metadata holds.

mod cursor;
mod encoding;
mod generations;
mod manifest;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use weirhouse_model::{BlockId, TopicId, TopicName, TopicPartition, ViewName};

pub use cursor::{Cursor, DoneBlock, END, OpenBlock};
pub use encoding::{MetadataError, MetadataLimit, fingerprint_matches, view_id};
pub use generations::Generations;
pub use manifest::Manifest;

/// All that Weirhouse keeps of one partition. Kafka stores it, as text, beside the committed offset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// Tells a recreated topic from the one that these offsets belong to.
    pub topic_id: TopicId,
    /// How many partitions the topic had when the group first read it. Those that were added later
    /// are read from their beginning.
    pub first_partitions: u32,
    /// Each of the topic's partitions below this has had an offset, so one that has none has lost it.
    pub begun_partitions: u32,
    /// How often an operator has edited these cursors. A host carries out only the request for the next edit.
    pub edits: u32,
    /// Those of views that have left the config too, until an operator forgets them.
    pub cursors: BTreeMap<ViewName, Cursor>,
    /// The stored blocks that some sibling may still have open.
    pub done: Vec<DoneBlock>,
    /// The other topics in which the blocks of `done` may have siblings.
    pub done_topics: BTreeSet<TopicName>,
}

impl Metadata {
    /// The view's open block, if it is this one.
    pub fn open_block(&self, block: BlockId, view: &str) -> Option<&OpenBlock> {
        let open = self.cursors.get(view)?.open.as_ref();
        open.filter(|open| open.manifest.id == block)
    }

    /// Moves a view's cursor past its open block, if it has one, and lists the block as done.
    ///
    /// `partition` is the one that this metadata belongs to.
    pub fn close_block(&mut self, partition: TopicPartition, view: &ViewName) {
        let Some(cursor) = self.cursors.get_mut(view) else {
            return;
        };
        let Some(open) = cursor.open.take() else {
            return;
        };

        if let Some(range) = open.manifest.range(partition) {
            cursor.offset = range.end;
        }
        if let Some(&epoch) = open.manifest.epochs.get(&partition) {
            cursor.epoch = Some(epoch);
        }

        for &topic in open.manifest.topic_ids.keys() {
            if topic != partition.topic {
                self.done_topics.insert(topic);
            }
        }
        self.done.push(DoneBlock {
            block: open.manifest.id,
            view: view.clone(),
            generations: open.generations,
        });
    }

    /// The offset to commit: the slowest cursor of the configured views.
    ///
    /// If none of those has a cursor, it is the slowest of all. `None` means that there are no cursors.
    pub fn commit_offset(&self, is_configured: impl Fn(&str) -> bool) -> Option<i64> {
        let configured = self.cursors.iter().filter(|(view, _)| is_configured(view));
        if let Some(slowest) = configured.map(|(_, cursor)| cursor.offset).min() {
            return Some(slowest);
        }
        self.cursors.values().map(|cursor| cursor.offset).min()
    }

    /// The text to commit for a partition of this topic. Views keep their names if those fit the limit.
    pub fn encode(&self, topic: TopicName, limit: MetadataLimit) -> String {
        encoding::encode(self, topic, limit)
    }

    /// Reads what was committed for a partition of this topic. `None` if it is empty or another consumer's.
    ///
    /// A view that is there only by its id gets its name from `views`, or else a stand-in made of a
    /// colon and the id.
    pub fn decode(
        text: &[u8],
        topic: TopicName,
        views: &[ViewName],
    ) -> Result<Option<Self>, MetadataError> {
        let mut decoded = encoding::decode(text, topic)?;
        if let Some(metadata) = &mut decoded {
            metadata.name_views(views);
        }
        Ok(decoded)
    }

    /// Gives their names back to those of these views that are here only by their ids.
    pub(crate) fn name_views(&mut self, views: &[ViewName]) {
        if !self.cursors.keys().any(|name| encoding::is_stand_in(name)) {
            return;
        }
        let mut names_by_stand_in = BTreeMap::new();
        for name in views.iter().cloned().chain([END.into()]) {
            names_by_stand_in.insert(encoding::stand_in(view_id(&name)), name);
        }
        let real_name = |name: &ViewName| names_by_stand_in.get(name).unwrap_or(name).clone();

        for (name, cursor) in std::mem::take(&mut self.cursors) {
            self.cursors.insert(real_name(&name), cursor);
        }
        for done in &mut self.done {
            done.view = real_name(&done.view);
        }
    }

    pub(crate) fn done_block(&self, block: BlockId, view: &str) -> Option<&DoneBlock> {
        let mut entries = self.done.iter();
        entries.find(|done| done.block == block && *done.view == *view)
    }

    /// Removes all that is kept of a view.
    pub(crate) fn forget(&mut self, view: &str) {
        self.retain_done(|done| *done.view != *view);
        self.cursors.remove(view);
    }

    pub(crate) fn retain_done(&mut self, keep: impl FnMut(&DoneBlock) -> bool) {
        self.done.retain(keep);
        if self.done.is_empty() {
            self.done_topics.clear();
        }
    }

    /// The manifests of the open blocks, once for each view that has one open.
    pub(crate) fn open_manifests(&self) -> impl Iterator<Item = &Arc<Manifest>> {
        let cursors = self.cursors.values();
        let open_blocks = cursors.filter_map(|cursor| cursor.open.as_ref());
        open_blocks.map(|open| &open.manifest)
    }

    /// The topics in which its open and done blocks have siblings.
    pub(crate) fn sibling_topics(&self) -> BTreeSet<TopicName> {
        let mut topics = self.done_topics.clone();
        for manifest in self.open_manifests() {
            topics.extend(manifest.siblings().map(|sibling| sibling.topic));
        }
        topics
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_that_has_left_the_config_does_not_hold_the_offset_back() {
        let mut metadata = Metadata::default();
        metadata.cursors.insert("removed".into(), Cursor::at(10));
        metadata.cursors.insert("slow".into(), Cursor::at(20));
        metadata.cursors.insert("fast".into(), Cursor::at(30));

        assert_eq!(metadata.commit_offset(|view| view != "removed"), Some(20));
        assert_eq!(metadata.commit_offset(|view| view == "new"), Some(10));
    }
}
