//! Remembers where inserts with no known outcome went, since their tokens protect a retry only there.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Error, ErrorKind, TableName};

/// A block that another host finishes is never settled here.
const MOST_DOUBTS: usize = 10_000;

/// What stands behind a table's name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Contents {
    /// For each shard, what holds its tokens: a ZooKeeper path, or a table's UUID.
    pub storages: BTreeSet<String>,
    pub has_rows: bool,
}

/// The tables in which an insert's rows end up.
pub(crate) type Stores = BTreeMap<TableName, Contents>;

struct Doubt {
    token: String,
    server: String,
    stores: Arc<Stores>,
    /// How many attempts may have reached a server. Several can be under way at once.
    attempts: usize,
}

#[derive(Default)]
pub(crate) struct Doubts(Mutex<VecDeque<Doubt>>);

impl Contents {
    /// A shard that did not answer is missing from its side, and is no difference.
    fn differs_from(&self, other: &Self) -> bool {
        !self.storages.is_subset(&other.storages) && !other.storages.is_subset(&self.storages)
    }
}

impl Doubt {
    fn ensure_retry_is_safe(&self, server: &str, stores: &Stores) -> Result<(), Error> {
        for (table, now) in stores {
            let is_replaced = self
                .stores
                .get(table)
                .is_some_and(|before| before.differs_from(now));
            // An empty table that has taken the old one's place cannot have been given its rows.
            if is_replaced && (now.has_rows || server != self.server) {
                let text = format!(
                    "{table} on {server} is another table than the one that an earlier attempt at this block went to, \
                     and does not know its token. Check whether it has the block's rows. If not, reload the host to insert \
                     them; if so, run `weirhouse view skip`"
                );
                return Err(Error::new(ErrorKind::NeedsPerson, text));
            }
        }
        Ok(())
    }
}

impl Doubts {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Doubt>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has(&self, token: &str) -> bool {
        self.lock().iter().any(|doubt| doubt.token == token)
    }

    /// Notes an attempt until it is settled. It refuses one that could repeat an earlier attempt's rows.
    pub fn begin_attempt(
        &self,
        token: &str,
        server: &str,
        stores: &Arc<Stores>,
    ) -> Result<(), Error> {
        let mut doubts = self.lock();
        let mut attempts = 1;
        if let Some(earlier) = doubts.iter().find(|doubt| doubt.token == token) {
            earlier.ensure_retry_is_safe(server, stores)?;
            attempts += earlier.attempts;
        }
        doubts.retain(|doubt| doubt.token != token);
        if doubts.len() == MOST_DOUBTS {
            doubts.pop_front();
        }
        doubts.push_back(Doubt {
            token: token.into(),
            server: server.into(),
            stores: stores.clone(),
            attempts,
        });
        Ok(())
    }

    /// One attempt never reached its server. The doubt remains if another may have.
    pub fn withdraw_attempt(&self, token: &str) {
        let mut doubts = self.lock();
        if let Some(doubt) = doubts.iter_mut().find(|doubt| doubt.token == token) {
            doubt.attempts -= 1;
        }
        doubts.retain(|doubt| doubt.attempts > 0);
    }

    pub fn settle(&self, token: &str) {
        self.lock().retain(|doubt| doubt.token != token);
    }

    pub fn clear(&self) {
        self.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stores(storage: &str, has_rows: bool) -> Arc<Stores> {
        let table = TableName {
            database: "d".into(),
            table: "t".into(),
        };
        let storages = [storage.to_owned()].into();
        Arc::new([(table, Contents { storages, has_rows })].into())
    }

    #[test]
    fn a_retry_may_go_to_a_replica_or_to_an_empty_successor_and_not_to_a_copy_or_another_shard() {
        let retry = |server, stores| {
            let doubts = Doubts::default();
            doubts
                .begin_attempt("token", "a", &self::stores("old", true))
                .unwrap();
            doubts.begin_attempt("token", server, &stores).is_ok()
        };
        assert!(retry("b", stores("old", true)));
        assert!(retry("a", stores("new", false)));
        assert!(!retry("a", stores("new", true)));
        assert!(!retry("b", stores("new", false)));
    }

    #[test]
    fn a_refused_connection_leaves_the_doubt_of_an_attempt_on_another_server() {
        let doubts = Doubts::default();
        for server in ["a", "b"] {
            doubts
                .begin_attempt("token", server, &stores("old", true))
                .unwrap();
        }
        doubts.withdraw_attempt("token");
        assert!(doubts.has("token"));
        doubts.withdraw_attempt("token");
        assert!(!doubts.has("token"));
    }

    #[test]
    fn a_settled_insert_restricts_nothing() {
        let doubts = Doubts::default();
        doubts
            .begin_attempt("token", "a", &stores("old", true))
            .unwrap();
        doubts.settle("token");
        assert!(
            doubts
                .begin_attempt("token", "a", &stores("new", true))
                .is_ok()
        );
    }
}
