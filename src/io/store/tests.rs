use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;

use super::*;

fn put<'a>(key: &'a str, json: &'a str) -> Operation<'a> {
    Operation::Set { shelf: "test", key, value: Some(json.as_bytes()) }
}

fn enqueue(queue: &str, number: u64) -> Operation<'_> {
    let (retain, rank) = (number.is_multiple_of(2), Rank::Change);
    Operation::Enqueue(Queued {
        number,
        queue,
        owner: "ada",
        topic: "t",
        payload: &[7; 300],
        retain,
        rank,
    })
}

fn numbers(contents: &Contents) -> Vec<(&str, u64)> {
    let queues = contents.outbox.queues.iter();
    queues.flat_map(|(name, it)| it.slots.iter().map(|slot| (name.as_str(), slot.number))).collect()
}

fn values(contents: &Contents) -> Vec<(&str, u64)> {
    contents.records.read("test").collect()
}

#[test]
fn any_history_comes_back_after_a_crash_or_a_stop() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(6));
    let (mut expected, mut queued, mut number) = (Contents::default(), BTreeSet::new(), 0);
    for run in 0..6 {
        let (mut store, found) = Store::open(directory.path()).unwrap();
        assert_eq!(values(&found), values(&expected));
        assert_eq!(numbers(&found), Vec::from_iter(queued.iter().copied()));
        let waiting: Vec<_> = queued.iter().map(|(_, number)| *number).collect();
        assert_eq!(store.fetch(&waiting).len(), waiting.len());
        for _ in 0..random.usize(..40) {
            let mut batch = Batch::default();
            for _ in 0..random.usize(..800) {
                number += 1;
                let (key, json) = (random.u8(..50).to_string(), number.to_string());
                let queue = ["", "hook"][random.usize(..2)];
                let operation = match random.u8(..8) {
                    0 => Operation::Set { shelf: "test", key: &key, value: None },
                    1 => Operation::Remove(number - random.u64(..number.min(9999))),
                    2..5 => put(&key, &json),
                    _ => enqueue(queue, number),
                };
                batch.push(operation);
                match operation {
                    Operation::Set { .. } => expected.add_row(operation),
                    Operation::Log { .. } => {}
                    Operation::Enqueue(_) => _ = queued.insert((queue, number)),
                    Operation::Remove(gone) => {
                        ["", "hook"].into_iter().for_each(|it| _ = queued.remove(&(it, gone)));
                    }
                }
            }
            store.commit(&batch);
            (0..random.usize(..3)).for_each(|_| store.fold());
        }
        assert_eq!(store.health().failed_commits, 0);
        if run % 3 == 2 {
            store.close();
        }
    }
}

/// Written from the manual rather than by the code, which must keep reading it.
#[test]
fn format_1_keeps_opening() {
    let operations = b"P\x04\0\0\0test\x01\0\0\0b\x01\0\0\x002D\x04\0\0\0test\x01\0\0\0c\
        K\x09\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0t\x01\0\0\0xR\x07\0\0\0\0\0\0\0\0\0\0\0";
    // A length, and an LZ4 block that is one run of literals.
    let length = operations.len() as u8;
    let batch = [&[length, 0, 0, 0, 0xf0, length - 15][..], operations].concat();
    let directory = tempfile::tempdir().unwrap();
    let file = rusqlite::Connection::open(directory.path().join(FILE_NAME)).unwrap();
    file.execute_batch(
        "PRAGMA user_version = 1;
         CREATE TABLE records (shelf, key, value, PRIMARY KEY (shelf, key)) WITHOUT ROWID;
         CREATE TABLE outbox (number INTEGER PRIMARY KEY, lane, topic, payload, retain);
         CREATE TABLE journal (id INTEGER PRIMARY KEY, checksum, batch);
         INSERT INTO records VALUES ('test', 'a', '1'), ('test', 'c', '3');
         INSERT INTO outbox VALUES (7, '', 't', x'78', 0), (8, '', 't', x'78', 0);",
    )
    .unwrap();
    let reminder = br#"{"kind":"reminder","occupant":"ada"}"#;
    for (number, lane) in [(6, "webhook/ada"), (10, "")] {
        file.execute("INSERT INTO outbox VALUES (?, ?, 't', ?, 0)", (number, lane, reminder))
            .unwrap();
    }
    let checksum = xxhash_rust::xxh3::xxh3_64(&batch).cast_signed();
    file.execute("INSERT INTO journal VALUES (1, ?, ?)", (checksum, batch)).unwrap();

    // While another program has the file, it cannot be upgraded, and is read as it is.
    file.execute_batch("BEGIN; SELECT count(*) FROM records").unwrap();
    let mut other_program = Some(file);
    for _ in 0..3 {
        let (mut store, found) = Store::open(directory.path()).unwrap();
        assert_eq!(store.health().failing.is_some(), other_program.take().is_some());
        assert_eq!(values(&found), [("a", 1), ("b", 2)]);
        let expected = [("mqtt/", 8), ("mqtt/", 9), ("mqtt/ada", 10), ("webhook/ada", 6)];
        assert_eq!(numbers(&found), expected);
        let queue = &found.outbox.queues["mqtt/ada"];
        assert_eq!((queue.owner.as_str(), queue.slots[0].rank), ("ada", Rank::Reminder));
        assert!(store.fetch(&[9])[0].message.retain);
        assert_eq!(store.health().damaged, None);
    }
}

