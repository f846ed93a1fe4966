//! The operator's silences for maintenance.

use super::Site;
use super::requests::remark;
use crate::gateway::{PauseEnd, Silence, SilenceScope};
use crate::time::Now;

impl Site {
    /// Begins a silence, or gives the one of that scope a new `end`: a duration or a time.
    pub fn silence(
        &mut self,
        now: Now,
        scope: SilenceScope,
        end: &str,
        reason: Option<&str>,
    ) -> Result<Silence, String> {
        self.advance(now);
        let gateway = &mut self.core.gateway;
        let end =
            PauseEnd::parse(end, &gateway.settings().timezone).map_err(|it| it.to_string())?;
        gateway.silence(now, scope, end, remark(reason)?).map_err(|error| error.to_string())
    }

    /// Ends the silence of a scope, or with none ends all. Returns those that it has ended.
    pub fn end_silences(
        &mut self,
        now: Now,
        scope: Option<&SilenceScope>,
    ) -> Result<Vec<Silence>, String> {
        self.advance(now);
        self.core.gateway.end_silences(now, scope).map_err(|error| error.to_string())
    }
}
