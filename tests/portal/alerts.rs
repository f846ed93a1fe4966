//! What an occupant sees, and the alerts that they set up.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::residence::{FROST, Residence, each, too_warm};

fn days_ago(days: f64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_secs_f64(days * 86_400.0)
}

/// Imports a reading for every quarter of an hour of nine days: 21 °C, but for an hour of each peak.
fn import(residence: &Residence, zone_on: impl Fn(f64) -> &'static str, peaks: &[(f64, f64)]) {
    let mut lines = String::new();
    for ago in (1..9 * 96).rev().map(|quarter| f64::from(quarter) / 96.0) {
        let peak = peaks.iter().find(|(day, _)| (day - 1.0 / 24.0..*day).contains(&ago));
        let reading = json!({"time": days_ago(ago), "sensor": "wanderer", "zone": zone_on(ago),
            "temperature": peak.map_or(21.0, |peak| peak.1)});
        writeln!(lines, "{reading}").unwrap();
    }
    residence.gateway.write("past.jsonl", lines);
    let output = residence.gateway.output(&["import", "past.jsonl"]);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    residence.report("wanderer", json!({"zone": zone_on(0.0), "temperature": 21}));
}

fn highest(history: &Value) -> f64 {
    let points = history["series"][0]["points"].as_array().unwrap();
    points.iter().filter_map(|point| point[1].as_f64()).fold(f64::MIN, f64::max)
}

#[test]
fn an_occupant_sees_their_room_and_shared_zones_and_is_offered_what_suits_them() {
    let residence = Residence::start("");
    let phone = residence.phone_of("ada");
    residence.report("desk-214", json!({"temperature": 21.5, "open": true}));
    residence.report("desk-215", json!({"temperature": 30, "co2": 900}));
    assert_eq!(each(&phone.home()["ready"], "title"), json!(["Too warm", "Too cold"]));
    residence.report("roof", json!({"rain_rate": 0, "humidity": 80}));
    let home = phone.home();
    assert_eq!(each(&home["sensors"], "sensor"), json!(["desk-214", "roof"]));
    assert_eq!(home["sensors"][0]["values"], json!([["temperature", 21.5], ["open", true]]));
    let offered = json!(["Too warm", "Too cold", "Window open in the rain"]);
    assert_eq!(each(&home["ready"], "title"), offered);

    let told = residence.notifications_of("ada");
    phone.ask("save", home["ready"][2].clone());
    residence.report("roof", json!({"rain_rate": 5}));
    assert_eq!(told.next_json()["profile"], "my-window-in-rain");
}

#[test]
fn a_silent_sensor_shows_no_value() {
    let residence = Residence::start("[sensor.brief]\nzone = 'res/215'\nstale_after = '2s'");
    let phone = residence.phone_of("bo");
    residence.warm("brief", 20.0);
    crate::support::wait_until("its value is gone", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        let sensors = phone.home()["sensors"].as_array().unwrap().clone();
        let brief = sensors.iter().find(|sensor| sensor["sensor"] == "brief").unwrap();
        brief["values"] == json!([["temperature", null]])
    });
}

#[test]
fn an_alert_is_the_same_profile_as_over_mqtt_and_is_acknowledged_and_paused() {
    let residence = Residence::start(&format!("{FROST}pausable = false"));
    let (phone, told) = (residence.phone_of("ada"), residence.notifications_of("ada"));
    phone.ask("save", too_warm(24.0));
    residence.warm("desk-214", 24.5);
    let raising = told.next_json();
    assert!(raising["message"].as_str().unwrap().starts_with("Too warm"), "{raising}");
    // It does not end while the value hovers about its limit.
    residence.warm("desk-214", 23.8);
    let raised = phone.home()["raised"][0].clone();
    assert_eq!((&raised["alert"], &raised["acknowledged"]), (&raising["alert"], &json!(false)));
    phone.ask("acknowledge", raised);
    assert_eq!(phone.home()["raised"][0]["acknowledged"], true);

    phone.ask("pause", json!({"end": "2099-08-01"}));
    assert_eq!(told.next_json()["reason"], "paused");
    let paused = each(&phone.home()["alerts"], "paused_until");
    assert!(paused[0].is_null() && paused[1].as_str().unwrap().starts_with("2099-0"), "{paused}");
    phone.ask("pause", json!({"end": ""}));
    assert_eq!(each(&phone.home()["alerts"], "paused_until"), json!([null, null]));

    assert_eq!(phone.post("remove", json!({"id": "frost"})).status, 409);
    let mqtt = residence.gateway.client(&["eaves/replies/ada/#"]);
    mqtt.publish("eaves/profiles/ada/my-too-warm", "");
    mqtt.publish("eaves/profiles/ada/typed", "zone = '{home}'\nwhen = 'open or co2 > 900'");
    assert_eq!([mqtt.next_json(), mqtt.next_json()], [json!({"ok": true}), json!({"ok": true})]);
    assert_eq!(each(&phone.home()["alerts"], "id"), json!(["frost", "typed"]));
    phone.ask("remove", json!({"id": "typed"}));
}

