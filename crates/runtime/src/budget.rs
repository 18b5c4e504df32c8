//! One pool of memory for all streams, reserved before it is allocated.
//!
//! Each set of views that read together has an [`Account`]. No account has a fixed share. One may hold
//! up to twice what is still free, as ports share a network switch's buffer: alone it gets about two
//! thirds of the pool.
//!
//! Each account that gets stuck would then leave only a third of what the last one left. So the pool's
//! last sixteenth is kept for accounts that hold nothing, which get one small reservation at a time.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use weirhouse_kafka::Waker;
use weirhouse_transform::Batch;

/// How many times the free memory one account may hold.
const SHARE_OF_FREE: usize = 2;
/// The part of the pool that only an account's first reservation may use.
const KEPT_BACK_DIVISOR: usize = 16;
/// Fetched messages may take a quarter of the pool, so that there is always room to turn them into
/// rows.
const MESSAGES_DIVISOR: usize = 4;
/// The most fetched messages that wait for one account's workers. More would make nothing faster.
const MAX_MESSAGES_IN_ACCOUNT: usize = 16 << 20;
/// Sorting blocks may take this part of the pool's size, besides the pool.
const SCRATCH_DIVISOR: usize = 3;
/// One reservation for messages gets this fraction of the memory that is free for messages.
const MESSAGES_GRANT_DIVISOR: usize = 32;
const MIN_MESSAGES_GRANT: usize = 16 << 10;
/// The part of the free memory that one slice usually gets.
const SLICE_DIVISOR: usize = 8;
const MIN_SLICE_BYTES: usize = 64 << 10;
const MAX_SLICE_BYTES: usize = 16 << 20;

/// What memory is reserved for: fetched Kafka messages, or the rows that are made of them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Messages,
    Rows,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    messages: usize,
    rows: usize,
}

impl Usage {
    fn of(&mut self, purpose: Purpose) -> &mut usize {
        match purpose {
            Purpose::Messages => &mut self.messages,
            Purpose::Rows => &mut self.rows,
        }
    }

    fn total(&self) -> usize {
        self.messages + self.rows
    }
}

#[derive(Default)]
struct Pool {
    capacity: usize,
    used: Usage,
    peak: usize,
    /// What accounts that hold no rows are waiting for. The others leave it free.
    claimed: usize,
    /// Whether some account is using its overdraft. Only one may at a time.
    overdraft_is_taken: bool,
    /// The bytes of all live `Scratch` values. They are not part of `used`.
    scratch: usize,
    /// Called once, when memory is next freed.
    wakers: Vec<Waker>,
}

impl Pool {
    fn free(&self) -> usize {
        self.capacity.saturating_sub(self.used.total())
    }

    fn free_for_messages(&self) -> usize {
        (self.capacity / MESSAGES_DIVISOR).saturating_sub(self.used.messages)
    }
}

/// The pool of `host.memory`. Memory is reserved through an [`Account`], and freed by dropping the
/// [`Reservation`].
pub struct Budget {
    pool: Mutex<Pool>,
    freed: Notify,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The most that one account may hold of a pool that has this much free.
fn share(free: usize, capacity: usize) -> usize {
    SHARE_OF_FREE * free.saturating_sub(capacity / KEPT_BACK_DIVISOR)
}

impl Budget {
    /// A pool of this many bytes, all free.
    pub fn new(capacity: usize) -> Arc<Self> {
        let pool = Pool {
            capacity,
            ..Pool::default()
        };
        Arc::new(Self {
            pool: Mutex::new(pool),
            freed: Notify::new(),
        })
    }

    /// Resizes the pool. Existing reservations are kept, even if they exceed the new capacity.
    pub fn set_capacity(&self, capacity: usize) {
        let mut pool = lock(&self.pool);
        pool.capacity = capacity;
        self.wake_all(pool);
    }

