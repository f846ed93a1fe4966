//! Every topic that may hold something for Home Assistant. The list is stored, so that a sensor or
//! profile that was removed while the gateway was down is taken out of Home Assistant too.

use foldhash::{HashMap, HashSet};

use crate::saved::{Changes, Namespace, Saved};
use crate::time::{Span, Tick};

const NAMESPACE: Namespace = "home_assistant";
/// A broker does not keep a removal for a client that is away, as Home Assistant is just after a
/// restart of the embedded broker. So each is sent again for a while.
const REPEAT_EVERY: Span = Span::minutes(1);
const REPEAT_FOR: Span = Span::minutes(10);
/// After that it is sent only when Home Assistant says that it is back, until this long has passed.
const KEEP_FOR: Span = Span::hours(30 * 24);
/// The most removals in one second.
const MAX_REMOVALS: usize = 2000;

#[derive(Default)]
pub struct PublishedTopics {
    live: HashSet<Box<str>>,
    removing: HashMap<Box<str>, Removal>,
}

struct Removal {
    due: Tick,
    first_sent: Option<Tick>,
}

impl PublishedTopics {
    pub fn restored(saved: &Saved) -> PublishedTopics {
        let live = saved.read::<()>(NAMESPACE).map(|(topic, ())| topic.into()).collect();
        PublishedTopics { live, removing: HashMap::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.live.is_empty() && self.removing.is_empty()
    }

    pub fn is_live(&self, topic: &str) -> bool {
        self.live.contains(topic)
    }

    pub fn contains(&self, topic: &str) -> bool {
        self.is_live(topic) || self.removing.contains_key(topic)
    }

    pub fn insert(&mut self, topic: &str, changes: &mut Changes) {
        if self.live.insert(topic.into()) && self.removing.remove(topic).is_none() {
            changes.put(NAMESPACE, topic, &());
        }
    }

    /// Begins to remove every topic that is not `wanted`.
    pub fn keep_only(&mut self, now: Tick, wanted: &HashSet<&str>) {
        for topic in self.live.extract_if(|topic| !wanted.contains(&**topic)) {
            // An entity goes before its state, or Home Assistant would try to read the empty one.
            let delay = if topic.ends_with("/config") { Span::ZERO } else { Span::seconds(2) };
            self.removing.insert(topic, Removal { due: now + delay, first_sent: None });
        }
    }

    pub fn repeat_removals(&mut self, now: Tick) {
        let sent = self.removing.values_mut().filter(|removal| removal.first_sent.is_some());
        sent.for_each(|removal| removal.due = now);
    }

    /// The topics to empty now.
    pub fn removals(&mut self, now: Tick) -> impl Iterator<Item = String> {
        let due = self.removing.iter_mut().filter(move |(_, removal)| removal.due <= now);
        due.take(MAX_REMOVALS).map(move |(topic, removal)| {
            let (first_sent, next) = (*removal.first_sent.get_or_insert(now), now + REPEAT_EVERY);
            removal.due = if next < first_sent + REPEAT_FOR { next } else { Tick(i64::MAX) };
            topic.to_string()
        })
    }

    /// Forgets old removals. The broker must have accepted all that was sent.
    pub fn prune(&mut self, now: Tick, changes: &mut Changes) {
        let is_old = |removal: &Removal| removal.first_sent.is_some_and(|at| now >= at + KEEP_FOR);
        let old = self.removing.extract_if(|_, removal| is_old(removal));
        old.for_each(|(topic, _)| changes.delete(NAMESPACE, &topic));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removal_is_repeated_for_ten_minutes_and_on_request_and_in_the_end_leaves_no_record() {
        let (mut published, mut changes, mut saved) =
            <(PublishedTopics, Changes, Saved)>::default();
        published.insert("a/config", &mut changes);
        published.keep_only(Tick(0), &HashSet::default());
        saved.apply(&changes);
        assert!(PublishedTopics::restored(&saved).contains("a/config"));
        let mut sent = 0;
        for now in (0..1000).map(|second| Tick(second * 1000)) {
            published.prune(now, &mut changes);
            sent += published.removals(now).count();
        }
        assert_eq!(sent, 10);
        let (next_day, in_the_end) = (Tick(0) + Span::hours(24), Tick(0) + KEEP_FOR);
        published.repeat_removals(next_day);
        assert_eq!(published.removals(next_day).count(), 1);
        published.prune(in_the_end, &mut changes);
        saved.apply(&changes);
        assert!(published.is_empty() && PublishedTopics::restored(&saved).is_empty());
    }
}
