//! The plain scan, as one would write it for speed: flat arrays, and each profile dropped at its first failed test.

use eaves::engine::{Id, Scope};

use super::{Matcher, Range, ranges, values};
use crate::workloads::{Event, Workload};

pub enum PlainScan {
    /// Each profile's scope and where its ranges end.
    Ranges(Vec<(Scope, u32)>, Vec<Range>),
    /// For workloads with sets or alternatives.
    General(eaves::engine::Scan),
}

impl PlainScan {
    pub fn new(workload: &Workload) -> Self {
        let (mut profiles, mut all) = (Vec::new(), Vec::new());
        for (scope, condition) in &workload.profiles {
            if condition.terms().count() != 1
                || ranges(condition).count() != condition.attrs().count_ones() as usize
            {
                return Self::general(workload);
            }
            all.extend(ranges(condition));
            profiles.push((*scope, all.len() as u32));
        }
        Self::Ranges(profiles, all)
    }

    /// The library's own scan, which defines what the engine computes.
    pub fn general(workload: &Workload) -> Self {
        let mut scan = eaves::engine::Scan::default();
        workload.with_ids().for_each(|(scope, id, condition)| scan.insert(scope, id, condition));
        Self::General(scan)
    }
}

impl Matcher for PlainScan {
    fn matches(&mut self, event: &Event, out: &mut Vec<Id>) {
        let (profiles, all) = match self {
            Self::General(scan) => return scan.matches(&event.scopes, &event.point, out),
            Self::Ranges(profiles, all) => (profiles, all),
        };
        let (values, scopes) = (values(&event.point), &event.scopes[..]);
        let mut start = 0;
        for (&(scope, end), id) in profiles.iter().zip(0..) {
            if scopes.contains(&scope)
                && all[start..end as usize].iter().all(|range| range.holds(&values))
            {
                out.push(Id(id));
            }
            start = end as usize;
        }
    }
}
