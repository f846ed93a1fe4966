//! `eaves find`, `explain` and the editor, with the built binary.

use serde_json::{Value, json};

use crate::support::{Client, Gateway, Mosquitto, Signal, wait_until};

/// The exit status, standard output and standard error of a command.
fn run(gateway: &Gateway, command: &str) -> (i32, String, String) {
    let output = gateway.output(&Vec::from_iter(command.split(' ')));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// Like `north/desk in a/1`, for each line of `--json`.
fn found(gateway: &Gateway, arguments: &str) -> Vec<String> {
    let words = |line: &str| {
        let hit: Value = serde_json::from_str(line).unwrap();
        let field = |name: &str| hit[name].as_str().unwrap_or("none");
        format!("{}/{} in {}", field("gateway"), field("sensor"), field("zone"))
    };
    run(gateway, &format!("find --json {arguments}")).1.lines().map(words).collect()
}

fn notes(gateway: &Gateway, profile: &str) -> String {
    let explained = run(gateway, &format!("explain --json ada/{profile}")).1;
    serde_json::from_str::<Value>(&explained).unwrap()["notes"].to_string()
}

fn profile(id: &str, keys: &str) -> String {
    format!("[[profile]]\nid = '{id}'\noccupant = 'ada'\n{}\n", keys.replace("; ", "\n"))
}

fn report(client: &Client, prefix: &str, sensor: &str, reading: Value) {
    client.publish(&format!("{prefix}/in/{sensor}"), reading.to_string());
}

#[test]
#[cfg(feature = "broker")]
fn a_gateway_without_links_lists_its_own_sensors() {
    let gateway = Gateway::start(
        &(profile("all", "gateway = '*'; zone = 'b'; when = 'open'")
            + &profile("far", "gateway = 'south'; when = 'open'")),
    );
    let client = gateway.client(&[]);
    report(&client, "eaves", "loose", json!({"temperature": 20}));
    report(&client, "eaves", "door", json!({"zone": "a/1", "open": true}));
    report(&client, "eaves", "hall", json!({"zone": "a/10", "temperature": 20}));
    report(&client, "eaves", "desk", json!({"zone": "a/1/101", "temperature": 20}));
    let all = ["north/loose in none", "north/desk in a/1/101", "north/hall in a/10"];
    wait_until("all are found", || found(&gateway, "temperature") == all);
    assert_eq!(found(&gateway, "temperature --zone a/1"), [all[1]]);
    assert_eq!(found(&gateway, "temperature --first"), [all[1]]);
    let table = "GATEWAY  SENSOR  ZONE  HEALTH  HOPS\nnorth    door    a/1   online  0\n";
    assert_eq!(run(&gateway, "find open"), (0, table.into(), "".into()));
    assert_eq!(run(&gateway, "find co2"), (0, "".into(), "No sensor reports co2.\n".into()));
    for (command, why) in [
        ("find temprature", "did you mean `temperature`"),
        ("find co2 --zone a//b", "cannot be empty"),
        ("find co2 --timeout 2m", "at most 1m"),
    ] {
        let (status, _, said) = run(&gateway, command);
        assert!(status == 2 && said.contains(why), "{command}: {said}");
    }
    assert!(notes(&gateway, "all").contains("has no sensor in its scope on any gateway"));
    assert!(notes(&gateway, "far").contains("no answer from south, as no link reaches it"));
}

/// In a row on three Mosquittos. South has a rain gauge and a radon meter, of which the others do
/// not know the attribute, and west has a thermometer. Each has a gauge that it does not share.
struct Campus {
    gateways: [Gateway; 3],
    brokers: [Mosquitto; 3],
}

impl Campus {
    /// `extra` goes into the configuration of north, which is in the middle.
    fn start(extra: &str) -> Campus {
        let brokers = [(); 3].map(|()| Mosquitto::start());
        let dial = format!("[[link]]\ngateway = 'north'\nurl = '{}'\n", brokers[1].url());
        let rest = [
            ("west", dial.clone()),
            ("north", format!("[[link]]\ngateway = 'west'\n[[link]]\ngateway = 'south'\n{extra}")),
            ("south", dial + "[attribute.radon]\ntype = 'number'\n"),
        ];
        let gateways = std::array::from_fn(|at| {
            let ((id, rest), mqtt) = (&rest[at], brokers[at].mqtt_table());
            let own = format!("[gateway]\nid = '{id}'\n[federation]\nshare = ['outdoor']\n");
            Gateway::start(&format!("{own}{mqtt}{rest}"))
        });
        let clients = brokers.each_ref().map(|broker| broker.client(&["eaves/status/#"]));
        for client in &clients {
            while client.next_json()["online"] != true {}
            report(client, "eaves", "private", json!({"zone": "lab", "rain_rate": 1}));
        }
        report(&clients[0], "eaves", "mast", json!({"zone": "outdoor/mast", "temperature": 4}));
        report(&clients[2], "eaves", "gauge", json!({"zone": "outdoor/roof", "rain_rate": 0}));
        report(&clients[2], "eaves", "meter", json!({"zone": "outdoor/pit", "radon": 40}));
        for (gateway, (id, _)) in gateways.iter().zip(rest) {
            wait_until("each finds all", || {
                let (_, listed, warnings) = run(gateway, "find online");
                listed.lines().count() == 5 && warnings.is_empty()
            });
            assert!(found(gateway, "online").contains(&format!("{id}/private in lab")));
        }
        for (asker, attribute) in [(0, "radon"), (2, "temperature")] {
            let is_promised = |attribute| {
                let warnings = run(&gateways[asker], &format!("find {attribute} --hops 1")).2;
                warnings.contains("behind north")
            };
            // A promise shows that north has sent a summary. But until it has one from the far
            // end it promises anything, and that first one may lack the last readings.
            wait_until("each end has the other's full summary", || {
                is_promised(attribute) && !is_promised("co2") && is_promised(attribute)
            });
        }
        Campus { gateways, brokers }
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn three_gateways_find_what_is_shared_and_say_who_gave_no_answer() {
    let Campus { gateways: [west, north, mut south], brokers } = Campus::start("");
    let gauges = ["west/private in lab", "south/gauge in outdoor/roof"];
    assert_eq!(found(&west, "rain_rate"), gauges);
    assert_eq!(found(&west, "rain_rate --first"), gauges[..1]);
    assert_eq!(found(&west, "rain_rate --zone outdoor --first"), gauges[1..]);
    assert_eq!(found(&west, "radon"), ["south/meter in outdoor/pit"]);
    assert_eq!(
        run(&west, "find rain_rate --hops 1").2,
        "warning: ran out of hops at or behind north\n"
    );

    // West shares no gauge, so the first query that it is sent is for its thermometer.
    let observer = brokers[1].client(&["eaves-link/north/west"]);
    assert_eq!(found(&north, "rain_rate").len(), 2);
    assert_eq!(found(&north, "temperature"), ["west/mast in outdoor/mast"]);
    let frames =
        std::iter::repeat_with(|| String::from_utf8_lossy(&observer.next().payload).into_owned());
    let mut frames = frames.take_while(|frame| !frame.contains("temperature"));
    assert!(!frames.any(|frame| frame.contains("rain_rate")));

    south.signal(Signal::STOP);
    let (status, listed, said) = run(&west, "find rain_rate --hops 2 --timeout 6s");
    assert!(status == 0 && listed.contains("private"), "{listed}");
    assert!(said.starts_with("warning: no answer from south"), "{said}");
    south.kill();
    wait_until("the link is known to be down", || {
        let (status, _, said) = run(&west, "find co2");
        status == 1 && said.contains("no answer from south, as the link to it is down")
    });
    south.run();
    report(
        &brokers[2].client(&[]),
        "eaves",
        "gauge",
        json!({"zone": "outdoor/roof", "rain_rate": 7}),
    );
    wait_until("south has the reading", || run(&south, "sensor list").1.contains("rain_rate=7"));
    wait_until("south is found again", || found(&west, "rain_rate") == gauges);
    south.output(&["sensor", "forget", "gauge"]);
    assert_eq!(found(&west, "rain_rate"), gauges[..1]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn explain_tells_an_empty_scope_from_an_unknown_one() {
    let profiles = [
        profile("fine", "gateway = 'south'; zone = 'outdoor'; when = 'rain_rate > 1'"),
        profile("typo", "gateway = '*'; zone = 'outdor'; when = 'rain_rate > 1'"),
        profile("unshared", "gateway = 'south'; sensor = 'private'; when = 'rain_rate > 1'"),
        profile("lost", "sensor = 'gauge'; when = 'rain_rate > 1'"),
        profile("odd", "when = 'online'; while = [{ gateway = 'west', when = 'co2 > 900' }]"),
    ];
    let Campus { gateways: [_west, north, mut south], brokers: _brokers } =
        Campus::start(&profiles.concat());
    assert_eq!(notes(&north, "fine"), "[]");
    for (id, note) in [
        ("typo", "has no sensor in its scope on any gateway"),
        ("unshared", "has no sensor in its scope on any gateway"),
        ("lost", r#"add `gateway = \"south\"`"#),
        ("odd", "names `co2`, which no sensor in its scope reports"),
    ] {
        assert!(notes(&north, id).contains(note), "{id}: {}", notes(&north, id));
    }
    south.stop();
    for id in ["fine", "typo"] {
        let notes = notes(&north, id);
        assert!(notes.contains("unknown") && notes.contains("no answer from south"), "{notes}");
        assert!(!notes.contains("no sensor"), "{notes}");
    }
}

#[test]
#[cfg(feature = "web")]
#[ignore = "needs Mosquitto"]
fn the_editor_offers_what_others_share_and_notices_an_empty_scope() {
    let campus = Campus::start("[web]\nlisten = '127.0.0.1:0'\n");
    let page = crate::support::wait_for("the page's address is printed", || {
        let log = campus.gateways[1].log();
        let port = log.rsplit_once("http://127.0.0.1:")?.1.split_once('\n')?.0;
        Some(crate::http::Page { port: port.parse().ok()? })
    });
    let offered = |query: &str| {
        let offered = page.get(&format!("/api/suggest?{query}")).json();
        Value::from_iter(offered.as_array().unwrap().iter().map(|one| one["value"].clone()))
    };
    assert_eq!(offered("kind=gateway&q=sou"), json!(["south"]));
    assert_eq!(offered("kind=zone"), json!(["lab"]));
    assert_eq!(offered("kind=zone&on=south"), json!(["outdoor", "outdoor/pit", "outdoor/roof"]));
    assert_eq!(offered("kind=sensor&on=*"), json!(["gauge", "mast", "meter", "private"]));
    let notes = |zone| {
        let text = format!("gateway = 'south'\nzone = '{zone}'\nwhen = 'rain_rate > 1'");
        let draft = json!({"occupant": "ada", "id": "wet", "text": text});
        page.post("/api/preview", &draft).json()["explanation"]["notes"].to_string()
    };
    assert_eq!(notes("outdoor/roof"), "[]");
    assert!(notes("outdoor/pit").contains("names `rain_rate`, which no sensor"));
    assert!(notes("outdoor/rof").contains("has no sensor in its scope"));
}
