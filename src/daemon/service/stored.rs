//! What commands need of the store, which the running gateway has to itself.

use tokio::sync::oneshot;

use super::Service;
use super::access::Subject;
use super::error::Error;
use crate::io::store::{Hold, JournalCopy, Store};
use crate::log::{Entry, What};
use crate::saved::Depth;

impl Service<'_> {
    /// For reading the log up to now.
    pub fn copy_journal(&mut self) -> Result<oneshot::Receiver<JournalCopy>, Error> {
        self.asker.permit(Subject::Site)?;
        Ok(self.ask_store(|store| store.copy_journal()))
    }

    /// Saves everything, and lets another process copy the store's files.
    pub fn begin_backup(&mut self) -> Result<oneshot::Receiver<Hold>, Error> {
        self.asker.permit(Subject::Site)?;
        self.parts.site.save(Depth::Exact, self.parts.delivery.changes());
        let entry = Entry::new(self.now.wall, What::Change, "A backup was begun.");
        self.log(entry.with("action", "backup"));
        Ok(self.ask_store(Store::hold))
    }

    fn ask_store<T: Send + 'static>(&mut self, job: fn(&mut Store) -> T) -> oneshot::Receiver<T> {
        let (reply, replied) = oneshot::channel();
        self.parts.delivery.with_store(move |store| _ = reply.send(job(store)));
        replied
    }
}
