//! Calling the service from another task or thread.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::{Asker, Contact, Error, Parts, ProfileView, Service, View};
use crate::daemon::find::Found;
use crate::federation::find;
use crate::log::Interface;
use crate::profile::Profile;
use crate::time::Now;

/// Callers wait while this many calls are queued.
const MAX_QUEUED: usize = 64;
/// How many occupants are looked up between two batches of input.
const OCCUPANTS_AT_ONCE: usize = 500;

type Call = Box<dyn FnOnce(Now, Parts<'_>) + Send>;

/// The loop's end of the queue of calls.
pub(in crate::daemon) struct Calls {
    sender: mpsc::Sender<Call>,
    receiver: mpsc::Receiver<Call>,
}

/// One asker's way to the service.
#[derive(Clone)]
pub(in crate::daemon) struct Handle {
    asker: Asker,
    via: Interface,
    calls: mpsc::Sender<Call>,
}

impl Default for Calls {
    fn default() -> Calls {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        Calls { sender, receiver }
    }
}

impl Calls {
    pub fn handle(&self, asker: Asker, via: Interface) -> Handle {
        Handle { asker, via, calls: self.sender.clone() }
    }

    pub async fn next(&mut self) -> Option<Call> {
        self.receiver.recv().await
    }
}

impl Handle {
    /// Runs `job` in the loop. Readings wait meanwhile, so it must be short.
    pub async fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Service) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let ((reply, replied), asker, via) = (oneshot::channel(), self.asker.clone(), self.via);
        let call: Call = Box::new(move |now, parts| {
            _ = reply.send(job(&mut Service::new(asker, via, now, parts)))
        });
        self.calls.send(call).await.map_err(|_| Error::Stopped)?;
        replied.await?
    }

    /// Like [`Handle::call`], for a job that only reads.
    pub async fn view<T: Send + 'static>(
        &self,
        job: impl FnOnce(&View) -> T + Send + 'static,
    ) -> Result<T, Error> {
        self.call(|service| Ok(job(&service.view()?))).await
    }

    /// Has `job` look at each item, so many in each turn of the loop.
    #[cfg(feature = "web")]
    pub async fn view_each<I: Clone + Send + Sync + 'static, T: Send + 'static>(
        &self,
        items: &[I],
        per_turn: usize,
        job: fn(&View, &I) -> T,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::with_capacity(items.len());
        for some in items.chunks(per_turn) {
            let some = some.to_vec();
            all.extend(
                self.view(move |view| Vec::from_iter(some.iter().map(|it| job(view, it)))).await?,
            );
        }
        Ok(all)
    }

    /// Everyone of whom anything is [known](Contact::is_known), in order of name.
    pub async fn contacts(&self) -> Result<Vec<Contact>, Error> {
        let mut names = self.call(|service| service.occupant_names()).await?;
        names.sort();
        names.dedup();
        let mut all = Vec::with_capacity(names.len());
        for some in names.chunks(OCCUPANTS_AT_ONCE) {
            let some = some.to_vec();
            let look =
                move |service: &mut Service| some.iter().map(|it| service.contact(it)).collect();
            let found: Vec<Contact> = self.call(look).await?;
            all.extend(found.into_iter().filter(Contact::is_known));
        }
        Ok(all)
    }

    /// Like [`Handle::call`], but returns only once the store has written what the job changed, or
    /// has failed to.
    pub async fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Service) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome = self.call(job).await?;
        self.call(|service| Ok(service.parts.delivery.stored())).await?.await;
        Ok(outcome)
    }

    /// Why nothing is being written to the disk, while that lasts.
    #[cfg(feature = "web")]
    pub async fn store_failure(&self) -> Result<Option<String>, Error> {
        self.call(|service| Ok(service.parts.delivery.status().store.failing)).await
    }

    /// Each of these profiles, with what is raised and paused of it now.
    pub async fn describe(&self, profiles: Vec<Arc<Profile>>) -> Result<Vec<ProfileView>, Error> {
        self.view(move |view| profiles.iter().map(|profile| view.profile(profile)).collect()).await
    }

    /// Looks for sensors, here and on linked gateways.
    pub async fn find(&self, request: find::Request) -> Result<Found, Error> {
        request.check()?;
        Ok(self.call(|service| Ok(service.finder()?.find(request))).await?.await?)
    }

    /// The reasons why a profile may never hold that only other gateways can tell.
    pub async fn scope_notes(&self, profile: Arc<Profile>) -> Result<Vec<String>, Error> {
        Ok(self.call(move |service| Ok(service.finder()?.scope_notes(&profile))).await?.await?)
    }

    /// Completes when the loop has ended.
    #[cfg(feature = "web")]
    pub async fn stopped(&self) {
        self.calls.closed().await;
    }
}
