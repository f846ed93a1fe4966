//! Profiles as a caretaker writes them: ready-made rules, days off, zones with `*`, and their slips.
#![allow(clippy::unwrap_used)]

mod calendars;
mod ready_made;
#[path = "../support/site.rs"]
mod rig;
mod scopes;
#[path = "../support/mod.rs"]
mod support;

use std::path::Path;

use eaves::config::Config;
use rig::Rig;

/// The errors and warnings of a configuration, in which `; ` ends a line, each on a line.
fn problems(toml: &str) -> String {
    let problems = match Config::parse(Path::new("eaves.toml"), &toml.replace("; ", "\n")) {
        Err(problems) => problems.0,
        Ok(it) => {
            let (files, config) = (&it.files, &it.config);
            let slips = [files.room_warnings(config), files.typo_warnings(config)];
            [it.warnings.0, slips.concat()].concat()
        }
    };
    Vec::from_iter(problems.iter().map(|problem| problem.brief())).join("\n")
}

/// The notifications since the last call, like `04 09:30 Raised desk`.
fn told(rig: &mut Rig) -> Vec<String> {
    let brief = |it: eaves::gateway::Notification| {
        format!("{} {:?} {}", it.time.strftime("%d %H:%M"), it.kind, it.sensor.name)
    };
    rig.notifications().into_iter().map(brief).collect()
}
