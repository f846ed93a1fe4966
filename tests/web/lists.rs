//! Finding one's way among sensors and profiles.

use serde_json::json;

use crate::{HOUSE, each, report, start};

#[test]
fn sensors_are_listed_by_zone_in_counting_order_a_page_at_a_time() {
    let (gateway, page) = start(&format!("[sensor.'Büro']\nzone = 'annex'\n{HOUSE}"));
    let room =
        |n| (format!("room-{n}"), json!({"zone": format!("floor-{}/{n}", n / 10), "co2": 400 + n}));
    report(&gateway, page, (10..130).map(room));
    let list = |query: &str| page.get(&format!("/api/sensors?{query}")).json();

    let all = list("");
    assert_eq!((&all["total"], all["sensors"].as_array().unwrap().len()), (&json!(121), 50));
    assert_eq!(all["zones"][2], json!({"name": "floor-2", "count": 10, "ailing": 0}));
    assert_eq!(list("offset=99999")["sensors"][20]["key"], "room-129");
    assert_eq!(list("zone=floor-1")["total"], 10);
    assert_eq!(each(&list("q=FLOOR-12+room-125")["sensors"], "values"), json!([{"co2": 525}]));
    assert_eq!(each(&list("q=B%C3%9CRO")["sensors"], "health"), json!(["waiting"]));
    assert_eq!(list("ailing=true")["total"], 1);
    assert_eq!(page.get("/api/sensor?key=room-77").json()["series"][0]["points"][0][1], 477);
    assert_eq!(page.get("/api/sensor?key=nobody").status, 404);

    let suggested = |query: &str| each(&page.get(&format!("/api/suggest?{query}")).json(), "value");
    assert_eq!(suggested("kind=zone&q=floor-1")[1], "floor-10");
    assert_eq!(suggested("kind=sensor&q=annex"), json!(["Büro"]));
    assert_eq!(suggested("kind=occupant"), json!(["ada"]));
}

#[test]
fn the_link_to_an_occupants_profiles_lists_theirs_first() {
    let table = "[[profile]]\nid = 'p'\noccupant = ['amada', 'mada']\nwhen = 'open'";
    let (_gateway, page) = start(table);
    assert_eq!(page.get("/api/profiles?q=mada/").json()["profiles"][0]["occupant"], "mada");
}

#[test]
fn profiles_are_found_by_word_sensor_and_state() {
    let occupants: Vec<_> = (0..17_000).map(|n| format!("o{n}")).collect();
    let many =
        format!("[[profile]]\nid = 'p'\noccupant = {occupants:?}\nzone = 'south'\nwhen = 'open'");
    let (gateway, page) = start(&format!("{HOUSE}{many}"));
    report(&gateway, page, [("desk".into(), json!({"zone": "north/214", "temperature": 30}))]);
    let list = |query: &str| page.get(&format!("/api/profiles?{query}")).json();
    assert_eq!(list("")["total"], 17_001);
    assert_eq!(each(&list("q=o9999+SOUTH")["profiles"], "occupant"), json!(["o9999"]));
    for query in ["q=temperature", "sensor=desk", "active=true"] {
        assert_eq!(each(&list(query)["profiles"], "raised"), json!([1]), "{query}");
    }
}
