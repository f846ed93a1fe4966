//! What occupants type into a profile: conditions, messages and schedules.
#![no_main]

use eaves::event::{Attribute, Kind, Schema};
use eaves::profile::{Clause, Definitions, Schedule, Template};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut schema = Schema::default();
    schema.declare(Attribute::new("mode", Kind::Text, "")).unwrap();
    if let Ok(clause) = Clause::parse(text, &schema) {
        clause.can_hold(&schema);
        assert!(Clause::parse(clause.text(), &schema).is_ok());
    }
    let _ = Template::parse(text, &schema, Definitions::NONE);
    let _ = Schedule::parse(&[text.to_owned()]);
});
