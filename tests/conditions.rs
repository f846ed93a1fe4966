//! The condition language, from text to verdict.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use eaves::engine::{Attr, Point};
use eaves::event::{Attribute, Kind, Schema, Value};
use eaves::profile::{Clause, Definitions, MAX_NESTING, Term};

fn schema() -> Schema {
    let mut schema = Schema::default();
    schema.declare(Attribute::new("mode", Kind::Text, "")).unwrap();
    schema.declare(Attribute::new("pm25", Kind::Number, "µg/m³")).unwrap();
    schema.declare(Attribute::new("flow", Kind::Number, "°F")).unwrap();
    schema
}

/// A term's value where `state` gives attributes, windows and all else with a memory by their text.
fn work_out(term: &Term, state: &BTreeMap<String, Value>, schema: &Schema) -> Option<i64> {
    match term {
        Term::Formula(formula) => {
            formula.evaluate(formula.inputs().iter().map(|input| work_out(input, state, schema)))
        }
        _ => state.get(&term.display(schema).to_string()).map(Value::key),
    }
}

#[track_caller]
fn holds(condition: &str, state: &str) -> bool {
    let schema = schema();
    let state: BTreeMap<String, Value> = serde_json::from_str(&format!("{{{state}}}")).unwrap();
    let clause = Clause::parse(condition, &schema).unwrap();
    let plain = state.iter().filter_map(|(name, it)| Some((Attr(schema.find(name)?.0), it.key())));
    let computed = (0..).zip(clause.terms());
    let computed = computed.filter_map(|(at, it)| Some((Attr(at), work_out(it, &state, &schema)?)));
    let point: Point = if clause.terms().is_empty() { plain.collect() } else { computed.collect() };
    clause.condition().matches(&point)
}

