//! The store's thread. It commits and fetches when asked, and folds the journal in the pauses.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Instant;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::outcomes::Outcomes;
use crate::io::store::{Batch, Entry, Store, StoreHealth};

pub(super) type StoreCall = Box<dyn FnOnce(&mut Store) + Send>;

pub(super) enum Job {
    Commit(Batch, Outcomes),
    Fetch(Vec<u64>),
    Call(StoreCall),
}

pub(super) enum Reply {
    /// Follows each commit and each fold.
    Progress {
        health: StoreHealth,
        /// `None` while the disk is failing.
        folded_through: Option<u64>,
        /// The batch that has been committed, so that its buffer is used again.
        committed: Option<Batch>,
    },
    Page(Vec<Entry>),
    Closed(StoreHealth),
}

/// The thread closes the store when the sender is dropped.
pub(super) fn start(store: Store) -> io::Result<(Sender<Job>, UnboundedReceiver<Reply>)> {
    let ((jobs, queue), (replier, replies)) = (channel(), unbounded_channel());
    std::thread::Builder::new().name("store".to_owned()).spawn(|| serve(store, queue, replier))?;
    Ok((jobs, replies))
}

fn serve(mut store: Store, jobs: Receiver<Job>, replies: UnboundedSender<Reply>) {
    let reply = |reply| _ = replies.send(reply);
    let progress = |store: &Store, committed| Reply::Progress {
        health: store.health().clone(),
        folded_through: store.folded_through(),
        committed,
    };
    loop {
        let job = match store.fold_due() {
            Some(due) => jobs.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => jobs.recv().map_err(RecvTimeoutError::from),
        };
        match job {
            Ok(Job::Commit(mut batch, outcomes)) => {
                outcomes.log(&mut store, &mut batch);
                store.commit(&batch);
                reply(progress(&store, Some(batch)));
            }
            Ok(Job::Fetch(numbers)) => reply(Reply::Page(store.fetch(&numbers))),
            Ok(Job::Call(job)) => job(&mut store),
            Err(RecvTimeoutError::Timeout) => {
                store.fold();
                reply(progress(&store, None));
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    // A log that was dropped and not closed leaves the file as a crash would.
    if !replies.is_closed() {
        reply(Reply::Closed(store.close()));
    }
}
