//! What the ledger's parts want done: actions for the driver, the next step, and the next survey.

use crate::action::Action;
use crate::time::{Deadline, Time};

pub(crate) struct Agenda<B> {
    actions: Vec<Action<B>>,
    next_step: Deadline,
    next_survey: Deadline,
}

impl<B> Agenda<B> {
    pub(crate) fn new() -> Self {
        Self {
            actions: Vec::new(),
            next_step: Deadline::default(),
            next_survey: Deadline::default(),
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

    pub(crate) fn next_survey(&self) -> Deadline {
        self.next_survey
    }

    pub(crate) fn survey_now(&mut self) {
        self.survey_by(Time::ZERO);
    }

    pub(crate) fn survey_by(&mut self, time: Time) {
        self.next_survey.bring_forward(time);
    }

    /// A survey has been answered, which serves all who asked for one.
    pub(crate) fn clear_next_survey(&mut self) {
        self.next_survey.clear();
    }
}
