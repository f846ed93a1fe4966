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
        "eaves_raised 200",
        "# EOF",
    ];
    for line in expected {
        assert!(after.lines().any(|have| have == line), "{line} is not in\n{after}");
    }
    assert!(!after.contains("desk") && !after.contains("ada"));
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
