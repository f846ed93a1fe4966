//! A profile's `escalate`.

use super::Table;
use crate::event::Name;
use crate::profile::{Priority, Step};
use crate::time::Span;

/// Counting each name in `to`.
const MAX_STEPS: usize = 64;
const MIN_AFTER: Span = Span::seconds(1);

/// The steps in the order in which they fall due.
pub(super) fn steps(table: &mut Table, priority: Priority) -> Vec<Step> {
    let entries = table.tables("escalate", entry);
    let mut steps: Vec<_> = entries.into_iter().flatten().collect();
    if !steps.is_sorted_by_key(|step| step.after) {
        table.warn("escalate", "each `after` counts from the raising, not from the step before");
    }
    steps.sort();
    steps.dedup();
    if steps.len() > MAX_STEPS {
        table.error("escalate", format!("an alert is escalated at most {MAX_STEPS} times"));
    }
    if priority == Priority::Low && !steps.is_empty() {
        let why = "low notifications wait for the daily digest, so nobody can answer in time";
        table.warn("priority", format!("{why}; with `escalate`, use \"normal\" or \"urgent\""));
    }
    steps
}

fn entry(table: &mut Table) -> Option<Vec<Step>> {
    let after: Option<Span> = table.require("after", "\"15m\"");
    if after.is_some_and(|after| after < MIN_AFTER) {
        table.error("after", "`after` is at least a second; to tell at once, add to `occupant`");
    }
    let to: Vec<Name> = table.nonempty_list("to");
    if !table.has("to") {
        table.error("to", "`to` is missing; add a key like `to = \"on-call\"`");
    }
    after.map(|after| to.into_iter().map(|to| Step { after, to }).collect())
}
