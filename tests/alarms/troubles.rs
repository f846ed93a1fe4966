//! Are the gateway's own troubles told like any alarm?

use eaves::decode::Received;
use eaves::gateway::TroubleKind;
use eaves::saved::Depth;
use eaves::sensors::Feed;
use eaves::time::Span;

use crate::NOTHING;
use crate::rig::Rig;

const TROUBLE: &str = "[[profile]]; id = 'trouble'; occupant = 'ada'; when = 'gateway_trouble'";
const SILENT: &str = "[[profile]]; id = 'silent'; occupant = 'ada'; when = 'not online or faulty'";
const FULL: &str = "nothing is being saved: the disk is full";

impl Rig {
    /// Lets time pass while these things are wrong.
    fn suffer(&mut self, troubles: &[&str], seconds: i64) -> &mut Rig {
        let troubles =
            Vec::from_iter(TroubleKind::Storage.of(troubles.iter().map(ToString::to_string)));
        for _ in 0..seconds {
            self.site.gateway_mut().set_troubles(self.now, &troubles);
            self.wait(Span::seconds(1));
        }
        self
    }
}

#[test]
fn each_trouble_is_raised_once_with_its_words_and_cleared_when_it_is_over() {
    let mut rig = Rig::start(&format!("{TROUBLE}; {SILENT}"));
    assert_eq!(rig.suffer(&[FULL], 3).suffer(&[], 57).told(), NOTHING);
    let raised = rig.suffer(&[FULL], 60).notifications();
    assert_eq!(Vec::from_iter(raised.iter().map(|it| &it.trouble.as_ref().unwrap().text)), [FULL]);
    assert_eq!(rig.view().counts().sensors + rig.view().sensors(rig.now).count(), 0);

    let both = ["nothing is being saved: input/output error", "the last edit is not in force: x"];
    assert_eq!(rig.suffer(&both, 60).told(), ["00:02 ada raised"]);
    rig.restart(Depth::Essential).suffer(&[], 30);
    assert_eq!(rig.suffer(&[FULL], 90).told(), ["00:04 ada cleared"]);
    assert_eq!(rig.suffer(&[], 60).told(), ["00:05 ada cleared"]);
    assert_eq!(rig.site.gateway().registry().len(), 0);
}

#[test]
fn a_trouble_is_told_in_the_occupants_language_with_its_details_in_english() {
    let mut rig = Rig::start(&format!("{TROUBLE}; [occupant.ada]; language = 'de'"));
    let told = rig.suffer(&[FULL], 60).notifications();
    let message = told[0].message(rig.site.gateway().settings(), &rig.site.locale("ada"));
    let end = format!("meldet eine Störung beim Speichern von Daten (auf Englisch: {FULL}).");
    assert!(message.ends_with(&end), "{message}");
}

#[test]
fn a_trouble_that_spreads_stays_one() {
    let mut rig = Rig::start(TROUBLE);
    for more in [2, 30] {
        rig.suffer(&[&format!("messages for a, b, c and {more} more were dropped: full")], 60);
    }
    assert_eq!(rig.told(), ["00:00 ada raised"]);
}

#[test]
fn a_lost_broker_does_not_hold_back_the_escalation_of_that_trouble() {
    let mut rig = Rig::start(&format!("{TROUBLE}; escalate = [{{ after = '2m', to = 'bo' }}]"));
    rig.site.gateway_mut().await_backlog(rig.now, Feed::OwnBroker);
    let told = rig.suffer(&["no connection to mqtt://hub: refused"], 180).told();
    assert_eq!(told, ["00:00 ada raised", "00:02 bo escalated"]);
}

#[test]
fn a_port_that_is_both_a_trouble_and_a_cause_is_one_message() {
    let source = "[[source]]; serial = '/dev/ttyUSB0'; sensor = 'roof'; stale_after = '10m'";
    let mut rig = Rig::start(&format!("{source}; {TROUBLE}; {SILENT}"));
    rig.port(0, Received::Disconnected("gone".into()));
    rig.suffer(&["/dev/ttyUSB0 is disconnected: gone"], 900);
    rig.port(0, Received::Connected).port(0, Received::Line(crate::WARM.into()));
    let expected =
        ["00:00 ada raised port /dev/ttyUSB0 (1)", "00:15 ada cleared port /dev/ttyUSB0 (1)"];
    assert_eq!(rig.suffer(&[], 60).told(), expected);
}

#[test]
fn while_all_is_well_the_profile_draws_no_warning() {
    let mut rig = Rig::start(TROUBLE);
    assert_eq!(rig.read("desk", crate::WARM).view().unreported(), []);
    assert_eq!(rig.view().explain(rig.now, "ada/trouble", 1).unwrap().notes, NOTHING);
}

#[test]
fn without_a_profile_for_them_troubles_leave_no_trace() {
    let mut rig = Rig::start(SILENT);
    assert_eq!(rig.suffer(&[FULL], 60).site.gateway().registry().len(), 0);
}
