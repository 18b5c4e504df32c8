//! What the ledger's parts want done: actions for the driver, the next step, and the next lookup.

use crate::action::Action;
use crate::time::{Deadline, Time};

pub(crate) struct Agenda<B> {
    actions: Vec<Action<B>>,
    next_step: Deadline,
    next_lookup: Deadline,
}

impl<B> Agenda<B> {
    pub(crate) fn new() -> Self {
        Self {
            actions: Vec::new(),
            next_step: Deadline::default(),
            next_lookup: Deadline::default(),
        }
    }

    pub(crate) fn push(&mut self, action: Action<B>) {
        self.actions.push(action);
    }

    pub(crate) fn take_actions(&mut self) -> Vec<Action<B>> {
        std::mem::take(&mut self.actions)
    }

    pub(crate) fn next_step(&self) -> Deadline {
        self.next_step
    }

    pub(crate) fn wake_now(&mut self) {
        self.wake_by(Time::ZERO);
    }

    pub(crate) fn wake_by(&mut self, time: Time) {
        self.next_step.bring_forward(time);
    }

    /// A step begins. Each part asks again during it, if it still waits for some time.
    pub(crate) fn clear_next_step(&mut self) {
        self.next_step.clear();
    }

    pub(crate) fn next_lookup(&self) -> Deadline {
        self.next_lookup
    }

    pub(crate) fn look_up_now(&mut self) {
        self.look_up_by(Time::ZERO);
    }

    pub(crate) fn look_up_by(&mut self, time: Time) {
        self.next_lookup.bring_forward(time);
    }

    /// A lookup has been answered, which serves all who asked for one.
    pub(crate) fn clear_next_lookup(&mut self) {
        self.next_lookup.clear();
    }
}
