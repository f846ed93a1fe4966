//! The tables of sources and sensors, and an intake built from them.
#![no_main]

use std::path::Path;

use eaves::config::{Document, Problems, sensors};
use eaves::decode::{Intake, filters};
use eaves::event::Schema;
use eaves::config::recording;
use eaves::sources::sources;
use jiff::tz::TimeZone;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (schema, mut problems) = (Schema::default(), Problems::default());
    let tables = Document::new(Path::new("eaves.toml"), text).read(&mut problems, |root| {
        recording(root, &schema, &[]);
        (sources(root, &schema, |_| None).sources, sensors(root))
    });
    problems.to_string();
    if let Some((sources, sensors)) = tables.filter(|_| !problems.has_errors()) {
        filters(&sources);
        Intake::new(schema.into(), TimeZone::UTC, sources).reconcile(&sensors, &mut Default::default());
    }
});
