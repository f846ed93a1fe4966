//! The engine against its peers. `cargo bench --bench engine` runs everything; words after `--` pick a part.
//!
//! Sizes: `10k`, `100k`, `1m`. Workloads: see `workloads::NAMES`, and `churn` and `quiet`. Contenders: `engine`,
//! `scan`, and see `contenders::PEERS`. So `-- building 100k rstar` is one cell, beside the engine's own.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod contenders;
mod dynamic;
mod workloads;

use std::hint::black_box;
use std::process::ExitCode;
use std::time::Duration;

use common::heap;
use common::timing::{nanos_per_step, timed};
use contenders::{Matcher, PEERS, PlainScan};
use eaves::engine::{Changes, Engine, Id};
use workloads::{Event, Workload};

#[global_allocator]
static HEAP: heap::Counting = heap::Counting;

const SIZES: [(&str, usize); 3] = [("10k", 10_000), ("100k", 100_000), ("1m", 1_000_000)];
const ROUND: Duration = Duration::from_millis(60);

impl Matcher for Engine {
    #[inline]
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        Engine::matches(self, &event.scopes, &event.point, out);
    }
}

fn main() -> ExitCode {
    let words: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let sizes = SIZES.map(|size| size.0).to_vec();
    let parts = [&workloads::NAMES[..], &["churn", "quiet"]].concat();
    let mut contenders = [&["engine", "scan"][..], &PEERS.map(|peer| peer.0)].concat();
    contenders.dedup();
    let known = [&sizes[..], &parts, &contenders].concat();
    if let Some(word) = words.iter().find(|word| !known.contains(&word.as_str())) {
        eprintln!("`{word}` is none of: {}", known.join(", "));
        return ExitCode::from(2);
    }
    let pick = |all: Vec<&'static str>| {
        let named: Vec<_> =
            all.iter().copied().filter(|name| words.iter().any(|word| word == name)).collect();
        if named.is_empty() { all } else { named }
    };
    let (sizes, contenders) = (pick(sizes), pick(contenders));
    for part in pick(parts) {
        for (_, size) in SIZES.into_iter().filter(|size| sizes.contains(&size.0)) {
            match part {
                "churn" => dynamic::churn(size),
                "quiet" => dynamic::quiet(size),
                "skewed" => dynamic::skewed(size),
                name => compare(&Workload::new(name, size), &contenders),
            }
        }
    }
    ExitCode::SUCCESS
}

fn compare(workload: &Workload, contenders: &[&str]) {
    let size = workload.profiles.len();
    let (mut scan, scan_cost) = built(size, || PlainScan::new(workload));
    let expected = Expected::new(workload, &mut scan);
    let (mut engine, cost) = built(size, || load(workload));
    let (matches, changes) = expected.check_changes(workload, &mut engine);
    println!(
        "\n{}, {size} profiles: {matches:.1} matches and {changes:.1} changes an event",
        workload.name
    );
    println!(
        "{:<16}{:>12}{:>10}{:>12}{:>11}{:>15}",
        "", "µs/event", "÷ engine", "÷ changes", "build ms", "bytes/profile"
    );

    let all = expected.check_and_time("engine", workload, &mut engine);
    let mut out = Changes::default();
    let moves = nanos_per_step(ROUND, |step| {
        let event = workload.event(step);
        engine.changes(&event.scopes, workload.before(step), &event.point, black_box(&mut out));
    });
    let row = |name: &str, nanos: f64, cost: &str| {
        println!(
            "{name:<16}{:>12.3}{:>10.2}{:>12.2}{cost}",
            nanos / 1e3,
            nanos / all,
            nanos / moves
        );
    };
    row("engine", all, &cost);
    row("engine, changes", moves, "");
    if contenders.contains(&"scan") {
        row("scan", expected.check_and_time("scan", workload, &mut scan), &scan_cost);
    }
    for (name, _, build) in
        PEERS.iter().filter(|peer| contenders.contains(&peer.0) && peer.1.contains(&workload.name))
    {
        match built(size, || build(workload)) {
            (Some(mut peer), cost) => {
                row(name, expected.check_and_time(name, workload, &mut *peer), &cost)
            }
            (None, _) => println!("{name:<16}  left out: it would take over a minute to build"),
        }
    }
}

/// A full build.
fn load(workload: &Workload) -> Engine {
    let mut engine = Engine::default();
    workload.with_ids().for_each(|(scope, id, condition)| engine.insert(scope, id, condition));
    engine.settle();
    engine
}

/// What `build` makes, and the columns for its time and memory.
fn built<T>(size: usize, build: impl FnOnce() -> T) -> (T, String) {
    let before = heap::bytes();
    let (matcher, time) = timed(build);
    let bytes = (heap::bytes() - before) as f64 / size as f64;
    (matcher, format!("{:>11.1}{bytes:>15.1}", time.as_secs_f64() * 1e3))
}

/// The plain scan's answers for some steps: for the sensor's reading before, and for the step's own.
struct Expected(Vec<(usize, Vec<Id>, Vec<Id>)>);

impl Expected {
    fn new(workload: &Workload, scan: &mut PlainScan) -> Self {
        let steps = (0..(5_000_000 / workload.profiles.len()).max(20)).map(|number| number * 1237);
        let answers = steps.map(|step| {
            let event = workload.event(step);
            let before =
                Event { scopes: event.scopes.clone(), point: workload.before(step).clone() };
            (step, answer(scan, &before), answer(scan, event))
        });
        Self(answers.collect())
    }

    /// Checks the answers of `matcher`, and gives its nanoseconds for an event.
    fn check_and_time<M: Matcher + ?Sized>(
        &self,
        name: &str,
        workload: &Workload,
        matcher: &mut M,
    ) -> f64 {
        for (step, _, expected) in &self.0 {
            assert!(
                answer(matcher, workload.event(*step)) == *expected,
                "{name} is wrong at step {step}"
            );
        }
        let mut out = Vec::new();
        nanos_per_step(ROUND, |step| {
            out.clear();
            matcher.matches(workload.event(step), black_box(&mut out));
        })
    }

    /// Checks the engine's changes, and gives the mean numbers of matches and of changes.
    fn check_changes(&self, workload: &Workload, engine: &mut Engine) -> (f64, f64) {
        const STEPS: usize = 2000;
        let only = |a: &[Id], b: &[Id]| {
            a.iter().copied().filter(|id| b.binary_search(id).is_err()).collect::<Vec<_>>()
        };
        let mut changes_at = |step: usize| {
            let (event, mut out, mut ids) = (workload.event(step), Changes::default(), Vec::new());
            engine.changes(&event.scopes, workload.before(step), &event.point, &mut out);
            engine.matches(&event.scopes, &event.point, &mut ids);
            (ids.len(), out)
        };
        for (step, before, after) in &self.0 {
            let (_, mut out) = changes_at(*step);
            out.entered.sort_unstable();
            out.left.sort_unstable();
            assert!(
                (out.entered, out.left) == (only(after, before), only(before, after)),
                "wrong changes at step {step}"
            );
        }
        let counts = (0..STEPS)
            .map(|step| changes_at(step * 13))
            .map(|(ids, out)| (ids, out.entered.len() + out.left.len()));
        let (matches, changes) =
            counts.fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
        (matches as f64 / STEPS as f64, changes as f64 / STEPS as f64)
    }
}

fn answer<M: Matcher + ?Sized>(matcher: &mut M, event: &Event) -> Vec<Id> {
    let mut ids = Vec::new();
    matcher.matches(event, &mut ids);
    ids.sort_unstable();
    ids
}