/// The one value that a condition compares, as it is printed.
#[track_caller]
fn term_of(condition: &str) -> String {
    let schema = schema();
    let syntax = Clause::parse(condition, &schema).unwrap().syntax(&schema);
    let [comparison] = syntax.comparisons()[..] else { panic!("{condition}") };
    comparison.term.display(&schema).to_string()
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

#[test]
fn arithmetic_binds_as_usual_and_is_exact_on_its_bound() {
    let state = r#""temperature":16,"setpoint":21,"humidity":50,"co2":900,"open":true"#;
    for condition in [
        "temperature == setpoint - 5",
        "temperature==setpoint-5",
        "setpoint – temperature == 5 K",
        "26 > temperature",
        "co2 - 100 * 2 == 700",
        "(co2 - 100) * 2 == 1600",
        "co2 / 3 / 2 == 150",
        "co2/humidity == 18",
        "-co2 + -(-50) == -850",
        "co2 * 110 % == 990 ppm",
        "(setpoint - temperature) / (setpoint - 1) == 25 %",
        "(setpoint - temperature) / (setpoint - 1) * 100 == 25 %",
        "abs(temperature - setpoint) == 5",
        "min(temperature, setpoint, 18) == 16",
        "MAX(temperature, setpoint) == 21",
        "sqrt(co2) == 30",
        "setpoint - temperature == hypot(3 K, 7.2 °F)",
        "co2 == if(open, 900, 1500)",
        "temperature between setpoint - 5 and setpoint",
        "temperature not between 17 and setpoint",
        "co2 + 1 in [900, 901]",
    ] {
        assert!(holds(condition, state), "{condition}");
        assert!(!holds(&format!("not ({condition})"), state), "not {condition}");
    }
}

#[test]
fn a_written_temperature_is_a_level_or_a_difference_as_its_place_demands() {
    // 25 °C is 77 °F, and 20 °C is 68 °F.
    let state = r#""temperature":25,"setpoint":20,"flow":77,"open":false,
        "change(temperature, 10m)":-5,"mean(temperature, 1h)":25"#;
    for condition in [
        "temperature - setpoint == 9 °F",
        "temperature == setpoint + 9 °F",
        "setpoint == temperature - 9°F",
        "temperature - 68 °F == 9 °F",
        "temperature == 68 °F + 5 K",
        "temperature == 20 + 5 K",
        "abs(temperature - 86 °F) == 9 °F",
        "(temperature + setpoint) / 2 == 72.5 °F",
        "max(setpoint, 77 °F) == temperature",
        "max(temperature - 68 °F, 0 °F) == 9 °F",
        "min(temperature - 9 °F, setpoint + 9 °F) == setpoint",
        "change(temperature, 10m) == -9 °F",
        "mean(temperature, 1h) == 77 °F",
        "mean(temperature - 68 °F, 1h) == 5 K",
        "temperature == if(open, 68 °F, 77 °F)",
        "temperature == setpoint + if(open, 2, 9 °F)",
        "flow == temperature",
        "flow - 9 == setpoint",
        "flow - setpoint == 5 K",
        "flow == 25 °C",
    ] {
        assert!(holds(condition, state), "{condition}");
    }
}

#[test]
fn dew_points_and_surface_humidity_agree_with_the_tables() {
    let state = r#""temperature":20,"humidity":50,"flow":68"#;
    for condition in [
        "dew_point(temperature, humidity) between 9.25 and 9.27",
        "dew_point(flow, humidity) between 48.6 and 48.7",
        "dew_point(temperature + 5, 80) between 21.3 and 21.32",
        "temperature - dew_point(temperature, 100 %) == 0",
        "surface_humidity(temperature, humidity, 12.6) between 80.05 and 80.15",
        "surface_humidity(flow, humidity, 12.6 °C) between 80.05 and 80.15",
        "surface_humidity(temperature, humidity, 0) == 100",
    ] {
        assert!(holds(condition, state), "{condition}");
    }
}

#[test]
fn what_rests_on_a_missing_value_or_divides_by_zero_has_no_value() {
    let state = r#""temperature":20,"setpoint":20,"humidity":0,"open":true"#;
    for value in [
        "co2 - co2",
        "0 * co2",
        "min(co2, 5)",
        "humidity / (temperature - setpoint)",
        "humidity / 0",
        "dew_point(temperature, humidity)",
        "sqrt(humidity - 1)",
        "if(occupied, 1, 0)",
        "if(open and occupied, 1, 0)",
    ] {
        assert!(!holds(&format!("{value} > 0 or not {value} > 0"), state), "{value}");
    }
    assert!(holds("if(open or occupied, humidity, battery) + humidity == 0", state));
}

#[test]
fn expressions_that_mean_the_same_are_one_term_with_the_thresholds_split_off() {
    for (term, conditions) in [
        ("temperature", &["temperature + 2 > 5", "5 < (temperature)"][..]),
        (
            "temperature - setpoint",
            &[
                "temperature < setpoint - 5",
                "setpoint - temperature > 3 K",
                "temperature > setpoint",
            ],
        ),
        ("mean(co2, 1h)", &["mean(co2, 60m) > 900", "Mean( co2 - 5 , 1 hour ) <= 2 * 600 ppm"]),
        (
            "mean(co2, 1h 30m)",
            &["mean(co2, 1h30m) > 1", "mean(co2, 1h 30m) > 1", "mean(co2,1.5h)>1"],
        ),
        (
            "abs(temperature - setpoint)",
            &["abs(temperature - setpoint) > 2", "abs(setpoint - temperature) > 3"],
        ),
        ("max(setpoint, temperature)", &["max(temperature, setpoint) > 1"]),
        (
            "duration(humidity > 80 and not open, 7d)",
            &[
                "duration(not open and humidity > 80, 1 week) > 6h",
                "duration(not (open or 80 % >= humidity), 168h) / 2 * 2 between 1 and 2d",
            ],
        ),
        ("changes(mode == \"eco\", 1h)", &["changes(mode in ['eco'], 1h) > 7"]),
        (
            "mean(temperature, 1h) of \"roof\"",
            &["mean(temperature of 'roof', 1h) > 1", "mean(temperature, 1h) of “roof” < 0"],
        ),
        (
            "duration(temperature < 0, 24h) of \"roof\"",
            &["duration(temperature of 'roof' < 0, 1d) > 0"],
        ),
        ("temperature - temperature of \"x\"", &["temperature - temperature of 'x' < 3"]),
        ("zone_count(open)", &["zone_count(open) > 2", "zone_count(open == true) == 0"]),
    ] {
        for condition in conditions {
            assert_eq!(term_of(condition), term, "{condition}");
        }
        assert_eq!(term_of(&format!("{term} > 0")), term);
    }
    let terms = |text| Clause::parse(text, &schema()).unwrap().terms().to_vec();
    assert_eq!(terms("temperature < setpoint - 5"), terms("temperature - setpoint > 9 °F"));
    assert_eq!(terms("temperature + 2 > 5"), []);
}

#[test]
fn attributes_may_be_named_like_functions_and_have_any_label() {
    let mut schema = schema();
    for (name, label) in [("mean", "m"), ("of", "-"), ("min", "1/min"), ("if", "h"), ("c", "")] {
        schema.declare(Attribute::new(name, Kind::Number, label)).unwrap();
    }
    let is_plain = |text| Clause::parse(text, &schema).unwrap().terms().is_empty();
    for text in ["mean > 5 m", "of > 5 - and min in [5 1/min]", "if > 2h", "temperature > 26 *C"] {
        assert!(is_plain(text), "{text}");
    }
    for text in ["mean(mean, 5m) > 5 m", "of of 'x' > 5 - of", "min(min, 2) > 1", "2*c > 5"] {
        assert!(!is_plain(text), "{text}");
    }
}

#[test]
fn units_that_do_not_fit_and_other_slips_are_errors_with_a_fix() {
    for (condition, marked, said) in [
        ("temperature > humidity", "temperature > humidity", "°C and % do not fit"),
        ("temperature + co2 > 5", "temperature + co2", "°C and ppm do not fit"),
        ("pm25 - 5 ppm > 1", "ppm", "use µg/m³"),
        ("max(co2, humidity) > 5", "max(co2, humidity)", "do not fit"),
        (
            "dew_point(humidity, temperature) > 5",
            "dew_point(humidity, temperature)",
            "write it like",
        ),
        ("flow - temperature > 5", "flow - temperature > 5", "with its unit"),
        ("temperature + 2 > 78 °F", "temperature + 2 > 78 °F", "differences in K"),
        ("duration(open, 24h) > 6", "duration(open, 24h) > 6", "has its unit"),
        ("duration(humidity, 24h) > 6h", "humidity", "duration(humidity > 80, 24h)"),
        ("changes(open, 1h) > 5m", "m", "it has none"),
        ("mean(co2) > 5", "mean(co2)", "mean(temperature, 1h)"),
        ("mean(co2, 10) > 5", "10", "with its unit"),
        ("mean(co2, 500d) > 5", "500d", "from 1s to 400d"),
        ("mean(open, 1h) > 0.5", "open", "duration(open, 1h)"),
        ("max(temperature, 7d) < 60", "d", "`highest`"),
        ("avg(co2, 1h) > 5", "avg", "did you mean `mean`"),
        ("mean(rain, 1h) > 5", "mean(rain, 1h) > 5", "rain_1h"),
        ("temperature < setpont - 5", "setpont", "did you mean `setpoint`"),
        ("temperature of roof > 5", "roof", "in quotes"),
        ("(co2 of 'a') of 'b' > 5", "of", "one `of`"),
        ("zone_max(zone_min(co2)) > 5", "zone_min", "whole zone"),
        ("600 < co2 < 800", "<", "between"),
        ("max(co2, 2,5) > 9", "5)", "with a point"),
        ("co2 > 900 for 10m", "for", "a key of the profile"),
        ("dew_point > 5", "dew_point", "is a function"),
        ("1 < 2", "1 < 2", "expected an attribute"),
    ] {
        let error = Clause::parse(condition, &schema()).unwrap_err();
        assert_eq!(&condition[error.span], marked, "{condition}");
        assert!(error.message.contains(said), "{condition}: {}", error.message);
    }
    assert!(!Clause::parse("duration(open, 6h) > 24h", &schema()).unwrap().can_hold(&schema()));
}

#[test]
fn names_stand_for_their_text_and_cannot_multiply_without_end() {
    let parse = |text: &str, names: &[(String, String)]| {
        let mut definitions = Definitions::default();
        names.iter().for_each(|(name, text)| definitions.define(name, text).unwrap());
        Clause::parse_with(text, &schema(), Some(&definitions.into()))
    };
    let names =
        [("gap", "setpoint - temperature"), ("co2", "mean(co2, 1h)"), ("a", "b"), ("b", "a")];
    let names = names.map(|(name, text)| (name.to_owned(), text.to_owned()));
    let named = parse("2 * gap > 5 or co2 of 'x' > 900", &names).unwrap();
    let plain =
        parse("2 * (setpoint - temperature) > 5 or mean(co2 of 'x', 1h) > 900", &[]).unwrap();
    assert_eq!((named.terms(), named.condition()), (plain.terms(), plain.condition()));
    assert!(parse("a > 1", &names).unwrap_err().message.contains("`a` is defined by itself"));

    for joiner in ["+", "or"] {
        let double = |n| (format!("n{n}"), format!("n{0} {joiner} n{0}", n + 1));
        let last = if joiner == "+" { "co2" } else { "open" };
        let names = Vec::from_iter((0..60).map(double).chain([("n60".into(), last.into())]));
        assert!(parse("n0", &names).unwrap_err().message.contains("at most"));
    }
}

#[test]
fn long_and_deep_expressions_are_accepted_up_to_their_limits() {
    let parse = |text: String| Clause::parse(&text, &schema());
    let calls = |depth| parse(format!("{}co2{} > 1", "abs(".repeat(depth), ")".repeat(depth)));
    assert!(calls(MAX_NESTING).is_ok());
    assert!(calls(5000).unwrap_err().message.contains("64 levels"));
    let product = |length| parse(format!("co2{} > 1", " * co2".repeat(length)));
    assert!(product(499).is_ok());
    assert!(product(5000).unwrap_err().message.contains("500 operations"));
    let range =
        |inner, _| format!("if({inner} between temperature and setpoint, temperature, setpoint)");
    let ranges = |depth| parse((0..depth).fold("temperature".to_owned(), range) + " > 1");
    assert!(ranges(3).is_ok());
    assert!(ranges(12).unwrap_err().message.contains("500 operations"));
    assert!(parse(format!("co2 > {}1", "-".repeat(60_000))).is_ok());
    assert!(parse(format!("co2 in [{}1]", "7,".repeat(30_000))).is_ok());
}

#[test]
fn no_jumble_of_words_makes_the_parser_panic() {
    let words = "( ) ( ) , , + - * / > == and or not in between [ ] of 'x' 0 2 1e300 9°F 5K 1h 30m % \
        temperature humidity flow open mode abs( min( if( mean( duration( changes( zone_sum( dew_point( é";
    let (words, schema) = (Vec::from_iter(words.split(' ')), schema());
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let jumble = Vec::from_iter((0..rng.usize(1..12)).map(|_| words[rng.usize(..words.len())]));
        let text = jumble.join(if rng.bool() { " " } else { "" });
        if let Err(error) = Clause::parse(&text, &schema) {
            assert!(text.get(error.span).is_some(), "{text}");
        }
    }
}
