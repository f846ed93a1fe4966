//! The portal at 1,000 and at 10,000 occupants: the size of the first view, the CPU of each
//! request, and how long an alarm takes while 1,000 phones have it open. It needs Linux.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/web/http.rs"]
mod http;
#[path = "../../tests/portal/phone.rs"]
mod phone;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use http::{Page, Response};
use jiff::{SignedDuration, Timestamp};
use phone::Phone;
use serde_json::{Value, json};
use support::{Client, Gateway, cpu, free_port, wait_until};
use url::Url;

const PHONES: usize = 1000;
/// The rooms that have a week of readings in the archive, one a minute.
const ROOMS_WITH_A_PAST: usize = 10;
const ROUNDS: usize = 200;
/// How often an open page asks, as in its `main.js`.
const ASK_EVERY: Duration = Duration::from_secs(15);
const ALARMS: usize = 200;
const FIRST_CHART: &str = "history?sensor=room-0&days=7&attribute=temperature";

struct Residence {
    gateway: Gateway,
    bridge: Client,
    phones: Vec<Phone>,
}

fn main() {
    for occupants in [1_000, 10_000] {
        let residence = Residence::start(occupants);
        println!("\n{occupants} occupants with ten profiles each, {PHONES} of them logged in");
        println!(
            "  {:42} {} bytes",
            "the first view, with headers",
            first_view(&residence.phones[0])
        );
        residence.time_requests();
        if occupants == PHONES {
            residence.time_alarms();
        }
    }
}

fn building(occupants: usize, portal: Page) -> String {
    let mut text = format!("[portal]\nlisten = '127.0.0.1:{}'\n", portal.port);
    text += "[occupant.'*']\nzones = ['outdoor']\n[sensor.roof]\nzone = 'outdoor'\n";
    for room in 0..occupants {
        let zone = format!("res/{}/{room}", room / 100);
        writeln!(text, "[occupant.o-{room}]\nhome = '{zone}'\nmoves_in = '2020-01-01'").unwrap();
        writeln!(text, "[sensor.room-{room}]\nzone = '{zone}'").unwrap();
    }
    for bound in 31..41 {
        let rule = format!("zone = '{{home}}'\nwhen = 'temperature > {bound}'");
        writeln!(text, "[[profile]]\nid = 'above-{bound}'\noccupant = '*'\n{rule}").unwrap();
    }
    text
}

/// Rooms that swing through each day, with noise.
fn last_week() -> String {
    let (mut rng, now, mut lines) = (fastrand::Rng::with_seed(1), Timestamp::now(), String::new());
    for ago in (1..7 * 1440).rev() {
        let swing = (ago as f64 / 1440.0 * std::f64::consts::TAU).sin();
        for room in 0..ROOMS_WITH_A_PAST {
            let mut around = |mean: f64, range: f64| {
                ((mean + range * (swing + rng.f64() / 10.0)) * 10.0).round() / 10.0
            };
            let reading = json!({"time": now - SignedDuration::from_mins(ago),
                "sensor": format!("room-{room}"), "zone": format!("res/0/{room}"),
                "temperature": around(23.0, 3.5), "humidity": around(50.0, 8.0)});
            writeln!(lines, "{reading}").unwrap();
        }
    }
    lines
}

/// All that a browser loads: the page, each file that a loaded file names, and the first answers.
fn first_view(phone: &Phone) -> usize {
    let size = |response: &Response| {
        assert_eq!(response.status, 200, "{}", response.head);
        response.head.len() + response.header("content-length").unwrap().parse::<usize>().unwrap()
    };
    let (mut waiting, mut seen) = (vec![Url::parse("http://portal/").unwrap()], BTreeSet::new());
    let mut bytes = 0;
    while let Some(url) = waiting.pop() {
        let file = phone.portal.get(url.path());
        bytes += size(&phone.send(&format!("GET {}", url.path()), &["Accept-Encoding: gzip"], ""));
        for text in
            ["href=\"", "src=\"", " from \""].iter().flat_map(|it| file.body.split(it).skip(1))
        {
            let named = url.join(text.split('"').next().unwrap()).unwrap();
            waiting.extend(seen.insert(named.clone()).then_some(named));
        }
    }
    assert!(seen.len() > 15, "{seen:?}");
    bytes
        + ["words", "home", "settings", FIRST_CHART]
            .map(|it| size(&phone.get(it)))
            .iter()
            .sum::<usize>()
}