#[test]
fn format_1_keeps_the_records_and_messages_of_a_name_that_was_not_composed() {
    let directory = tempfile::tempdir().unwrap();
    let file = rusqlite::Connection::open(directory.path().join(FILE_NAME)).unwrap();
    file.execute_batch(
        "PRAGMA user_version = 1;
         CREATE TABLE records (shelf, key, value, PRIMARY KEY (shelf, key)) WITHOUT ROWID;
         CREATE TABLE outbox (number INTEGER PRIMARY KEY, lane, topic, payload, retain);
         CREATE TABLE journal (id INTEGER PRIMARY KEY, checksum, batch);
         INSERT INTO records VALUES ('pause', 'zoe\u{308}/warm', '1');
         INSERT INTO outbox VALUES (7, 'webhook/zoe\u{308}', 'notify/zoe\u{308}/warm', x'78', 0);",
    )
    .unwrap();
    drop(file);
    for _ in 0..2 {
        let (mut store, found) = Store::open(directory.path()).unwrap();
        assert_eq!(Vec::from_iter(found.records.read("pause")), [("zo\u{eb}/warm", 1)]);
        assert_eq!(numbers(&found), [("webhook/zo\u{eb}", 7)]);
        assert_eq!(&*store.fetch(&[7])[0].message.topic, "notify/zo\u{eb}/warm");
    }
}

#[test]
fn two_gateways_cannot_share_a_directory() {
    let directory = tempfile::tempdir().unwrap();
    let _first = Store::open(directory.path()).unwrap();
    assert!(matches!(Store::open(directory.path()), Err(OpenError::InUse(_))));
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE_NAME);
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 4").unwrap();
    let before = fs::read(&path).unwrap();
    assert!(matches!(Store::open(directory.path()), Err(OpenError::Newer(_, 4))));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn a_log_cut_off_anywhere_leaves_whole_commits_in_order() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE_NAME);
    let (mut store, _) = Store::open(directory.path()).unwrap();
    for number in 1..=20 {
        store
            .commit(&[put("last", &number.to_string()), enqueue("", number)].into_iter().collect());
    }
    let (file, log) = (fs::read(&path).unwrap(), fs::read(wal::path_of(&path)).unwrap());
    let mut recovered = Vec::new();
    for length in (0..log.len()).step_by(701).chain([log.len()]) {
        let copy = tempfile::tempdir().unwrap();
        fs::write(copy.path().join(FILE_NAME), &file).unwrap();
        fs::write(wal::path_of(&copy.path().join(FILE_NAME)), &log[..length]).unwrap();
        let (store, found) = Store::open(copy.path()).unwrap();
        let last = values(&found).first().map_or(0, |record| record.1);
        assert_eq!(numbers(&found), (1..=last).map(|n| ("", n)).collect::<Vec<_>>());
        assert_eq!(*store.health(), StoreHealth::default());
        recovered.push(last);
    }
    assert!(recovered.is_sorted() && recovered.contains(&10) && recovered.ends_with(&[20]));
}

#[test]
fn damage_in_the_middle_of_the_log_does_not_pass_for_a_power_cut() {
    for (bytes_from_end, is_damage) in [(100, false), (13_000, true)] {
        let directory = tempfile::tempdir().unwrap();
        let (mut store, _) = Store::open(directory.path()).unwrap();
        (1..=20).for_each(|n| store.commit(&[put("last", &n.to_string())].into_iter().collect()));
        drop(store);
        let log = wal::path_of(&directory.path().join(FILE_NAME));
        let log = File::options().write(true).open(log).unwrap();
        log.write_all_at(b"noise", log.metadata().unwrap().len() - bytes_from_end).unwrap();

        let (store, found) = Store::open(directory.path()).unwrap();
        assert_eq!(store.health().damaged.is_some(), is_damage);
        assert_eq!(values(&found), [("last", if is_damage { 10 } else { 19 })]);
    }
}

