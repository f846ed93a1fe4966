//! Many notifications folded into the latest for each profile and sensor.

use std::cmp::Reverse;

use foldhash::HashMap;
use jiff::Timestamp;

use super::notice::{Notice, NoticeKind, Standing};
use super::routine::Routine;
use crate::gateway::AlertId;

/// One profile at one sensor.
pub struct Subject {
    pub latest: Notice,
    /// The numbers under which its notifications were added.
    pub numbers: Vec<u64>,
    /// When it was raised, unless its occupant had been told of that before this digest.
    raised: Option<Timestamp>,
}

#[derive(PartialEq, Eq, Hash)]
struct SubjectKey {
    names: [String; 3],
    /// Set where the names do not tell alerts apart: for the gateway's own troubles, which have no
    /// sensor, and for several owners' profiles of one id that are raised at once.
    alert: Option<AlertId>,
}

/// The id and the time of a notification.
#[derive(Clone, Default)]
pub struct Stamp {
    pub id: String,
    pub time: Timestamp,
}

#[derive(Default)]
pub struct Digest {
    subjects: HashMap<SubjectKey, Subject>,
    count: usize,
    first: Stamp,
    last: Stamp,
}

impl Subject {
    /// Whether it was raised in quiet hours and is over, so that there is nothing left to tell.
    pub fn has_passed(&self, routine: &Routine) -> bool {
        self.latest.standing() >= Standing::Lapsed
            && !self.latest.is_unresolved
            && self.raised.is_some_and(|time| routine.quiet_until(time).is_some())
    }
}

impl Digest {
    /// Adds a notification that is newer than the others, under a higher number.
    pub fn add(&mut self, number: u64, latest: Notice) {
        self.count += 1;
        self.last = Stamp { id: latest.id.clone(), time: latest.time };
        if self.count == 1 {
            self.first = self.last.clone();
        }
        let key = self.key_of(&latest);
        let is_news = matches!(latest.kind, NoticeKind::Raised | NoticeKind::Escalated);
        let raised = is_news.then_some(latest.time);
        let new = || Subject { latest: Notice::default(), numbers: Vec::new(), raised };
        let subject = self.subjects.entry(key).or_insert_with(new);
        subject.latest = latest;
        subject.numbers.push(number);
    }

    /// An alert follows an earlier one of the same names only once that has ended.
    fn key_of(&self, notice: &Notice) -> SubjectKey {
        let names = [&notice.profile, &notice.gateway, &notice.sensor].map(String::clone);
        let own = SubjectKey { names, alert: notice.alert };
        if notice.sensor.is_empty() || self.subjects.contains_key(&own) {
            return own;
        }
        let shared = SubjectKey { alert: None, ..own };
        let is_taken = self.subjects.get(&shared).is_some_and(|Subject { latest, .. }| {
            latest.alert != notice.alert && latest.standing().is_raised()
        });
        SubjectKey { alert: notice.alert.filter(|_| is_taken), ..shared }
    }

    /// How many notifications it stands for.
    pub fn count(&self) -> usize {
        self.count
    }

    /// In no order.
    pub fn subjects(&self) -> impl ExactSizeIterator<Item = &Subject> {
        self.subjects.values()
    }

    pub fn first(&self) -> &Stamp {
        &self.first
    }

    pub fn last(&self) -> &Stamp {
        &self.last
    }

    /// A lone notification's id, or the ids of the first and the last.
    pub fn id(&self) -> String {
        match self.count {
            1 => self.first.id.clone(),
            _ => format!("{}..{}", self.first.id, self.last.id),
        }
    }

    /// The most pressing among its subjects.
    pub fn standing(&self) -> Standing {
        self.subjects().map(|it| it.latest.standing()).min().unwrap_or(Standing::Cleared)
    }

    /// How many of its subjects have ended up raised.
    pub fn raised(&self) -> usize {
        self.subjects().filter(|subject| subject.latest.standing().is_raised()).count()
    }

    /// The subjects in the order in which they deserve room. Each profile's most pressing comes
    /// before any profile's second, so that one profile's storm cannot hide another's alarm.
    pub fn ranked(&self) -> Vec<&Subject> {
        let mut subjects: Vec<_> = self.subjects().map(|subject| (0, subject)).collect();
        subjects.sort_by_key(|(_, it)| (it.latest.standing(), Reverse(it.numbers.last().copied())));
        let mut seen = HashMap::<&str, usize>::default();
        for (rank, subject) in &mut subjects {
            *rank = *seen.entry(&subject.latest.profile).and_modify(|n| *n += 1).or_default();
        }
        subjects.sort_by_key(|(rank, _)| *rank);
        subjects.into_iter().map(|(_, subject)| subject).collect()
    }
}
