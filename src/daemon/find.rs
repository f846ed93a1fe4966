//! Lookups for `eaves find` and the page, and what they show about a profile's scopes.

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::sync::oneshot::error::RecvError;

use super::links::Links;
use crate::event::{AttrSet, Name};
use crate::federation::find::{Findings, Gap, MAX_OPEN, QueryId, Question, Request, answer_alone};
use crate::gateway::Gateway;
use crate::profile::{Area, Clause, Profile, Reach};
use crate::time::Now;

/// The timeout, in milliseconds, of the lookups that `explain` and the editor make by themselves.
const SHORT_TIMEOUT: u32 = 2000;
/// The most lookups for one profile.
const MAX_CHECKS: usize = MAX_OPEN / 2;

/// The lookups that are under way, each with the channel for its findings.
#[derive(Default)]
pub(super) struct Lookups(Vec<(QueryId, oneshot::Sender<Findings>)>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    #[serde(flatten)]
    pub findings: Findings,
    pub is_linked: bool,
    /// If this gateway does not know the attribute, what may have been meant. Another may know it.
    pub unknown: Option<String>,
}

/// Starts lookups. Each gives a future, which is awaited outside the loop.
pub(super) struct Finder<'a> {
    now: Now,
    gateway: &'a Gateway,
    links: Option<&'a mut Links>,
    lookups: &'a mut Lookups,
}

/// A lookup that is under way.
type Pending = oneshot::Receiver<Findings>;

/// The lookups that tell whether one scope of a profile has what the profile needs.
struct ScopeCheck {
    /// The part of the profile that has the scope, such as "`when`".
    subject: String,
    /// The scope is on this gateway and empty, so the lookup only asks which other gateway has it.
    is_local: bool,
    /// Looks for any sensor in the scope.
    any: Pending,
    attributes: Vec<AttributeCheck>,
}

/// Looks for a sensor in the scope that reports one attribute.
struct AttributeCheck {
    /// The clause that names the attribute.
    subject: String,
    name: Name,
    pending: Pending,
}

/// A request with a short timeout.
pub(super) fn quick_request(question: Question, first: bool) -> Request {
    Request { first, timeout: SHORT_TIMEOUT, ..Request::new(question) }
}

impl Lookups {
    /// Hands out the findings of the lookups that have ended.
    pub fn hand_out_findings(&mut self, links: &mut Links) {
        for (id, findings) in links.federation_mut().take_findings() {
            if let Some((_, answer)) = self.0.extract_if(.., |(of, _)| *of == id).next() {
                _ = answer.send(findings);
            }
        }
    }
}