impl Residence {
    fn start(occupants: usize) -> Residence {
        let portal = Page { port: free_port() };
        let mut gateway = Gateway::new(&building(occupants, portal));
        gateway.write("week.jsonl", last_week());
        assert!(gateway.output(&["import", "week.jsonl"]).status.success());
        gateway.run();
        gateway.wait_for_log("is running");
        let bridge = gateway.client(&[]);
        for room in 0..occupants {
            bridge.publish(&format!("eaves/in/room-{room}"), r#"{"temperature":21,"humidity":50}"#);
        }
        bridge.publish("eaves/in/roof", r#"{"rain_rate":0,"temperature":4}"#);
        let names = Vec::from_iter((0..PHONES).map(|room| format!("o-{room}")));
        let invited =
            gateway.command(&["occupant", "invite", "--json"]).args(names).output().unwrap();
        let log_in = |invited: &Value| {
            let mut phone = Phone::new(portal);
            phone.follow(invited["link"].as_str().unwrap()).json();
            phone
        };
        let invited: Vec<Value> = serde_json::from_slice(&invited.stdout).unwrap();
        let phones = Vec::from_iter(invited.iter().map(log_in));
        wait_until("the last reading is in", || {
            sleep(Duration::from_millis(300));
            phones[0].home()["has_rain_gauge"] == true
        });
        Residence { gateway, bridge, phones }
    }

    /// Each on a connection of its own, without TLS.
    fn time_requests(&self) {
        let time = |name: &str, rooms: usize, request: &dyn Fn(usize, &Phone) -> Response| {
            let before = cpu(self.gateway.pid());
            for room in (0..rooms).cycle().take(ROUNDS) {
                assert_eq!(request(room, &self.phones[room]).status, 200, "{name}");
            }
            let each = (cpu(self.gateway.pid()) - before) / ROUNDS as u32;
            println!("  {name:42} {each:.2?} of CPU");
        };
        let recipe = json!({"attribute": "temperature", "test": {"above": 26}, "minutes": 10});
        let draft = json!({"id": "my-too-warm", "recipe": recipe});
        assert_eq!(self.phones[0].ask("preview", draft.clone())["count"], 7);
        time("a script", PHONES, &|_, phone| phone.portal.get("/portal/page/main.js"));
        for path in ["home", "words", "settings"] {
            time(&format!("/api/{path}"), PHONES, &|_, phone| phone.get(path));
        }
        time("/api/history, a week", ROOMS_WITH_A_PAST, &|room, phone| {
            phone.get(&FIRST_CHART.replace("room-0", &format!("room-{room}")))
        });
        time("/api/preview", ROOMS_WITH_A_PAST, &|_, phone| phone.post("preview", draft.clone()));
        time("/api/save", PHONES, &|_, phone| phone.post("save", draft.clone()));
        time("/api/choose", PHONES, &|_, phone| phone.post("choose", json!({"language": "de"})));
    }

    fn time_alarms(&self) {
        let listener = self.gateway.client(&["eaves/notify/+/above-31"]);
        let alarm = |number: usize| {
            let (began, temperature) = (Instant::now(), [31.5, 21.0][number % 2]);
            self.bridge
                .publish("eaves/in/room-999", json!({"temperature": temperature}).to_string());
            listener.next();
            let took = began.elapsed();
            sleep(Duration::from_millis(20));
            took
        };
        let cases = [
            ("no phone", None),
            ("1,000 phones", Some(ASK_EVERY)),
            ("1,000 phones, ten times as eager", Some(ASK_EVERY / 10)),
        ];
        for (name, period) in cases {
            let (is_done, asked) = (AtomicBool::new(false), AtomicUsize::new(0));
            let began = Instant::now();
            let mut delays = scope(|threads| {
                // Several threads, so that requests overlap.
                for period in period.into_iter().cycle().take(8) {
                    let (is_done, asked, phones) = (&is_done, &asked, &self.phones);
                    threads.spawn(move || {
                        while !is_done.load(Ordering::Relaxed) {
                            let turn = asked.fetch_add(1, Ordering::Relaxed);
                            sleep(
                                (period * turn as u32 / PHONES as u32)
                                    .saturating_sub(began.elapsed()),
                            );
                            phones[turn % PHONES].home();
                        }
                    });
                }
                let delays = Vec::from_iter((0..ALARMS).map(alarm));
                is_done.store(true, Ordering::Relaxed);
                delays
            });
            delays.sort();
            let [median, high, most] =
                [ALARMS / 2, ALARMS * 99 / 100 - 1, ALARMS - 1].map(|at| delays[at]);
            let rate = asked.into_inner() as f64 / began.elapsed().as_secs_f64();
            println!(
                "  an alarm with {name:32} median {median:.2?}, 99 % {high:.2?}, most {most:.2?} \
                 ({rate:.0} requests a second)"
            );
        }
    }
}
