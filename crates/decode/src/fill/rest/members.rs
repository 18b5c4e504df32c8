//! The keys of one row that no column takes, with their values as JSON.

use std::ops::Range;

use weirhouse_types::{MemoryQuota, write_json_string};

use super::RestDetail;
use crate::document::source::Source;
use crate::reject::Outcome;

/// Each key of an array's items costs a value or a null for every item. Without a limit, items that
/// each have a key of their own would take the square of their size.
const MAX_KEYS_OF_ITEMS: usize = 64;

/// A list whose names and values share one buffer, in order, so that a member costs no allocation.
pub(super) struct Members {
    detail: RestDetail,
    bytes: Vec<u8>,
    members: Vec<Member>,
    /// The list must fit what is left of this. It is not charged to it, since it is emptied after each row.
    quota: MemoryQuota,
}

/// Two places in [`Members::bytes`]. The value is empty where only names are wanted.
struct Member {
    name: Range<usize>,
    value: Range<usize>,
}

/// The values that the items of an array have under one name.
struct ItemValues {
    name: Vec<u8>,
    /// The JSON array so far, with a comma after each value.
    json: Vec<u8>,
    count: usize,
}

impl Members {
    pub(super) fn new(detail: RestDetail, quota: &MemoryQuota) -> Self {
        Self {
            detail,
            bytes: Vec::new(),
            members: Vec::new(),
            quota: quota.clone(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.members.len()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &[u8]> {
        let members = self.members.iter();
        members.map(|member| &self.bytes[member.name.clone()])
    }

    /// Keeps the first `len` members.
    pub(super) fn truncate(&mut self, len: usize) {
        let last_kept = self.members[..len].last();
        let end = last_kept.map_or(0, |member| member.value.end);
        self.bytes.truncate(end);
        self.members.truncate(len);
    }

    /// Takes the source's next value, as the member of this name.
    pub(super) fn add(&mut self, name: &[u8], source: &mut impl Source) -> Outcome {
        let name = self.add_name(name);
        match self.detail {
            RestDetail::Names => source.skip()?,
            RestDetail::Objects => source.copy_as_json(&mut self.bytes, self.quota.left())?,
        }
        self.end_member(name)
    }

    /// Adds a member whose JSON `write` appends.
    pub(super) fn add_with(&mut self, name: &[u8], write: impl FnOnce(&mut Vec<u8>)) -> Outcome {
        let name = self.add_name(name);
        if self.detail == RestDetail::Objects {
            write(&mut self.bytes);
        }
        self.end_member(name)
    }

    fn add_name(&mut self, name: &[u8]) -> Range<usize> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        start..self.bytes.len()
    }

    fn end_member(&mut self, name: Range<usize>) -> Outcome {
        let value = name.end..self.bytes.len();
        self.members.push(Member { name, value });
        if self.bytes.len() + size_of_val(&self.members[..]) > self.quota.left() {
            return Err(self.quota.exceed());
        }
        Ok(())
    }

    /// Replaces the last members, which are from the items of one array, with one for each of their
    /// names. Its value is an array of `item_count` values, with a null for each item that lacks the key.
    ///
    /// `item_of_member` has the item of each of those members, in rising order. It changes nothing,
    /// and returns `false`, if there are too many names or an item has one twice.
    pub(super) fn merge_into_arrays(
        &mut self,
        item_of_member: &[usize],
        item_count: usize,
    ) -> Outcome<bool> {
        let first = self.members.len() - item_of_member.len();
        let mut arrays: Vec<ItemValues> = Vec::new();
        for (member, &item) in self.members[first..].iter().zip(item_of_member) {
            let name = &self.bytes[member.name.clone()];
            let array = match arrays.iter().position(|array| array.name == name) {
                Some(index) => &mut arrays[index],
                None if arrays.len() == MAX_KEYS_OF_ITEMS => return Ok(false),
                None => arrays.push_mut(ItemValues::new(name)),
            };
            if array.count > item {
                return Ok(false);
            }
            array.pad_to(item);
            array.push(&self.bytes[member.value.clone()]);

            let merged_bytes: usize = arrays.iter().map(|array| array.json.len()).sum();
            if self.bytes.len() + merged_bytes > self.quota.left() {
                return Err(self.quota.exceed());
            }
        }

        self.truncate(first);
        for mut array in arrays {
            array.pad_to(item_count);
            array.close();
            self.add_with(&array.name, |out| out.extend_from_slice(&array.json))?;
        }
        Ok(true)
    }

    pub(super) fn write_object(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, member) in self.members.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            write_json_string(&self.bytes[member.name.clone()], out);
            out.push(b':');
            out.extend_from_slice(&self.bytes[member.value.clone()]);
        }
        out.push(b'}');
    }
}

impl ItemValues {
    fn new(name: &[u8]) -> Self {
        Self {
            name: name.to_vec(),
            json: vec![b'['],
            count: 0,
        }
    }

    fn push(&mut self, value: &[u8]) {
        self.json.extend_from_slice(value);
        self.json.push(b',');
        self.count += 1;
    }

    fn pad_to(&mut self, count: usize) {
        while self.count < count {
            self.push(b"null");
        }
    }

    /// It has at least one value, whose comma gives way to the bracket.
    fn close(&mut self) {
        self.json.pop();
        self.json.push(b']');
    }
}
