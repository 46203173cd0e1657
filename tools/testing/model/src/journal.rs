// SPDX-License-Identifier: GPL-2.0

//! The record of events that tests read, and the list of rules that the host has broken.

use std::time::Instant;

use serde_json::{json, Value};

/// The list is limited because a driver that is stuck in a loop breaks the same rule without end.
const MAX_VIOLATIONS: usize = 100;

/// Reports a violation of a rule.
macro_rules! report {
    ($model:expr, rule $rule:literal: $($text:tt)+) => {{
        let text = format!($($text)+);
        $model.journal.violation($rule, &text);
    }};
}

/// Reports a violation of a rule unless the condition holds. The caller continues either way.
macro_rules! check {
    ($model:expr, $holds:expr, rule $rule:literal: $($text:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            report!($model, rule $rule: $($text)+);
        }
    }};
}

/// Returns `Failure::Violation` from the enclosing function unless the condition holds.
macro_rules! require {
    ($holds:expr, rule $rule:literal: $($text:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::command::Failure::Violation($rule, format!($($text)+)));
        }
    }};
}

pub struct Journal {
    /// Event times count from here.
    start: Instant,
    /// Whether violations are kept. This is false with random faults, because a driver cannot
    /// respect limits that it was told wrongly.
    pub strict: bool,
    pub violations: Vec<String>,
    /// The recorded events, or `None` while recording is off.
    pub events: Option<Vec<Value>>,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            strict: true,
            violations: Vec::new(),
            events: None,
        }
    }

    pub fn violation(&mut self, rule: u8, text: &str) {
        if self.strict && self.violations.len() < MAX_VIOLATIONS {
            self.violations.push(format!("rule {rule}: {text}"));
        }
    }

    /// Adds an event if recording is on. `lab/model/record.py` lists the kinds and their fields.
    pub fn record(&mut self, kind: &str, details: impl FnOnce() -> Value) {
        if let Some(events) = &mut self.events {
            let mut event = details();
            event["kind"] = json!(kind);
            event["time"] = json!(self.start.elapsed().as_secs_f64());
            events.push(event);
        }
    }

    /// Adds a field to the event of command `number`, for details that only execution reveals.
    pub fn annotate(&mut self, number: u64, key: &str, value: impl FnOnce() -> Value) {
        let mut newest_first = self.events.iter_mut().flatten().rev();
        if let Some(event) = newest_first.find(|e| e["kind"] == "command" && e["number"] == number)
        {
            event[key] = value();
        }
    }
}
