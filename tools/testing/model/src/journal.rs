// SPDX-License-Identifier: GPL-2.0

//! What the model saw, and which rules were broken.

use std::time::Instant;

use serde_json::{json, Value};

/// A driver that is stuck in a loop breaks the same rule without end.
const MAX_VIOLATIONS: usize = 100;

/// Notes a violation of a rule unless the condition holds, and carries on.
macro_rules! check {
    ($model:expr, $holds:expr, $rule:literal, $($text:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            let text = format!($($text)+);
            $model.journal.violation($rule, &text);
        }
    }};
}

/// Fails the command, as a violation of a rule, unless the condition holds.
macro_rules! require {
    ($holds:expr, $rule:literal, $($text:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::command::Refusal::Broken($rule, format!($($text)+)));
        }
    }};
}

pub struct Journal {
    start: Instant,
    /// Off for a drive that lies, since no driver could keep its rules.
    pub strict: bool,
    pub violations: Vec<String>,
    /// `None` while nobody records.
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

    pub fn record(&mut self, kind: &str, details: impl FnOnce() -> Value) {
        if let Some(events) = &mut self.events {
            let mut event = details();
            event["kind"] = json!(kind);
            event["time"] = json!(self.start.elapsed().as_secs_f64());
            events.push(event);
        }
    }

    /// Adds to the event of a command what only carrying it out shows.
    pub fn annotate(&mut self, number: u64, key: &str, value: impl FnOnce() -> Value) {
        let mut newest_first = self.events.iter_mut().flatten().rev();
        if let Some(event) = newest_first.find(|e| e["kind"] == "command" && e["number"] == number)
        {
            event[key] = value();
        }
    }
}
