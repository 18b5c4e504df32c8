//! Topics and their partitions.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

/// A topic's name. Each distinct name is stored once for the life of the process, which makes
/// this type and [`TopicPartition`] cheap to copy and to compare.
#[derive(Clone, Copy, Eq)]
pub struct TopicName(&'static str);

impl TopicName {
    /// Looks the name up under a process-wide lock, and stores it if it is new.
    ///
    /// A stored name is never freed, so do not call this with names that come from messages.
    pub fn new(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());

        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = names.get(name) {
            return Self(known);
        }
        let stored: &'static str = String::leak(name.to_owned());
        names.insert(stored);
        Self(stored)
    }

    /// The name, which lives as long as the process.
    pub fn as_str(self) -> &'static str {
        self.0
    }

    /// The partition of this topic with this index. Nothing checks that it exists.
    pub fn partition(self, index: i32) -> TopicPartition {
        TopicPartition { topic: self, index }
    }

    /// The partitions of a topic that has `count` of them.
    pub fn partitions(self, count: i32) -> impl Iterator<Item = TopicPartition> {
        (0..count).map(move |index| self.partition(index))
    }
}

impl PartialEq for TopicName {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // Equal names are stored once, so their addresses are equal too.
        std::ptr::eq(self.0, other.0)
    }
}

impl Hash for TopicName {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl Ord for TopicName {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // Most comparisons are within one topic, and need not read the name.
        if std::ptr::eq(self.0, other.0) {
            return Ordering::Equal;
        }
        self.0.cmp(other.0)
    }
}

impl PartialOrd for TopicName {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }
}

impl fmt::Debug for TopicName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}

/// Changes when a topic is deleted and recreated. Zero means that the broker has no topic ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicId(pub u64);

impl TopicId {
    /// Whether the broker gave an id at all.
    pub fn is_known(self) -> bool {
        self.0 != 0
    }

    /// Whether the two ids are known to belong to different topics.
    pub fn differs_from(self, other: Self) -> bool {
        self.is_known() && other.is_known() && self != other
    }
}

/// One partition of a topic. It sorts by topic and then by index, and prints as `topic/0`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic, by name alone: a recreated topic has the same partitions.
    pub topic: TopicName,
    /// Kafka's number for the partition, from zero.
    pub index: i32,
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.topic, self.index)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_sort_by_topic_name_and_then_by_index() {
        let orders = TopicName::new("orders");
        let clicks = TopicName::new("clicks");
        let mut partitions = [
            orders.partition(0),
            clicks.partition(10),
            clicks.partition(2),
        ];

        partitions.sort();

        assert_eq!(format!("{partitions:?}"), "[clicks/2, clicks/10, orders/0]");
        assert_eq!(orders, TopicName::new(&String::from("orders")));
    }

    #[test]
    fn an_unknown_topic_id_differs_from_none() {
        assert!(TopicId(1).differs_from(TopicId(2)));
        assert!(!TopicId(1).differs_from(TopicId(1)));
        assert!(!TopicId(0).differs_from(TopicId(2)));
        assert!(!TopicId(1).differs_from(TopicId(0)));
    }
}
