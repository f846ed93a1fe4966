//! The warnings of `eaves check` that take more than one table, for files and for a draft alike.

use std::sync::Arc;

use super::{Config, Problem, ProfileFiles};
use crate::profile::Profile;

impl ProfileFiles {
    pub fn warnings(&self, config: &Config) -> Vec<Problem> {
        let mut warnings = self.typo_warnings(config);
        warnings.extend(self.recipient_warnings(config));
        warnings.extend(self.privacy_warnings(config));
        warnings.extend(self.room_warnings(config));
        warnings.extend(self.redundancies());
        warnings
    }

    /// What `draft` would be warned of in a file, beside `others` of its occupant.
    pub fn warnings_of_draft(
        draft: &Arc<Profile>,
        others: Vec<Arc<Profile>>,
        config: &Config,
    ) -> Vec<String> {
        // Of two equal profiles the later is called redundant, and of two equal scopes the earlier
        // is warned of. So the draft goes last for the one, and alone for the other.
        let files = |mut profiles: Vec<_>| {
            let mut origins = vec![(0, 0); profiles.len()];
            origins.push((0, 1));
            profiles.push(draft.clone());
            ProfileFiles {
                profiles,
                origins,
                files: vec!["in force".into()],
                ..ProfileFiles::default()
            }
        };
        let mut warnings = files(Vec::new()).warnings(config);
        warnings.extend(files(others).redundancies().filter(|warning| warning.line == 1));
        warnings.into_iter().map(|warning| warning.message).collect()
    }
}
