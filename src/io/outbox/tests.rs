use super::*;
use crate::io::store::Store;

/// A message that weighs 1,000 bytes, and whose topic is `label`.
fn message(label: impl ToString, rank: Rank) -> Message {
    let topic: Arc<str> = label.to_string().into();
    Message { payload: vec![b'x'; 900 - topic.len()].into(), topic, retain: false, rank }
}

fn commit(outbox: &mut Outbox, store: &mut Store) {
    let mut batch = Batch::default();
    let through = outbox.write_to(&mut batch);
    store.commit(&batch);
    outbox.stored(through);
    while store.fold_due().is_some() {
        store.fold();
    }
    outbox.folded(store.folded_through().unwrap());
}

/// The topics of all that a queue holds.
fn read(outbox: &mut Outbox, store: &mut Store, id: QueueId) -> Vec<String> {
    let (mut topics, mut after) = (Vec::new(), 0);
    loop {
        if let Some(entry) = outbox.next(id, after) {
            after = entry.number;
            topics.push(entry.message.topic.to_string());
        } else if let Some(numbers) = outbox.wanted_page() {
            outbox.load_page(store.fetch(&numbers));
        } else {
            return topics;
        }
    }
}

fn open(directory: &std::path::Path, limit: usize) -> (Outbox, Store) {
    let (store, contents) = Store::open(directory).unwrap();
    (Outbox::new(contents.outbox, limit), store)
}

#[test]
fn the_largest_owner_loses_reminders_first_and_nobody_else_loses_anything() {
    let directory = tempfile::tempdir().unwrap();
    let (mut outbox, mut store) = open(directory.path(), 6000);
    let [ada, bob] = ["ada", "bob"].map(|name| outbox.open(&format!("mqtt/{name}"), name));
    outbox.push(bob, message("bob's reminder", Rank::Reminder));
    outbox.push(ada, message("frost", Rank::Urgent));
    outbox.push(ada, message("raised", Rank::Change));
    outbox.push(ada, message("match", Rank::Ordinary));
    (0..100).for_each(|n| _ = outbox.push(ada, message(n, Rank::Reminder)));
    commit(&mut outbox, &mut store);
    assert_eq!(read(&mut outbox, &mut store, ada), ["frost", "raised", "match", "98", "99"]);

    (0..5).for_each(|n| _ = outbox.push(ada, message(n, Rank::Change)));
    commit(&mut outbox, &mut store);
    assert_eq!(read(&mut outbox, &mut store, ada), ["frost", "1", "2", "3", "4"]);
    assert_eq!(read(&mut outbox, &mut store, bob), ["bob's reminder"]);
    assert_eq!(Vec::from_iter(outbox.take_losses()), [(("ada".into(), DropCause::Full), 103)]);
}

#[test]
fn many_queues_give_an_owner_no_more_room() {
    let directory = tempfile::tempdir().unwrap();
    let (mut outbox, _store) = open(directory.path(), 1 << 20);
    let ada = outbox.open("session/ada", "ada");
    (0..100).for_each(|n| _ = outbox.push(ada, message(n, Rank::Change)));
    let crowd: Vec<_> = (0..1000).map(|n| outbox.open(&format!("session/{n}"), "bob")).collect();
    for id in crowd.repeat(10) {
        outbox.push(id, message("bob's", Rank::Change));
    }
    assert_eq!(outbox.len(ada), 100);
}

#[test]
fn what_waits_leaves_memory_and_comes_back_in_order_or_is_counted() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let mut expected = [(); 5].map(|()| VecDeque::<String>::new());
    for _ in 0..3 {
        let (mut outbox, mut store) = open(directory.path(), 64 << 20);
        let ids = [0, 1, 2, 3, 4].map(|n| outbox.open(&format!("webhook/{n}"), "ada"));
        for _ in 0..35 {
            for _ in 0..random.usize(..300) {
                let (at, label) = (random.usize(..5), outbox.last_number().to_string());
                outbox.push(ids[at], message(&label, Rank::Change));
                expected[at].push_back(label);
                if random.u8(..4) == 0 {
                    let first = outbox.next_number(ids[at], 0).unwrap();
                    assert_eq!(outbox.retire(ids[at], ..=first), 1);
                    expected[at].pop_front();
                }
            }
            commit(&mut outbox, &mut store);
        }
        let in_memory = (1..=outbox.last_number()).filter(|n| outbox.cache.get(*n).is_some());
        let (in_memory, all) = (in_memory.count(), outbox.depth(Reader::Channels).messages);
        assert!(in_memory < 1500 && all > 2000, "{in_memory} of {all}");
        for (id, expected) in ids.into_iter().zip(&expected) {
            assert_eq!(*expected, read(&mut outbox, &mut store, id));
        }
        assert!(!outbox.has_losses());
    }

    let (mut outbox, _store) = open(directory.path(), 64 << 20);
    let id = outbox.open("webhook/0", "ada");
    assert_eq!(outbox.next(id, 0), None);
    let missing = outbox.wanted_page().unwrap().len() as u64;
    outbox.load_page(Vec::new());
    assert_eq!(outbox.take_losses()[&("ada".into(), DropCause::Unreadable)], missing);
}
