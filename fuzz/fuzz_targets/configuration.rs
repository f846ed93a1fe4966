//! A configuration, and an intake built from its sources and sensors.
#![no_main]

use std::path::Path;

use eaves::config::Config;
use eaves::decode::{Intake, filters};
use jiff::tz::TimeZone;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match Config::parse(Path::new("eaves.toml"), text) {
        Ok(loaded) => {
            let (config, sources) = (&loaded.config, loaded.config.all_sources());
            filters(&sources);
            Intake::new(config.gateway.schema.clone(), TimeZone::UTC, sources)
                .reconcile(&config.sensors, &mut Default::default());
        }
        Err(problems) => drop(problems.to_string()),
    }
});
