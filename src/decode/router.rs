//! Which sources a topic belongs to, in time that does not depend on how many there are.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::topic::first_level;
use super::{Pattern, Payload, Source, Transport};
use crate::topics::Topic;

/// A map's key that is nearly always inline, which saves a cache miss among thousands.
pub(super) type ShortKey = SmallVec<[u8; 16]>;

#[derive(Debug)]
pub(super) struct Route {
    pub pattern: Pattern,
    /// None for the gateway's own topics.
    pub source: Option<usize>,
}

/// A router for each broker, so that a source hears only its own.
#[derive(Debug, Default)]
pub(super) struct Routers {
    own: Router,
    others: HashMap<Arc<str>, Router>,
}

/// A tree of topic levels.
#[derive(Debug, Default)]
struct Router {
    root: Branch,
}

#[derive(Debug, Default)]
struct Branch {
    /// Most levels have so few names that hashing would take longer than trying each.
    first_names: Vec<(ShortKey, Branch)>,
    other_names: HashMap<ShortKey, Branch>,
    any: Option<Box<Branch>>,
    /// Patterns that end at this level.
    ending: Vec<Route>,
    /// Patterns whose filter has `#` here, the most precise first.
    spanning: Vec<Route>,
}

impl Routers {
    pub fn new(sources: &[Source]) -> Routers {
        let mut others = HashMap::default();
        for broker in sources.iter().filter_map(|source| source.broker.as_ref()) {
            others.entry(broker.clone()).or_insert_with(|| Router::new(sources, Some(broker)));
        }
        Routers { own: Router::new(sources, None), others }
    }

    #[inline]
    pub fn route(
        &self,
        broker: Option<&str>,
        topic: &str,
        take: &mut impl FnMut(&[Route]) -> bool,
    ) {
        if let Some(router) = broker.map_or(Some(&self.own), |name| self.others.get(name)) {
            router.route(topic, take);
        }
    }
}

impl Router {
    fn new(sources: &[Source], broker: Option<&str>) -> Router {
        let mut router = Router::default();
        for (index, source) in sources.iter().enumerate() {
            if let Transport::Mqtt(patterns) = &source.transport
                && source.broker.as_deref() == broker
                && source.format.payload != Payload::Announced
            {
                patterns.iter().for_each(|pattern| router.add(pattern.clone(), Some(index)));
            }
        }
        // The inbox comes last, so that a configured source on the same topic takes its place.
        for (index, source) in sources.iter().enumerate() {
            if let Transport::Inbox { prefix } = &source.transport {
                let own = Topic::ALL.into_iter().map(|topic| (topic.of(prefix, "#"), None));
                for (text, source) in
                    own.chain(broker.is_none().then(|| (source.label(), Some(index))))
                {
                    text.parse().into_iter().for_each(|pattern| router.add(pattern, source));
                }
            }
        }
        router
    }

    fn add(&mut self, pattern: Pattern, source: Option<usize>) {
        let filter: Vec<_> = pattern.filter().map(str::to_owned).collect();
        let mut branch = &mut self.root;
        for level in &filter {
            branch = match level.as_str() {
                "#" => break,
                "+" => branch.any.get_or_insert_default(),
                level => branch.child_mut(level.as_bytes()),
            };
        }
        if filter.last().is_some_and(|level| level == "#") {
            branch.spanning.push(Route { pattern, source });
            branch.spanning.sort_by_key(|route| Reverse(route.pattern.precision()));
        } else {
            branch.ending.push(Route { pattern, source });
        }
    }

    /// Offers the routes whose filters fit, the most specific first and equal ones together, until
    /// `take` returns true.
    #[inline]
    fn route(&self, topic: &str, take: &mut impl FnMut(&[Route]) -> bool) -> bool {
        self.root.route(Some(topic.as_bytes()), take)
    }
}

impl Branch {
    const FEW: usize = 4;

    fn child_mut(&mut self, level: &[u8]) -> &mut Branch {
        let few = &mut self.first_names;
        let at = few.iter().position(|(name, _)| **name == *level).unwrap_or(few.len());
        if at == Branch::FEW {
            return self.other_names.entry(level.into()).or_default();
        }
        if at == few.len() {
            few.reserve_exact(1);
            few.push((level.into(), Branch::default()));
        }
        &mut few[at].1
    }

