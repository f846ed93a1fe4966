//! `eaves watch` beside the real binary.
#![cfg(feature = "broker")]
#![allow(clippy::unwrap_used)]

mod support;

use std::fs::{self, File};

use support::{Gateway, Process, wait_until};

const PROFILES: &str = "[occupant.cy]\nhome = 'c'\n\
    [[profile]]\nid = 'lit'\noccupant = ['ada', 'bob']\nwhen = 'illuminance > 0'\nnotify = 'every'\n";

struct Watch<'a> {
    directory: std::path::PathBuf,
    name: &'a str,
    _process: Process,
}

impl<'a> Watch<'a> {
    /// Writes to files whose names begin with `name`.
    fn start(gateway: &Gateway, name: &'a str, arguments: &[&str]) -> Watch<'a> {
        let file = |ending| File::create(gateway.path(&format!("{name}.{ending}"))).unwrap();
        let mut command = gateway.command(&[&["watch"], arguments].concat());
        let _process = Process(command.stdout(file("out")).stderr(file("err")).spawn().unwrap());
        let watch = Watch { directory: gateway.directory().to_owned(), name, _process };
        watch.wait_for("err", "Watching", 1);
        watch
    }

    #[track_caller]
    fn wait_for(&self, ending: &str, text: &str, times: usize) -> String {
        let read = || fs::read_to_string(self.directory.join(self.name).with_extension(ending));
        wait_until(text, || read().unwrap().matches(text).count() >= times);
        read().unwrap()
    }
}

#[test]
fn it_says_that_the_gateway_is_gone_and_goes_on_when_it_is_back() {
    let mut gateway = Gateway::start(PROFILES);
    let watch = Watch::start(&gateway, "ada", &["ada/lit"]);
    for (round, end) in [(1, Gateway::kill as fn(&mut Gateway)), (2, |it| _ = it.stop())] {
        end(&mut gateway);
        watch.wait_for("err", "The gateway has stopped", round);
        gateway.run();
        watch.wait_for("err", "The gateway is back", round);
        gateway.client(&[]).publish("eaves/in/desk", format!(r#"{{"illuminance":{round}}}"#));
        assert!(!watch.wait_for("out", "ada/lit", round).contains("bob"));
    }
}

#[test]
fn a_misspelt_name_is_pointed_out_and_an_occupant_without_profiles_is_not() {
    let gateway = Gateway::start(PROFILES);
    for (typed, advice) in [
        ("adda", "did you mean ada?"),
        ("Bob/lit", "did you mean bob?"),
        ("ada/litt", "did you mean ada/lit?"),
        ("zed", "eaves profile list"),
        ("", "eaves profile list"),
    ] {
        let said = Watch::start(&gateway, "typo", &[typed]).wait_for("err", "Watching", 1);
        assert!(said.contains(advice), "{typed}: {said}");
    }
    assert!(
        !Watch::start(&gateway, "cy", &["cy"]).wait_for("err", "Watching", 1).contains("warning")
    );
}

#[test]
fn a_storm_is_shown_in_full() {
    let occupants: Vec<_> = (0..10_000).map(|n| format!("o{n}")).collect();
    let gateway = Gateway::start(&format!(
        "[[profile]]\nid = 'rain'\noccupant = {occupants:?}\nwhen = 'rain_rate > 1'"
    ));
    let all = Watch::start(&gateway, "all", &["--json"]);
    let first = Watch::start(&gateway, "first", &["o0"]);
    gateway.client(&[]).publish("eaves/in/roof", r#"{"rain_rate":5}"#);
    assert_eq!(all.wait_for("out", "\n", 10_000).lines().count(), 10_000);
    assert_eq!(first.wait_for("out", "o0/rain", 1).lines().count(), 1);
}
