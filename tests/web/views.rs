//! The day's work: alerts, silences, rooms, occupants, points, the log, and their exports.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::chromium::{run_script, run_script_in_steps};
use crate::http::Page;
use crate::support::{Gateway, free_port, wait_for, wait_until};
use crate::{each, report, start};

const BUILDING: &str = r#"
[occupant.ada]
home = "north/1/101"
name = "Ada Müller"
[occupant.bob]
home = "north/2/201"

[[profile]]
id = "warm"
occupant = "ada"
zone = "north"
when = "temperature > 26"

[[profile]]
id = "frost"
occupant = "bob"
when = "temperature < 5"
priority = "urgent"

[[profile]]
id = "stuffy"
occupant = "bob"
per = "north/*"
when = "zone_mean(co2) > 1000"
priority = "low"
"#;

fn room(number: u32, temperature: f64) -> (String, Value) {
    let zone = format!("north/{}/{number}", number / 100);
    (format!("room-{number}"), json!({"zone": zone, "temperature": temperature}))
}

/// Sixty warm rooms on the first floor, then a frost and a fine room on the second.
fn building(more: &str) -> (Gateway, Page) {
    let (gateway, page) = start(&format!("{BUILDING}{more}"));
    let warm = (101..161).map(|number| room(number, 27.5));
    report(&gateway, page, warm.chain([room(201, 2.0), room(202, 21.0)]));
    (gateway, page)
}

fn logged(gateway: &Gateway, what: &str) -> Vec<Value> {
    let lines = gateway.output(&["log", "--json", "--what", what]).stdout;
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

fn sheet(page: Page, path: &str) -> Vec<String> {
    let answer = page.get(path);
    assert_eq!(answer.status, 200, "{}", answer.body);
    answer.body.trim_start_matches('\u{feff}').lines().map(str::to_owned).collect()
}

/// A Modbus TCP device each of whose registers holds 215. Gives the table that reads it.
fn modbus_device() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = [0; 12];
            while stream.read_exact(&mut request).is_ok() {
                let bytes = 2 * request[11];
                let head = [&request[..5], &[bytes + 3], &request[6..8], &[bytes]].concat();
                _ = stream.write_all(&[head, [0, 215].repeat(request[11].into())].concat());
            }
        }
    });
    format!(
        "[[source]]\nmodbus = '{address}'\naddress = 1\npoints = [\n\
         {{ register = 1, sensor = 'boiler', attribute = 'temperature', scale = 0.1 }},\n\
         {{ register = 2, sensor = 'boiler', attribute = 'humidity' }}]\n"
    )
}

/// A webhook for Bob at a port on which nothing listens, and a portal.
fn ways_to_people() -> String {
    let (hook, portal) = (free_port(), free_port());
    format!(
        "[webhook.bob]\nurl = 'http://127.0.0.1:{hook}/'\n\
         [portal]\nlisten = '127.0.0.1:{portal}'\nurl = 'http://127.0.0.1:{portal}/'\n"
    )
}

#[test]
fn all_alerts_are_listed_by_priority_and_zone_and_exported() {
    let (gateway, page) = building("");
    report(&gateway, page, [("air".into(), json!({"zone": "north/3/301", "co2": 1400}))]);
    let list = |query: &str| page.get(&format!("/api/alerts?{query}")).json();
    let all = list("");
    assert_eq!(all["priorities"], json!({"urgent": 1, "normal": 60, "low": 1}));
    assert_eq!(all["alerts"][0]["sensor"], "room-201");
    assert_eq!(page.get("/api/overview").json()["raised"][0]["sensor"], "room-201");
    let last = &list("offset=50")["alerts"][11];
    assert_eq!((&last["sensor"], &last["zone"]), (&Value::Null, &json!("north/3")));
    assert_eq!(each(&list("zone=north")["zones"], "count"), json!([60, 1, 1]));
    assert_eq!(list("zone=north/1&q=ROOM-11")["total"], 10);
    assert_eq!(each(&list("priority=urgent")["alerts"], "profile"), json!(["frost"]));

    let rows = sheet(page, "/api/alerts.csv?priority=normal");
    assert_eq!(rows.len(), 61);
    assert!(rows[0].starts_with("since,priority,occupant,profile,when,"), "{}", rows[0]);
    assert!(rows[1].contains(",normal,ada,warm,temperature > 26,"), "{}", rows[1]);
}