    /// Opens an empty account. Whatever it holds is also counted in `stream_total`, which the accounts
    /// of one stream share for its status.
    pub fn open_account(self: &Arc<Self>, stream_total: Arc<AtomicUsize>) -> Account {
        Account(Arc::new(AccountInner {
            budget: self.clone(),
            stream_total,
            state: Mutex::default(),
        }))
    }

    /// The bytes that are reserved now.
    pub fn used(&self) -> usize {
        lock(&self.pool).used.total()
    }

    /// The most that has been reserved at once.
    pub fn peak(&self) -> usize {
        lock(&self.pool).peak
    }

    /// Whether some account cannot get even its first reservation, so that all should free what
    /// they can.
    pub fn is_exhausted(&self) -> bool {
        lock(&self.pool).claimed > 0
    }

    /// What to reserve for a slice, at most. It shrinks with the free memory, so that many readers
    /// can all go on.
    pub fn usual_slice_bytes(&self) -> usize {
        let free = lock(&self.pool).free();
        (free / SLICE_DIVISOR).clamp(MIN_SLICE_BYTES, MAX_SLICE_BYTES)
    }

    /// Reserves memory for brief, optional work, which is sorting a block. It is outside the pool, so
    /// that no reader waits for it.
    pub fn try_reserve_scratch(&self, bytes: usize) -> Option<Scratch<'_>> {
        let mut pool = lock(&self.pool);
        if pool.scratch + bytes > pool.capacity / SCRATCH_DIVISOR {
            return None;
        }
        pool.scratch += bytes;
        Some(Scratch {
            budget: self,
            bytes,
        })
    }

    fn wake_all(&self, mut pool: MutexGuard<'_, Pool>) {
        let wakers = std::mem::take(&mut pool.wakers);
        drop(pool);
        for wake in wakers {
            wake();
        }
        self.freed.notify_waiters();
    }
}

/// Memory outside the pool, which is given back when this is dropped.
pub struct Scratch<'a> {
    budget: &'a Budget,
    bytes: usize,
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        lock(&self.budget.pool).scratch -= self.bytes;
    }
}

/// Whether an account may go over its share. See `Account::allow_overdraft`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Overdraft {
    #[default]
    Forbidden,
    /// It has a permit, and has not used it yet.
    Allowed,
    /// It has the pool's one overdraft, and is granted all the rows that it asks for.
    Taken,
}

#[derive(Default)]
struct AccountState {
    used: Usage,
    is_waiting: bool,
    overdraft: Overdraft,
}

struct AccountInner {
    budget: Arc<Budget>,
    stream_total: Arc<AtomicUsize>,
    /// To avoid a deadlock, code that needs both locks takes the pool's first.
    state: Mutex<AccountState>,
}

/// One reader's share of the [`Budget`]. Its clones are the same account.
#[derive(Clone)]
pub struct Account(Arc<AccountInner>);

impl Account {
    /// Whether it waits for memory for rows.
    pub fn is_waiting(&self) -> bool {
        lock(&self.0.state).is_waiting
    }

    /// Whether it has fetched messages that are not yet turned into rows.
    pub fn holds_messages(&self) -> bool {
        lock(&self.0.state).used.messages > 0
    }

    /// Reserves room to copy some fetched messages into. If there is none, `waker` is called when
    /// there may be.
    pub fn try_reserve_messages(&self, waker: &Waker) -> Option<Reservation> {
        let mut pool = lock(&self.0.budget.pool);
        if !self.may_take_messages(&pool) {
            if !pool.wakers.iter().any(|known| Arc::ptr_eq(known, waker)) {
                pool.wakers.push(waker.clone());
            }
            return None;
        }
        let free = pool.free_for_messages().min(pool.free());
        let bytes = (free / MESSAGES_GRANT_DIVISOR).clamp(MIN_MESSAGES_GRANT, Batch::MAX_BYTES);
        Some(self.take(&mut pool, Purpose::Messages, bytes))
    }

