//! What the store's journal gains over plain SQLite transactions, for the same commits.

use rusqlite::{Connection, params};
use rustix::time::{ClockId, clock_gettime};

use eaves::io::store::{FILE_NAME, Operation, Queued, Rank, Store};

use crate::support::statistic;

const SENSORS: usize = 1000;
const ALERTS: usize = 10_000;
const NOTIFICATION: &str = r#"{"id":"5f1c9a07e2b4d683-1","kind":"raised","time":"2027-01-04T09:30:00Z","occupant":"ada","profile":"too-warm","gateway":"north","sensor":"desk-7","zone":"north/2/214","values":{"temperature":26.4},"message":"Too warm: desk-7 in north/2/214 reports temperature 26.4 °C."}"#;

pub fn compare() {
    for (notifications, commits) in [(1, 3000), (100, 200)] {
        println!("commits of {notifications} notifications, with their alerts and one sensor:");
        let directory = tempfile::tempdir().unwrap();
        let (mut store, _) = Store::open(directory.path()).unwrap();
        measure("journal", notifications, commits, |operations| {
            store.commit(&operations.iter().copied().collect());
            while store.fold_due().is_some() {
                store.fold();
            }
        });

        let directory = tempfile::tempdir().unwrap();
        Store::open(directory.path()).unwrap().0.close();
        let mut plain = Connection::open(directory.path().join(FILE_NAME)).unwrap();
        let pragmas = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL;";
        plain.execute_batch(pragmas).unwrap();
        measure("plain", notifications, commits, |operations| transact(&mut plain, operations));
    }
}

/// Each commit queues its notifications and removes those of the commit before.
fn measure(name: &str, notifications: u64, commits: u64, mut commit: impl FnMut(&[Operation])) {
    let mut random = fastrand::Rng::with_seed(1);
    let keys: Vec<_> = (0..ALERTS).map(|n| format!("occupant-{n}/too-warm/room-{n}")).collect();
    let mut value =
        |bytes| std::iter::repeat_with(|| random.digit(10)).take(bytes).collect::<String>();
    let values: Vec<_> = (0..997).map(|_| value(60)).collect();
    let set = |shelf, key: usize, value: usize| Operation::Set {
        shelf,
        key: &keys[key],
        value: Some(values[value % values.len()].as_bytes()),
    };
    let alerts = (0..ALERTS).map(|n| set("alert", n, n));
    commit(&alerts.chain((0..SENSORS).map(|n| set("sensor", n, n))).collect::<Vec<_>>());

    let before = usage();
    for turn in 0..commits {
        let mut pick = |shelf, count| set(shelf, random.usize(..count), random.usize(..));
        let mut operations = vec![pick("courier", 1), pick("sensor", SENSORS)];
        for number in (1..=notifications).map(|n| turn * notifications + n) {
            let (queue, owner, topic) = ("mqtt/ada", "ada", "eaves/notify/ada/too-warm");
            let (payload, retain, rank) = (NOTIFICATION.as_bytes(), false, Rank::Change);
            let queued = Queued { number, queue, owner, topic, payload, retain, rank };
            operations.extend([pick("alert", ALERTS), Operation::Enqueue(queued)]);
            operations.extend(number.checked_sub(notifications).map(Operation::Remove));
        }
        commit(&operations);
    }
    let [bytes, nanoseconds] = [0, 1].map(|at| (usage()[at] - before[at]) / commits);
    println!(
        "  {name:8}{:6.1} KB written and {:5} µs of CPU a commit",
        bytes as f64 / 1e3,
        nanoseconds / 1000
    );
}

fn transact(connection: &mut Connection, operations: &[Operation]) {
    let transaction = connection.transaction().unwrap();
    let statement = |sql| transaction.prepare_cached(sql).unwrap();
    for operation in operations {
        match *operation {
            Operation::Set { shelf, key, value } => {
                statement("REPLACE INTO records VALUES (?, ?, ?)")
                    .execute(params![shelf, key, value])
            }
            Operation::Enqueue(Queued { number, queue, owner, topic, payload, .. }) => {
                statement("REPLACE INTO outbox VALUES (?, ?, ?, ?, ?, 0, 2)").execute(params![
                    number.cast_signed(),
                    queue,
                    owner,
                    topic,
                    payload
                ])
            }
            Operation::Remove(number) => {
                statement("DELETE FROM outbox WHERE number = ?").execute([number.cast_signed()])
            }
            Operation::Log { .. } => continue,
        }
        .unwrap();
    }
    transaction.commit().unwrap();
}

/// The bytes that this process has written, and its nanoseconds of CPU.
fn usage() -> [u64; 2] {
    let cpu = clock_gettime(ClockId::ProcessCPUTime);
    let nanoseconds = cpu.tv_sec * 1_000_000_000 + cpu.tv_nsec;
    [statistic(std::process::id(), "io", "write_bytes:"), nanoseconds.cast_unsigned()]
}
