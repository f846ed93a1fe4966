//! Do announced devices come, go and survive a restart without a false message?

use eaves::saved::Depth;
use eaves::time::Span;

use crate::rig::Rig;

const SITE: &str = "[[source]]; format = 'discovery'; \
    [[profile]]; id = 'warm'; occupant = 'ada'; when = 'temperature > 26'; \
    [[profile]]; id = 'open'; occupant = 'ada'; when = 'open'";
const THERMOMETER: &str = "homeassistant/sensor/0x01/temperature/config";
const CONTACT: &str = "homeassistant/binary_sensor/0x01/contact/config";
const BRIDGE: &str = "zigbee2mqtt/bridge/state";
const HALL: &str = "zigbee2mqtt/hall";
const WARM_AND_OPEN: &str = r#"{"temperature":30,"contact":"ON"}"#;
const CELSIUS: &str = r#""device_class":"temperature","unit_of_measurement":"°C""#;

fn announcement(key: &str, more: &str) -> String {
    format!(
        r#"{{"state_topic":"{HALL}","value_template":"{{{{ value_json.{key} }}}}",{more},
        "availability":[{{"topic":"{BRIDGE}","value_template":"{{{{ value_json.state }}}}"}}],
        "device":{{"identifiers":["0x01"],"name":"hall"}}}}"#
    )
}

/// Both profiles are raised.
fn start(more: &str) -> Rig {
    let mut rig = Rig::start(SITE);
    rig.live(THERMOMETER, &announcement("temperature", &format!("{CELSIUS}{more}")));
    rig.live(CONTACT, &announcement("contact", r#""device_class":"door""#));
    assert_eq!(told(rig.live(HALL, WARM_AND_OPEN)), ["open raised", "warm raised"]);
    rig
}

fn told(rig: &mut Rig) -> Vec<String> {
    let brief = |it: eaves::gateway::Notification| {
        format!("{} {:?}", it.profile.id(), it.kind).to_lowercase()
    };
    let mut told: Vec<_> = rig.notifications().into_iter().map(brief).collect();
    told.sort();
    told
}

#[test]
fn announcements_that_were_not_retained_outlast_a_kill() {
    let mut rig = start("");
    rig.restart(Depth::Essential).live(HALL, r#"{"temperature":20}"#);
    assert_eq!(told(&mut rig), ["warm cleared"]);
}

#[test]
fn a_name_stays_with_its_device_through_a_restart() {
    let mut rig = start("");
    rig.live("homeassistant/sensor/0x00/t/config", &announcement("t", CELSIUS));
    rig.restart(Depth::Essential);
    assert_eq!(told(rig.live(HALL, r#"{"t":0,"temperature":29}"#)), [""; 0]);
    assert_eq!(told(rig.live(HALL, r#"{"temperature":20}"#)), ["warm cleared"]);
}

#[test]
fn removing_an_entity_ends_its_alerts_and_removing_the_last_retires_the_sensor() {
    let mut rig = start("");
    assert_eq!(told(rig.live(CONTACT, "")), ["open lapsed(removed)"]);
    assert_eq!(told(rig.live(THERMOMETER, "")), ["warm lapsed(removed)"]);
    rig.restart(Depth::Essential).live(HALL, WARM_AND_OPEN);
    assert!(rig.sensor("hall").is_none());
}

#[test]
fn a_bridge_may_restart_but_one_that_stays_away_silences_its_devices() {
    let mut rig = start("");
    let (offline, online) = (r#"{"state":"offline"}"#, r#"{"state":"online"}"#);
    rig.wait(Span::minutes(30)).live(BRIDGE, offline).wait(Span::seconds(40)).live(BRIDGE, online);
    assert_eq!(told(rig.wait(Span::minutes(30))), [""; 0]);
    rig.live(BRIDGE, offline).wait(Span::seconds(61));
    assert_eq!(told(&mut rig), ["open lapsed(stale)", "warm lapsed(stale)"]);
    // The state that it sends again from its cache is no sign of life.
    assert_eq!(told(rig.live(BRIDGE, online).live(HALL, WARM_AND_OPEN)), [""; 0]);
    assert_eq!(told(rig.live(HALL, r#"{"temperature":31}"#)), ["warm raised"]);
}

#[test]
fn expire_after_is_the_limit_of_silence_also_after_a_restart() {
    let mut rig = start(r#","expire_after":3600"#);
    assert_eq!(told(rig.restart(Depth::Exact).wait(Span::minutes(59))), [""; 0]);
    assert_eq!(told(rig.wait(Span::minutes(2))), ["open lapsed(stale)", "warm lapsed(stale)"]);
}

#[test]
fn a_source_that_is_added_for_the_same_devices_takes_them_over() {
    let mut rig = start("");
    rig.reload(&format!("{SITE}; [[source]]; format = 'zigbee2mqtt'"));
    assert_eq!(told(rig.live(HALL, r#"{"temperature":20}"#)), ["warm cleared"]);
}