impl<'a> Finder<'a> {
    pub fn new(
        now: Now,
        gateway: &'a Gateway,
        links: Option<&'a mut Links>,
        lookups: &'a mut Lookups,
    ) -> Finder<'a> {
        Finder { now, gateway, links, lookups }
    }

    pub fn find(
        &mut self,
        request: Request,
    ) -> impl Future<Output = Result<Found, RecvError>> + use<> {
        let schema = &self.gateway.settings().schema;
        let unknown = request.question.attribute.as_ref().and_then(|a| schema.require(a).err());
        let (pending, is_linked) = (self.look_up(request), self.links.is_some());
        async move { Ok(Found { findings: pending.await?, is_linked, unknown }) }
    }

    /// Asks other gateways about a profile's scopes, and words each reason why it may never hold.
    pub fn scope_notes(
        &mut self,
        profile: &Profile,
    ) -> impl Future<Output = Result<Vec<String>, RecvError>> + use<> {
        let (checks, mut notes) = self.check_scopes(profile);
        async move {
            for check in checks {
                notes.extend(check.notes().await?);
            }
            Ok(notes)
        }
    }

    fn look_up(&mut self, request: Request) -> Pending {
        let (answer, answered) = oneshot::channel();
        match &mut self.links {
            Some(links) => {
                let id = links.federation_mut().find(self.now, request, self.gateway);
                self.lookups.0.push((id, answer));
            }
            None => _ = answer.send(answer_alone(&request, self.gateway)),
        }
        answered
    }

    /// Starts all lookups at once, and gives a note for each scope that is too much to check.
    fn check_scopes(&mut self, profile: &Profile) -> (Vec<ScopeCheck>, Vec<String>) {
        let until = profile.until.iter().map(|until| ("`until`".to_owned(), &**until));
        let own = [("`when`".to_owned(), &*profile.when)].into_iter().chain(until).collect();
        let whiles = profile.whiles.iter().map(|entry| {
            (&entry.area, vec![(format!("`while` on {}", entry.area), &entry.when as &Clause)])
        });
        let (mut checks, mut notes, mut room) = (Vec::new(), Vec::new(), MAX_CHECKS);
        for (area, clauses) in [(&profile.area, own)].into_iter().chain(whiles) {
            match self.check_scope(area, &clauses, &mut room) {
                Ok(check) => checks.extend(check),
                Err(why) => notes.push(format!("{} was not looked up: {why}", clauses[0].0)),
            }
        }
        (checks, notes)
    }

    fn check_scope(
        &mut self,
        area: &Area,
        clauses: &[(String, &Clause)],
        room: &mut usize,
    ) -> Result<Option<ScopeCheck>, String> {
        let (gateway, is_local) = (self.gateway, area.reach() == [Reach::Here]);
        let mut any = quick_request(Question::about(None, area), true);
        if is_local {
            let is_empty = || answer_alone(&any, gateway).hits.is_empty();
            if self.links.is_none() || any.check().is_err() || !is_empty() {
                return Ok(None);
            }
            any.question.reach = vec![Reach::Elsewhere];
        }
        any.check()?;
        let (schema, mut asked, mut named) = (&gateway.settings().schema, AttrSet::HEALTH, vec![]);
        for (subject, clause) in clauses.iter().filter(|_| !is_local) {
            let names = clause.named().without(asked).iter().map(|attr| schema.name(attr));
            named.extend(names.map(|name| (subject.clone(), Name::lossy(name))));
            asked = asked.union(clause.named());
        }
        let crowded = || format!("one profile gets at most {MAX_CHECKS} lookups");
        *room = room.checked_sub(1 + named.len()).ok_or_else(crowded)?;
        let any = self.look_up(any);
        let attributes = named.into_iter().map(|(subject, name)| {
            let request = quick_request(Question::about(Some(name.clone()), area), true);
            AttributeCheck { subject, name, pending: self.look_up(request) }
        });
        let subject = clauses[0].0.clone();
        Ok(Some(ScopeCheck { subject, is_local, any, attributes: attributes.collect() }))
    }
}

impl ScopeCheck {
    async fn notes(self) -> Result<Vec<String>, RecvError> {
        let (subject, Findings { hits, gaps }) = (self.subject, self.any.await?);
        let note = match hits.first() {
            Some(hit) if self.is_local => Some(format!(
                "{subject} looks only at this gateway, but {0} has a sensor in such a scope; \
                 to watch it, add `gateway = {0:?}`",
                hit.gateway
            )),
            None if self.is_local => return Ok(Vec::new()),
            None if gaps.is_empty() => Some(format!(
                "{subject} has no sensor in its scope on any gateway that it names; check the \
                 spelling of the zone or sensor, and that it is in that gateway's `share`"
            )),
            None => Some(format!(
                "it is unknown whether {subject} has a sensor in its scope: {}",
                first_few(&gaps)
            )),
            Some(_) => None,
        };
        if let Some(note) = note {
            return Ok(vec![note]);
        }
        let mut notes = Vec::new();
        for AttributeCheck { subject, name, pending } in self.attributes {
            let Findings { hits, gaps } = pending.await?;
            notes.extend(hits.is_empty().then(|| match gaps.is_empty() {
                true => format!("{subject} names `{name}`, which no sensor in its scope reports"),
                false => format!(
                    "it is unknown whether a sensor in the scope of {subject} reports `{name}`: {}",
                    first_few(&gaps)
                ),
            }));
        }
        Ok(notes)
    }
}

fn first_few(gaps: &[Gap]) -> String {
    let shown: Vec<_> = gaps.iter().take(3).map(Gap::to_string).collect();
    let rest =
        (gaps.len() > shown.len()).then(|| format!("; and {} more", gaps.len() - shown.len()));
    shown.join("; ") + &rest.unwrap_or_default()
}
