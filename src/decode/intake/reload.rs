//! Replacing the sources while readings flow.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Intake, Work};
use crate::decode::Source;
use crate::decode::decoder::Decoder;
use crate::decode::router::Routers;
use crate::decode::status::SourceCounters;
use crate::sensors::SourceId;

impl Intake {
    /// Puts these sources in force. One that was there before, changed or not, keeps its counters
    /// and what it has learnt from its devices. [`Intake::reconcile`] must follow.
    pub fn set_sources(&mut self, sources: Vec<Source>) {
        if sources == self.sources {
            return;
        }
        let mut decoders = Decoder::all(&sources, &self.schema);
        let mut counters: Vec<_> = sources.iter().map(SourceCounters::new).collect();
        let successors = successors(&self.sources, &sources);
        let earlier = self.sources.iter().zip(self.decoders.drain(..)).zip(self.counters.drain(..));
        for (((source, decoder), counted), successor) in earlier.zip(&successors) {
            let Some(at) = successor.map(SourceId::index) else { continue };
            counters[at] = counted;
            if sources[at] == *source {
                decoders[at] = decoder;
            } else if sources[at].is_decoded_like(source) {
                decoders[at].continue_from(decoder);
            }
        }
        self.discoveries.set_sources(&sources);
        self.stated_units.set_sources(&sources);
        self.namer.unnamed.renumber_sources(&successors);
        let wired = (0..sources.len()).filter(|&at| sources[at].is_wired());
        self.wired = wired.map(SourceId::at).collect();
        self.work = Some(Box::new(Work { routers: Routers::new(&sources), ..Work::default() }));
        (self.sources, self.decoders, self.counters) = (sources, decoders, counters);
    }
}

/// What has become of each earlier source: an equal one, or else one with its label.
fn successors(earlier: &[Source], sources: &[Source]) -> Vec<Option<SourceId>> {
    let mut unclaimed = HashMap::<_, VecDeque<_>>::default();
    for (at, source) in sources.iter().enumerate() {
        unclaimed.entry(source.label()).or_default().push_back(at);
    }
    let mut successors = vec![None; earlier.len()];
    for must_be_equal in [true, false] {
        for (source, successor) in
            earlier.iter().zip(&mut successors).filter(|(_, it)| it.is_none())
        {
            let Some(candidates) = unclaimed.get_mut(&source.label()) else { continue };
            let found = candidates.iter().position(|at| !must_be_equal || sources[*at] == *source);
            *successor = found.and_then(|found| candidates.remove(found)).map(SourceId::at);
        }
    }
    successors
}
