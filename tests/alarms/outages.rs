//! When a bridge or a port is down, do people get one line, and programs each sensor's news?

use eaves::decode::{Arrival, Received};
use eaves::saved::Depth;
use eaves::sensors::{Cause, CauseKind, Feed};
use eaves::time::Span;

use crate::rig::Rig;
use crate::{COLD, NOTHING, WARM};

const BRIDGE: &str = "zigbee2mqtt/bridge/state";
const SILENT: &str = "[[profile]]; id = 'silent'; occupant = 'ada'; when = 'not online'";
const DOWN: &str = "01:00 ada raised bridge zigbee2mqtt (600)";

/// 600 sensors that have spoken, a second apart from midnight on, and a bridge that died at 00:10.
fn dead_bridge(profiles: &str) -> Rig {
    let source = "[[source]]; format = 'zigbee2mqtt'; stale_after = '1h'";
    let mut rig = Rig::start(&format!("{source}; {profiles}"));
    for n in 0..600 {
        rig.live(&format!("zigbee2mqtt/s{n}"), COLD).wait(Span::seconds(1));
    }
    rig.live(BRIDGE, r#"{"state":"offline"}"#).notifications();
    rig
}

impl Rig {
    /// The bridge comes back, and so do these sensors.
    fn revive(&mut self, sensors: std::ops::Range<usize>) -> &mut Rig {
        self.live(BRIDGE, "online");
        for n in sensors {
            // The first is what the bridge had cached.
            self.live(&format!("zigbee2mqtt/s{n}"), WARM).live(&format!("zigbee2mqtt/s{n}"), WARM);
        }
        self
    }

    pub fn port(&mut self, source: usize, received: Received) -> &mut Rig {
        self.site.arrival(self.now, Arrival { source, received });
        self
    }
}

#[test]
fn a_dead_bridge_is_one_line_and_its_return_another() {
    let mut rig = dead_bridge(SILENT);
    let all = rig.until("02:00").revive(0..600).until("02:30").notifications();
    let for_people = all.iter().filter(|it| it.is_for_people()).map(crate::brief);
    assert_eq!(Vec::from_iter(for_people), [DOWN, "02:00 ada cleared bridge zigbee2mqtt (600)"]);
    let published = Vec::from_iter(all.iter().filter(|it| it.is_for_programs()));
    assert_eq!(published.len(), 1200);
    assert!(published.iter().all(|it| it.cause.as_ref().unwrap().name == "zigbee2mqtt"));
    assert_eq!(rig.records(), 0);
}

#[test]
fn a_sensor_that_stays_silent_afterwards_is_told_of_by_itself_even_across_kills() {
    let mut rig = dead_bridge(SILENT);
    assert_eq!(rig.until("01:05").told(), [DOWN]);
    rig.restart(Depth::Essential).retained(BRIDGE, "offline");
    assert_eq!(rig.until("02:00").told(), NOTHING);
    rig.restart(Depth::Essential).until("02:01").revive(1..600);
    assert_eq!(rig.told(), ["02:01 ada cleared bridge zigbee2mqtt (600)"]);
    rig.restart(Depth::Essential).until("02:50").revive(1..600);
    assert_eq!(rig.until("03:10").told(), ["03:01 ada raised"]);
    assert_eq!(rig.revive(0..1).told(), ["03:10 ada cleared"]);
    assert_eq!(rig.records(), 0);
}

#[test]
fn each_person_hears_of_their_own_sensors_and_an_urgent_alert_is_not_hidden() {
    let frost = "[[profile]]; id = 'frost'; occupant = ['ada', 'bo']; sensor = ['s300', 's301']; \
                 when = 'temperature < 5'; priority = 'urgent'";
    let mut rig = dead_bridge(&format!("{SILENT}; priority = 'low'; {frost}"));
    let (lapses, mut told): (Vec<_>, Vec<_>) =
        rig.until("02:00").told().into_iter().partition(|it| it.ends_with("stale"));
    assert_eq!(lapses.len(), 4);
    told.sort();
    let urgent =
        ["01:05 ada raised bridge zigbee2mqtt (600)", "01:05 bo raised bridge zigbee2mqtt (2)"];
    assert_eq!(told, [DOWN, urgent[0], urgent[1]]);

    // Without an ending of its own, her digest would say that the bridge is down.
    let mut endings = rig.live(BRIDGE, "online").notifications();
    endings.retain(|it| it.sensors_behind.is_some() && it.profile.occupant() == "ada");
    assert_eq!(Vec::from_iter(endings.iter().map(|it| it.priority.name())), ["low", "urgent"]);
}

#[test]
fn what_lapses_behind_an_outage_is_part_of_its_line() {
    let mut rig =
        dead_bridge("[[profile]]; id = 'cold'; occupant = 'ada'; when = 'temperature < 5'");
    assert_eq!(rig.until("02:00").told(), [DOWN]);
    rig.live(BRIDGE, "online").live("zigbee2mqtt/s0", COLD).live("zigbee2mqtt/s0", COLD);
    assert_eq!(rig.told(), ["02:00 ada cleared bridge zigbee2mqtt (600)", "02:00 ada raised"]);
}

#[test]
fn a_lost_broker_is_the_cause_of_all_that_it_feeds() {
    let mut rig = Rig::start(&format!("[gateway]; stale_after = '1m'; {SILENT}"));
    rig.read("a", COLD).read("b", COLD);
    let cause = Cause { kind: CauseKind::Broker, name: "mqtt://hub".into() };
    rig.site.gateway_mut().set_feed_down(cause.clone(), &Feed::OwnBroker);
    assert_eq!(rig.until("00:30").told(), ["00:01 ada raised broker mqtt://hub (2)"]);
    rig.site.gateway_mut().set_up(rig.now, &cause);
    assert_eq!(
        rig.read("a", COLD).read("b", COLD).told(),
        ["00:30 ada cleared broker mqtt://hub (2)"]
    );
}

#[test]
fn an_outage_escalates_once_and_taking_its_line_takes_all_behind_it() {
    let steps = "escalate = [{ after = '2m', to = 'on-call' }, { after = '30m', to = 'boss' }]";
    let mut rig = dead_bridge(&format!("{SILENT}; {steps}"));
    let mut lines = rig.until("01:05").notifications();
    lines.retain(|it| it.is_for_people());
    assert_eq!(crate::brief(&lines[1]), "01:02 on-call escalated bridge zigbee2mqtt (600)");
    assert_eq!(lines.len(), 2);
    rig.acknowledge("on-call/silent", lines[1].alert, "").unwrap();
    assert_eq!(rig.until("03:00").told(), ["01:05 ada acknowledged bridge zigbee2mqtt (600)"]);
    assert!(rig.view().raised(rig.now).all(|it| it.acknowledged));
    assert_eq!(rig.revive(0..600).told().len(), 2);
}

#[test]
fn reminders_of_an_outage_come_as_one() {
    let mut rig = dead_bridge(&format!("{SILENT}; repeat = '1h'"));
    assert_eq!(rig.until("02:30").told(), [DOWN, "02:00 ada reminder bridge zigbee2mqtt (600)"]);
}

#[test]
fn devices_on_one_port_have_it_as_their_cause_and_a_blip_is_no_news() {
    let device = |n| {
        format!(
            "[[source]]; serial = '/dev/ttyUSB0'; preset = 'xy-md02'; address = {n}; sensor = 's{n}'"
        )
    };
    let mut rig = Rig::start(&format!("{}; {}; {SILENT}", device(1), device(2)));
    let gone = || Received::Disconnected("no such file".into());
    rig.port(0, gone()).port(1, gone()).port(0, Received::Connected).port(1, Received::Connected);
    assert_eq!((rig.told().len(), rig.records()), (0, 0));
    rig.port(0, gone()).port(1, gone());
    assert_eq!(rig.until("01:00").told(), ["00:01 ada raised port /dev/ttyUSB0 (2)"]);
    assert_eq!(rig.reload(SILENT).told(), ["01:00 ada removed port /dev/ttyUSB0 (2)"]);
    assert_eq!(rig.records(), 0);
}

#[test]
fn announced_devices_have_the_bridge_that_they_share_as_their_cause() {
    let mut rig = Rig::start(&format!("[[source]]; format = 'discovery'; {SILENT}"));
    for n in 0..3 {
        let announcement = format!(
            r#"{{"state_topic":"hub/{n}","device_class":"temperature","unit_of_measurement":"°C",
            "availability_topic":"hub/status","device":{{"identifiers":["{n}"],"name":"s{n}"}}}}"#
        );
        rig.live(&format!("homeassistant/sensor/{n}/t/config"), &announcement);
        rig.wait(Span::seconds(5)).live(&format!("hub/{n}"), "20");
    }
    rig.until("00:10").live("hub/status", "offline");
    assert_eq!(rig.until("00:20").told(), ["00:11 ada raised bridge hub/status (3)"]);
    assert_eq!(
        rig.live("hub/status", "online").told(),
        ["00:20 ada cleared bridge hub/status (3)"]
    );
}

#[test]
fn a_sensor_that_was_silent_before_or_has_another_source_keeps_its_own_messages() {
    let source = "[[source]]; format = 'zigbee2mqtt'";
    let mut rig = Rig::start(&format!("[gateway]; stale_after = '1h'; {source}; {SILENT}"));
    rig.live("zigbee2mqtt/s0", COLD).until("00:30").read("desk", COLD).until("01:10");
    assert_eq!(
        rig.live(BRIDGE, "offline").until("02:00").told(),
        ["01:00 ada raised", "01:30 ada raised"]
    );
    assert_eq!(rig.revive(0..1).told(), ["02:00 ada cleared"]);
}