    #[inline(always)]
    fn get(&self, level: &[u8]) -> Option<&Branch> {
        let is_level = |name: &ShortKey| name.len() == level.len() && name.iter().eq(level);
        match self.first_names.iter().find(|(name, _)| is_level(name)) {
            Some((_, branch)) => Some(branch),
            None if self.other_names.is_empty() => None,
            None => self.other_names.get(level),
        }
    }

    /// `topic` is the levels that are left, if any.
    fn route(&self, mut topic: Option<&[u8]>, take: &mut impl FnMut(&[Route]) -> bool) -> bool {
        let mut branch = self;
        // The search recurses only at a branch with two ways on, where it may have to backtrack.
        let deeper = loop {
            let Some((level, rest)) = topic.map(first_level) else {
                break !branch.ending.is_empty() && take(&branch.ending);
            };
            match (branch.get(level), branch.any.as_deref()) {
                (Some(only), None) | (None, Some(only)) if branch.spanning.is_empty() => {
                    (branch, topic) = (only, rest);
                }
                (exact, any) => {
                    break exact.is_some_and(|next| next.route(rest, take))
                        || any.is_some_and(|next| next.route(rest, take));
                }
            }
        };
        let alike = |a: &Route, b: &Route| a.pattern.precision() == b.pattern.precision();
        deeper || branch.spanning.chunk_by(alike).any(take)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode::Format;
    use crate::decode::topic::Captures;

    /// The levels that `{zone}` stands for, if the pattern matches.
    fn naive<'t>(pattern: &[&str], topic: &[&'t str]) -> Option<Vec<&'t str>> {
        let Some((&level, rest)) = pattern.split_first() else {
            return topic.is_empty().then(Vec::new);
        };
        let most = match level {
            "#" => return Some(Vec::new()),
            "{zone...}" => topic.len(),
            "{zone}" | "+" => topic.len().min(1),
            name => usize::from(topic.first() == Some(&name)),
        };
        (1..=most).find_map(|count| {
            let own = if level.starts_with('{') { &topic[..count] } else { &[] };
            Some([own, &naive(rest, &topic[count..])?].concat())
        })
    }

    #[test]
    fn a_topic_is_offered_to_exactly_the_patterns_that_match_it() {
        const NAMES: [&str; 12] = ["a", "a", "", "ab", "é", "b", "c", "d", "e", "f", "g", "h"];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut levels = |from: &[&'static str]| -> Vec<_> {
            (0..rng.usize(1..5)).filter_map(|_| rng.choice(from).copied()).collect()
        };
        let kinds = [&NAMES[..], &["+", "+", "{zone}", "{zone}", "{zone...}", "#"]].concat();
        let mut matches = 0;
        for count in [3, 30, 300].repeat(10) {
            let patterns = (0..count).map(|_| levels(&kinds));
            let (patterns, sources): (Vec<_>, Vec<_>) = patterns
                .filter_map(|levels| {
                    let transport = Transport::Mqtt(vec![levels.join("/").parse().ok()?]);
                    Some((levels, Source::new(transport, Format::Json)))
                })
                .unzip();
            let (router, mut captures) = (Router::new(&sources, None), Captures::default());
            for topic in (0..100).map(|_| levels(&NAMES)) {
                let (text, mut found) = (topic.join("/"), Vec::new());
                router.route(&text, &mut |routes| {
                    for route in routes {
                        if route.pattern.capture(&text, &mut captures) {
                            found.push((route.source.unwrap(), captures.zone.clone()));
                        }
                    }
                    false
                });
                found.sort();
                let expected = patterns.iter().enumerate().filter_map(|(at, pattern)| {
                    Some((at, naive(pattern, &topic)?.join("/").trim_start_matches('/').to_owned()))
                });
                assert_eq!(found, expected.collect::<Vec<_>>(), "{text}");
                matches += found.len();
            }
        }
        assert!(matches > 1000);
    }
}