#[test]
fn an_alert_is_acknowledged_once_with_a_note_and_its_story_is_told() {
    let (gateway, page) = building("");
    let phone = gateway.client(&["eaves/notify/ada/#"]);
    report(&gateway, page, [room(170, 30.0)]);
    phone.next();
    let alert = page.get("/api/alerts?q=room-170").json()["alerts"][0]["alert"].clone();
    let take = |note| {
        page.post("/api/acknowledge", &json!({"alerts": [["ada/warm", alert]], "note": note}))
    };
    assert_eq!(take("=SUM(A1)").json()["acknowledged"], 1);
    assert_eq!(take("again").body, "operator has acknowledged it meanwhile");
    assert_eq!(page.get("/api/alerts?open=true").json()["total"], 61);
    assert!(sheet(page, "/api/alerts.csv?q=room-170")[1].contains(",true,operator,'=SUM(A1),"));
    let [ack] = &logged(&gateway, "ack")[..] else { panic!("not one entry") };
    assert_eq!((&ack["via"], &ack["note"]), (&json!("page"), &json!("=SUM(A1)")));

    report(&gateway, page, [room(170, 20.0), room(170, 30.0)]);
    assert_eq!(take("late").body, "the alert has ended meanwhile");
    let (alert, at) = (alert.as_str().unwrap(), ack["time"].as_str().unwrap());
    let path = format!("/api/incident?profile=ada/warm&sensor=room-170&alert={alert}&at={at}");
    let story = wait_for("both deliveries are logged", || {
        Some(page.get(&path).json()).filter(|it| it["entries"].as_array().unwrap().len() == 5)
    });
    let entries = story["entries"].as_array().unwrap().iter();
    let others = Value::from_iter(entries.filter(|it| it["what"] != "delivery").cloned());
    assert_eq!(each(&others, "kind"), json!(["raised", null, "cleared"]));
    assert_eq!(story["raised"], Value::Null);
}

#[test]
fn a_silence_is_started_and_ended_but_never_overwritten_unseen() {
    let (gateway, page) = building("");
    let change = |change| page.post("/api/silence", &change);
    let slip = change(json!({"zone": "nort/1", "end": "2h"}));
    assert!(slip.status == 422 && slip.body.contains("north/1"), "{}", slip.body);
    let begun = change(json!({"zone": "north/1", "end": "2h", "reason": "painting"})).json();
    let listed = page.get("/api/alerts").json();
    assert_eq!((&listed["total"], &listed["silences"]), (&json!(1), &begun));
    assert!(change(json!({"zone": "north/1", "end": "1m"})).body.contains("silenced already"));

    assert!(gateway.output(&["silence", "--zone", "north/1", "5h"]).status.success());
    let end = |seen: &Value| change(json!({"zone": "north/1", "seen": seen["until"]}));
    assert!(end(&begun[0]).body.contains("another end meanwhile"));
    assert_eq!(end(&page.get("/api/alerts").json()["silences"][0]).status, 200);
    assert_eq!(page.get("/api/alerts").json()["total"], 61);
    let entries = Value::from(logged(&gateway, "silence"));
    assert_eq!(each(&entries, "via"), json!(["page", "command", "page"]));
}

#[test]
fn rooms_have_their_present_values_and_many_give_way_to_their_floors() {
    let (gateway, page) = building("");
    let second = |temperature| json!({"zone": "north/2/202", "temperature": temperature});
    let readings = [("b", second(22.0)), ("c", second(30.0)), ("c", second(-127.0))];
    report(&gateway, page, readings.map(|(sensor, reading)| (sensor.into(), reading)));
    let plan = page.get("/api/rooms?zone=north/2&by=temperature").json();
    assert_eq!(each(&plan["rooms"], "mean"), json!([2.0, 21.5]));
    assert_eq!(each(&plan["rooms"], "priority"), json!(["urgent", "normal"]));
    assert_eq!(plan["attributes"], json!(["temperature"]));
    let rows = sheet(page, "/api/rooms.csv?zone=north/2&by=temperature&comma=true");
    assert_eq!(rows[2], "north/2/202;3;0;1;0;normal;21;21,5;22");

    report(&gateway, page, (300..1500).map(|number| room(number, 20.0)));
    let plan = page.get("/api/rooms").json();
    assert_eq!((&plan["total"], &plan["rooms"][0]["raised"]), (&json!(14), &json!(60)));
    assert_eq!(plan["rooms"][13]["zone"], "north/14");
    assert_eq!(sheet(page, "/api/rooms.csv").len(), 1 + 1262);
}

