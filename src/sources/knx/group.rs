//! Group addresses.

use std::fmt;
use std::str::FromStr;

use super::dpt::Dpt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GroupAddress(pub u16);

/// A group address with its type, which an export or a scan may not know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    pub(super) address: GroupAddress,
    pub(super) dpt: Option<Dpt>,
}

impl Group {
    /// Such as `9.001`, or nothing.
    pub fn dpt(&self) -> String {
        self.dpt.map(|dpt| dpt.to_string()).unwrap_or_default()
    }
}

impl FromStr for GroupAddress {
    type Err = &'static str;

    /// In three levels, in two, or as one number.
    fn from_str(text: &str) -> Result<GroupAddress, &'static str> {
        let levels =
            text.trim().trim_start_matches('\'').split('/').map(|it| it.parse::<u16>().ok());
        let address = match levels.take(4).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[main @ ..32, middle @ ..8, sub @ ..256]) => main << 11 | middle << 8 | sub,
            Some(&[main @ ..32, sub @ ..2048]) => main << 11 | sub,
            Some(&[whole]) => whole,
            _ => 0,
        };
        let wrong = "expected a group address from \"0/0/1\" to \"31/7/255\"; in a spreadsheet, format the column as text, or it becomes a date";
        (address != 0).then_some(GroupAddress(address)).ok_or(wrong)
    }
}

impl fmt::Display for GroupAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.0 >> 11, self.0 >> 8 & 7, self.0 & 255)
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(f)
    }
}