#[test]
fn a_damaged_file_is_kept_as_found_and_what_is_readable_is_rescued() {
    for (offset, rescued) in [(0, vec![]), (2 * 1024, vec![("kept", 1)])] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(FILE_NAME);
        let (mut store, _) = Store::open(directory.path()).unwrap();
        store.commit(&[put("kept", "1"), enqueue("", 1)].into_iter().collect());
        store.close();
        File::options().write(true).open(&path).unwrap().write_all_at(&[0xff; 64], offset).unwrap();
        let evidence = fs::read(&path).unwrap();

        let (store, found) = Store::open(directory.path()).unwrap();
        assert_eq!(values(&found), rescued);
        assert_eq!(fs::read(store.health().damaged.as_ref().unwrap()).unwrap(), evidence);
        assert_eq!(store.health().failing, None);
        drop(store);
        let (store, found) = Store::open(directory.path()).unwrap();
        assert_eq!((values(&found), &store.health().damaged), (rescued, &None));
    }
}

#[test]
fn an_emptied_file_does_not_pass_for_a_new_one_and_keeps_its_log() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join(FILE_NAME);
    Store::open(directory.path()).unwrap().0.commit(&[put("kept", "1")].into_iter().collect());
    File::create(&path).unwrap();
    let evidence = fs::read(wal::path_of(&path)).unwrap();

    let (store, _) = Store::open(directory.path()).unwrap();
    assert_eq!(fs::read(wal::path_of(store.health().damaged.as_ref().unwrap())).unwrap(), evidence);
    assert_eq!(store.health().failing, None);
}

#[test]
fn a_file_that_another_program_has_open_is_read_and_is_written_once_it_is_free() {
    let directory = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    store.commit(&[put("a", "1")].into_iter().collect());
    store.close();
    let shell = rusqlite::Connection::open(directory.path().join(FILE_NAME)).unwrap();
    shell.execute_batch("SELECT count(*) FROM records").unwrap();

    let (mut store, found) = Store::open(directory.path()).unwrap();
    assert_eq!(values(&found), [("a", 1)]);
    assert!(store.health().failing.as_ref().unwrap().contains("another program"));
    store.commit(&[put("b", "2")].into_iter().collect());
    drop(shell);
    let health = store.close();
    assert_eq!((health.failing, health.damaged), (None, None));
    assert_eq!(values(&Store::open(directory.path()).unwrap().1), [("a", 1), ("b", 2)]);
}

#[test]
fn commits_that_the_disk_refused_stay_small_and_are_written_later() {
    let parent = tempfile::tempdir().unwrap();
    let obstacle = parent.path().join("mount");
    fs::write(&obstacle, "").unwrap();
    let (mut store, _) = Store::open(&obstacle.join("state")).unwrap();
    for number in 1..=20_000 {
        let (json, retire) = (number.to_string(), Operation::Remove(number - 1));
        store.commit(&[put("last", &json), enqueue("", number), retire].into_iter().collect());
    }
    assert!(
        store.health().failing.is_some() && store.journal.weight() < 2 * journal::WINDOW_WEIGHT
    );

    fs::remove_file(&obstacle).unwrap();
    assert_eq!(store.close().failing, None);
    let (_, found) = Store::open(&obstacle.join("state")).unwrap();
    assert_eq!((values(&found), numbers(&found)), (vec![("last", 20_000)], vec![("", 20_000)]));
}

#[test]
fn a_store_that_turns_up_after_the_start_is_kept_and_not_mixed_in() {
    let parent = tempfile::tempdir().unwrap();
    let (disk, mount) = (parent.path().join("disk"), parent.path().join("mount"));
    let (mut earlier, _) = Store::open(&disk.join("state")).unwrap();
    earlier.commit(&[put("old", "1")].into_iter().collect());
    earlier.close();
    fs::write(&mount, "").unwrap();
    let (mut store, _) = Store::open(&mount.join("state")).unwrap();
    store.commit(&[put("new", "2")].into_iter().collect());

    fs::remove_file(&mount).and_then(|()| fs::rename(disk, &mount)).unwrap();
    assert!(store.close().damaged.unwrap().exists());
    assert_eq!(values(&Store::open(&mount.join("state")).unwrap().1), [("new", 2)]);
}
