//! `/metrics` and `/healthz`.

use serde_json::json;

use crate::support::{Gateway, free_port, wait_until};
use crate::{HOUSE, WEB, page_in, report, start};

#[test]
fn metrics_count_what_happened_and_do_not_grow_with_the_sensors() {
    let (gateway, page) = start(HOUSE);
    let warm = |n| (format!("desk-{n}"), json!({"zone": "north/214", "temperature": 30}));
    report(&gateway, page, [warm(0), ("wet".into(), json!({"humidity": 140, "co2": 500}))]);
    let before = page.get("/metrics");
    report(&gateway, page, (1..200).map(warm));
    let after = page.get("/metrics").body;
    assert!(before.head.contains("content-type: application/openmetrics-text"));
    assert_eq!(after.lines().count(), before.body.lines().count());
    let expected = [
        r#"eaves_sensors{health="online"} 201"#,
        r#"eaves_notifications_total{kind="raised"} 200"#,
        r#"eaves_source_refused_total{source="eaves/in/{sensor}",cause="impossible"} 1"#,
        r#"eaves_notifications_total{kind="escalated"} 0"#,
        "eaves_raised 200",
        "# EOF",
    ];
    for line in expected {
        assert!(after.lines().any(|have| have == line), "{line} is not in\n{after}");
    }
    assert!(!after.contains("desk") && !after.contains("ada"));
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_prometheus_is_told_which_are_counters() {
    let (gateway, page) = start("[[source]]\ntopic = 'a\"b\\c/{sensor}'\n");
    report(&gateway, page, [("wet".into(), json!({"humidity": 140}))]);
    let metrics = page.get("/metrics").body;
    assert!(metrics.contains(r#"eaves_source_up{source="a\"b\\c/{sensor}"}"#), "{metrics}");
    gateway.write("metrics", metrics);
    let text = std::fs::File::open(gateway.path("metrics")).unwrap();
    let mut promtool = std::process::Command::new("promtool");
    let checked = promtool.args(["check", "metrics"]).stdin(text).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));

    let asked = page.send("GET /metrics", &["Accept: application/openmetrics-text"], "");
    assert!(asked.body.contains("# TYPE eaves_notifications counter\n"));
}

#[test]
fn health_can_be_asked_to_count_every_trouble() {
    let (gateway, page) = start("");
    wait_until("all is well", || page.get("/healthz?all").status == 200);
    gateway.client(&[]).publish("eaves/in/desk", "T=21");
    wait_until("it is a trouble", || page.get("/healthz?all").status == 503);
    let listed = &page.get("/api/overview").json()["troubles"][0];
    assert_eq!(page.get("/healthz?all").body.trim(), listed.as_str().unwrap());
    assert_eq!(page.get("/healthz").body, "ok\n");
}

#[test]
fn it_is_healthy_only_while_it_has_its_broker() {
    let port = free_port();
    let mut gateway = Gateway::new(&format!("{WEB}[mqtt]\nurl = 'mqtt://127.0.0.1:{port}'"));
    gateway.spawn(gateway.command(&["run"]));
    let page = page_in(|| gateway.log());
    let unwell = page.get("/healthz");
    assert_eq!((unwell.status, &*unwell.body), (503, "no connection to the broker\n"));
    let broker =
        Gateway::start(&format!("[broker]\nlisten = '127.0.0.1:{port}'\n[gateway]\nid = 'b'"));
    wait_until("it is healthy", || page.get("/healthz").status == 200);
    drop(broker);
    wait_until("it is unhealthy", || page.get("/healthz").status == 503);
}

#[test]
fn a_link_shows_with_its_traffic_and_its_sensors_are_named_as_missing_from_previews() {
    let (south, south_page) =
        start("[gateway]\nid = 'south'\n[federation]\nshare = '*'\n[[link]]\ngateway = 'north'");
    let text = "gateway = 'south'\nwhen = 'temperature > 26'";
    let (_north, page) = start(&format!(
        "[[link]]\ngateway = 'south'\nurl = 'mqtt://127.0.0.1:{}'\n\
         [[profile]]\nid = 'far'\noccupant = 'ada'\n{text}",
        south.port
    ));
    report(&south, south_page, [("desk".into(), json!({"temperature": 30}))]);
    wait_until("it is raised", || page.get("/api/overview").json()["counts"]["raised"] == 1);

    let (link, metrics) =
        (&page.get("/api/overview").json()["links"][0], page.get("/metrics").body);
    let received = link["received"]["readings"].as_u64().unwrap();
    let counter = r#"eaves_link_readings_total{link="south",direction="received"}"#;
    assert!(received > 0 && metrics.contains(&format!("{counter} {received}\n")), "{metrics}");
    assert!(metrics.contains("eaves_link_up{link=\"south\"} 1\n"));
    assert_eq!(page.get("/api/sensor?key=south/desk").json()["values"]["temperature"], 30);
    let draft = json!({"occupant": "ada", "id": "x", "text": text});
    let preview = || page.post("/api/preview", &draft);
    assert!(preview().body.contains("Other gateways' sensors have no history here"));
    assert_eq!(preview().json()["is_partial"], true);
    // South's summary may follow its first reading by a moment.
    wait_until("the sensor is found", || preview().json()["explanation"]["notes"] == json!([]));
}

#[test]
fn the_sensors_present_values_are_metrics_and_a_silent_ones_are_not() {
    let (gateway, page) =
        start("[attribute.mode]\ntype = 'text'\n[sensor.gone]\nstale_after = '1s'");
    let desk = json!({"zone": "north/2", "temperature": 21.5, "open": true, "mode": "a \"b\""});
    report(&gateway, page, [("desk \"7\"".into(), desk), ("gone".into(), json!({"co2": 500}))]);
    let silent = r#"eaves_sensor_online{sensor="gone",zone=""} 0"#;
    wait_until("it is silent", || page.get("/metrics/sensors").body.contains(silent));
    let (metrics, desk) =
        (page.get("/metrics/sensors").body, r#"sensor="desk \"7\"",zone="north/2""#);
    for line in [
        format!(r#"eaves_sensor_value{{{desk},attribute="temperature",unit="°C"}} 21.5"#),
        format!(r#"eaves_sensor_value{{{desk},attribute="open",unit=""}} 1"#),
        format!(r#"eaves_sensor_text{{{desk},attribute="mode",text="a \"b\""}} 1"#),
        format!("eaves_sensor_online{{{desk}}} 1"),
    ] {
        assert!(metrics.lines().any(|have| have == line), "{line} is not in\n{metrics}");
    }
    assert!(!metrics.contains("co2"));
}

#[test]
fn the_sensors_metrics_need_the_token() {
    let mut gateway = Gateway::new(&format!("{WEB}token_file = 'token'"));
    gateway.write("token", "0123456789abcdef");
    gateway.run();
    let page = page_in(|| gateway.log());
    assert_eq!(page.send("GET /metrics/sensors", &[], "").status, 401);
    let bearer = "Authorization: Bearer 0123456789abcdef";
    assert_eq!(page.send("GET /metrics/sensors", &[bearer], "").status, 200);
}
