//! How the store keeps the log and folds its journal, on real files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use eaves::archive::Settings;
use eaves::io::store::{Batch, JournalCopy, Operation, Queued, Rank, Store, read_log};
use eaves::log::{Entry, Query, What};
use eaves::time::Span;
use jiff::{SignedDuration, Timestamp};
use tempfile::tempdir;

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

/// Commits entries with these numbers as their messages, and some text that does not compress.
fn commit(store: &mut Store, time: Timestamp, numbers: std::ops::Range<u32>) {
    let mut batch = Batch::default();
    for number in numbers {
        let mut random = fastrand::Rng::with_seed(number.into());
        let noise = String::from_iter((0..200).map(|_| random.alphanumeric()));
        batch.log(&Entry::new(time, What::Change, &number.to_string()).with("noise", noise));
    }
    store.commit(&batch);
}

/// The numbers in the log, and how many files are damaged.
fn read(directory: &Path) -> (Vec<u32>, usize) {
    let (tail, mut numbers) = (JournalCopy::read(directory).unwrap().tail(), Vec::new());
    let damaged = read_log(directory, &tail, &Query::default(), |line| {
        let entry: serde_json::Value = serde_json::from_str(line)?;
        numbers.push(entry["message"].as_str().unwrap().parse().unwrap());
        Ok(())
    });
    (numbers, damaged.unwrap().len())
}

fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory.join("archive/log")).unwrap();
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.sort();
    files
}

#[test]
fn a_kill_between_filing_and_folding_doubles_and_loses_nothing() {
    for cut_off in [0, 1, 3000] {
        let directory = tempdir().unwrap();
        let (state, all) = (directory.path(), (Vec::from_iter(0..2000), 0));
        let (mut store, _) = Store::open(state).unwrap();
        commit(&mut store, Timestamp::now(), 0..2000);
        drop(store);
        let before = ["state.db", "state.db-wal"].map(|it| (it, fs::read(state.join(it)).unwrap()));
        Store::open(state).unwrap().0.close();
        before.iter().for_each(|(name, bytes)| fs::write(state.join(name), bytes).unwrap());
        let file = fs::File::options().write(true).open(&files(state)[0]).unwrap();
        file.set_len(file.metadata().unwrap().len() - cut_off).unwrap();

        assert_eq!(read(state), all);
        Store::open(state).unwrap().0.close();
        assert_eq!(read(state), all);
        let unzipped = Command::new("gzip").arg("-dc").args(files(state)).output().unwrap();
        assert!(unzipped.status.success());
        assert_eq!(String::from_utf8(unzipped.stdout).unwrap().lines().count(), 2000);
    }
}

#[test]
fn a_damaged_block_costs_only_itself_and_is_reported() {
    let directory = tempdir().unwrap();
    let now = Timestamp::now();
    for part in 0..3 {
        let (mut store, _) = Store::open(directory.path()).unwrap();
        commit(&mut store, now, 100 * part..100 * (part + 1));
        store.close();
    }
    let path = &files(directory.path())[0];
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(path, bytes).unwrap();
    assert_eq!(read(directory.path()), ((0..100).chain(200..300).collect(), 1));
}

#[test]
fn the_oldest_days_go_when_they_expire_and_when_room_is_short() {
    let directory = tempdir().unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    for (index, age) in (0..).zip([40, 20, 10, 5, 0]) {
        commit(&mut store, days_ago(age), 1000 * index..1000 * (index + 1));
    }
    store.close();
    let prune = |settings| {
        let (mut store, _) = Store::open(directory.path()).unwrap();
        store.set_retention(settings);
        store.fold();
        (read(directory.path()).0[0], store.close().log_trimmed)
    };
    let default = Settings { reserve_bytes: 0, ..Settings::default() };
    assert_eq!(prune(Settings { keep: Span::ZERO, ..default }), (0, None));
    assert_eq!(prune(Settings { keep: Span::hours(30 * 24), ..default }), (1000, None));
    let (first, report) = prune(Settings { max_bytes: 1_600_000, ..default });
    assert_eq!(first, 3000);
    assert!(report.unwrap().contains("`max_megabytes`"));
}

#[test]
fn lines_that_the_files_refuse_wait_in_the_store() {
    let directory = tempdir().unwrap();
    fs::write(directory.path().join("archive"), "a file where the directory should be").unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    commit(&mut store, Timestamp::now(), 0..50);
    let health = store.close();
    assert!(health.log_failing.is_some() && health.failing.is_none());
    fs::remove_file(directory.path().join("archive")).unwrap();
    assert_eq!(Store::open(directory.path()).unwrap().0.close().log_failing, None);
    assert_eq!(
        (read(directory.path()), files(directory.path()).len()),
        ((Vec::from_iter(0..50), 0), 1)
    );
}