#[test]
fn composed_choices_read_back_and_stay_within_the_grant_and_the_quota() {
    let quota = "[gateway]\nid = 'north'\nstate_dir = 'state'\nmax_profiles_per_occupant = 2";
    let residence = Residence::start(quota);
    residence.report("roof", json!({"rain_rate": 0}));
    let phone = residence.phone_of("ada");
    let recipe = json!({"attribute": "temperature", "test": {"below": -2.5}, "zone": "outdoor",
        "minutes": 90, "hours": "night", "in_rain": true});
    let save = |id: &str, key: &str, value: Value| {
        let mut recipe = recipe.clone();
        recipe[key] = value;
        phone.post("save", json!({"id": id, "recipe": recipe})).status
    };
    assert_eq!(save("x", "zone", json!("res/215")), 409);
    assert_eq!(save("x", "zone", json!("res")), 409);
    assert_eq!(save("x", "test", json!({"above": 5000})), 422);
    assert_eq!(save("x", "test", json!({"is": true})), 422);
    assert_eq!(save("x", "attribute", json!("open or co2")), 422);
    assert_eq!(save("Black ice", "minutes", json!(90)), 200);
    assert_eq!(phone.home()["alerts"][0]["recipe"], recipe);
    assert_eq!(["../bo/x", "third"].map(|id| save(id, "minutes", json!(0))), [200, 507]);
    assert_eq!(each(&phone.home()["alerts"], "id"), json!(["..-bo-x", "Black ice"]));
}

#[test]
fn charts_and_previews_cover_the_last_week() {
    let residence = Residence::start("");
    import(&residence, |_| "res/214", &[(8.0, 35.0), (5.0, 30.0), (2.0, 27.0)]);
    let phone = residence.phone_of("ada");
    for (above, count) in [(26.0, 2), (28.0, 1), (31.0, 0)] {
        assert_eq!(phone.ask("preview", too_warm(above))["count"], count);
    }
    let words = phone.ask("preview", too_warm(26.0))["words"].clone();
    assert_eq!(words, "It would have told you 2 times in the last week.");
    for (days, peak) in [(1, 21.0), (7, 30.0), (200, 30.0)] {
        assert_eq!(
            highest(&phone.get(&format!("history?sensor=wanderer&days={days}")).json()),
            peak
        );
    }
    assert_eq!(phone.home()["alerts"], json!([]), "a preview saves nothing");
}

#[test]
fn nobody_sees_readings_from_before_they_moved_in_or_from_a_sensors_former_room() {
    let mut residence = Residence::start("");
    let zone_on = |ago| if ago > 5.5 { "res/215" } else { "res/214" };
    import(&residence, zone_on, &[(6.0, 35.0), (5.0, 30.0), (1.0, 27.0)]);
    let seen = |residence: &Residence| {
        let phone = residence.phone_of("ada");
        let history = phone.get("history?sensor=wanderer&days=7").json();
        (highest(&history), phone.ask("preview", too_warm(26.0))["count"].as_u64().unwrap())
    };
    assert_eq!(seen(&residence), (30.0, 2));
    let moves_in = days_ago(3.0).strftime("%F").to_string();
    residence.edit(
        "Ada Müller\"\nemail = \"ada@example.org\"\nmoves_in = \"2020-01-01",
        &format!("Zoe Okafor\"\nmoves_in = \"{moves_in}"),
    );
    assert_eq!(seen(&residence), (27.0, 1));

    residence.command(&["occupant", "forget", "ada"]);
    let phone = residence.phone_of("ada");
    assert!(!phone.home().to_string().contains(",21]"), "{}", phone.home());
    assert!(!phone.get("history?sensor=wanderer&days=7").body.contains(",21]"));
    assert_eq!(phone.ask("preview", too_warm(10.0))["count"], 0);
}

#[test]
fn the_cost_of_previews_is_limited_for_each_occupant() {
    let sensors = |zone: &str, count: usize| {
        String::from_iter(
            (0..count).map(|n| format!("[sensor.{}-{n}]\nzone = '{zone}'\n", &zone[4..])),
        )
    };
    let residence = Residence::start(&(sensors("res/214", 24) + &sensors("res/215", 25)));
    let [ada, bo, cy] = ["ada", "bo", "cy"].map(|name| residence.phone_of(name));
    assert_eq!(bo.post("preview", too_warm(26.0)).status, 413);
    let statuses = Vec::from_iter((0..22).map(|_| ada.post("preview", too_warm(26.0)).status));
    assert_eq!((statuses[19], statuses[21]), (200, 429));
    cy.ask("preview", too_warm(26.0));
    ada.home();
}
