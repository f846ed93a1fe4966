//! Writes into the log what the core, the files and the gateway itself do.
//!
//! The publisher logs notifications, delivery logs their outcomes, and the service logs requests.

mod profiles;
mod troubles;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

pub(super) use profiles::Digests;

use super::delivery::Delivery;
use crate::gateway::{
    Acknowledged, Change, ChangeStream, Silence, SilenceChange, SilenceEvent, SilenceScope,
    Trouble, View,
};
use crate::io::store::{Batch, Operation, Store};
use crate::log::{Entry, Interface, OPERATOR, What};
use crate::profile::Profile;
use crate::saved::{Namespace, Saved};
use crate::sensors::Identity;
use crate::time::Now;
use profiles::Edits;
use troubles::Troubles;

const NAMESPACE: Namespace = "log";
/// Holds the time of the start, for as long as the gateway runs.
const RUNNING: &str = "running";
const DIGESTS: &str = "profiles";

pub(super) struct Logbook {
    /// Of the latest call to the service. The changes that it causes are followed before the next.
    via: Interface,
    troubles: Troubles,
    /// Of the reload that is under way.
    edits: Option<Edits>,
}

/// Logs that the store in a directory is a copy that was made at `made`, and no killed run's.
pub fn note_restore(state_dir: &Path, made: Timestamp) {
    if let Ok((mut store, _)) = Store::open(state_dir) {
        let entry = Entry::new(Timestamp::now(), What::Change, "A backup was restored.");
        let mut batch = Batch::default();
        batch.log(
            &entry.with("action", "restored").with("made", made).by(OPERATOR, Interface::Command),
        );
        batch.push(Operation::Set { shelf: NAMESPACE, key: RUNNING, value: None });
        store.commit(&batch);
        store.close();
    }
}

impl Logbook {
    /// Logs the start, and what it finds has happened since the last run.
    pub fn start(now: Now, digests: &Digests, saved: &Saved, delivery: &mut Delivery) -> Logbook {
        if let Some(started) = saved.get::<Timestamp>(NAMESPACE, RUNNING) {
            let message = "The last run did not stop cleanly: it was killed, or the power failed.";
            let entry = Entry::new(now.wall, What::Trouble, message);
            delivery.log(&entry.with("action", "interrupted").with("started", started));
        }
        let entry = Entry::new(now.wall, What::Change, "The gateway has started.");
        delivery.log(&entry.with("action", "started").with("version", env!("CARGO_PKG_VERSION")));
        if let Some(earlier) = saved.get::<Digests>(NAMESPACE, DIGESTS) {
            digests.changes_since(&earlier, now).iter().for_each(|entry| delivery.log(entry));
        }
        delivery.changes().put(NAMESPACE, RUNNING, &now.wall);
        delivery.changes().put(NAMESPACE, DIGESTS, digests);
        Logbook { via: Interface::Command, troubles: Troubles::default(), edits: None }
    }

    pub fn stop(&mut self, now: Now, delivery: &mut Delivery) {
        self.troubles.finish().for_each(|entry| delivery.log(&entry));
        let entry = Entry::new(now.wall, What::Change, "The gateway has stopped.");
        delivery.log(&entry.with("action", "stopped"));
        delivery.changes().delete(NAMESPACE, RUNNING);
    }

    /// Logs what a reload, or a part of it, has done to the profiles.
    pub fn note_edits(
        &mut self,
        now: Now,
        edited: Vec<[Option<Arc<Profile>>; 2]>,
        delivery: &mut Delivery,
    ) {
        let edits = self.edits.get_or_insert_with(|| {
            let entry = Entry::new(now.wall, What::Change, "The files have been read again.");
            delivery.log(&entry.with("action", "reloaded").by(OPERATOR, Interface::File));
            Edits::default()
        });
        edited.into_iter().filter_map(|it| edits.note(now, it)).for_each(|it| delivery.log(&it));
    }

    pub fn end_reload(&mut self, now: Now, digests: &Digests, delivery: &mut Delivery) {
        let counted = self.edits.take().into_iter().flat_map(|edits| edits.counted(now));
        counted.for_each(|entry| delivery.log(&entry));
        delivery.changes().put(NAMESPACE, DIGESTS, digests);
    }

    pub fn begin_call(&mut self, via: Interface) {
        self.via = via;
    }

    /// Takes all troubles that there are now, about once a second.
    pub fn note_troubles(&mut self, now: Now, troubles: &[Trouble], delivery: &mut Delivery) {
        let texts = Vec::from_iter(troubles.iter().map(|trouble| trouble.text.clone()));
        self.troubles.update(now, &texts).iter().for_each(|entry| delivery.log(entry));
    }

    pub fn follow(&self, now: Now, changes: &ChangeStream, view: View, delivery: &mut Delivery) {
        let change_of =
            |action, message| Entry::new(now.wall, What::Change, message).with("action", action);
        for change in changes.iter() {
            let entry = match change {
                Change::Acknowledged(acknowledged) => self.acknowledged(acknowledged),
                Change::Silence(change) => self.silence(change, view),
                Change::ProfileEnded { profile, why } => {
                    change_of("ended", "The profile has ended.")
                        .profile(profile)
                        .with("reason", why)
                }
                Change::Handover(name) => {
                    change_of("erased", "All that was kept for them is erased.").occupant(name)
                }
                Change::MovedIn(name) => change_of("moved-in", "Moved in.").occupant(name),
                Change::MovedOut(name) => change_of("moved-out", "Moved out.").occupant(name),
                _ => continue,
            };
            delivery.log(&entry);
        }
    }

    fn acknowledged(&self, acknowledged: &Acknowledged) -> Entry {
        let Acknowledged { profile, sensor, alert, acknowledgement: it } = acknowledged;
        let entry = Entry::new(it.time, What::Ack, "Acknowledged.").profile(profile).sensor(sensor);
        entry.with("alert", alert).with("note", &it.note).by(&it.by, self.via)
    }

    fn silence(&self, change: &SilenceChange, view: View) -> Entry {
        let SilenceChange { time, silence: Silence { scope, reason, until, .. }, what } = change;
        let message = match what {
            SilenceEvent::Started => format!("The {scope} is silenced."),
            SilenceEvent::Ended | SilenceEvent::Expired => {
                format!("The silence of {scope} is over.")
            }
        };
        let entry = Entry::new(*time, What::Silence, &message).with("action", what);
        let entry = match scope {
            SilenceScope::Zone(zone) => entry.zone(zone),
            SilenceScope::Sensor(key) => {
                let known = view.id_of(key).and_then(|id| view.identity(id));
                match known.map(|it| Identity::clone(it)).or_else(|| Identity::from_key(key)) {
                    Some(sensor) => entry.sensor(&sensor),
                    None => entry,
                }
            }
        };
        let entry = entry.with("reason", reason).with("until", until);
        if *what == SilenceEvent::Expired { entry } else { entry.by(OPERATOR, self.via) }
    }
}
