//! Decoding, from a source's lines in the configuration to its events.
#![allow(clippy::unwrap_used)]

mod allocation;
mod configuration;
mod discovery;
mod exports;
mod faults;
#[path = "../../benches/common/heap.rs"]
#[allow(dead_code)]
mod heap;
mod identity;
mod line_formats;
mod misread;
mod mqtt_formats;
mod properties;
mod rain;
mod recordings;
mod rig;

use eaves::decode::Format;

use rig::Rig;

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

/// Checks what each message alone comes to: its events, then the causes of its refusals after `!`.
#[track_caller]
fn check(format: Format, cases: &[(&str, &str, &str)]) {
    check_with(|| Rig::of(format), cases);
}

#[track_caller]
fn check_with(rig: impl Fn() -> Rig, cases: &[(&str, &str, &str)]) {
    let wrong = cases.iter().filter_map(|(topic, payload, expected)| {
        let mut rig = rig();
        let events = rig.send(topic, payload).wait(1.0).events();
        let causes = rig.causes().into_iter().map(|cause| format!("!{cause}"));
        let found = events.into_iter().chain(causes).collect::<Vec<_>>().join("; ");
        (found != *expected)
            .then(|| format!("{topic} {payload}\n   gave {found}\n   not  {expected}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