    /// Holds nothing until it is resized.
    pub fn empty_messages_reservation(&self) -> Reservation {
        Reservation {
            account: self.clone(),
            purpose: Purpose::Messages,
            bytes: 0,
        }
    }

    /// Counts rows that exist already, whether or not there is room.
    pub fn record_rows(&self, bytes: usize) -> Reservation {
        self.take(&mut lock(&self.0.budget.pool), Purpose::Rows, bytes)
    }

    /// Reserves room for rows, unless that would take the account over its share.
    pub fn try_reserve_rows(&self, bytes: usize) -> Option<Reservation> {
        let mut pool = lock(&self.0.budget.pool);
        if !self.may_take_rows(&mut pool, bytes) {
            return None;
        }
        Some(self.take(&mut pool, Purpose::Rows, bytes))
    }

    /// Waits until the memory is free.
    pub async fn reserve_rows(&self, bytes: usize) -> Reservation {
        let mut wait = WaitGuard {
            account: self,
            claimed: 0,
        };
        loop {
            // Made before the attempt, so that memory which is freed in between is not missed.
            let freed = self.0.budget.freed.notified();
            if let Some(reservation) = self.try_reserve_rows(bytes) {
                return reservation;
            }
            wait.claim(bytes);
            freed.await;
        }
    }

    /// Lets the account go over its share until the permit is dropped.
    ///
    /// An open block must be in memory whole before any of it can be inserted and freed. So that
    /// two such blocks cannot wait for each other's memory, one at a time may overdraw the pool.
    pub fn allow_overdraft(&self) -> OverdraftPermit {
        lock(&self.0.state).overdraft = Overdraft::Allowed;
        OverdraftPermit(self.clone())
    }

    /// An account with no messages may take some while the messages' quarter of the pool has any room.
    /// Any other must be within `MAX_MESSAGES_IN_ACCOUNT`, within its share of that quarter and, unless
    /// it has the overdraft, within its share of the whole pool.
    fn may_take_messages(&self, pool: &Pool) -> bool {
        let state = lock(&self.0.state);
        let free = pool.free_for_messages();
        if state.used.messages == 0 {
            return free > 0;
        }
        let most_messages = share(free, pool.capacity / MESSAGES_DIVISOR);
        if state.used.messages > most_messages.min(MAX_MESSAGES_IN_ACCOUNT) {
            return false;
        }
        state.overdraft == Overdraft::Taken
            || state.used.total() <= share(pool.free(), pool.capacity)
    }

    /// Decides by three rules, in this order:
    ///
    /// - An account with no rows may use any free memory, including the part that is kept back.
    /// - Any other must stay within its share of what would be left after this request and the claims
    ///   of waiting accounts.
    /// - Past that, an account with a permit takes the overdraft, if no other has it and all rows
    ///   together are at most a quarter over the pool's capacity.
    fn may_take_rows(&self, pool: &mut Pool, bytes: usize) -> bool {
        let mut state = lock(&self.0.state);
        let free = pool.free();
        if state.used.rows == 0 {
            // With no rows anywhere, nothing will ever be freed to wait for.
            return bytes <= free || pool.used.rows == 0;
        }
        let free_after = free.saturating_sub(bytes + pool.claimed);
        if state.used.rows + bytes <= share(free_after, pool.capacity) {
            return true;
        }
        let last_overdraft_is_repaid = pool.used.rows <= pool.capacity + pool.capacity / 4;
        if state.overdraft == Overdraft::Allowed
            && !pool.overdraft_is_taken
            && last_overdraft_is_repaid
        {
            state.overdraft = Overdraft::Taken;
            pool.overdraft_is_taken = true;
        }
        state.overdraft == Overdraft::Taken
    }

