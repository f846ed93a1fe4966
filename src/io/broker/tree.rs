//! The subscription tree: topic filters by their levels, so that finding those which match a topic
//! costs as much as the topic is long, however many filters there are.

use foldhash::HashMap;

/// Holds items of type `T` under topic filters.
pub struct SubscriptionTree<T> {
    /// The items of the filter that ends here.
    items: Vec<T>,
    /// The items of the filter that ends in `#` after this level.
    items_below: Vec<T>,
    /// By the next level, which may be `+`.
    children: HashMap<Box<str>, SubscriptionTree<T>>,
}

impl<T> Default for SubscriptionTree<T> {
    fn default() -> SubscriptionTree<T> {
        SubscriptionTree {
            items: Vec::new(),
            items_below: Vec::new(),
            children: HashMap::default(),
        }
    }
}

impl<T> SubscriptionTree<T> {
    /// Changes the items under a filter, and removes the branches that this leaves empty.
    pub fn edit(&mut self, filter: &str, change: impl FnOnce(&mut Vec<T>)) {
        if filter == "#" {
            return change(&mut self.items_below);
        }
        let (level, rest) = first_level(filter);
        let child = self.children.entry(level.into()).or_default();
        match rest {
            Some(rest) => child.edit(rest, change),
            None => change(&mut child.items),
        }
        if child.items.is_empty() && child.items_below.is_empty() && child.children.is_empty() {
            self.children.remove(level);
        }
    }

    /// Visits each item whose filter matches the topic.
    pub fn visit(&mut self, topic: &str, visitor: &mut impl FnMut(&mut T)) {
        // A wildcard in the first level does not match topics such as `$SYS/…`.
        match first_level(topic) {
            (level, rest) if level.starts_with('$') => self.visit_child(level, rest, visitor),
            _ => self.visit_levels(Some(topic), visitor),
        }
    }

    fn visit_levels(&mut self, levels: Option<&str>, visitor: &mut impl FnMut(&mut T)) {
        // `a/#` matches `a` too.
        self.items_below.iter_mut().for_each(&mut *visitor);
        match levels.map(first_level) {
            None => self.items.iter_mut().for_each(visitor),
            Some((level, rest)) => {
                self.visit_child("+", rest, visitor);
                self.visit_child(level, rest, visitor);
            }
        }
    }

    fn visit_child(&mut self, level: &str, rest: Option<&str>, visitor: &mut impl FnMut(&mut T)) {
        if let Some(child) = self.children.get_mut(level) {
            child.visit_levels(rest, visitor);
        }
    }
}

fn first_level(levels: &str) -> (&str, Option<&str>) {
    match levels.bytes().position(|byte| byte == b'/') {
        Some(slash) => (&levels[..slash], Some(&levels[slash + 1..])),
        None => (levels, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::mqtt::topic::{covers, is_filter};

    #[test]
    fn the_tree_finds_what_a_scan_finds_and_ends_empty() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut path = |levels: &[&str]| {
            let chosen = (0..random.usize(1..5)).map(|_| levels[random.usize(..levels.len())]);
            chosen.collect::<Vec<_>>().join("/")
        };
        let filters = (0..400).map(|_| path(&["a", "b", "", "$s", "+", "#"]));
        let filters: Vec<_> = filters.filter(|filter| is_filter(filter)).collect();
        let mut tree = SubscriptionTree::default();
        for (index, filter) in filters.iter().enumerate() {
            tree.edit(filter, |items| items.push(index));
        }
        for topic in (0..400).map(|_| path(&["a", "b", "", "$s"])) {
            let mut found = Vec::new();
            tree.visit(&topic, &mut |index| found.push(*index));
            found.sort_unstable();
            let scanned = (0..filters.len()).filter(|index| covers(&filters[*index], &topic));
            assert_eq!(found, Vec::from_iter(scanned), "{topic}");
        }
        filters.iter().for_each(|filter| tree.edit(filter, Vec::clear));
        assert!(tree.children.is_empty() && tree.items_below.is_empty());
    }
}
