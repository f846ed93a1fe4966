//! Forms that callers are moving away from, to [`Gateway::view`] and [`Gateway::take_changes`].

use super::*;
use crate::saved::Saved;

macro_rules! forward {
    ($($name:ident($($arg:ident: $type:ty),*) -> $out:ty;)*) => {$(
        #[allow(clippy::needless_lifetimes)]
        pub fn $name<'a>(&'a self, $($arg: $type),*) -> $out {
            self.view().$name($($arg),*)
        }
    )*};
}

impl Gateway {
    forward! {
        counts() -> Counts;
        listings() -> impl Iterator<Item = Listing<'a>>;
        shared_revision() -> u64;
        profile(key: &str) -> Option<&'a Arc<Profile>>;
        profiles() -> impl ExactSizeIterator<Item = &'a Arc<Profile>>;
        raised(now: Now) -> impl Iterator<Item = RaisedView> + 'a;
    }

    pub fn restore(
        &mut self,
        now: Now,
        saved: &Saved,
        profiles: impl FnOnce(&mut Gateway) -> Vec<Arc<Profile>>,
    ) {
        self.load(now, saved);
        let profiles = profiles(self);
        self.reconfigure(now, &[], profiles);
    }
}
