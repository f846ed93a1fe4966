//! The condition language, from text to verdict.
#![allow(clippy::unwrap_used)]

use eaves::engine::{Attr, Point};
use eaves::event::{Attribute, Kind, Schema, Value};
use eaves::profile::{Clause, MAX_NESTING};

fn schema() -> Schema {
    let mut schema = Schema::default();
    schema.declare(Attribute::new("mode", Kind::Text, "")).unwrap();
    schema.declare(Attribute::new("pm25", Kind::Number, "µg/m³")).unwrap();
    schema
}

#[track_caller]
fn holds(condition: &str, state: &str) -> bool {
    let schema = schema();
    let state: std::collections::BTreeMap<String, Value> =
        serde_json::from_str(&format!("{{{state}}}")).unwrap();
    let point: Point = state
        .iter()
        .map(|(name, value)| (Attr(schema.find(name).unwrap().0), value.key()))
        .collect();
    Clause::parse(condition, &schema).unwrap().condition().matches(&point)
}

#[test]
fn each_operator_is_exact_on_its_bound() {
    for (condition, verdicts) in [
        ("temperature < 26", [true, false, false]),
        ("temperature <= 26", [true, true, false]),
        ("temperature > 26", [false, false, true]),
        ("temperature >= 26", [false, true, true]),
        ("temperature == 26", [false, true, false]),
        ("temperature != 26", [true, false, true]),
        ("temperature > 78.8 °F", [false, false, true]),
        ("Temperature ≥ 78.8F", [false, true, true]),
        ("temperature == 299.15 K", [false, true, false]),
        ("temperature between 26 and 30", [false, true, true]),
        ("temperature between 60 and 78.8 degF", [true, true, false]),
        ("temperature not between −5 and 26", [false, false, true]),
        ("temperature in [1, 26,]", [false, true, false]),
        ("temperature not in [26]", [true, false, true]),
        ("not (temperature < 26 or temperature > 26)", [false, true, false]),
    ] {
        let found =
            [25.999, 26.0, 26.001].map(|at| holds(condition, &format!(r#""temperature":{at}"#)));
        assert_eq!(found, verdicts, "{condition}");
    }
}

#[test]
fn a_comparison_on_a_missing_value_is_false_even_when_negated() {
    for condition in
        ["co2 != 600", "co2 not in [600]", "not open", "not (co2 > 600)", "mode != 'eco'"]
    {
        assert!(!holds(condition, r#""temperature":20"#), "{condition}");
    }
}

#[test]
fn and_binds_tighter_than_or() {
    let state = r#""temperature":20,"humidity":50,"open":true"#;
    assert!(holds("open or temperature > 24 and humidity > 65", state));
    assert!(!holds("(open or temperature > 24) AND humidity > 65", state));
}

#[test]
fn text_declared_units_and_inches_are_understood() {
    assert!(holds(
        r#"mode not in ["eco", "off"] and pm25 > 10 µg/m³"#,
        r#""mode":"boost","pm25":11"#
    ));
    assert!(!holds("mode not in ['eco', 'off']", r#""mode":"off""#));
    assert!(holds("rain_24h > 1 in and rain_rate in [0]", r#""rain_24h":25.5,"rain_rate":0"#));
}

#[test]
fn an_error_marks_its_place_and_names_the_fix() {
    for (condition, marked, said) in [
        ("temprature > 26", "temprature", "did you mean `temperature`"),
        ("temperature > 26 mm", "mm", "use °C, °F, K"),
        ("temperature > 26,5", ",5", "with a point"),
        ("temperature > 26 humidity > 5", "humidity", "expected `and` or `or`"),
        ("temperature > warm", "warm", "is a number"),
        ("temperature", "", "expected a comparison"),
        ("open > 1", "open", "not a number"),
        ("open == 1", "1", "true or false"),
        ("mode == eco", "eco", "in quotes"),
        ("(open", "", "expected `)`"),
        ("co2 > 1e99", "1e99", "too large"),
        ("", "", "expected an attribute"),
    ] {
        let error = Clause::parse(condition, &schema()).unwrap_err();
        assert_eq!(&condition[error.span], marked, "{condition}");
        assert!(error.message.contains(said), "{condition}: {}", error.message);
    }
}

#[test]
fn nesting_is_accepted_up_to_its_limit() {
    let nested = |depth| {
        Clause::parse(&format!("{}open{}", "(".repeat(depth), ")".repeat(depth)), &schema())
    };
    assert!(nested(MAX_NESTING).is_ok());
    for depth in [MAX_NESTING + 1, 30_000] {
        assert!(nested(depth).unwrap_err().message.contains("64 levels"));
    }
}

#[test]
fn a_condition_that_can_never_hold_is_accepted_and_known_as_such() {
    let can_hold = |text| Clause::parse(text, &schema()).unwrap().can_hold(&schema());
    for never in
        ["co2 > 900 and co2 < 800", "open and not open", "humidity > 100", "open and not online"]
    {
        assert!(!can_hold(never), "{never}");
    }
    assert!(can_hold("humidity >= 100") && can_hold("not online") && can_hold("mode != 'eco'"));
}
