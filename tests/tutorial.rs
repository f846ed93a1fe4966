//! The configurations in the tutorial and the README do what those pages say.
#![allow(clippy::unwrap_used)]

mod support;

use std::ops::Range;

use serde_json::{Value, json};
use support::Gateway;

const TUTORIAL: &str = include_str!("../docs/tutorial.md");
const README: &str = include_str!("../README.md");
/// The first lines of the tutorial's blocks, which say where each goes.
const NORTH: &str = "# eaves.toml\n";
const SOUTH: &str = "# eaves.toml on south\n";
const WINDOW: &str = "# window.toml\n";

/// Its second, its sensor and its values.
type Reading = (u32, &'static str, Value);

fn blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap())
}

fn file(heading: &str) -> String {
    blocks(TUTORIAL).filter(|block| block.starts_with(heading)).collect()
}

/// A directory with a configuration in which `check` finds nothing to remark.
fn checked(config: &str) -> Gateway {
    let gateway = Gateway::new("");
    gateway.write("eaves.toml", config);
    gateway.write("broker.password", "secret");
    gateway.write("north.password", "secret");
    let said = gateway.printed(&["check"]);
    assert!(said.contains(" 0 warnings"), "{said}");
    gateway
}

/// The polls of the gauge until `end`, with rain in these seconds.
fn shower(wet: Range<u32>, end: u32) -> Vec<Reading> {
    let rate = |at| if wet.contains(&at) { 4.2 } else { 0.0 };
    (0..=end).step_by(10).map(|at| (at, "roof-gauge", json!({"rain_rate": rate(at)}))).collect()
}

/// The notifications for these readings, as `minute:second who/what kind`.
fn replay(gateway: &Gateway, readings: &[Reading]) -> Vec<String> {
    let row = |(second, sensor, values): &Reading| {
        let time = format!("2027-01-04T09:{:02}:{:02}Z", second / 60, second % 60);
        let mut row = json!({"time": time, "sensor": sensor});
        row.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
        format!("{row}\n")
    };
    gateway.write("day.jsonl", readings.iter().map(row).collect::<String>());
    let brief = |line: &str| {
        let told: Value = serde_json::from_str(line).unwrap();
        let [time, occupant, profile, kind] =
            ["time", "occupant", "profile", "kind"].map(|key| told[key].as_str().unwrap());
        format!("{} {occupant}/{profile} {kind}", &time[14..19])
    };
    gateway.printed(&["replay", "day.jsonl"]).lines().map(brief).collect()
}

/// North's file as the tutorial leaves it, with Ada's own profile among the operator's.
fn north() -> String {
    let init = TUTORIAL.lines().find_map(|line| line.strip_prefix("sudo eaves init ")).unwrap();
    let arguments: Vec<_> = ["init", "--print"].into_iter().chain(init.split(' ')).collect();
    let written = Gateway::new("").printed(&arguments);
    assert!(written.contains("preset = \"xy-md02\""), "{written}");
    let profiles = &written[written.find("[[profile]]").unwrap()..];
    let window =
        format!("[[profile]]\nid = 'close-the-window'\noccupant = 'ada'\n{}", file(WINDOW));
    [&file(NORTH), profiles, &window].join("\n")
}

#[test]
fn every_block_of_the_tutorial_belongs_to_a_file_that_passes_check() {
    for block in blocks(TUTORIAL) {
        assert!([NORTH, SOUTH, WINDOW].iter().any(|file| block.starts_with(file)), "{block}");
    }
    checked(&north());
    assert!(checked(&file(SOUTH)).printed(&["check"]).contains("1 profile,"));
}

#[test]
fn the_tutorials_building_tells_of_warmth_an_open_window_and_a_dead_sensor() {
    let mut readings = vec![
        (0, "window-214", json!({"open": true})),
        (0, "climate-214", json!({"temperature": 26.4})),
        (200, "climate-214", json!({"temperature": 25.8})),
        (240, "climate-214", json!({"temperature": 25.1})),
        (300, "window-214", json!({"open": false})),
    ];
    readings.extend(shower(60..400, 300));
    readings.extend((0..=60).step_by(10).map(|at| (at, "archive", json!({"temperature": 18.4}))));
    let expected = [
        "00:00 ada/too-warm raised",
        "02:00 caretaker/sensor-silent raised",
        "03:00 ada/close-the-window raised",
        "04:00 ada/too-warm cleared",
        "05:00 ada/close-the-window cleared",
    ];
    assert_eq!(replay(&checked(&north()), &readings), expected);
}

#[test]
fn the_readmes_example_tells_of_a_window_that_is_open_in_the_rain() {
    let mut readings = shower(60..240, 300);
    readings.push((0, "office-window", json!({"open": true})));
    let expected = ["03:00 ada/close-the-window raised", "04:00 ada/close-the-window cleared"];
    assert_eq!(replay(&checked(blocks(README).next().unwrap()), &readings), expected);
}

#[test]
fn the_tutorials_sheets_give_another_room_its_rule() {
    let gateway = checked(&north());
    let sheets = TUTORIAL.split("```csv\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    for (name, sheet) in ["residents.csv", "sensors.csv"].into_iter().zip(sheets) {
        gateway.write(name, sheet);
    }
    let lists = "[gateway]\noccupants = ['residents.csv']\nsensors = ['sensors.csv']";
    gateway.write("eaves.toml", north().replace("[gateway]", lists));
    let told = replay(&gateway, &[(0, "climate-215", json!({"temperature": 26.4}))]);
    assert_eq!(told, ["00:00 bo/too-warm raised"]);
}