fn message(number: u64) -> Operation<'static> {
    let (queue, owner, topic, payload) = ("mqtt/ada", "ada", "t", &[7; 300]);
    let (retain, rank) = (false, Rank::Change);
    Operation::Enqueue(Queued { number, queue, owner, topic, payload, retain, rank })
}

#[test]
fn a_backlog_that_has_left_never_returns_whenever_the_store_is_killed_or_damaged() {
    let (directory, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let (path, mut owed) = (directory.path().join("state.db"), Vec::from_iter(1..=12_000));
    let (mut store, _) = Store::open(directory.path()).unwrap();
    store.commit(&owed.iter().copied().map(message).collect());
    store.close();
    for round in 0..10 {
        let (mut store, found) = Store::open(directory.path()).unwrap();
        owed.sort_unstable();
        assert!(found.outbox.queues["mqtt/ada"].slots.iter().map(|it| &it.number).eq(&owed));
        assert_eq!(store.health().damaged.is_some(), round == 7);
        random.shuffle(&mut owed);
        store.commit(&owed.drain(..1000).map(Operation::Remove).collect());
        store.commit(&Batch::default());
        (0..=round % 3).for_each(|_| store.fold());
        if round == 6 {
            // A hold moves all into the file. There, the count of free pages is damage that costs no row.
            drop((store.hold(), store));
            let mut bytes = fs::read(&path).unwrap();
            bytes[39] ^= 1;
            fs::write(&path, bytes).unwrap();
        }
    }
    Store::open(directory.path()).unwrap().0.close();
    let file = rusqlite::Connection::open(path).unwrap();
    let count =
        |table| file.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0));
    assert_eq!((count("outbox"), count("records")), (Ok(2000), Ok(0)));
}

#[test]
fn a_storm_is_folded_a_slice_at_a_time_and_a_small_commit_folds_one_at_most() {
    let directory = tempdir().unwrap();
    let (mut store, _) = Store::open(directory.path()).unwrap();
    store.commit(&(1..=30_000).map(message).collect());
    assert_eq!(store.folded_through(), Some(0));
    store.commit(&[message(30_001)].into_iter().collect());
    let mut folded = 0;
    while store.fold_due().is_some() {
        let before = std::mem::replace(&mut folded, store.folded_through().unwrap());
        assert!((1..400).contains(&(folded - before)), "{before} to {folded}");
        store.fold();
    }
    assert!(folded > 27_000);
    drop(store);
    let (_, found) = Store::open(directory.path()).unwrap();
    assert!(found.outbox.queues["mqtt/ada"].slots.iter().map(|it| it.number).eq(1..=30_001));
}

#[test]
fn a_held_store_can_be_copied_slowly_while_it_commits_and_folds() {
    let (directory, copy) = (tempdir().unwrap(), tempdir().unwrap());
    let (mut store, _) = Store::open(directory.path()).unwrap();
    let mut turn = 0_u32;
    let mut write = |store: &mut Store| {
        for _ in 0..12 {
            turn += 1;
            let keys = Vec::from_iter((0..1500).map(|key| format!("{turn}/{key}")));
            let json =
                format!("\"{}\"", String::from_iter((0..300).map(|_| fastrand::alphabetic())));
            let value = Some(json.as_bytes());
            store.commit(
                &keys.iter().map(|key| Operation::Set { shelf: "test", key, value }).collect(),
            );
            (0..6).for_each(|_| store.fold());
        }
    };
    write(&mut store);
    let hold = store.hold();
    let database = fs::read(directory.path().join("state.db")).unwrap();
    write(&mut store);
    assert!(fs::read(directory.path().join("state.db")).unwrap() == database);
    let log = fs::read(directory.path().join("state.db-wal")).unwrap();
    fs::write(copy.path().join("state.db"), &database).unwrap();
    fs::write(copy.path().join("state.db-wal"), &log[..log.len() / 2]).unwrap();
    let (restored, found) = Store::open(copy.path()).unwrap();
    let records = found.records.read::<String>("test").count();
    assert!(restored.health().damaged.is_none() && records > 18_000 && records % 1500 == 0);

    drop(hold);
    store.commit(&Batch::default());
    assert!(fs::read(directory.path().join("state.db")).unwrap() != database, "checkpoints go on");
}
