// SPDX-License-Identifier: GPL-2.0

//! The NVM subsystem: its controllers, and the state that they have in common.
//!
//! One controller runs at a time. While it does, it holds the namespaces, the sanitize status and
//! the other controllers, so that a command finds everything that it affects in `Controller`.

use std::{collections::BTreeMap, mem, time::Instant};

use crate::{
    admin::sanitize::Sanitize, config::DriveConfig, controller::Controller, fields::ctrl,
    namespace::Namespace,
};

#[derive(Default)]
pub struct Subsystem {
    /// In the order in which they were added. None is ever taken out, even if it is unplugged.
    controllers: Vec<Controller>,
    namespaces: BTreeMap<u32, Namespace>,
    sanitize: Sanitize,
}

impl Subsystem {
    /// Adds a controller, and returns its index.
    pub fn add(&mut self, drive: DriveConfig) -> Result<usize, String> {
        let index = self.controllers.len();
        self.controllers.push(Controller::new(drive));
        self.run(index, Controller::load_drive)?;
        Ok(index)
    }

    /// Runs an action on the controller with this index.
    pub fn run<T>(&mut self, index: usize, action: impl FnOnce(&mut Controller) -> T) -> T {
        let mut controller = self.controllers.remove(index);
        self.exchange_common_state(&mut controller);
        let result = action(&mut controller);
        self.exchange_common_state(&mut controller);
        self.controllers.insert(index, controller);
        result
    }

    /// Runs an action on each controller in turn.
    pub fn run_each(&mut self, action: fn(&mut Controller)) {
        for index in 0..self.controllers.len() {
            self.run(index, action);
        }
    }

    /// Does all the work that the controllers have.
    pub fn process(&mut self) {
        self.run_each(Controller::process);
        // A command can raise an event on a controller whose turn has passed.
        for controller in &mut self.controllers {
            controller.post_completions();
            controller.deliver_interrupts();
        }
    }

    /// Hands the common state to a controller, or takes it back.
    fn exchange_common_state(&mut self, controller: &mut Controller) {
        mem::swap(&mut self.controllers, &mut controller.peers);
        mem::swap(&mut self.namespaces, &mut controller.namespaces);
        mem::swap(&mut self.sanitize, &mut controller.sanitize);
    }

    /// Returns the earliest deadline of all the controllers' timers.
    pub fn next_deadline(&self) -> Option<Instant> {
        let controllers = self.controllers.iter();
        controllers.filter_map(|it| it.timers.next()).min()
    }
}

impl Controller {
    pub fn cntlid(&self) -> u16 {
        self.id_ctrl.get(ctrl::CNTLID) as u16
    }

    /// Returns the CNTLIDs of the subsystem, in ascending order.
    pub fn cntlids(&self) -> Vec<u16> {
        let mut ids: Vec<_> = self.peers.iter().map(Self::cntlid).collect();
        ids.push(self.cntlid());
        ids.sort_unstable();
        ids
    }

    /// Runs an action on this controller and on its peers. It must not use the common state, which
    /// the peers lack.
    pub fn for_each_controller(&mut self, mut action: impl FnMut(&mut Controller)) {
        action(self);
        self.peers.iter_mut().for_each(action);
    }
}
