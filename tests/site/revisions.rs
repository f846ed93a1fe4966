//! Does a reload that reuses tables and goes a slice at a time end where a whole one does?

use std::collections::BTreeSet;

use eaves::config::{Config, Origins, Revision};
use fastrand::Rng;

use crate::rig::Rig;

/// Bo has left, and Ada has moved from `a/1`.
const SETTINGS: &str = "[sensor.s1]\nzone = 'a/1'\n[sensor.s2]\nzone = 'a/2'\n\
    [occupant.bo]\nhome = 'a/3'\nmoves_out = 2020-01-01\n\
    [occupant.cy]\nhome = 'a/4'\nmoves_in = 2027-01-06\n[occupant.ada]\nhome = 'a/2'\n";

fn table(id: usize, rng: &mut Rng) -> String {
    let occupant = rng.choice(["'ada'", "'bo'", "'cy'", "'*'", "['ada', 'di']"]).unwrap();
    let (zone, limit) = (rng.choice(["a", "a/1", "a/2"]).unwrap(), rng.u8(20..24));
    let keys = ["", "message = '{warm}'", "escalate = [{ after = '1h', to = ['bo', 'di'] }]"];
    format!(
        "[[profile]]\nid = 'p{id}'\noccupant = {occupant}\nzone = '{zone}'\n\
         when = 'temperature > {limit}'\n{}\n",
        rng.choice(keys).unwrap()
    )
}

/// What is in force, what is suspended, and what has been told since the last call.
fn outcome(rig: &mut Rig) -> [BTreeSet<String>; 3] {
    let told = rig.notifications().into_iter();
    [
        rig.view().profiles().map(|profile| format!("{profile:?}")).collect(),
        rig.site.suspended().iter().map(ToString::to_string).collect(),
        told.map(|it| format!("{} {:?} {}", it.profile, it.kind, it.sensor.name)).collect(),
    ]
}

#[test]
fn slices_of_reused_tables_come_to_the_same_as_reading_everything() {
    let directory = tempfile::tempdir().unwrap();
    let (file, mut rng) = (directory.path().join("eaves.toml"), Rng::with_seed(1));
    let [mut sliced, mut whole] = [(); 2].map(|()| {
        let mut rig = Rig::start(&SETTINGS.replace("home = 'a/2'", "home = 'a/1'"));
        rig.reload(&format!("[let]\nwarm = 'temperature'\n{SETTINGS}"));
        rig.read("s1", r#"{"temperature":22}"#).read("s2", r#"{"temperature":22}"#);
        rig.put("ada/p0", "zone = '{home}'; when = 'temperature > 1'").unwrap();
        rig
    });
    let mut tables = vec![String::new(); 6];
    let write = |tables: &[String]| {
        let text = format!("[let]\nwarm = 'temperature'\n{SETTINGS}{}", tables.concat());
        std::fs::write(&file, &text).unwrap();
        text
    };
    write(&tables);
    let (mut revision, mut seen) = (Revision::of(&Config::load(&file).unwrap().files), [0; 3]);
    for round in 0..150 {
        for _ in 0..rng.usize(1..4) {
            let id = rng.usize(..tables.len());
            tables[id] = if rng.u8(..3) == 0 { String::new() } else { table(id, &mut rng) };
        }
        whole.reload(&write(&tables));

        let schema = sliced.site.config().gateway.schema.clone();
        let mut files = Config::reload(&file, &schema, &revision).unwrap().files;
        assert!(revision.has_same_settings(&files));
        let origins = [&files, &Config::load(&file).unwrap().files].map(Origins::of);
        for profile in &files.profiles {
            let [reused, read] = origins.each_ref().map(|it| it.find(&profile.key).unwrap());
            assert_eq!(reused.read_table().unwrap(), read.read_table().unwrap());
        }
        let mut edits = revision.compare(&mut files);
        revision = Revision::of(&files);
        while !edits.is_empty() {
            sliced.site.edit_profiles(sliced.now, edits.take(2), revision.profiles());
        }

        // Cy moves in on the way, and gets the profiles that the files have by then.
        let [sliced, whole] =
            [&mut sliced, &mut whole].map(|rig| outcome(rig.wait(eaves::time::Span::minutes(37))));
        assert_eq!(sliced, whole, "round {round}");
        seen = [0, 1, 2].map(|part| seen[part] + whole[part].len());
    }
    assert!(seen.iter().all(|count| *count > 20), "{seen:?}");
}

#[test]
fn a_table_is_read_again_when_anything_that_it_rests_on_has_changed() {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(directory.path().join(name), text).unwrap();
    let profile = "[[profile]]\nid = 'p'\noccupant = 'ada'\nzone = '{home}'\nwhen = 'hot'\n";
    let with_names = |limit: u8| format!("[let]\nhot = 'temperature > {limit}'\n{profile}");
    let day_off = |day: &str| {
        format!(
            "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART;VALUE=DATE:{day}\nEND:VEVENT\nEND:VCALENDAR\n"
        )
    };
    write("eaves.toml", "[gateway]\nprofiles = ['p.toml']\noccupants = ['list.csv']\n");
    write("list.csv", "occupant,home\nada,a/1\n");
    write("p.toml", &with_names(26));
    write("off.ics", &day_off("20270104"));
    let file = directory.path().join("eaves.toml");
    let first = Config::load(&file).unwrap();
    let (schema, mut revision) = (first.config.gateway.schema, Revision::of(&first.files));
    for (name, text, edited) in [
        ("p.toml", format!("\n{}", with_names(26)), 0),
        ("p.toml", with_names(27), 1),
        ("list.csv", "occupant,home\nada,a/22\n".to_owned(), 1),
        ("p.toml", with_names(27) + "except = ['off.ics']\n", 1),
        ("off.ics", day_off("20270105"), 1),
        ("p.toml", with_names(27), 1),
    ] {
        write(name, &text);
        let mut files = Config::reload(&file, &schema, &revision).unwrap().files;
        assert_eq!(revision.has_same_settings(&files), name != "list.csv");
        assert_eq!(revision.compare(&mut files).put.len(), edited, "{text}");
        revision = Revision::of(&files);
    }
    write("p.toml", &(with_names(27) + profile));
    let problems = Config::reload(&file, &schema, &revision).unwrap_err().to_string();
    assert!(problems.contains("ada/p is also defined at"), "{problems}");
}
