//! Conditions that compute, as their owners meet them. tests/model holds them to the naive model.

use eaves::event::Event;
use eaves::gateway::{Gateway, Notification};
use eaves::saved::{Changes, Depth};
use eaves::time::{Now, Span};
use serde_json::{Value, json};

use crate::rig::{Rig, at};

fn profile(id: &str, keys: &str) -> String {
    format!("[[profile]]; id = '{id}'; occupant = 'ada'; {keys}; ")
}

fn payloads(rig: &mut Rig) -> Vec<Value> {
    let settings = rig.site.gateway().settings().clone();
    let parse = |it: &Notification| serde_json::from_slice(&it.json(&settings)).unwrap();
    rig.notifications().iter().map(parse).collect()
}

/// Each notification as its time of day, kind, reason and subject.
fn told(rig: &mut Rig) -> Vec<String> {
    let line = |it: Value| {
        let subject = if it["sensor"].is_null() { &it["zone"] } else { &it["sensor"] };
        let words = [&it["kind"], &it["reason"], subject].map(Value::as_str).into_iter().flatten();
        format!("{} {}", &it["time"].as_str().unwrap()[11..16], Vec::from_iter(words).join(" "))
    };
    payloads(rig).into_iter().map(line).collect()
}

fn temperature(rig: &mut Rig, sensor: &str, zone: &str, degrees: f64) {
    rig.read(sensor, &json!({ "zone": zone, "temperature": degrees }).to_string());
}

fn first_comparison(rig: &Rig, key: &str) -> Value {
    serde_json::to_value(rig.view().explain(rig.now, key, 9)).unwrap()["sensors"][0]["comparisons"]
        [0]
    .clone()
}

#[test]
fn a_zone_has_one_alert_which_names_no_sensor_and_outlasts_a_kill() {
    let keys = "per = 'res/*'; when = 'zone_mean(temperature) > 26'; message = '{zone}: {zone_max(temperature)}'";
    let rig = &mut Rig::start(&profile("floor", keys));
    temperature(rig, "a", "res/1/101", 25.0);
    temperature(rig, "b", "res/2/201", 20.0);
    temperature(rig, "c", "res/1/102", 29.0);
    let [raised] = &payloads(rig)[..] else { panic!("one notification is due") };
    assert_eq!((&raised["sensor"], &raised["zone"]), (&Value::Null, &json!("res/1")));
    assert_eq!(raised["computed"]["zone_mean(temperature)"], 27);
    assert!(raised["message"].as_str().unwrap().starts_with("res/1: 29"));
    assert_eq!((rig.view().counts().sensors, rig.view().counts().raised), (3, 1));
    let state = serde_json::to_value(rig.view().state(rig.now, "ada/floor")).unwrap();
    assert_eq!(state["raised"][0]["sensor"], Value::Null);

    rig.restart(Depth::Essential).until("00:01");
    assert_eq!(told(rig), [""; 0]);
    // The mean falls because a sensor has left, which is no all-clear.
    temperature(rig, "c", "res/2/202", 29.0);
    assert_eq!(told(rig), ["00:01 lapsed removed res/1"]);
}

