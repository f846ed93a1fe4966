//! Listening to a KNX line, and asking the groups that have been quiet.
//!
//! Many sensors send only when their value changes, so silence alone does not tell the living from
//! the dead. Each group is asked after connecting, and again whenever it has been quiet for long.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::group::GroupAddress;
use super::link::{Link, NO_BUS, READ_PACE};
use super::settings::{Access, GroupPoint, Knx};
use super::wire::Telegram;
use crate::backoff::Backoff;
use crate::decode::{Received, Sample};
use crate::sources::outlet::Outlet;

/// After an outage this long, changes may have been missed and the sensors go stale. A shorter one
/// must not cost them their values, as some cannot be asked and would not speak for hours.
const LONG_OUTAGE: Duration = Duration::from_secs(60);

struct Line {
    access: Access,
    outlets: Vec<Outlet>,
    groups: BTreeMap<GroupAddress, Listeners>,
    /// When each group that may be asked is due for that.
    questions: BTreeSet<(Instant, GroupAddress)>,
    /// The trouble last reported, and since when there has been one.
    outage: Option<(String, Instant)>,
}

#[derive(Default)]
struct Listeners {
    /// Each with the place of its source, and its own place there.
    points: Vec<(usize, usize, GroupPoint)>,
    question_due: Option<Instant>,
}

/// Serves sources that have the same access.
pub(in crate::sources) async fn serve(sources: Vec<(Knx, Outlet)>) {
    let Some(access) = sources.first().map(|(first, _)| first.access.clone()) else { return };
    let mut groups = BTreeMap::<_, Listeners>::new();
    for (source, (knx, _)) in sources.iter().enumerate() {
        for (at, point) in knx.points.iter().enumerate() {
            groups.entry(point.address).or_default().points.push((source, at, *point));
        }
    }
    let outlets = sources.into_iter().map(|(_, outlet)| outlet).collect();
    let mut line = Line { access, outlets, groups, questions: BTreeSet::new(), outage: None };
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(10));
    loop {
        let Err(error) = line.listen().await;
        if line.failed(error.to_string()).await.is_err() {
            return;
        }
        sleep(backoff.failed(Instant::now().into_std())).await;
    }
}

impl Line {
    async fn listen(&mut self) -> io::Result<Infallible> {
        let mut link = Link::open(&self.access).await?;
        // Joining a multicast group proves nothing, so only a telegram ends an outage of routing.
        // Nor does a tunnel prove that the bus behind it is back.
        if self.outage.as_ref().is_none_or(|(why, _)| link.is_tunnel() && why != NO_BUS) {
            self.connected().await?;
        }
        let mut next_question = Instant::now();
        for group in Vec::from_iter(self.groups.keys().copied()) {
            self.put_off_question(group, |_| next_question);
        }
        loop {
            let question = self.questions.first().copied();
            let due = question.map_or(next_question, |(due, _)| due.max(next_question));
            tokio::select! {
                telegram = link.next() => self.deliver(telegram?).await?,
                () = sleep_until(due), if question.is_some() => {
                    next_question = Instant::now() + READ_PACE;
                    if let Some((_, group)) = question.filter(|(_, group)| link.ask(*group)) {
                        self.put_off_question(group, |quiet| Instant::now() + quiet);
                    }
                }
            }
        }
    }

    /// `due` is given how long the group may be quiet.
    fn put_off_question(&mut self, group: GroupAddress, due: impl Fn(Duration) -> Instant) {
        let Some(listeners) = self.groups.get_mut(&group) else { return };
        let Some(quiet) = listeners.points.iter().filter_map(|it| it.2.ask_after).min() else {
            return;
        };
        let due = due(quiet.to_std());
        if let Some(before) = listeners.question_due.replace(due) {
            self.questions.remove(&(before, group));
        }
        self.questions.insert((due, group));
    }

    async fn deliver(&mut self, Telegram { group, data }: Telegram) -> io::Result<()> {
        if self.outage.is_some() {
            self.connected().await?;
        }
        self.put_off_question(group, |quiet| Instant::now() + quiet);
        let points = self.groups.get(&group).map_or(&[][..], |listeners| &listeners.points);
        for own in points.chunk_by(|a, b| a.0 == b.0) {
            let samples =
                own.iter().map(|(_, at, it)| Sample { point: *at, value: it.value(&data) });
            self.outlets[own[0].0].send(Received::Points(samples.collect())).await?;
        }
        Ok(())
    }

    async fn connected(&mut self) -> io::Result<()> {
        tracing::info!("reading {}", self.access);
        self.outage = None;
        self.tell(Received::Connected).await
    }

    async fn failed(&mut self, why: String) -> io::Result<()> {
        let (before, since) = self.outage.take().unwrap_or((String::new(), Instant::now()));
        if before != why {
            tracing::warn!("{} is disconnected, and will be retried: {why}", self.access);
        }
        self.outage = Some((why.clone(), since));
        match since.elapsed() < LONG_OUTAGE {
            true => self.tell(Received::Unreachable(why)).await,
            false => self.tell(Received::Disconnected(why)).await,
        }
    }

    async fn tell(&self, received: Received) -> io::Result<()> {
        for outlet in &self.outlets {
            outlet.send(received.clone()).await?;
        }
        Ok(())
    }
}
