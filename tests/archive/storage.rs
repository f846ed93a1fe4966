//! What is written is read back exactly, whatever happens to the files, until it is due to go.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use eaves::archive::{Archive, Archivist, Arrival, Error, Selection, Settings, database_path};
use eaves::decode::write_reading;
use eaves::event::{Attr, Attribute, Kind, Milli, Schema, Value};
use eaves::time::Span;
use fastrand::Rng;

use crate::rig::{Rig, all, days_ago, degrees, event};

fn copy_archive(from: &Path) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::create_dir(directory.path().join("archive")).unwrap();
    for file in fs::read_dir(from).unwrap().flatten() {
        fs::copy(file.path(), directory.path().join("archive").join(file.file_name())).unwrap();
    }
    directory
}

fn flip(path: &Path, find: impl Fn(&[u8]) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = find(&bytes);
    bytes[at] ^= 0x55;
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_reading_comes_back_as_it_was_from_each_stage() {
    let (mut rig, mut rng) = (Rig::new(25, ""), Rng::with_seed(1));
    for round in 0..24 {
        rig.send_noise(&mut rng, 500);
        match round % 4 {
            0 => rig.archive().flush(),
            1 => (),
            _ => rig.restart(),
        }
    }
    rig.send_noise(&mut rng, 9);
    assert!(rig.read(rig.archive()) == rig.sent);
    rig.archive().flush();
    assert!(rig.read(&rig.on_disk()) == rig.sent);

    let (since, until) = (rig.sent[700].0, rig.sent[9000].0);
    let zones = Some(vec!["house/b".parse().unwrap()]);
    let selection = Selection { zones, since, until, ..Selection::default() };
    let expected = rig.sent[700..9000].iter().filter(|(_, event)| &*event.sensor == "b");
    assert!(all(rig.on_disk().read(&selection, rig.schema()).unwrap()).iter().eq(expected));
    let nobody = Selection { sensors: Some(Vec::new()), ..Selection::default() };
    assert_eq!(all(rig.archive().read(&nobody, rig.schema()).unwrap()), []);
}

#[test]
fn the_largest_numbers_and_readings_of_one_millisecond_keep_their_values_and_order() {
    let (mut rig, mut rng) = (Rig::new(1, ""), Rng::with_seed(2));
    for step in 0..6000 {
        let number = Milli([1, -1, 0][step % 3] * 1_000_000_000_000_000 - rng.i64(0..9));
        rig.send(
            Span(i64::from(step % 100 == 0)),
            &event("a", [(Attr::RAIN_TOTAL, Value::Number(number))]),
        );
        if step % 1700 == 0 {
            rig.restart();
        }
    }
    rig.stop();
    assert!(rig.read(&rig.on_disk()) == rig.sent);
}

#[test]
fn a_reader_sees_one_moment_while_the_gateway_goes_on() {
    let (mut rig, mut rng) = (Rig::new(20, ""), Rng::with_seed(3));
    rig.send_noise(&mut rng, 300);
    rig.restart();
    rig.send_noise(&mut rng, 300);
    let (readings, sent) =
        (rig.archive().read(&Selection::default(), rig.schema()).unwrap(), rig.sent.clone());
    for _ in 0..10 {
        rig.send_noise(&mut rng, 100);
        rig.restart();
    }
    assert!(all(readings) == sent);
}

#[test]
fn a_cursor_misses_and_repeats_nothing_when_the_clock_steps_and_the_gateway_restarts() {
    let (mut rig, mut rng) = (Rig::new(20, ""), Rng::with_seed(4));
    let (mut cursor, mut taken) = (Arrival::START, Vec::new());
    for round in 0..40 {
        let step = [0, 0, -7200, 9000][rng.usize(..4)];
        rig.now.wall += jiff::SignedDuration::from_secs(step);
        rig.send_noise(&mut rng, 20);
        rig.send(Span::ZERO, &event("c", [degrees(round)]));
        if rng.bool() {
            rig.restart()
        } else {
            rig.archive().flush()
        }
        // An outage lets readings reach the pieces before they are fetched.
        if round % 13 == 0 || rng.u8(..4) == 0 {
            let mut readings = rig.archive().arrived_after(cursor, rig.schema()).unwrap();
            while let Some(reading) = readings.read_next().unwrap() {
                assert!(reading.arrival.unwrap() >= cursor);
                cursor = reading.arrival.unwrap();
                taken.push((reading.time, reading.event.clone()));
            }
        }
    }
    for readings in [&mut taken, &mut rig.sent] {
        readings.sort_by_key(|(time, event)| (*time, event.sensor.clone()));
    }
    assert!(taken == rig.sent);
}

#[test]
fn a_journal_that_is_cut_or_damaged_costs_only_that_minute() {
    let (mut rig, mut rng) = (Rig::new(5, ""), Rng::with_seed(5));
    let (journal, mut ends) = (rig.database().with_file_name("journal"), Vec::new());
    // The first upkeep, which folds the journal, is over when a second flush is answered.
    (0..2).for_each(|_| rig.archive().flush());
    for _ in 0..3 {
        rig.send_noise(&mut rng, 100);
        rig.archive().flush();
        ends.push(journal.metadata().unwrap().len() as usize);
    }
    let settings = *rig.settings();
    let after = |harm: &dyn Fn(&Path)| {
        let copy = copy_archive(journal.parent().unwrap());
        harm(&copy.path().join("archive/journal"));
        let archive = Archive::open(copy.path(), &settings);
        let read = rig.read(&archive);
        drop(Archivist::start(copy.path(), &settings));
        assert!(rig.read(&archive) == read && !copy.path().join("archive/journal").exists());
        (read, archive.status().troubles.len())
    };
    assert!(after(&|_| ()) == (rig.sent.clone(), 0));
    for length in [ends[1] + 2, ends[1] + 7, ends[2] - 1] {
        let cut = |path: &Path| fs::write(path, &fs::read(path).unwrap()[..length]).unwrap();
        assert!(after(&cut) == (rig.sent[..200].to_vec(), 0));
    }
    for at in [ends[0], ends[0] + 6, ends[0] + 99] {
        let others = [&rig.sent[..100], &rig.sent[200..]].concat();
        assert!(after(&|path| flip(path, |_| at)) == (others, 1));
    }
}

#[test]
fn a_damaged_piece_costs_only_itself_and_is_named() {
    let (mut rig, mut rng) = (Rig::new(20, ""), Rng::with_seed(6));
    rig.send_noise(&mut rng, 600);
    rig.stop();
    let database = rusqlite::Connection::open(rig.database()).unwrap();
    let of_b = "SELECT bytes FROM blocks JOIN pieces USING (id) JOIN places ON place = places.id \
                WHERE sensor = 'b'";
    let block: Vec<u8> = database.query_row(of_b, [], |row| row.get(0)).unwrap();
    drop(database);
    flip(&rig.database(), |file| memchr::memmem::find(file, &block[block.len() - 8..]).unwrap());
    rig.sent.retain(|(_, event)| &*event.sensor != "b");
    for _ in 0..10 {
        rig.restart();
        rig.send_noise(&mut rng, 30);
    }
    assert!(rig.read(rig.archive()) == rig.sent);
    assert!(rig.archive().status().troubles[0].contains("readings of b from"));
}

#[test]
fn a_database_that_cannot_be_opened_is_set_aside_and_one_of_a_later_release_is_left_alone() {
    let mut rig = Rig::new(1, "");
    rig.stop();
    rusqlite::Connection::open(rig.database())
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    let before = fs::read(rig.database()).unwrap();
    rig.restart();
    rig.send(Span::ZERO, &event("a", [degrees(1)]));
    rig.archive().flush();
    assert!(rig.archive().status().troubles[0].contains("format 99"));
    rig.stop();
    assert!(matches!(rig.on_disk().places(&Selection::default()), Err(Error::Newer(99))));
    assert!(fs::read(rig.database()).unwrap() == before);

    flip(&rig.database(), |_| 0);
    rig.restart();
    rig.send(Span::ZERO, &event("a", [degrees(2)]));
    rig.archive().flush();
    assert_eq!(rig.read(&rig.on_disk()), rig.sent[1..]);
    let trouble = rig.archive().status().troubles.remove(0);
    assert_eq!(fs::read(trouble.rsplit_once("is now ").unwrap().1).unwrap().len(), before.len());
}

/// Settings under which whatever is on the disk is read.
fn forever() -> Settings {
    let keep = Span(i64::MAX / 2);
    Settings { keep, keep_presence: keep, ..Settings::default() }
}

#[test]
fn presence_goes_after_thirty_days_and_the_rest_after_keep() {
    let mut rig = Rig::new(100, "[archive]\nkeep = '60d'");
    let open = || (Attr::OPEN, Value::Bool(true));
    for _ in 0..100 {
        rig.send(Span::hours(12), &event("room", [open(), degrees(200)]));
        rig.send(Span::hours(12), &event("door", [open(), (Attr::OCCUPIED, Value::Bool(true))]));
    }
    let check = |archive: &Archive| {
        let read = rig.read(archive);
        let oldest = |wanted: &dyn Fn(&eaves::event::Event) -> bool| {
            read.iter().find(|(_, event)| wanted(event)).unwrap().0
        };
        assert!((days_ago(60)..days_ago(58)).contains(&oldest(&|_| true)));
        assert!(
            (days_ago(30)..days_ago(28))
                .contains(&oldest(&|it| it.values.get(Attr::OPEN).is_some()))
        );
        assert!((days_ago(30)..days_ago(28)).contains(&oldest(&|it| &*it.sensor == "door")));
    };
    check(rig.archive());
    (0..2).for_each(|_| rig.archive().flush());
    check(&Archive::open(rig.directory.path(), &forever()));

    *rig.settings() = Settings { keep: Span::ZERO, keep_presence: Span::ZERO, ..forever() };
    rig.restart();
    rig.send(Span::ZERO, &event("room", [degrees(1)]));
    rig.stop();
    assert_eq!(
        Archive::open(rig.directory.path(), &forever()).places(&Selection::default()).unwrap(),
        []
    );
}

#[test]
fn presence_that_is_not_to_be_kept_never_reaches_the_disk() {
    let mut rig = Rig::new(1, "[archive]\nkeep_presence = '0s'");
    // The first upkeep expires whatever is there.
    (0..2).for_each(|_| rig.archive().flush());
    let open = || (Attr::OPEN, Value::Bool(true));
    rig.send(Span::seconds(1), &event("door", [open()]));
    rig.send(Span::seconds(1), &event("room", [open(), degrees(200)]));
    rig.stop();
    let read = rig.read(&Archive::open(rig.directory.path(), &forever()));
    assert_eq!(read.len(), 1);
    assert!(&*read[0].1.sensor == "room" && read[0].1.values.get(Attr::OPEN).is_none());
}

#[test]
fn a_clock_that_has_jumped_years_ahead_expires_nothing_at_once() {
    let mut rig = Rig::new(20, "");
    rig.send(Span::ZERO, &event("a", [degrees(1)]));
    rig.stop();
    let database = rusqlite::Connection::open(rig.database()).unwrap();
    database.execute("UPDATE progress SET expired = ?", [days_ago(4000).as_millisecond()]).unwrap();
    rig.settings().keep = Span::hours(1);
    rig.restart();
    rig.stop();
    assert_eq!(rig.read(&Archive::open(rig.directory.path(), &forever())), rig.sent);
}

#[test]
fn at_its_limit_the_oldest_go_first_and_that_is_reported() {
    let (mut rig, mut rng) = (Rig::new(20, ""), Rng::with_seed(7));
    rig.settings().max_bytes = 100_000;
    for _ in 0..10 {
        rig.restart();
        for _ in 0..5000 {
            let noise = Value::Number(Milli(rng.i64(0..1 << 30)));
            rig.send(Span::seconds(10), &event("a", [(Attr::RAIN_TOTAL, noise)]));
        }
    }
    let archive = rig.archive().clone();
    rig.stop();
    let read = rig.read(&rig.on_disk());
    assert!((70_000..=100_000).contains(&rig.database().metadata().unwrap().len()));
    assert!(read.len() > 10_000 && rig.sent.ends_with(&read));
    assert!(archive.status().troubles[0].contains("max_megabytes"));
}

#[test]
fn rooms_that_report_every_ten_minutes_take_less_than_a_byte_a_value() {
    let (mut rig, mut rng) = (Rig::new(100, ""), Rng::with_seed(8));
    let mut rooms = [(130, 45); 6];
    for step in 0..6 * 144 * 60 {
        let (warmth, humidity) = &mut rooms[step % 6];
        let mut drift = || [-1, 1, 0, 0, 0, 0, 0, 0][rng.usize(..8)];
        (*warmth, *humidity) = (*warmth + drift(), (*humidity + drift()).clamp(20, 80));
        // A thermometer with steps of 0.157 K, which rounds to hundredths.
        let values =
            [(Attr::TEMPERATURE, *warmth * 157 / 10 * 10), (Attr::HUMIDITY, *humidity * 1000)];
        let values = values.map(|(attr, number)| (attr, Value::Number(Milli(number))));
        rig.send(Span::seconds(rng.i64(99..102)), &event(&format!("room-{}", step % 6), values));
        if step % (6 * 144) == 0 {
            rig.restart();
        }
    }
    rig.stop();
    let bytes = rig.database().metadata().unwrap().len() as f64 / (2 * rig.sent.len()) as f64;
    assert!(bytes < 0.7, "{bytes}");
    assert!(rig.read(&rig.on_disk()) == rig.sent);
}

#[test]
fn a_flush_amid_the_readings_of_one_millisecond_costs_next_to_no_room() {
    let bytes_with = |gap: Span| {
        let mut rig = Rig::new(2, "");
        for round in 0..200 {
            for room in 0..50 {
                let after = if room == 0 { gap } else { Span::seconds(1) };
                rig.send(after, &event(&format!("room-{room}"), [degrees(round % 3)]));
            }
            rig.archive().flush();
        }
        rig.stop();
        assert_eq!(rig.read(&rig.on_disk()).len(), rig.sent.len());
        rig.database().metadata().unwrap().len()
    };
    let (amid, between) = (bytes_with(Span::ZERO), bytes_with(Span(1)));
    assert!(amid <= between * 11 / 10, "{amid} against {between}");
}

#[test]
fn readings_keep_their_meaning_when_attributes_are_declared_anew() {
    let mut rig = Rig::new(1, "[attribute.supply]\nunit = '°F'");
    let supply = rig.schema().find("supply").unwrap();
    let values = [(supply, Value::Number(Milli(212_000))), rig.mode("eco")];
    rig.send(Span::ZERO, &event("a", values));
    let mut schema = Schema::default();
    let [_, supply, mode] = [("other", "%"), ("supply", "°C"), ("mode", "")]
        .map(|(name, unit)| schema.declare(Attribute::new(name, Kind::Number, unit)).unwrap());
    let mut readings = rig.archive().read(&Selection::default(), &Arc::new(schema)).unwrap();
    let values = readings.read_next().unwrap().unwrap().event.values.clone();
    assert!(values.iter().eq([(supply, &Value::Number(Milli(100_000)))]));
    assert!(readings.misfits().iter().eq([mode]));
}

#[test]
fn a_snapshot_is_one_file_with_all_that_was_taken() {
    let (mut rig, mut rng) = (Rig::new(5, ""), Rng::with_seed(9));
    for _ in 0..3 {
        rig.archive().flush();
        rig.send_noise(&mut rng, 200);
    }
    let restored = tempfile::tempdir().unwrap();
    fs::create_dir(restored.path().join("archive")).unwrap();
    assert!(rig.archive().snapshot(&database_path(restored.path())).unwrap());
    assert_eq!(fs::read_dir(restored.path().join("archive")).unwrap().count(), 1);
    assert!(rig.read(&Archive::open(restored.path(), &forever())) == rig.sent);
}

/// The files were left by a gateway that was killed, and must never be written again.
#[test]
fn an_archive_of_format_1_opens() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/archive/format-1");
    let copy = copy_archive(&fixture);
    for _ in ["with its journal", "folded"] {
        let archive = Archive::open(copy.path(), &forever());
        let schema = Arc::new(
            archive
                .survey(&Selection::default())
                .unwrap()
                .extended_schema(&Schema::default())
                .unwrap(),
        );
        let (mut readings, mut lines) =
            (archive.read(&Selection::default(), &schema).unwrap(), Vec::new());
        while let Some(reading) = readings.read_next().unwrap() {
            let time = reading.time;
            reading
                .measured()
                .into_iter()
                .for_each(|it| write_reading(&mut lines, time, it, &schema).unwrap());
        }
        assert!(lines == fs::read(fixture.join("readings.jsonl")).unwrap());
        drop(Archivist::start(copy.path(), &forever()));
    }
}
