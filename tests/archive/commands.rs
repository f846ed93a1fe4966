//! `import`, `export` and `replay`, with no gateway running.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::rig::days_ago;
use crate::support::Gateway;

const SITE: &str = r#"
[gateway]
state_dir = "state"
timezone = "Europe/Berlin"

[attribute.mode]
type = "text"

[attribute.flow]
unit = "l/s"

[sensor.cellar]
zone = "house/0"

[[profile]]
id = "cold"
occupant = "ada"
when = "temperature < 5 or rain_1h > 1"
"#;

#[track_caller]
pub fn run(gateway: &Gateway, arguments: &str) -> String {
    gateway.printed(&Vec::from_iter(arguments.split(' ')))
}

#[track_caller]
pub fn refusal(gateway: &Gateway, arguments: &str) -> String {
    let output = gateway.output(&arguments.split(' ').collect::<Vec<_>>());
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

pub fn values(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// So many seconds after midnight in UTC, three days ago.
fn at(seconds: i64) -> String {
    (days_ago(3) + jiff::SignedDuration::from_secs(seconds)).to_string()
}

fn imported(rows: &[Value]) -> Gateway {
    let gateway = Gateway::new(SITE);
    gateway.write("in.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    run(&gateway, "import in.jsonl");
    gateway
}

fn awkward_rows() -> Vec<Value> {
    let mut rows = vec![
        json!({"time": at(0), "sensor": "cellar", "zone": "house/0", "temperature": -1.013, "flow": 1013}),
        json!({"time": at(1), "sensor": "=SUM(1)", "zone": "@x/Büro, \"2\"", "open": true}),
        json!({"time": at(2), "sensor": "-", "zone": "NA", "temperature": null, "humidity": 40.5}),
        json!({"time": at(3), "sensor": "a;=b,=c", "temperature": 3, "retained": true}),
        json!({"time": at(4), "sensor": "roof", "rain": 0.7}),
        json!({"time": at(5), "sensor": "roof", "rain": 0.7}),
    ];
    let texts = ["+1", "'=1", "it's", "NA", "N/A", "x;-1", "eco"].into_iter().zip(9000..);
    rows.extend(texts.map(|(mode, time)| json!({"time": at(time), "sensor": "'q", "mode": mode})));
    rows
}

#[test]
fn what_is_imported_is_exported_and_replays_like_its_file() {
    let gateway = imported(&awkward_rows());
    assert_eq!(values(&run(&gateway, "export --json")), awkward_rows());
    gateway.write("out.csv", run(&gateway, "export"));
    for options in ["", " --events", " --summary"] {
        let of_file = run(&gateway, &format!("replay in.jsonl{options}"));
        assert!(of_file.lines().count() > 1);
        let of_export = run(&gateway, &format!("replay out.csv{options}"));
        // An event's keys are in the order of the columns.
        assert!(of_export == of_file || values(&of_export) == values(&of_file));
        assert_eq!(run(&gateway, &format!("replay{options}")), of_file);
    }
    let sums = values(&run(&gateway, "export --json --attribute rain_1h"));
    assert_eq!([&sums[0]["rain_1h"], &sums[1]["rain_1h"]], [0.7, 1.4]);
}

#[test]
fn a_replay_of_the_archive_follows_tenancies_from_day_to_day() {
    let row = |time, value: i32| json!({"time": at(time), "sensor": "cellar", "humidity": value});
    let gateway = imported(&[row(0, 50), row(90_000, 90)]);
    let (first, second) = (at(0), at(86_400));
    gateway.configure(&format!(
        "{SITE}[[profile]]\nid = 'damp'\noccupant = '*'\nwhen = 'humidity > 80'\n\
         [occupant.bo]\nhome = 'house/0'\nmoves_out = {}\n\
         [occupant.cy]\nhome = 'house/0'\nmoves_in = {}\n",
        &first[..10],
        &second[..10]
    ));
    let told = values(&run(&gateway, "replay"));
    assert_eq!(Vec::from_iter(told.iter().map(|it| it["occupant"].clone())), ["cy"]);
}

#[test]
fn a_replay_shows_what_a_leaver_was_told_after_the_last_reading_of_their_stay() {
    let row = |time| json!({"time": at(time), "sensor": "cellar", "humidity": 90});
    let gateway = imported(&[row(0), row(90_000)]);
    gateway.configure(&format!(
        "{SITE}[[profile]]\nid = 'damp'\noccupant = '*'\nwhen = 'humidity > 80'\nfor = '1s'\n\
         [occupant.bo]\nhome = 'house/0'\nmoves_out = {}\n",
        &at(0)[..10]
    ));
    let told = values(&run(&gateway, "replay"));
    assert_eq!([&told[0]["occupant"], &told[0]["kind"]], ["bo", "raised"]);
}

#[test]
fn no_cell_of_an_export_is_a_formula_whichever_separator_a_spreadsheet_expects() {
    let gateway = imported(&awkward_rows());
    let exports = ["export", "export --decimal comma"].map(|command| run(&gateway, command));
    let header = "time,sensor,zone,temperature,humidity,rain,open,flow,mode,retained,local_time\n";
    assert!(exports[0].starts_with(&format!("\u{feff}{header}")), "{}", exports[0]);
    for (export, separator) in exports.iter().flat_map(|it| [(it, b','), (it, b';')]) {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(separator).flexible(true);
        for row in reader.from_reader(export.as_bytes()).records() {
            for cell in &row.unwrap() {
                let is_number = ["-1.013", "-1,013"].contains(&cell);
                assert!(is_number || !cell.starts_with(['=', '+', '-', '@']), "{cell}");
            }
        }
    }
}

#[test]
fn an_export_with_decimal_commas_has_semicolons_and_is_read_back() {
    let (gateway, other) = (imported(&awkward_rows()), Gateway::new(SITE));
    let export = run(&gateway, "export --decimal comma");
    assert!(export.contains(";cellar;house/0;-1,013;;;;1013;;;"), "{export}");
    other.write("out.csv", export);
    run(&other, "import out.csv");
    assert_eq!(values(&run(&other, "export --json")), awkward_rows());
}

#[test]
fn importing_again_adds_nothing_and_files_of_single_attributes_make_whole_readings() {
    let gateway = imported(&awkward_rows());
    gateway.write("out.csv", run(&gateway, "export"));
    for file in ["in.jsonl", "out.csv"] {
        let counts = values(&run(&gateway, &format!("import --json {file}")));
        assert_eq!(counts, [json!({"added": 0, "known": 15, "expired": 0})]);
    }
    assert_eq!(values(&run(&gateway, "export --json")), awkward_rows());
    gateway.write("more.csv", format!("{}\t55\n{}\t56\n", at(0), at(60)));
    let said = run(&gateway, "import more.csv --columns time,humidity --sensor cellar");
    assert_eq!(said, "Added 2 values to the archive.\n");
    let cellar = values(&run(&gateway, "export --json --sensor cellar"));
    assert_eq!(
        (cellar.len(), &cellar[0]["humidity"], &cellar[0]["flow"]),
        (2, &json!(55), &json!(1013))
    );
}

#[test]
fn readings_older_than_keep_are_refused_with_the_cure() {
    let gateway = Gateway::new(SITE);
    gateway.write("old.csv", format!("time,sensor,temperature\n{},a,1\n", days_ago(500)));
    assert!(refusal(&gateway, "import old.csv").contains("raise `keep`"));
    gateway.configure(&format!("[archive]\nkeep = '600d'\n{SITE}"));
    assert_eq!(run(&gateway, "import old.csv"), "Added 1 value to the archive.\n");
}

#[test]
fn a_reading_that_is_dated_years_ahead_is_left_out() {
    let gateway = Gateway::new(SITE);
    let rows = [1, -3, -400].map(|days| format!("{},a,1\n", days_ago(days))).concat();
    gateway.write("in.csv", format!("time,sensor,temperature\n{rows}"));
    let said = String::from_utf8(gateway.output(&["import", "in.csv"]).stderr).unwrap();
    assert!(said.contains("1 reading in the future") && said.contains("left out 1"), "{said}");
    assert_eq!(run(&gateway, "export --json").lines().count(), 2);
}

#[test]
fn options_select_and_slips_in_them_are_named() {
    let gateway = imported(&awkward_rows());
    let count = |options: &str| run(&gateway, &format!("export --json {options}")).lines().count();
    assert_eq!(count("--zone house"), 1);
    assert_eq!(count("--sensor roof --sensor cellar"), 3);
    assert_eq!(count(&format!("--since {} --until {}", at(1), at(4))), 3);
    assert_eq!([count("--since 4d"), count("--since 2d")], [13, 0]);
    assert_eq!(count(&format!("--since {0} --until {0}", &at(0)[..10])), 13);
    assert_eq!(count(&format!("--since {0} --until {0}", &at(0)[..7])), 13);
    assert!(refusal(&gateway, "export --sensor celar").contains("did you mean `cellar`"));
    assert!(refusal(&gateway, "export --since 1d --until 2d").contains("earlier than --until"));
    assert!(refusal(&gateway, "export --since 01/02/2027").contains("write it like"));
    assert!(refusal(&Gateway::new(SITE), "replay").contains("no readings"));
    let raised = values(&run(&gateway, &format!("replay --since {} --sensor cellar", at(0))));
    assert_eq!(raised.len(), 1);
    // The cold that was measured before the time asked for still holds at its start.
    let later = values(&run(&gateway, &format!("replay --since {} --until {}", at(4), at(5))));
    assert_eq!((&later[0]["sensor"], &later[0]["time"]), (&json!("cellar"), &json!(at(4))));
}

#[test]
fn every_gives_lowest_mean_and_highest_by_the_local_calendar() {
    let gateway = Gateway::new(&format!("[archive]\nkeep = '3650d'\n{SITE}"));
    let zone = jiff::tz::TimeZone::get("Europe/Berlin").unwrap();
    let changes = zone.preceding(days_ago(3));
    let autumn =
        changes.filter(|it| it.dst() == jiff::tz::Dst::No).map(|it| it.timestamp()).next().unwrap();
    let midnight = autumn - jiff::SignedDuration::from_hours(3);
    let mut sheet = "time,sensor,temperature\n".to_owned();
    // Enough for several pieces, of which some end in the middle of an hour.
    for step in 0..26 * 360 {
        let time = midnight + jiff::SignedDuration::from_secs(step * 10);
        writeln!(sheet, "{time},cellar,{}", step / 360 + step % 3).unwrap();
    }
    gateway.write("day.csv", sheet);
    run(&gateway, "import day.csv");
    let hours = values(&run(&gateway, "export --every 1h --json"));
    assert_eq!(hours.len(), 26);
    for (hour, line) in hours.iter().enumerate() {
        assert_eq!(
            line["temperature"],
            json!({"lowest": hour, "mean": hour + 1, "highest": hour + 2})
        );
    }
    let days = run(&gateway, "export --every 1d");
    let (heading, day) = (
        "temperature_lowest,temperature_mean,temperature_highest",
        zone.to_datetime(autumn).date(),
    );
    let first = format!(
        "time,sensor,zone,{heading},local_time\n{midnight},cellar,house/0,0,13,26,{day} 00:00:00\n"
    );
    assert!(days.starts_with(&first) && days.lines().count() == 3, "{days}");
}

#[test]
fn a_recording_too_large_for_memory_is_replayed_in_order_from_a_file_or_a_pipe() {
    let (gateway, mut rng) = (Gateway::new(SITE), Rng::with_seed(1));
    let mut seconds: Vec<_> = (0..50_000).collect();
    rng.shuffle(&mut seconds[20_000..]);
    // Only its last rows, past the first megabytes, tell that the day comes first.
    let mut sheet =
        "time,sensor,temperature,humidity,pressure,co2,battery,illuminance,note\n".to_owned();
    for second in seconds.into_iter().chain([13 * 86_400]) {
        let time =
            jiff::Timestamp::from_second(1_772_323_200 + second).unwrap().strftime("%d/%m/%Y %T");
        writeln!(sheet, "{time},a,20,40,1000,500,90,{},{:50}", second % 100_000, "").unwrap();
    }
    gateway.write("large.csv", sheet);
    let events = run(&gateway, "replay --events large.csv --timezone UTC");
    let lux = values(&events).into_iter().map(|event| event["illuminance"].as_i64().unwrap());
    assert!(
        lux.eq((0..50_000).chain([23_200]))
            && events.starts_with(r#"{"time":"2026-03-01T00:00:00Z""#)
    );
    let mut piped = gateway.command(&["replay", "--events", "-", "--timezone", "UTC"]);
    piped.stdin(std::fs::File::open(gateway.path("large.csv")).unwrap());
    // Without a place for its temporary file, it makes do with memory.
    let output = piped.env("TMPDIR", gateway.path("missing")).output().unwrap();
    assert!(output.stdout == events.as_bytes());
    assert!(String::from_utf8_lossy(&output.stderr).contains("held in memory"));
}
