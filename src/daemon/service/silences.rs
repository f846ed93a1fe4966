//! Silences for maintenance, which are the operator's alone.

use super::Service;
use super::access::Subject;
use super::error::Error;
use crate::gateway::{Silence, SilenceScope};

impl Service<'_> {
    pub fn silence(
        &mut self,
        scope: SilenceScope,
        end: &str,
        reason: Option<&str>,
    ) -> Result<Silence, Error> {
        self.asker.permit(Subject::Site)?;
        Ok(self.parts.site.silence(self.now, scope, end, reason)?)
    }

    /// Ends the silence of a scope, or with none ends all.
    pub fn end_silences(&mut self, scope: Option<&SilenceScope>) -> Result<Vec<Silence>, Error> {
        self.asker.permit(Subject::Site)?;
        Ok(self.parts.site.end_silences(self.now, scope)?)
    }
}
