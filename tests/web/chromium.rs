//! The page in a real browser. The scripts are in `browser/`, where `npm ci` must have run.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::http::{Page, TOKEN};
use crate::support::{Gateway, Signal, free_port, wait_for, wait_until};
use crate::{HOUSE, WEB, page_in, report, start};

pub fn run_script(name: &str, page: Page) {
    run_script_in_steps(name, page, |step| panic!("{name} asks for the step {step}"));
}

/// The script waits at each `await step(NAME)` until `take` has returned.
pub fn run_script_in_steps(name: &str, page: Page, take: impl FnMut(&str)) {
    run(&mut script(name, page), take);
}

fn script(name: &str, page: Page) -> Command {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/web/browser");
    let mut node = Command::new("node");
    node.arg(name).current_dir(directory).env("TOKEN", TOKEN);
    node.env("PAGE", format!("http://127.0.0.1:{}/", page.port));
    node
}

fn run(node: &mut Command, mut take: impl FnMut(&str)) {
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = node.stdin.take().unwrap();
    for step in BufReader::new(node.stdout.take().unwrap()).lines() {
        take(&step.unwrap());
        writeln!(replies).unwrap();
    }
    assert!(node.wait().unwrap().success(), "the script has failed");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_demo_can_be_explored_and_a_profile_made_by_keyboard_and_on_a_phone() {
    let mut demo = Gateway::new("");
    demo.spawn(demo.command(&["demo", "--port", "0", "--web-port", "0", "--portal-port", "0"]));
    let link = wait_for("the login link is printed", || {
        let said = demo.stdout();
        let mut words = said.rsplit_once('\n')?.0.split_whitespace();
        url::Url::parse(words.find(|word| word.contains("#login="))?).ok()
    });
    let (page, (_, token)) =
        (Page { port: link.port().unwrap() }, link.as_str().split_once('=').unwrap());
    let bearer = format!("Authorization: Bearer {token}");
    let counts = || page.send("GET /api/overview", &[&bearer], "").json()["counts"].clone();
    wait_until("all are heard", || counts()["sensors"] == 1000);
    run(script("demo.js", page).env("TOKEN", token), |_| ());
    demo.signal(Signal::INT);
    assert!(demo.wait().success());
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn markup_from_sensors_and_occupants_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)>";
    let (gateway, page) =
        start(&format!("[attribute.mode]\ntype = 'text'\n[occupant.'*']\nzones = '*'\n{HOUSE}"));
    let text = format!("when = 'mode == \"{MARKUP}\"'\nmessage = '{MARKUP} {{mode}}'");
    let put = json!({"put": {"profile": format!("{MARKUP}/{MARKUP}"), "text": text}});
    assert_eq!(page.post("/api/request", &put).json()["ok"], true);
    let readings = [json!({"zone": MARKUP, "mode": MARKUP}), json!({"temperature": MARKUP})];
    report(&gateway, page, readings.map(|reading| (MARKUP.into(), reading)));
    run_script("markup.js", page);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_browser_logs_in_and_out_and_copies_over_plain_http() {
    let mut gateway =
        Gateway::new(&format!("{WEB}token_file = 'token'\nhosts = 'eaves.test'\n{HOUSE}"));
    gateway.write("token", TOKEN);
    gateway.run();
    run_script("login.js", page_in(|| gateway.log()));
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_hung_gateway_is_not_shown_as_live_and_a_restarted_one_is_shown_as_it_is() {
    let page = Page { port: free_port() };
    let config = |id, timezone, unit| {
        format!(
            "[gateway]\nid = '{id}'\ntimezone = '{timezone}'\n[web]\nlisten = '127.0.0.1:{}'\n\
             [attribute.level]\nunit = '{unit}'\n{HOUSE}",
            page.port
        )
    };
    let reading = || [("desk".into(), json!({"zone": "north/214", "temperature": 30, "level": 7}))];
    let mut gateway = Gateway::start(&config("north", "UTC", "pallets"));
    run_script_in_steps("outage.js", page, |step| match step {
        "report" => report(&gateway, page, reading()),
        "hang" => gateway.signal(Signal::STOP),
        "go on" => gateway.signal(Signal::CONT),
        "stop" => _ = gateway.stop(),
        _ => {
            gateway.configure(&config("west", "Asia/Kathmandu", "crates"));
            gateway.run();
        }
    });
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_place_in_a_list_and_a_draft_outlast_back_and_reload() {
    let occupants: Vec<_> = (0..200).map(|n| format!("ada-{n}")).collect();
    let many = format!("[[profile]]\nid = 'p'\noccupant = {occupants:?}\nwhen = 'open'");
    let (_gateway, page) = start(&format!("{HOUSE}{many}"));
    run_script("place.js", page);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_editor_warns_asks_and_says_truly_what_is_saved() {
    let mut gateway = Gateway::new(&format!("{WEB}{}", crate::judging::SHARED));
    gateway.run_on_a_small_disk();
    let page = page_in(|| gateway.log());
    report(&gateway, page, [("desk".into(), json!({"temperature": 25, "open": false}))]);
    run_script_in_steps("editing.js", page, |step| gateway.fill_disk(step == "fill the disk"));
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_day_on_which_the_clocks_go_back_is_read_by_mouse_touch_and_keyboard() {
    let berlin = jiff::tz::TimeZone::get("Europe/Berlin").unwrap();
    let mut changes = berlin.preceding(Timestamp::now() - SignedDuration::from_hours(48));
    let day = berlin.to_datetime(changes.find(|it| it.dst().is_std()).unwrap().timestamp()).date();
    let midnight = berlin.to_timestamp(day.into()).unwrap();
    // The peak is at the second half past two.
    let rows = (1..1500).map(|minute| {
        let co2 = if minute == 210 {
            1187
        } else if minute == 900 {
            401
        } else {
            600 + minute * 37 % 500
        };
        format!(
            "{},desk,{co2},ventilating-at-night\n",
            midnight + SignedDuration::from_mins(minute)
        )
    });
    let settings = "[gateway]\ntimezone = 'Europe/Berlin'\n[attribute.mode]\ntype = 'text'";
    let mut gateway = Gateway::new(&format!("{WEB}{settings}"));
    gateway.write("day.csv", format!("time,sensor,co2,mode\n{}", String::from_iter(rows)));
    let imported = gateway.output(&["import", "day.csv"]);
    assert!(imported.status.success(), "{}", String::from_utf8_lossy(&imported.stderr));
    gateway.run();
    let page = page_in(|| gateway.log());
    report(&gateway, page, [("desk".into(), json!({"co2": 500}))]);
    run(script("charts.js", page).env("DAY", day.to_string()), |_| ());
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_sensors_view_is_about_that_sensor() {
    let (gateway, page) = start(
        "[[profile]]\nid = 'frost'\noccupant = 'cy'\nzone = 'north'\nwhen = 'temperature < 5'\n\
         [[profile]]\nid = 'window'\noccupant = 'cy'\nzone = 'north'\nwhen = 'open'\n\
         while = [{ zone = 'outdoor', when = 'rain_rate > 1' }]\n\
         [[profile]]\nid = 'mean'\noccupant = 'cy'\nper = 'north/*'\nwhen = 'zone_mean(temperature) < 2'",
    );
    let readings = [
        ("a-dry", json!({"zone": "outdoor", "rain_rate": 0})),
        ("b-wet", json!({"zone": "outdoor", "rain_rate": 4})),
        ("cold", json!({"zone": "north/1", "temperature": 1, "open": true})),
        ("healthy", json!({"zone": "north/2", "temperature": 21, "formaldehyde": 3})),
        ("probe", json!({"zone": "north/3", "temperature": 19.5})),
        ("probe", json!({"temperature": -127})),
    ];
    report(&gateway, page, readings.map(|(sensor, reading)| (sensor.into(), reading)));
    run_script("sensor.js", page);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_linked_gateways_sensors_are_suggested_checked_and_not_shown_as_live() {
    let dry = "[[profile]]\nid = 'dry'\noccupant = 'cy'\ngateway = 'south'\nwhen = 'rain_rate < 1'";
    let (north, page) = start(&format!("[[link]]\ngateway = 'south'\n{HOUSE}{dry}"));
    let south = Gateway::start(&format!(
        "[gateway]\nid = 'south'\n[federation]\nshare = 'outdoor'\n\
         [[link]]\ngateway = 'north'\nurl = 'mqtt://127.0.0.1:{}'\n",
        north.port
    ));
    let client = south.client(&[]);
    client.publish("eaves/in/gauge", r#"{"zone":"outdoor/roof","rain_rate":0}"#);
    wait_until("the gauge is found", || !north.output(&["find", "rain_rate"]).stdout.is_empty());
    run_script("remote.js", page);
}