#[test]
fn the_log_is_paged_newest_first_from_its_files_and_the_journal_alike() {
    let (mut gateway, _) = building("");
    gateway.stop();
    gateway.run();
    let page = crate::page_in(|| gateway.log());
    report(&gateway, page, (101..161).map(|number| room(number, 20.0)));
    let (mut read, mut cursor) = (Vec::new(), String::new());
    loop {
        let listed = page.get(&format!("/api/log?what=notification{cursor}")).json();
        read.extend(listed["entries"].as_array().unwrap().iter().cloned());
        let Some(before) = listed["older"]["before"].as_str() else { break };
        cursor = format!("&before={before}&skip={}", listed["older"]["skip"]);
    }
    read.reverse();
    assert_eq!((read.len(), &read), (121, &logged(&gateway, "notification")));

    let found = page.get("/api/log?q=FROST+room-201&what=notification").json();
    assert_eq!(each(&found["entries"], "occupant"), json!(["bob"]));
    assert_eq!(sheet(page, "/api/log.csv?zone=north/1&what=notification").len(), 1 + 120);
    assert_eq!(page.get("/api/log?what=gossip").status, 400);
}

#[test]
fn readings_are_exported_as_the_command_does() {
    let (gateway, page) = building("");
    let printed = |arguments: &[&str]| String::from_utf8(gateway.output(arguments).stdout).unwrap();
    let one = page.get("/api/readings.csv?sensor=room-101&comma=true").body;
    assert!(one.contains(";27,5;"), "{one}");
    assert_eq!(one, printed(&["export", "--sensor", "room-101", "--decimal", "comma"]));
    let floor = page.get("/api/readings.csv?zone=north/2").body;
    assert_eq!((floor.lines().count(), floor), (3, printed(&["export", "--zone", "north/2"])));
}

#[test]
#[cfg(feature = "portal")]
fn occupants_are_listed_with_what_failed_and_invited() {
    let (gateway, page) = building(&ways_to_people());
    let list = |query: &str| page.get(&format!("/api/occupants?{query}")).json();
    wait_until("the webhook has failed", || list("")["matters"]["failing"] == 1);
    assert_eq!(each(&list("")["occupants"], "occupant"), json!(["bob", "ada"]));
    assert_eq!(
        each(&list("only=unreached&q=M%C3%9CLLER")["occupants"], "occupant"),
        json!(["ada"])
    );
    assert!(sheet(page, "/api/occupants.csv")[1].ends_with(",webhook,0,,webhook,"));
    let tried = page.post("/api/occupant/test", &json!({"key": "bob"})).json();
    assert_eq!(each(&tried, "delivered"), json!([false]));

    assert!(gateway.output(&["profile", "pause", "ada", "1h"]).status.success());
    assert_eq!(each(&list("only=paused")["occupants"], "occupant"), json!(["ada"]));
    assert_eq!(page.get("/api/occupant?key=nobody").status, 404);

    let invite = |key| page.post("/api/occupant/invite", &json!({"key": key}));
    assert!(invite("ada").json()["link"].as_str().unwrap().contains("#invitation="));
    assert_eq!(invite("nobody").status, 422);
    let changes = logged(&gateway, "change");
    assert!(changes.iter().any(|it| it["action"] == "invited" && it["via"] == "page"));
}

#[test]
#[cfg(feature = "modbus-tcp")]
fn a_bus_lists_its_devices_and_points_and_a_sensor_without_a_zone_is_named() {
    let (_gateway, page) = start(&modbus_device());
    let sources = wait_for("the device has answered", || {
        Some(page.get("/api/sources").json()).filter(|it| it["sources"][0]["readings"] != 0)
    });
    assert_eq!(sources["wiring"][0]["points"], 2);
    assert_eq!(each(&sources["unplaced"], "sensor"), json!(["boiler"]));
    let key = sources["sources"][0]["source"].as_str().unwrap().replace(' ', "+");
    let points = |query: &str| page.get(&format!("/api/points?key={key}&{query}")).json();
    assert_eq!(each(&points("")["points"], "value"), json!([21.5, null]));
    assert_eq!(each(&points("missing=true")["points"], "attribute"), json!(["humidity"]));
    assert!(
        sheet(page, &format!("/api/points.csv?key={key}"))[1].contains("boiler,,temperature,21.5")
    );
    assert_eq!(page.get("/api/points?key=nothing").status, 404);
}

#[test]
#[cfg(all(feature = "modbus-tcp", feature = "portal"))]
#[ignore = "needs Chromium and Node.js"]
fn the_days_work_is_done_in_a_browser() {
    let (gateway, page) = building(&(ways_to_people() + &modbus_device()));
    run_script("views.js", page);
    run_script_in_steps("work.js", page, |step| {
        let command = Vec::from_iter(step.split(' '));
        assert!(gateway.output(&command).status.success(), "{step}");
    });
}
