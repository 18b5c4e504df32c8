//! The delivery protocol, as a state machine: when to read, seal, insert, retry and commit.
//!
//! A [`Ledger`] serves one stream on one host. It does no I/O and reads no clock. Its *driver* tells
//! it what has happened, through the `handle_*` methods, and carries out the [`Action`]s that
//! [`Ledger::step`] returns. So the tests can run it through thousands of crashes in seconds.
//!
//! # The problem
//!
//! No transaction spans an insert into ClickHouse and a commit to Kafka. A host that dies between
//! the two leaves its successor unable to tell whether the rows are stored. ClickHouse does drop an
//! insert whose *deduplication token* it has seen before. So it is safe to insert again, provided
//! that the successor sends the same messages under the same token. The protocol makes sure that it
//! can, by writing down in Kafka what is about to be inserted.
//!
//! The driver makes each token as `block:view:output:generation`. The ledger relies on it for two
//! more things: that the table still remembers a token when its block comes again, and that the same
//! messages give the same rows, because the version of the view that sealed a block also replays it.
//!
//! # Words
//!
//! | Word | Meaning |
//! |---|---|
//! | view | One consumer of the stream's messages, with tables of its own |
//! | [cursor](Cursor) | The offset before which one view has stored all of one partition |
//! | lane | The views that read one partition together from one offset, and so share a decode |
//! | [batch](Batch) | A lane's next messages, already turned into rows |
//! | block | Batches of one or more partitions, inserted together. Its random id is in each token |
//! | [manifest](Manifest) | A block's id and offset ranges |
//! | siblings | The partitions that one block spans |
//! | [metadata](Metadata) | Cursors and manifests, kept in the text that Kafka stores beside an offset |
//! | lookup | A reading of the group's committed offsets and metadata, for other hosts' partitions too |
//! | clean commit | One that Kafka has accepted for every partition in it |
//! | [generation](Generations) | A counter in a token, raised when the token can no longer be trusted |
//! | fingerprint | A hash of one version of a view: its plugin, config and columns |
//! | confirmed | Said of a block whose manifest is known to have reached every sibling |
//! | void | Said of a block whose manifest never reached some sibling |
//! | detached | Said of a view's insert that is slow or failing, so that the other views go on without it |
//! | held | Said of a view that stores nothing until a person fixes the cause |
//!
//! # The life of a block
//!
//! Say that a view's cursor is at offset 100.
//!
//! 1. **Read.** A lane reads from 100, and its batches queue up.
//! 2. **Seal.** When they are large or old enough, they become a block, say of offsets 100 to 250.
//!    The block is now *open* in the view's cursor on each sibling.
//! 3. **Commit the manifest.** The offset is still 100. The ledger waits for a clean commit.
//! 4. **Insert.** A failed insert is tried again under the same token. If its rows have been freed
//!    meanwhile, the manifest's ranges are first *replayed*: read from Kafka and transformed again.
//! 5. **Close.** Once the insert is acknowledged, the cursor moves to 250, the block is listed as
//!    *done*, and that is committed. The done entry goes once no sibling has the block open.
//!
//! # After a crash or a rebalance
//!
//! A commit can land for only some of its partitions, and siblings can go to different hosts. So a
//! host that finds an open block looks up all the siblings:
//!
//! | The siblings say | So | The host |
//! |---|---|---|
//! | One lists it as done, under the newest generation | It is stored | Closes it |
//! | One has never heard of it | It is void, so nobody has inserted it | Drops it, and reads from the cursor |
//! | All have it open | It may or may not be stored | Replays it, and inserts under the same token |
//! | One cannot be read | Nothing is certain | Waits, and looks again |
//!
//! A host replays the whole block, other hosts' partitions too, and moves only its own cursors. So
//! several hosts may insert one block at once, and the token makes that harmless.
//!
//! # Invariants
//!
//! 1. **A cursor passes a message only when its view has stored it.** So nothing is lost.
//! 2. **A block is inserted only when every sibling is known to have got its manifest.** So whoever
//!    owns a sibling next finds the block, and never puts its messages under another token.
//! 3. **A block's id and ranges never change.** So a retry is a duplicate in ClickHouse's eyes.
//! 4. **A done entry stays while any sibling has the block open.** So "stored" is never mistaken for
//!    "never heard of".
//! 5. **A view has at most one block open on a partition.** So rows arrive in offset order.
//! 6. **A clean commit comes before every attempt to insert.** Kafka refuses commits from a host
//!    that has left the group, so such a host starts no further attempt.
//! 7. **Nothing is committed for a partition after it is revoked.** Kafka does not check who owns a
//!    partition, so the ledger must.
//!
//! `docs/delivery.md` lists what the protocol cannot cover, and `tests/simulation` checks the rest.
//!
//! # Where things are
//!
//! | Module | Owns |
//! |---|---|
//! | `ledger` | The parts below. It passes each event to them, and runs them in order |
//! | `partitions` | The assigned partitions, each with its metadata as this host would commit it |
//! | `lanes` | Step 1: who reads from where, and the batches that wait for a block |
//! | `seal` | Step 2: when a block is due, and how much goes into it |
//! | `commits` | When to commit, and which commit is under way |
//! | `blocks` | Steps 3 to 5, for each view of each open block |
//! | `lookup`, `recovery` | What the siblings say, and taking over from another host |
//! | `topics` | What tells a recreated topic from the one that was read |
//! | `metadata` | The stored types, and their encoding |
//! | `edit` | An operator's changes to cursors, with the hosts stopped or running |
//! | `action`, `settings`, `log_check`, `stall` | The types that the ledger and its driver exchange |
//! | `context`, `agenda`, `retry`, `time` | What the parts share: pending actions, wake-ups and back-off |

mod action;
mod agenda;
mod blocks;
mod commits;
mod context;
mod edit;
mod lanes;
mod ledger;
mod log_check;
mod lookup;
mod metadata;
mod partitions;
mod recovery;
mod retry;
mod seal;
mod settings;
mod stall;
mod time;
mod topics;

pub use action::{Action, Batch, LaneId};
pub use edit::{
    BlockIsOpenError, Cursors, EditKind, EditRequest, EditRequests, UnreadableCursorsError,
};
pub use ledger::Ledger;
pub use log_check::{LogCheck, LogQuestion, Vanished};
pub use lookup::{GroupOffsets, OffsetHold, TopicOffsets};
pub use metadata::{
    Cursor, DoneBlock, END, Generations, Manifest, Metadata, MetadataError, MetadataLimit,
    OpenBlock, fingerprint_matches, view_id,
};
pub use settings::{Settings, View};
pub use stall::Stall;
pub use time::Time;