    fn take(&self, pool: &mut Pool, purpose: Purpose, bytes: usize) -> Reservation {
        self.add(pool, purpose, bytes);
        Reservation {
            account: self.clone(),
            purpose,
            bytes,
        }
    }

    fn add(&self, pool: &mut Pool, purpose: Purpose, bytes: usize) {
        *pool.used.of(purpose) += bytes;
        pool.peak = pool.peak.max(pool.used.total());
        *lock(&self.0.state).used.of(purpose) += bytes;
        self.0.stream_total.fetch_add(bytes, Ordering::Relaxed);
    }

    fn release(&self, purpose: Purpose, bytes: usize) {
        let mut pool = lock(&self.0.budget.pool);
        *pool.used.of(purpose) -= bytes;
        *lock(&self.0.state).used.of(purpose) -= bytes;
        self.0.stream_total.fetch_sub(bytes, Ordering::Relaxed);
        self.0.budget.wake_all(pool);
    }
}

/// Marks an account as waiting until it is dropped.
struct WaitGuard<'a> {
    account: &'a Account,
    claimed: usize,
}

impl WaitGuard<'_> {
    /// Marks the account as waiting. If it holds no rows, accounts that do must leave `bytes` free for
    /// it, so that they cannot starve it.
    fn claim(&mut self, bytes: usize) {
        let mut pool = lock(&self.account.0.budget.pool);
        let mut state = lock(&self.account.0.state);
        state.is_waiting = true;
        if state.used.rows == 0 && self.claimed == 0 {
            self.claimed = bytes;
            pool.claimed += bytes;
        }
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        let budget = &self.account.0.budget;
        let mut pool = lock(&budget.pool);
        lock(&self.account.0.state).is_waiting = false;
        if self.claimed > 0 {
            pool.claimed -= self.claimed;
            budget.wake_all(pool);
        }
    }
}

/// Comes from [`Account::allow_overdraft`]. Dropping it lets another account overdraw the pool.
pub struct OverdraftPermit(Account);

impl Drop for OverdraftPermit {
    fn drop(&mut self) {
        let Self(Account(account)) = self;
        let budget = &account.budget;
        let mut pool = lock(&budget.pool);
        let overdraft = std::mem::take(&mut lock(&account.state).overdraft);
        if overdraft == Overdraft::Taken {
            pool.overdraft_is_taken = false;
            budget.wake_all(pool);
        }
    }
}

/// Counts against its account until it is dropped.
pub struct Reservation {
    account: Account,
    purpose: Purpose,
    bytes: usize,
}

impl Reservation {
    /// How much it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sets it to what was really allocated. Growing always succeeds, since the memory is in use
    /// already.
    pub fn resize(&mut self, bytes: usize) {
        if bytes > self.bytes {
            let mut pool = lock(&self.account.0.budget.pool);
            self.account
                .add(&mut pool, self.purpose, bytes - self.bytes);
        } else if bytes < self.bytes {
            self.account.release(self.purpose, self.bytes - bytes);
        }
        self.bytes = bytes;
    }

    /// Takes over what another reservation holds, if it is of the same account. Otherwise that one
    /// is released.
    pub fn merge(&mut self, mut other: Self) {
        if Arc::ptr_eq(&self.account.0, &other.account.0) && self.purpose == other.purpose {
            self.bytes += std::mem::take(&mut other.bytes);
        }
    }

    /// Moves up to this much into a reservation of its own.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self {
            account: self.account.clone(),
            purpose: self.purpose,
            bytes,
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    fn fill(account: &Account, step: usize) -> Vec<Reservation> {
        std::iter::from_fn(|| account.try_reserve_rows(step)).collect()
    }

