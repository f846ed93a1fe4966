//! One message on its way to one person, for a channel to put into its own form.

use jiff::Timestamp;

use crate::event::Name;
use crate::locale::Locale;
use crate::messages::{Digest, Notice, Routine, Standing, Wording};
use crate::profile::{Priority, ProfileKey};
use crate::site::Site;
use crate::site::portal::{AlertLink, AlertLinks, LinkedAlert};

/// What all channels of an occupant have in common.
pub struct Addressee {
    pub occupant: Name,
    pub gateway: Name,
    pub locale: Locale,
    pub routine: Routine,
    links: Option<AlertLinks>,
}

pub struct Letter<'a> {
    pub digest: &'a Digest,
    pub to: &'a Addressee,
    pub priority: Priority,
    pub attempt: Attempt,
    pub now: Timestamp,
}

/// Attempts of different kinds never wait for each other's turn at a server.
#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    Urgent,
    First,
    AfterFailure,
}

/// An alert that nobody has taken, and the link that takes it.
pub struct Offer<'a> {
    pub notice: &'a Notice,
    pub link: AlertLink,
}

impl Addressee {
    pub fn new(site: &Site, occupant: &Name) -> Addressee {
        let gateway = &site.config().gateway;
        Addressee {
            occupant: occupant.clone(),
            gateway: gateway.id.clone(),
            locale: site.locale(occupant),
            routine: Routine::new(&site.preferences(occupant), &gateway.timezone),
            links: site.alert_links(occupant),
        }
    }
}

impl<'a> Letter<'a> {
    pub fn wording(&self) -> Wording<'a> {
        Wording { locale: &self.to.locale, timezone: self.to.routine.timezone(), now: self.now }
    }

    pub fn title(&self) -> String {
        self.wording().title(self.digest, &self.to.gateway, self.priority)
    }

    pub fn text(&self, max_bytes: usize) -> String {
        self.wording().text(self.digest, max_bytes)
    }

    /// Whether it should arrive without a sound.
    pub fn is_silent(&self) -> bool {
        self.priority == Priority::Low || self.digest.standing() == Standing::Cleared
    }

    /// Whether it should get through a phone's own quiet hours.
    pub fn is_alarm(&self) -> bool {
        self.priority == Priority::Urgent
            && matches!(self.digest.standing(), Standing::Raised | Standing::Match)
    }

    /// There is none without a portal to serve the link.
    pub fn offer(&self, notice: &'a Notice) -> Option<Offer<'a>> {
        let alert = notice.alert.filter(|_| notice.standing() == Standing::Raised);
        let (links, alert) = self.to.links.as_ref().zip(alert)?;
        let profile = ProfileKey::new(&self.to.occupant, &Name::new(&notice.profile).ok()?);
        Some(Offer { notice, link: links.link(LinkedAlert { profile, alert }, self.now) })
    }

    /// The most pressing first.
    pub fn offers(&self) -> impl Iterator<Item = Offer<'a>> + '_ {
        self.digest.ranked().into_iter().filter_map(|subject| self.offer(&subject.latest))
    }

    /// The message `id`, followed in a summary by the alert that it is for.
    pub fn label(&self, id: &str, offer: &Offer) -> String {
        let label = self.to.locale.text(id, &[]);
        match self.digest.subjects().len() {
            1 => label,
            _ => format!("{label} ({})", offer.notice.heading(&self.to.locale)),
        }
    }

    /// For a link to [`AlertLink::page`].
    pub fn page_label(&self, offer: &Offer) -> String {
        self.label(
            if offer.notice.pausable { "button-either" } else { "button-acknowledge" },
            offer,
        )
    }
}
