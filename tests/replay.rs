//! `eaves replay`: the rules of profiles, on a recording's clock.
#![allow(clippy::unwrap_used)]

mod support;

use serde_json::{Value, json};
use support::{Gateway, eaves};

fn lines(output: std::process::Output) -> Vec<Value> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// Replays rows of a minute and some JSON fields, through profiles of Ada's with ids `p0`, `p1`….
fn site(profiles: &[&str], rows: &[(u32, &str)]) -> Gateway {
    let tables = profiles
        .iter()
        .enumerate()
        .map(|(id, keys)| format!("[[profile]]\nid = 'p{id}'\noccupant = 'ada'\n{keys}\n"));
    let gateway = Gateway::new(&format!(
        "[gateway]\nid = 'north'\ntimezone = 'UTC'\nstale_after = '30m'\n{}",
        tables.collect::<String>()
    ));
    let row = |(minute, fields): &(u32, &str)| {
        let sensor =
            if fields.contains("sensor") { "" } else { r#""sensor":"desk","zone":"a/1","# };
        format!("{{\"time\":\"2027-01-04T09:{minute:02}:00Z\",{sensor}{fields}}}\n")
    };
    gateway.write("rows.jsonl", rows.iter().map(row).collect::<String>());
    gateway
}

fn replay(profiles: &[&str], rows: &[(u32, &str)]) -> Vec<Value> {
    lines(site(profiles, rows).output(&["replay", "rows.jsonl"]))
}

/// Such as `05 lapsed stale`.
fn told(profile: &str, rows: &[(u32, &str)]) -> Vec<String> {
    let brief = |told: Value| {
        let [time, kind, reason] =
            ["time", "kind", "reason"].map(|key| told[key].as_str().unwrap_or_default());
        format!("{} {kind} {reason}", &time[14..16]).trim().to_owned()
    };
    replay(&[profile], rows).into_iter().map(brief).collect()
}

#[test]
fn four_readings_notify_the_second_first_third_and_third_profile() {
    let profiles = ["temperature > 22", "temperature < 18", "rain > 0.1"]
        .map(|when| format!("when = '{when}'\nnotify = 'every'"));
    let rows = [
        (0, r#""temperature":15"#),
        (1, r#""temperature":30"#),
        (2, r#""rain":0.2"#),
        (3, r#""rain":2"#),
    ];
    let told = replay(&profiles.each_ref().map(String::as_str), &rows);
    assert_eq!(
        told.iter().map(|told| told["profile"].as_str().unwrap()).collect::<Vec<_>>(),
        ["p1", "p0", "p2", "p2"]
    );
}

#[test]
fn rain_matches_beside_a_value_that_is_worked_out() {
    let keys = "when = 'rain > 0.1 and abs(temperature) < 2'\nnotify = 'every'";
    let rows = [(0, r#""temperature":1,"rain":1"#), (1, r#""temperature":0"#), (2, r#""rain":1"#)];
    assert_eq!(told(keys, &rows), ["00 match", "02 match"]);
}

#[test]
fn holds_reminders_schedules_and_silence_give_the_worked_timing_case() {
    let case = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/timing");
    let told =
        lines(eaves().args(["replay", "recording.jsonl"]).current_dir(case).output().unwrap());
    let row = |told: &Value| {
        ["time", "kind", "occupant", "profile", "sensor"]
            .map(|key| told[key].as_str().unwrap())
            .join("\t")
    };
    let mut told: Vec<_> = told.iter().map(row).collect();
    assert!(told.is_sorted_by_key(|row| row[..20].to_owned()));
    let expected = std::fs::read_to_string(format!("{case}/expected.tsv")).unwrap();
    let mut expected: Vec<_> = expected.lines().collect();
    told.sort();
    expected.sort_unstable();
    assert_eq!(told, expected);
}

#[test]
fn a_notification_has_its_values_and_a_message_that_reads_well() {
    let rows = [(0, r#""temperature":26.4,"humidity":48"#), (1, r#""temperature":25"#)];
    let own_words = "when = 'temperature > 26'\nmessage = '{{ sensor }}: {temperature} °C, {humidity} %, {co2} {7*7}'";
    let mut told = replay(&["when = 'temperature > 26'", own_words], &rows);
    told.sort_by_key(|told| told["profile"].to_string());
    let expected = json!({
        "id": told[0]["id"], "kind": "raised", "time": "2027-01-04T09:00:00Z", "occupant": "ada",
        "profile": "p0", "gateway": "north", "sensor": "desk", "zone": "a/1", "values": {"temperature": 26.4},
        "priority": "normal", "alert": told[1]["alert"].as_str().unwrap(),
        "message": "P0: desk in a/1 reports temperature 26.4 °C.",
    });
    assert_eq!(told[0], expected);
    assert_eq!(told[2]["message"], "desk: 26.4 °C, 48 %, unknown {7*7}");
    assert_eq!(
        told[3]["message"],
        "P1 (cleared): desk in a/1 reports temperature 25 °C and humidity 48 %."
    );
}

#[test]
fn another_sensors_text_is_left_out_of_the_message() {
    let keys = "when = \"open and mode of 'boiler' == 'eco'\"\n[attribute.mode]\ntype = 'text'";
    let told = replay(&[keys], &[(0, r#""sensor":"boiler","mode":"eco""#), (1, r#""open":true"#)]);
    assert!(!told[0]["message"].as_str().unwrap().contains("mode"), "{}", told[0]);
}

#[test]
fn quotes_and_line_ends_in_names_and_messages_stay_text() {
    let keys = "when = 'open'\nmessage = \"{sensor} \\\\ one\\ntwo\"";
    let told = replay(&[keys], &[(0, r#""sensor":"\",\"kind\":\"x","open":true"#)]);
    assert_eq!((&told[0]["kind"], &told[0]["zone"]), (&json!("raised"), &Value::Null));
    assert_eq!(told[0]["message"], "\",\"kind\":\"x \\ one\ntwo");
}

#[test]
fn an_old_retained_number_does_not_come_back_over_live_ones() {
    let (old, newer) =
        (r#""temperature":30,"retained":true"#, r#""temperature":31,"retained":true"#);
    let rows = [(0, old), (1, r#""temperature":20"#), (2, old), (3, newer)];
    assert_eq!(told("when = 'temperature > 26'", &rows), ["00 raised", "01 cleared", "03 raised"]);
}

#[test]
fn silence_is_never_an_all_clear_and_until_does_not_delay_it() {
    let rows =
        [(0, r#""temperature":27"#), (5, r#""temperature":25.8"#), (50, r#""temperature":20"#)];
    assert_eq!(
        told("when = 'temperature > 26'\nuntil = 'temperature < 25'", &rows),
        ["00 raised", "35 lapsed stale"]
    );
    assert_eq!(told("when = 'not online'", &rows), ["35 raised", "50 cleared"]);
}

#[test]
fn a_bad_value_is_a_fault_only_if_no_good_one_follows_within_ten_minutes() {
    let (good, bad) = (r#""temperature":27"#, r#""temperature":-127"#);
    let rows = [(0, good), (1, bad), (9, good), (20, bad), (25, bad), (40, good)];
    assert_eq!(
        told("when = 'temperature > 26'", &rows),
        ["00 raised", "30 lapsed fault", "40 raised"]
    );
    assert_eq!(told("when = 'faulty'", &rows), ["30 raised", "40 cleared"]);
}

#[test]
fn while_and_during_end_a_profile_for_their_own_reasons() {
    let (wet, dry) =
        (r#""sensor":"roof","zone":"out","raining":true"#, r#""sensor":"roof","raining":false"#);
    let open = r#""open":true"#;
    let rows = [(0, open), (1, wet), (2, dry), (3, wet), (20, open), (40, open)];
    let in_rain = "when = 'open'\nwhile = [{ zone = 'out', when = 'raining' }]";
    assert_eq!(told(in_rain, &rows), ["01 raised", "02 cleared", "03 raised", "33 lapsed stale"]);
    assert_eq!(told("when = 'open'\nduring = 'mon 09:05-09:15'\nfor = '10m'", &rows), [""; 0]);
    let reminded = told("when = 'open'\nduring = 'mon 09:05-09:15'\nrepeat = '5m'", &rows);
    assert_eq!(reminded, ["05 raised", "10 reminder", "15 lapsed schedule"]);
}

#[test]
fn a_summary_and_a_plot_show_when_a_profile_would_have_been_raised() {
    let rows = [(0, 27), (10, 20), (20, 28), (25, 29)]
        .map(|(minute, value)| (minute, format!(r#""temperature":{value}"#)));
    let site = site(
        &["when = 'temperature > 26'", "when = 'open'"],
        &rows.each_ref().map(|(minute, row)| (*minute, row.as_str())),
    );
    let summary = lines(site.output(&["replay", "--summary", "--json", "rows.jsonl"]));
    let figures = |line: &Value| {
        ["raised", "raised_seconds", "longest_seconds"].map(|key| line[key].as_i64().unwrap())
    };
    assert_eq!(summary.iter().map(figures).collect::<Vec<_>>(), [[2, 900, 600], [0, 0, 0]]);

    assert_eq!(site.output(&["replay", "--plot", "p.svg", "rows.jsonl"]).status.code(), Some(2));
    lines(site.output(&["replay", "--plot", "p.svg", "--profile", "ada/p0", "rows.jsonl"]));
    let picture = std::fs::read_to_string(site.path("p.svg")).unwrap();
    assert!(picture.contains("ada/p0: temperature &gt; 26") && picture.contains(">when 26<"));
    assert_eq!((picture.matches("<circle").count(), picture.matches("opacity").count()), (4, 2));
}

#[test]
fn a_summary_counts_escalations_and_the_messages_that_each_person_would_have_got() {
    let rows = [(0, 2), (5, 9), (10, 2), (30, 9)]
        .map(|(minute, value)| (minute, format!(r#""temperature":{value}"#)));
    let frost = "when = 'temperature < 5'\nescalate = [{ after = '15m', to = 'bo' }]";
    let site = site(
        &[frost, "when = 'temperature < 5'\npriority = 'low'"],
        &rows.each_ref().map(|(minute, row)| (*minute, row.as_str())),
    );
    let mut told = lines(site.output(&["replay", "rows.jsonl"]));
    told.retain(|it| it["occupant"] == "bo" && it["owner"] == "ada");
    assert_eq!(Vec::from_iter(told.iter().map(|it| &it["kind"])), ["escalated", "cleared"]);
    assert_eq!(told[0]["time"], "2027-01-04T09:25:00Z");

    let summary = lines(site.output(&["replay", "--summary", "--json", "rows.jsonl"]));
    let figures = |line: &Value| {
        ["raised", "escalated", "occupant_messages"].map(|key| line[key].as_i64().unwrap())
    };
    // Ada's four of normal priority, and one digest for the four low ones.
    assert_eq!(Vec::from_iter(summary.iter().map(figures)), [[2, 0, 5], [2, 0, 5], [0, 1, 2]]);
}

/// The options that a message advises, as a shell would split them.
fn advised_fields(output: &std::process::Output) -> Vec<String> {
    let stderr = String::from_utf8_lossy(&output.stderr);
    let field = |rest: &str| {
        let (attribute, column) = rest.split_once('=').unwrap();
        let column = match column.strip_prefix('\'') {
            Some(quoted) => quoted.split('\'').next(),
            None => column.split([' ', '\n', ',']).next(),
        };
        format!("--field={attribute}={}", column.unwrap())
    };
    stderr.split("--field ").skip(1).map(field).collect()
}

#[test]
fn measurements_that_are_not_read_are_shown_with_a_line_that_reads_them() {
    let sheet =
        b"Time,Celsius(\xb0C),Light,Dew (S/N: 7),VOC (ppb),Serial Number\n0,12,410,7.5,30,1042\n";
    let replayed = |tables: &str, fields: &[String]| {
        let gateway = Gateway::new(tables);
        gateway.write("log.csv", sheet);
        let fixed = ["replay", "--events", "log.csv", "--sensor", "a"].into_iter();
        gateway.output(&fixed.chain(fields.iter().map(String::as_str)).collect::<Vec<_>>())
    };
    let bare = replayed("", &[]);
    let (fields, said) = (advised_fields(&bare), String::from_utf8_lossy(&bare.stderr));
    assert_eq!(fields.len(), 3, "{said}");
    assert!(said.contains("declare [attribute.voc] with unit = \"ppb\""), "{said}");
    assert!(said.contains("declare [attribute.dew],"), "{said}");
    let event = &lines(replayed("[attribute.voc]\nunit = 'ppb'\n[attribute.dew]", &fields))[0];
    let values = ["temperature", "illuminance", "dew", "voc"].map(|key| event[key].as_f64());
    assert_eq!(values, [12.0, 410.0, 7.5, 30.0].map(Some));
}

#[test]
fn two_columns_of_one_attribute_become_two_sensors_as_advised() {
    let gateway = Gateway::new("");
    gateway.write("log.csv", "Date Time;Temp, °F (SEN S/N: 1);Temp, °F (SEN S/N: 2)\n0;68;41\n");
    let refused = gateway.output(&["replay", "--events", "log.csv"]);
    let fields = advised_fields(&refused);
    assert!(!refused.status.success());
    let events = lines(gateway.output(&["replay", "--events", "log.csv", &fields[0], &fields[1]]));
    assert_eq!([&events[0]["temperature"], &events[1]["temperature"]], [20, 5]);
    assert_ne!(events[0]["sensor"], events[1]["sensor"]);
}

#[test]
fn a_recording_without_readings_is_no_proof_that_nothing_was_raised() {
    let site = site(&["when = 'open'"], &[(0, r#""open":true"#)]);
    for contents in ["", "time,sensor,temperature\n"] {
        site.write("empty.csv", contents);
        let output = site.output(&["replay", "--summary", "empty.csv"]);
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8_lossy(&output.stderr).contains("no readings"));
        assert_eq!(lines(site.output(&["replay", "empty.csv", "rows.jsonl"])).len(), 1);
    }
}

#[test]
fn keys_of_json_lines_that_are_not_read_are_shown_too() {
    let site = site(&[], &[(0, r#""co2":640"#), (1, r#""co2":650,"temp_F":62.6,"seq":7"#)]);
    let fields = advised_fields(&site.output(&["replay", "--events", "rows.jsonl"]));
    assert_eq!(fields, ["--field=temperature=temp_F"]);
    let events = lines(site.output(&["replay", "--events", "rows.jsonl", &fields[0]]));
    assert_eq!(events[1]["temperature"], 17);
}

#[test]
fn advice_neither_guesses_a_unit_nor_takes_a_sum_of_rain_for_an_increment() {
    let gateway = Gateway::new("");
    gateway.write(
        "log.csv",
        "time,sensor,co2,t,Daily Rain(mm),Fan Status,Noise\n0,a,640,62.6,4,1,38\n",
    );
    let output = gateway.output(&["replay", "--events", "log.csv"]);
    let expected = ["temperature=t:UNIT", "daily_rain=Daily Rain(mm)", "noise=Noise"];
    assert_eq!(advised_fields(&output), expected.map(|field| format!("--field={field}")));
    assert!(String::from_utf8_lossy(&output.stderr).contains("not reading Fan Status"));
}