    #[test]
    fn one_account_gets_two_thirds_of_what_is_not_kept_back() {
        let budget = Budget::new(320 * MIB);

        let held = fill(&budget.open_account(Arc::default()), MIB);

        assert_eq!(budget.used(), 200 * MIB);

        drop(held);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn a_pool_that_shrinks_gives_no_more_and_one_that_grows_ends_a_wait() {
        let budget = Budget::new(320 * MIB);
        let account = budget.open_account(Arc::default());
        let _held = account.try_reserve_rows(150 * MIB).unwrap();

        budget.set_capacity(100 * MIB);
        let mut waiting = Box::pin(account.reserve_rows(MIB));
        assert!((&mut waiting).now_or_never().is_none());

        budget.set_capacity(320 * MIB);
        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn thirty_accounts_that_get_stuck_one_after_another_leave_room_for_another() {
        let budget = Budget::new(192 * MIB);
        let waker: Waker = Arc::new(|| ());
        let mut held = Vec::new();

        for _ in 0..31 {
            let account = budget.open_account(Arc::default());
            let messages: Vec<_> =
                std::iter::from_fn(|| account.try_reserve_messages(&waker)).collect();
            let rows = fill(&account, budget.usual_slice_bytes() / 2);
            assert!(!messages.is_empty() && !rows.is_empty());
            held.extend(messages);
            held.extend(rows);
            held.extend(std::iter::from_fn(|| account.try_reserve_messages(&waker)));
        }

        assert!(budget.peak() <= 192 * MIB);
    }

    #[test]
    fn freed_memory_goes_to_the_account_that_waits_with_none() {
        let budget = Budget::new(90 * MIB);
        let busy = budget.open_account(Arc::default());
        let starved = budget.open_account(Arc::default());
        let mut held = fill(&busy, MIB);

        let mut waiting = Box::pin(starved.reserve_rows(40 * MIB));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(starved.is_waiting() && budget.is_exhausted());

        held.truncate(50);
        assert!(busy.try_reserve_rows(MIB).is_none());
        assert_eq!(waiting.now_or_never().unwrap().bytes(), 40 * MIB);
        assert!(!starved.is_waiting() && !budget.is_exhausted());
    }

    #[test]
    fn freeing_messages_wakes_the_fetcher_that_was_refused() {
        let account = Budget::new(8 * MIB).open_account(Arc::default());
        let wakes = Arc::new(AtomicUsize::new(0));
        let counter = wakes.clone();
        let waker: Waker = Arc::new(move || _ = counter.fetch_add(1, Ordering::Relaxed));
        let mut held: Vec<_> =
            std::iter::from_fn(|| account.try_reserve_messages(&waker)).collect();
        assert!(held.iter().map(Reservation::bytes).sum::<usize>() <= 2 * MIB);
        assert_eq!(wakes.load(Ordering::Relaxed), 0);

        held.pop();

        assert_eq!(wakes.load(Ordering::Relaxed), 1);
    }

    #[test]
    fn only_one_open_block_at_a_time_may_overdraw_the_pool() {
        let budget = Budget::new(30 * MIB);
        let accounts = [(); 2].map(|()| budget.open_account(Arc::default()));
        let [first_permit, _second_permit] = accounts.each_ref().map(Account::allow_overdraft);
        let _started = accounts
            .each_ref()
            .map(|account| account.try_reserve_rows(10 * MIB).unwrap());

        let overdrawn = accounts[0].try_reserve_rows(40 * MIB).unwrap();
        assert!(accounts[1].try_reserve_rows(40 * MIB).is_none());

        drop(first_permit);
        assert!(accounts[1].try_reserve_rows(40 * MIB).is_none());

        drop(overdrawn);
        assert!(accounts[1].try_reserve_rows(40 * MIB).is_some());
    }

    #[test]
    fn scratch_memory_is_limited_and_leaves_the_pool_free() {
        let budget = Budget::new(300);

        let first = budget.try_reserve_scratch(70);
        assert!(first.is_some() && budget.try_reserve_scratch(31).is_none());
        assert_eq!(budget.used(), 0);

        drop(first);
        assert!(budget.try_reserve_scratch(100).is_some());
    }
}
