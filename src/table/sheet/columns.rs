//! Recognizing a sheet's columns by their headings.

use crate::event::{nearest, printable};

/// The columns that a kind of sheet may have.
pub struct Columns {
    /// The header has at least one of these.
    pub required: &'static [&'static str],
    /// All of them, the required ones included.
    pub keys: &'static [&'static str],
    /// Those whose cells are days, in any usual spelling. The table has them as `2027-07-31`.
    pub dates: &'static [&'static str],
}

impl Columns {
    /// How many cells are headings of ours, or 0 if the row cannot be the header.
    pub fn score(&self, cells: &[String]) -> usize {
        let keys = || cells.iter().filter_map(|cell| self.key(cell));
        if keys().any(|key| self.required.contains(&key)) { keys().count() } else { 0 }
    }

    /// The key for a heading, whatever its case, spaces and punctuation, and any remark in brackets.
    pub(super) fn key(&self, heading: &str) -> Option<&'static str> {
        self.keys.iter().copied().find(|key| letters(key).eq(letters(heading)))
    }

    pub(super) fn describe_unknown(&self, heading: &str) -> String {
        let typed = heading.to_lowercase().replace([' ', '-'], "_");
        match nearest(&typed, self.keys.iter().copied()) {
            Some(key) => format!("`{}` (did you mean `{key}`?)", printable(heading)),
            None => format!("`{}`", printable(heading)),
        }
    }

    /// The message for a sheet without a header.
    pub(super) fn missing(&self) -> String {
        let (required, keys) = (self.required.join("` or `"), self.keys.join(", "));
        format!("no row has the heading `{required}`; the columns here are {keys}")
    }
}

fn letters(heading: &str) -> impl Iterator<Item = char> {
    let name = heading.chars().take_while(|c| !matches!(c, '(' | '['));
    name.filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}