#[test]
fn a_window_alarms_only_the_radiator_in_its_own_room() {
    let keys = "when = 'temperature > 40'; while = [{ zone = '{zone}', when = 'open' }]";
    let rig = &mut Rig::start(&profile("wasting", keys));
    temperature(rig, "radiator-101", "res/101", 50.0);
    temperature(rig, "radiator-102", "res/102", 50.0);
    rig.read("window-102", r#"{"zone":"res/102","open":true}"#);
    let explained = rig.view().explain(rig.now, "ada/wasting", 9).unwrap();
    assert_eq!(explained.sensors[1].blocking, ["while open (the same zone)"]);
    rig.until("00:05").read("window-102", r#"{"open":false}"#);
    assert_eq!(told(rig), ["00:00 raised radiator-102", "00:05 cleared radiator-102"]);
}

#[test]
fn a_steady_fall_does_not_flicker() {
    let rig = &mut Rig::start(&profile("fall", "when = 'change(temperature, 10m) < -3'"));
    for minute in 0..30 {
        temperature(rig, "a", "res", 30.0 - 0.32 * f64::from(minute));
        rig.wait(Span::minutes(1));
    }
    rig.until("00:35");
    assert_eq!(told(rig), ["00:10 raised a", "00:30 cleared a"]);
}

#[test]
fn a_gap_lapses_the_alert_and_does_not_start_the_window_again() {
    let cold = profile("cold", "when = 'highest(temperature, 6h) < 50'");
    let rig = &mut Rig::start(&format!("[gateway]; stale_after = '90m'; {cold}"));
    for hour in [0, 1, 4, 5, 6, 9] {
        rig.until(&format!("{hour:02}:10"));
        temperature(rig, "tap", "res", 45.0);
    }
    assert_eq!(told(rig), ["06:10 raised tap", "07:40 lapsed stale tap", "09:10 raised tap"]);
}

#[test]
fn what_rests_on_another_sensor_or_a_division_lapses_without_it() {
    let profiles =
        profile("drop", "sensor = 'flow'; when = \"temperature - temperature of 'return' < 3\"")
            + &profile("ratio", "sensor = 'flow'; when = '100 / illuminance > 2'");
    let rig = &mut Rig::start(&format!("[gateway]; stale_after = '10m'; {profiles}"));
    temperature(rig, "return", "plant", 58.0);
    rig.until("00:05").read("flow", r#"{"temperature":60,"illuminance":10}"#);
    rig.until("00:06").read("flow", r#"{"illuminance":0}"#).until("00:11");
    let expected = [
        "00:05 raised flow",
        "00:05 raised flow",
        "00:06 lapsed fault flow",
        "00:10 lapsed stale flow",
    ];
    assert_eq!(told(rig), expected);
    assert_eq!(
        first_comparison(rig, "ada/drop")["waits_for"],
        "a value of temperature from return"
    );
}

#[test]
fn explain_shows_each_term_or_what_it_waits_for() {
    let rig = &mut Rig::start(&profile("p", "when = 'temperature > mean(temperature, 1h) + 2'"));
    temperature(rig, "a", "res", 20.0);
    let waiting = first_comparison(rig.until("00:20"), "ada/p");
    assert_eq!(waiting["waits_for"], "40m more of temperature, to fill its window of 1h");
    temperature(rig, "a", "res", 23.0);
    let full = first_comparison(rig.wait(Span(40 * 60_000 + 1)), "ada/p");
    assert_eq!(
        (&full["of"], &full["value"]),
        (&json!("temperature - mean(temperature, 1h)"), &json!("1 K"))
    );
    let terms = json!([
        { "text": "temperature", "value": "23 °C" },
        { "text": "mean(temperature, 1h)", "value": "22 °C" },
    ]);
    assert_eq!(full["terms"], terms);
}

#[test]
fn a_new_threshold_keeps_the_window_and_a_new_unit_does_not() {
    let config = |unit: &str, limit: u8| {
        let high = profile("high", &format!("when = 'mean(load, 10m) > {limit}'"));
        format!("[attribute.load]; type = 'number'; unit = '{unit}'; {high}")
    };
    let rig = &mut Rig::start(&config("kW", 9));
    rig.read("a", r#"{"load":5}"#).until("00:11").reload(&config("kW", 4));
    assert_eq!(told(rig), ["00:11 raised a"]);
    rig.reload(&config("W", 4)).read("a", r#"{"load":5000}"#).until("00:25");
    assert_eq!(told(rig), ["00:11 lapsed removed a", "00:21 raised a"]);
}

#[test]
fn a_profile_that_returns_does_not_inherit_its_old_window() {
    let other = profile("other", "when = 'mean(co2, 5m) > 9000'");
    let both = profile("stuck", "when = 'changes(temperature, 10m) == 0'") + &other;
    let rig = &mut Rig::start(&both);
    rig.read("a", r#"{"temperature":20}"#).until("00:05").save(Depth::Exact);
    rig.reload(&other)
        .until("00:08")
        .read("a", r#"{"temperature":21}"#)
        .read("a", r#"{"temperature":20}"#);
    let rig = &mut rig.restarted(Depth::Exact, at("00:09"), &both);
    assert_eq!(told(rig.until("00:30")), ["00:19 raised a"]);
}

#[test]
fn a_gateway_holds_thousands_of_distinct_expressions() {
    let when = |index| format!("when = 'highest(temperature, {}s) > 30'", 600 + index);
    let profiles = String::from_iter((0..2000).map(|it| profile(&format!("p{it}"), &when(it))));
    let rig = &mut Rig::start(&profiles);
    temperature(rig, "a", "res", 35.0);
    rig.wait(Span(1_599_001));
    assert_eq!(rig.view().counts().raised, 1000);
    rig.wait(Span::seconds(1000));
    assert_eq!(rig.view().counts().raised, 2000);
}

#[test]
fn windows_outlast_a_kill_and_cost_the_card_little() {
    let rig = &mut Rig::start(&profile("stuffy", "when = 'mean(co2, 1h) > 1200'"));
    let mut bytes = 0;
    for second in 0..2 * 3600 {
        let co2 = 1000 + second % 97;
        rig.read(&format!("s{}", second % 20), &json!({ "co2": co2 }).to_string());
        let mut changes = Changes::default();
        rig.wait(Span::seconds(1)).site.save(Depth::Essential, &mut changes);
        bytes += changes.iter().filter_map(|(.., value)| value).map(<[u8]>::len).sum::<usize>();
        rig.disk.apply(&changes);
    }
    // Two allowances, each with its burst and a twelfth of a day.
    assert!(bytes < 3_400_000, "{bytes}");
    rig.restart(Depth::Essential).read("s0", r#"{"co2":3000}"#).until("02:10");
    assert_eq!(told(rig), ["02:05 raised s0"]);
}

/// Gives the windows the past that they want. `meanwhile` happens before they have it.
fn fill_from(rig: &mut Rig, archive: &[(Now, Event)], meanwhile: impl FnOnce(&mut Rig)) {
    let mut past = rig.site.gateway_mut().take_wanted_past().unwrap();
    let play = |gateway: &mut Gateway| {
        archive.iter().for_each(|(time, event)| gateway.apply(*time, event));
        Ok::<(), ()>(())
    };
    past.work_out(at("00:00"), play).unwrap();
    meanwhile(rig);
    rig.site.gateway_mut().adopt_past(rig.now, past);
}

#[test]
fn a_new_window_takes_its_past_and_keeps_what_came_meanwhile() {
    let rig = &mut Rig::start("");
    rig.recorded = Some(Vec::new());
    for (time, degrees) in [("00:00", 20.0), ("00:50", 30.0), ("01:20", 20.0)] {
        temperature(rig.until(time), "a", "res/1", degrees);
    }
    let range =
        profile("range", "when = 'highest(temperature, 1h) - lowest(temperature, 1h) >= 25'");
    let floor = profile("floor", "per = 'res/*'; when = 'mean(zone_max(temperature), 1h) > 24'");
    rig.until("01:30").reload(&(range + &floor));
    let archive = rig.recorded.take().unwrap();
    fill_from(rig, &archive, |rig| {
        temperature(rig.until("01:31"), "a", "res/1", 5.0);
        temperature(rig.until("01:32"), "a", "res/1", 20.0);
        assert_eq!(told(rig), [""; 0]);
    });
    let mut told = told(rig);
    told.sort();
    assert_eq!(told, ["01:32 raised a", "01:32 raised res/1"]);
}

#[test]
fn after_a_kill_a_window_waits_for_what_only_the_archive_has() {
    let config = profile("unflushed", "when = 'highest(temperature, 1h) < 50'");
    let rig = &mut Rig::start(&config);
    rig.recorded = Some(Vec::new());
    for (time, degrees) in [("00:00", 60.0), ("00:30", 20.0), ("01:10", 21.0)] {
        temperature(rig.until(time), "tap", "res", degrees);
    }
    rig.save(Depth::Exact);
    let disk = rig.disk.clone();
    // This flush crosses no bound, and is lost with the kill.
    temperature(rig.until("01:20"), "tap", "res", 60.0);
    temperature(rig.until("01:22"), "tap", "res", 21.0);
    let archive = rig.recorded.take().unwrap();
    let rig = &mut Rig::on_disk(disk, at("01:40"), &config);
    fill_from(rig, &archive, |rig| temperature(rig.until("01:41"), "tap", "res", 20.0));
    rig.until("02:30");
    assert_eq!(told(rig), ["02:22 raised tap"]);
}
